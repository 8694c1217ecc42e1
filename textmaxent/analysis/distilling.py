"""Distillation: trains a student with no encoder on a teacher's answers, and compares the two."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.analysis.metrics.predictions import predict_labelled
from textmaxent.analysis.metrics.primary import primary_metric
from textmaxent.base.copies import text_digests
from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.progress import count_progress
from textmaxent.data.inputs import Input, open_examples, open_for_schema, read_unlabelled, split_batches
from textmaxent.data.labels.coding import Coding
from textmaxent.data.schema.inference import has_labels
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import compile_plan
from textmaxent.model.classifying import best_classes, chosen_labels, class_probabilities, with_cutoffs
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences
from textmaxent.model.storage import save_model, with_taggers
from textmaxent.model.tagging import best_tags
from textmaxent.templates.loading import TemplateSource, load_template
from textmaxent.templates.template import Conventions
from textmaxent.training.data_checks import check_scorable
from textmaxent.training.few_labels.extras import Extras, new_texts, with_guesses
from textmaxent.training.fit import Observer
from textmaxent.training.precision import warn_of_precision
from textmaxent.training.train import train

_MIN_TEXTS = 20
# One unlabelled text in ten, up to the maximum, is kept from the student, to compare it with the teacher.
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 500
_TEXTS_AT_ONCE = 5000


def distil(
    teacher: Model,
    data: Input,
    template: TemplateSource | None,
    overrides: Mapping[str, Any],
    dev: Input | None = None,
    observe: Observer | None = None,
) -> tuple[Model, dict[str, Any]]:
    """Return the student, and the `distillation` that `distil --json` prints."""
    student = _student_extractor(teacher, template)
    settings = student.template.training.overridden(overrides)
    if teacher.record.settings.min_precision and not settings.min_precision:
        warn(f"The student does not inherit the teacher's thresholds. Give {flag('min-precision')} again.")
    # The data is read once, with the columns of both models.
    both = replace(
        student.schema,
        fields=tuple(dict.fromkeys(teacher.schema.fields + student.schema.fields)),
        token_columns=tuple(dict.fromkeys(teacher.schema.token_columns + student.schema.token_columns)),
    )
    reader = FeatureExtractor(student.template, both)
    labelled, pool = _read(teacher, reader, data)
    dev_examples = None if dev is None else open_examples(dev, reader, Coding.of(teacher)).read_all()
    if len(pool := new_texts(pool, labelled, dev_examples)) < _MIN_TEXTS:
        raise TextmaxentError(
            f"Distilling needs at least {_MIN_TEXTS} different texts with no label, and there are "
            f"{len(pool)}. Rows that have a label keep it, so remove the column of labels from the texts "
            "for the teacher."
        )
    n_held_out = min(round(_HELD_OUT_SHARE * len(pool)), _MAX_HELD_OUT)
    held_out, pool = pool.parted(np.random.RandomState(0).permutation(len(pool)) < n_held_out)
    taught = []
    with count_progress("asking the teacher", len(pool)) as report:
        for first in range(0, len(pool), _TEXTS_AT_ONCE):
            taught.append(_with_answers(teacher, pool.take(range(len(pool))[first : first + _TEXTS_AT_ONCE])))
            report(sum(map(len, taught)))
    extras = Extras(taught=Examples.join(taught), uses_names=False)
    model = Coding.of(teacher).record_in(
        train(student, labelled, settings, dev_examples, extras=extras, observe=observe)
    )
    model = replace(model, helpers=teacher.helpers)
    warn_of_precision(model)
    if lost := [
        label
        for label, at in zip(teacher.labels, label_numbers(model.labels, teacher.labels), strict=True)
        if at < 0
    ]:
        warn(f"The teacher gave these labels to no text, so the student lacks them: {listing(lost, 10)}.")
    return model, _compare(teacher, model, held_out)


def _student_extractor(teacher: Model, given: TemplateSource | None) -> FeatureExtractor:
    """By default the student has the teacher's template, without the entries that read the encoder."""
    own, task = teacher.plan.template, teacher.schema.task
    if given is None:
        encoded = {
            rule.entry for rule in teacher.plan.rules if any(one.is_encoded for one in rule.attributes)
        }
        features = {name: entry for name, entry in own.features.items() if name not in encoded}
        if not features:
            raise TextmaxentError(f"The teacher reads only its encoder. Name a template with {flag('t')}.")
        training = own.training.model_copy(update={"encoder_emphasis": None})
        template = own.model_copy(update={"encoder": None, "features": features, "training": training})
        template = template.with_conventions(Conventions())
    else:
        template = with_taggers(load_template(given))
        if template.encoder is not None:
            raise TextmaxentError(f"A student has no encoder, but its template names {template.encoder}.")
        template = template.in_language(None if template.pipeline else template.language or own.language)
    plan = compile_plan(template, task, teacher.schema.texts)
    schema = replace(teacher.schema, fields=plan.subjects("field"), token_columns=plan.subjects("column"))
    return FeatureExtractor(template, schema)


