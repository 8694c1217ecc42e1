"""Trains a tagger's segmenter, expander and lemmatiser. `model/treebank.py` says how they work together."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from textmaxent.base.errors import TextmaxentError, TextmaxentWarning, flag
from textmaxent.base.examples import Examples, Schema, Task
from textmaxent.base.typography import fold
from textmaxent.data.written import Paragraph, written_paragraphs
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import compile_plan
from textmaxent.features.states import ValueSet
from textmaxent.model.model import EXPANDER, LEMMATISER, SEGMENTER, Model
from textmaxent.model.treebank import (
    BETWEEN_WORDS,
    NO_CHANGE,
    may_expand,
    piece_examples,
    word_examples,
)
from textmaxent.model.weights import NO_ROWS
from textmaxent.sequence.edits import Script
from textmaxent.templates.loading import TemplateSource, load_template
from textmaxent.templates.template import Template
from textmaxent.text.pieces import COLUMNS, CONTINUES, OPENS_SENTENCE, OPENS_TOKEN, PieceCutter
from textmaxent.text.tokeniser import Tokeniser
from textmaxent.training.fit import Observer
from textmaxent.training.train import train

SPACY = "spacy"
"""The choice of segmentation that learns none."""
# From fewer sentences, spaCy's rules are the better guess.
_MIN_SENTENCES = 20
# Beyond this many sentences, a script that occurs only once is dropped. It could spell out a private word.
_MAX_SENTENCES_FOR_SINGLE_SCRIPTS = 50
# It stays if its word is short and in lower case, as irregular forms such as "vont" and "geese" are.
_MAX_IRREGULAR_LENGTH = 6
_EXPANDER_TEMPLATE = {
    "features": {
        "word": "lower@-2..2",
        "pair_before": "lower@-1 & lower",
        "pair_after": "lower & lower@1",
        "opening": "first & lower",
        "beginning": "prefix(1..4, lower)",
        "ending": "suffix(1..6, lower)",
        "ending_before": "suffix(1..3, lower)@-1 & lower",
        "ending_after": "lower & suffix(1..3, lower)@1",
        "shapes": "short_shape@-1..1 & suffix(2, lower)",
    },
    "training": {"tol": 0.01},
}
_LEMMATISER_TEMPLATE = {
    "features": {
        "word": "lower",
        "form_and_tag": "text & field(tag)",
        "word_and_tag": "lower & field(tag)",
        "ending": "suffix(2..5, lower)",
        "ending_and_tag": "suffix(1..6, lower) & field(tag)",
        "ending_and_detail": "suffix(1..3, lower) & field(details)",
        "beginning_and_tag": "prefix(2..4, lower) & field(tag)",
        "shape_and_tag": "short_shape & field(tag)",
        "detail": "field(tag) & field(details)",
    },
    "training": {"prior": "flat", "variance": 20, "pairs": "seen", "tol": 0.01},
}


def segmenter_template(choice: TemplateSource | None, tagger: FeatureExtractor) -> Template | None:
    """Return the template that the user chose for segmentation, or None if spaCy is to do it."""
    schema, own = tagger.schema, tagger.template
    if choice is not None and schema.task != "tag":
        raise TextmaxentError(f"{flag('segmentation')} applies only to a tagger, and this is a classifier.")
    if choice == SPACY or (choice is None and (schema.task != "tag" or schema.token_columns or own.pipeline)):
        return None
    template = load_template(choice or "segment")
    plan = compile_plan(template, "tag")
    if (
        plan.subjects("field")
        or template.encoder
        or template.columns
        or {*plan.subjects("column")} - {*COLUMNS}
    ):
        raise template.fault(
            ("features",), f"a segmenter reads only its pieces and the columns {', '.join(COLUMNS)}."
        )
    if template.language or template.pipeline:
        return template
    return template.model_copy(update={"language": own.language, "segmenter": own.segmenter})


def with_helpers(
    model: Model, examples: Examples, choice: TemplateSource | None, observe: Observer | None = None
) -> Model:
    """Return the tagger with the models that its data allows. `choice` is the user's, of segmentation."""
    examples, helpers = examples.without_weightless(), dict[str, Model]()
    keeps_all = model.record.settings.keep_rare or len(examples) <= _MAX_SENTENCES_FOR_SINGLE_SCRIPTS
    min_count = 1 if keeps_all else 2

    def fit(name: str, template: Template, task: Task, examples: Examples) -> Model:
        plan, (text, *_) = compile_plan(template, task), examples.inputs
        schema = Schema(task, (text,), fields=plan.subjects("field"), token_columns=plan.subjects("column"))
        report = observe and (lambda _, progress: observe(f"training the {name}", progress) and False)
        with warnings.catch_warnings():  # Their advice is about the user's own template.
            warnings.simplefilter("ignore", TextmaxentWarning)
            return _for_saving(
                train(FeatureExtractor(template, schema), examples, template.training, observe=report)
            )

    template = segmenter_template(choice, model.extractor)
    paragraphs = written_paragraphs(examples) if template else []
    if template and paragraphs and (choice is not None or len(examples) >= _MIN_SENTENCES):
        helpers[SEGMENTER] = fit(SEGMENTER, template, "tag", _piece_labels(template, paragraphs))
        if tokens := _expansion_labels(paragraphs, min_count):
            helpers[EXPANDER] = fit(EXPANDER, load_template(_EXPANDER_TEMPLATE), "tag", tokens)
    elif choice not in (None, SPACY):
        raise TextmaxentError(
            "Segmentation can be learnt only from CoNLL-U that shows, with `# text` or SpaceAfter=No, raw "
            f"text that differs from its words with spaces between them. Leave {flag('segmentation')} out."
        )
    if model.schema.lemma_column:
        words = _lemma_labels(model, examples, min_count)
        helpers[LEMMATISER] = fit(LEMMATISER, load_template(_LEMMATISER_TEMPLATE), "classify", words)
    return replace(model, helpers=helpers) if helpers else model


def _for_saving(helper: Model) -> Model:
    """Drop the names, which nothing shows, and the checks of its columns, which we fill ourselves."""
    old = helper.extractor.states
    states = {name: ValueSet(None) if isinstance(state, ValueSet) else state for name, state in old.items()}
    n_predicates = len(helper.extractor.vocabulary.keys)
    return replace(
        helper,
        extractor=helper.extractor.with_fitted(states=states),
        packed_names=np.zeros(n_predicates, np.uint8),
        pair_counts=NO_ROWS,
    )


def _piece_labels(template: Template, paragraphs: Sequence[Paragraph]) -> Examples:
    cutter, all_pieces, labels = PieceCutter(Tokeniser(template)), [], []
    for paragraph in paragraphs:
        opened = {token.start: OPENS_TOKEN for tokens in paragraph.sentences for token in tokens}
        opened |= {tokens[0].start: OPENS_SENTENCE for tokens in paragraph.sentences}
        for starts, pieces in cutter.paragraphs(paragraph.text):
            all_pieces.append(pieces)
            labels.append([opened.get(start, CONTINUES) for start in starts])
    return replace(piece_examples(all_pieces), labels=labels)


def _expansion_labels(paragraphs: Sequence[Paragraph], min_count: int) -> Examples | None:
    """Only the tokens that some script could expand are learnt from. The others have no label."""
    tokens, scripts = [], []
    for text, _, sentences in paragraphs:
        for own in sentences:
            tokens.append([text[start:end] for start, end, _ in own])
            targets = [fold(BETWEEN_WORDS.join(words)).lower() if words[1:] else "" for _, _, words in own]
            pairs = zip(tokens[-1], targets, strict=True)
            scripts.append([Script.between(fold(one).lower(), to) if to else NO_CHANGE for one, to in pairs])
    kept = _frequent(scripts, min_count) | {NO_CHANGE}
    is_candidate = may_expand(kept)
    labels = [
        [
            script.label if script in kept and is_candidate(token) else None
            for token, script in zip(*pair, strict=True)
        ]
        for pair in zip(tokens, scripts, strict=True)
    ]
    rows = [row for row, own in enumerate(labels) if any(own)]
    if not rows:
        return None
    # One plain token makes sure of two labels, even if every candidate is always expanded.
    return Examples(
        {"tokens": [["."], *(tokens[row] for row in rows)]},
        [[NO_CHANGE.label], *(labels[row] for row in rows)],
    )


def _lemma_labels(model: Model, examples: Examples, min_count: int) -> Examples:
    """Each distinct word with its tag and lemma is one example, which weighs more if it is common."""
    words = map(model.table_maker.tokens, examples.inputs[model.schema.texts[0]])
    sentences = [
        list(zip(*own, strict=True))
        for own in zip(words, examples.labels or (), examples.lemmas or (), strict=False)
    ]
    counts = Counter(one for own in sentences for one in own if None not in one)
    script_of = {one: Script.between(one[0], str(one[2])) for one in counts}
    kept = _frequent(([script_of[one] for one in own if one in script_of] for own in sentences), min_count)
    kept |= {script for (word, *_), script in script_of.items() if _may_be_irregular(word)}
    if not counts:
        raise TextmaxentError(f"Column {model.schema.lemma_column!r} holds no lemmas.")
    # A classifier needs two labels, even where every lemma is its word. These two leave "." as it is.
    for script in (NO_CHANGE, Script("keep")) if len(kept) < 2 else ():
        script_of[made_up := (".", model.labels[0], script.label)], counts[made_up] = script, 1
        kept.add(script)
    chosen = [one for one in counts if script_of[one] in kept]
    return replace(
        word_examples([one[:2] for one in chosen], len(model.schema.tag_columns)),
        labels=[script_of[one].label for one in chosen],
        weights=[1 + math.log(counts[one]) for one in chosen],
    )


def _may_be_irregular(word: str) -> bool:
    letters = word.strip("-'’")
    return len(letters) <= _MAX_IRREGULAR_LENGTH and letters.isalpha() and letters.islower()


def _frequent(sentences: Iterable[Sequence[Script]], min_count: int) -> set[Script]:
    counts = Counter(chain.from_iterable(map(set, sentences)))
    return {script for script, count in counts.items() if count >= min_count}