def _read(teacher: Model, reader: FeatureExtractor, data: Input) -> tuple[Examples, Examples]:
    """Return the examples that have labels, and all the texts. A tagger's are split into sentences."""
    labelled, texts, schema = [Examples({name: [] for name in reader.schema.inputs})], [], reader.schema
    for given in split_batches(data):
        given = open_for_schema(given, schema, labelled=None)
        given = replace(given, data=given.source.with_all_rows_loaded())
        if given.labels is not None or has_labels(
            given.source, schema.task, given.options.chosen, schema.label
        ):
            labelled.append(open_examples(given, reader, Coding.of(teacher)).leniently().read_all())
        texts.append(read_unlabelled(given, reader))
    pool, examples = Examples.join(texts), Examples.join(labelled)
    if len(examples):
        check_scorable(teacher.labels, examples)
    if schema.task == "tag":
        are_raw = any(isinstance(text, str) for text in pool.inputs[schema.texts[0]])
        pool, by_text = as_sentences(teacher, pool)
        origins = [row for row, sentences in enumerate(by_text) for _ in sentences]
        pool = replace(
            pool, text_digests=text_digests(pool.inputs[schema.texts[0]], origins) if are_raw else None
        )
    return examples, pool


def _with_answers(teacher: Model, texts: Examples) -> Examples:
    """A classifier of single labels gives fractional ones. Other models give what they would predict."""
    if teacher.schema.task == "tag" or teacher.multi_label:
        return replace(texts, labels=_answers(teacher, texts))
    probabilities = class_probabilities(teacher, texts)
    return with_guesses(texts, teacher.labels, with_cutoffs(teacher, probabilities))


def _answers(model: Model, texts: Examples) -> Sequence[Any]:
    labels = np.array(model.labels, object)
    if model.schema.task == "tag":
        return best_tags(model, texts)
    if model.multi_label:
        return [labels[row].tolist() for row in chosen_labels(model, class_probabilities(model, texts))]
    return labels[best_classes(model, texts)].tolist()


def _compare(teacher: Model, student: Model, texts: Examples) -> dict[str, Any]:
    """Score the student against the teacher's answers, and measure each one's speed and size."""
    answers, figures = {}, {}
    for name, model in (("teacher", teacher), ("student", student)):
        _answers(model, texts.take([0]))  # The first call loads the kernels.
        if encoder := model.extractor.encoder:
            encoder.open().forget()
        began = time.perf_counter()
        answers[name] = _answers(model, texts)
        speed = len(texts) / (time.perf_counter() - began)
        with tempfile.TemporaryDirectory() as folder:
            save_model(model, path := Path(folder) / "model.tmx")
            size = path.stat().st_size
        of_encoder = encoder.size() if encoder else 0
        figures[name] = {"examples_per_second": speed, "bytes": size, "encoder_bytes": of_encoder}
    agreement = primary_metric(predict_labelled(student, replace(texts, labels=answers["teacher"])))
    return {"held_out": len(texts), "metric": agreement.name, "agreement": agreement.score, **figures}
