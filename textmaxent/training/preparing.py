"""Opening the data for a new model: choosing its template, and inferring its schema."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from textmaxent.base.copies import as_text
from textmaxent.base.errors import flag, warn
from textmaxent.base.examples import Schema, Task
from textmaxent.data import names
from textmaxent.data.inputs import Input, check_list_suffices, open_input
from textmaxent.data.labels.tags import TagColumn
from textmaxent.data.reading import ExampleReader
from textmaxent.data.schema.columns import find_column, may_have_labels
from textmaxent.data.schema.inference import TemplateNeeds, has_labels, infer_schema
from textmaxent.data.schema.pairs import holds_pair, may_be_pair
from textmaxent.data.schema.tag_columns import column_tag_type, tag_type_by_name
from textmaxent.data.source import LIST_FORMAT, ColumnChoice, Rows, Source
from textmaxent.data.tagsets import TagType, tag_type_of
from textmaxent.data.targets import join_targets
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan, compile_plan, named_sources
from textmaxent.model.storage import with_taggers
from textmaxent.model.unspaced import sentence_splitter
from textmaxent.sequence.spans import OUTSIDE, scheme_of
from textmaxent.templates.loading import TemplateSource, load_template, shipped_templates
from textmaxent.templates.template import Template
from textmaxent.text.scripts import UNSPACED

DEFAULT_TEMPLATES: dict[Task, str] = {"classify": "text", "tag": "pos"}

_TAG_TYPES: dict[str, TagType] = {"pos": "pos", "ratnaparkhi": "pos", "chunk": "chunk", "ner": "ner"}
"""The type of tags that each shipped template is made for."""
# These make up over a tenth of most English, and are rare in other languages.
_ENGLISH = re.compile(r"\b(?:the|and|your?|my|it|that|this|with|what|have|not|how|why|can|from|they)\b")
_TEXTS_SAMPLED, _MIN_WORDS, _MIN_ENGLISH_SHARE = 500, 40, 0.015
_MAX_TAGS_READ_AHEAD = 500_000
"""A stream is read this far, at most, in search of a tag other than O."""


@dataclass(frozen=True)
class ModelSpec:
    """What the user asked of a new model. None leaves the choice to the data or to the template."""

    template: TemplateSource | None = None
    encoder: str | os.PathLike[str] | None = None
    language: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Training settings that replace the template's."""
    segmentation: TemplateSource | None = None
    """"spacy", or the template from which a tagger learns to split raw text."""


def open_training_data(
    given: Input, spec: ModelSpec, *, labelled: bool | Literal["unless bare", "if found"] = True
) -> tuple[FeatureExtractor, ExampleReader]:
    """Return an extractor that is not yet fitted, and a reader of the examples.

    With "unless bare", labels are required unless the data has nothing but texts and ids. With "if found",
    they are read only if it is clear which column holds them.
    """
    given = given.with_options(reads_labels=labelled is not False)
    template = None if spec.template is None else load_template(spec.template).with_encoder(spec.encoder)
    given = open_input(given) if template is None else _open_for_template(given, template)
    source, columns, coding = given.source, given.options.chosen, None
    task = given.options.task or source.task
    if labelled == "unless bare":
        labelled = bool(columns.label) or may_have_labels(source)
    elif labelled == "if found":
        labelled = has_labels(source, task, columns, template.label_column if template else None)
    if labelled:
        source, columns, coding = join_targets(source, given.options, given.labels, given.weights, None)

    tag_type = _tag_type(template) if template and task == "tag" else None
    if template is None and task == "tag" and "," in (given.options.chosen.label or ""):
        template = load_template(DEFAULT_TEMPLATES[task])  # Joint tags are never spans.
    if template is None:
        source, template = _choose_template(source, task, columns, labelled=labelled)
    template = with_taggers(template).with_encoder(spec.encoder)
    template = template.in_language(spec.language or (None if _has_language(template) else source.language))
    schema = _infer_schema(given, task, _template_needs(template, task, tag_type), labelled=labelled)
    if labelled and task == "tag" and given.labels is None:
        schema = _with_lemma_column(schema)
    if not _has_language(template):
        is_raw = task == "classify" or bool({columns.label, schema.label} & set(source.span_columns))
        texts = [cell for name in schema.texts for cell in source.cells(name)]
        template = template.in_language(_guess_language(texts, compile_plan(template, task), is_raw=is_raw))
    extractor = FeatureExtractor(template, schema)

    columns = replace(columns, texts=())
    split = sentence_splitter(extractor)
    reader = ExampleReader(source, extractor.schema, columns, labelled=labelled, split=split, coding=coding)
    if labelled and spec.template is None:
        warn_of_pair(extractor, flag("t", "pair"), flag("t", "text"))
    return extractor, reader


def warn_of_pair(extractor: FeatureExtractor, use_pair: str, use_default: str) -> None:
    """Warn if the default template reads two texts, since it cannot learn how they relate.

    The last two arguments say how this user would choose each template.
    """
    texts = extractor.schema.texts
    if extractor.template.name == DEFAULT_TEMPLATES["classify"] and may_be_pair(texts):
        warn(
            f"The default template reads each of {', '.join(texts)} by itself. If the label depends on how "
            f"they compare, give {use_pair}; if not, {use_default} ends this warning."
        )


def _open_for_template(given: Input, template: Template) -> Input:
    """Open the data knowing which columns the template reads, which helps to find a file's header."""
    task = given.options.task or template.task
    needs = _template_needs(template, task or "tag", None)
    wanted = (*given.options.wanted, *needs.sources, *needs.fields, *needs.token_columns)
    return open_input(given.with_options(task=task, wanted=wanted), n_texts=2 if needs.pair else 1)


def _template_needs(template: Template, task: Task, tag_type: TagType | None) -> TemplateNeeds:
    plan = compile_plan(template, task)
    return TemplateNeeds(
        text=plan.needs_text,
        sources=named_sources(template),
        fields=plan.subjects("field"),
        token_columns=plan.subjects("column"),
        label=template.label_column,
        kind=tag_type,
        inherits_kind=not _is_shipped(template),
        pair=bool(plan.comparing_entry),
    )


def _infer_schema(given: Input, task: Task, needs: TemplateNeeds, *, labelled: bool) -> Schema:
    """The schema describes the data's own columns, so a `y` that is given beside them is not in it."""
    source, columns = given.source, given.options.chosen
    if source.format == LIST_FORMAT:
        schema = _list_schema(source, task, columns, needs)
    else:
        schema = infer_schema(source, task, columns, needs, labelled=labelled and given.labels is None)
    first_texts = (cell for name in schema.texts for cell in source.cells(name)[:1])
    return replace(schema, given_tokens=any(isinstance(text, list | tuple) for text in first_texts))


def _list_schema(source: Source, task: Task, columns: ColumnChoice, needs: TemplateNeeds) -> Schema:
    """A joint tagger's `columns.label` names the parts of each tag in `y`."""
    label = columns.label or ("tags" if task == "tag" else "label")
    parts = tuple(part.strip() for part in label.split(","))
    schema = Schema(
        task,
        tuple(dict.fromkeys(source.columns + needs.sources)),
        ",".join(parts),
        needs.fields,
        needs.token_columns,
        label_separator=columns.label_separator,
        label_parts=parts if len(parts) > 1 else (),
    )
    check_list_suffices(schema)
    return schema


def _choose_template(
    source: Source, task: Task, columns: ColumnChoice, *, labelled: bool
) -> tuple[Source, Template]:
    """Return the shipped template that suits the data, and the source, which may have been read ahead."""
    if source.template:
        name = source.template
    elif task == "classify":
        name = "pair" if holds_pair(source, columns) else DEFAULT_TEMPLATES[task]
    elif source.span_columns:
        name = "ner"
    elif labelled:
        return _choose_by_tags(source, columns)
    else:
        name = DEFAULT_TEMPLATES[task]
    return source, load_template(name)


def _choose_by_tags(source: Source, columns: ColumnChoice) -> tuple[Source, Template]:
    """Choose among `pos`, `chunk` and `ner`, reading ahead until a tag is not O."""
    schema = infer_schema(source, "tag", columns, TemplateNeeds())
    if schema.label_parts:
        return source, load_template(DEFAULT_TEMPLATES["tag"])
    column, tags = TagColumn(source, schema.label, schema.texts[0]), Counter[str]()

    def is_enough(rows: Rows) -> bool:
        tags.update(str(tag) for sentence in column.read(rows) for tag in sentence or () if tag is not None)
        return bool(tags.keys() - {OUTSIDE}) or (source.streamed and tags.total() > _MAX_TAGS_READ_AHEAD)

    source = source.with_sample(is_enough)
    tag_type = tag_type_of(tags)
    if tag_type == "pos":  # Ids show no spans, so the column's name decides.
        tag_type = tag_type_by_name(source, schema.label) or tag_type
    # The chunk template reads a column of parts of speech.
    pos = find_column(source, "pos")
    has_pos = pos is not None and pos != schema.label and column_tag_type(source, pos) == "pos"
    template = load_template("ner" if tag_type == "chunk" and not has_pos else tag_type)
    if template.training.recall_bias and not (scheme_of(tags) and OUTSIDE in tags):
        template = template.model_copy(
            update={"training": template.training.overridden({"recall_bias": 0.0})}
        )
    return source, template


def _with_lemma_column(schema: Schema) -> Schema:
    """Take a column of lemmas out of a tagger's labels, since another model will predict them."""
    lemma = next((name for name in schema.tag_columns if names.fold(name) in names.LEMMAS), None)
    if lemma is None:
        return schema
    tags = tuple(name for name in schema.tag_columns if name != lemma)
    parts = tags if len(tags) > 1 else ()
    return replace(
        schema,
        label=",".join(tags) or lemma,
        label_parts=parts,
        lemma_column=lemma,
        outputs=schema.tag_columns,
    )


def _guess_language(texts: list[Any], plan: Plan, *, is_raw: bool) -> str | None:
    """Return "zh", which splits at each character, for raw text in a script with no spaces.

    Return "xx", which has no rules for English contractions, for other text that is plainly not English. A
    template that needs a language's word lists keeps English.
    """
    sample = " ".join(as_text(text)[:200] for text in texts[:: len(texts) // _TEXTS_SAMPLED + 1])
    n_letters = sum(map(str.isalpha, sample))
    if (
        is_raw
        and 3 * sum(map(len, UNSPACED.findall(sample))) > n_letters
        and all(isinstance(one, str) for one in texts)
    ):
        return "zh"
    n_words = len(sample.split())
    is_foreign = (
        n_words >= _MIN_WORDS and len(_ENGLISH.findall(sample.lower())) < _MIN_ENGLISH_SHARE * n_words
    )
    needs_lists = any(attribute.name in ("is_stop", "like_num", "norm") for attribute in plan.attributes)
    return "xx" if is_foreign and not needs_lists else None


def _tag_type(template: Template) -> TagType | None:
    """Return the type of tags of the shipped template that this one is or extends."""
    shipped = {path.resolve(): name for name, path in shipped_templates().items()}
    names = (shipped.get(file.resolve()) for file in template.files)
    return next((_TAG_TYPES[name] for name in names if name in _TAG_TYPES), None)


def _is_shipped(template: Template) -> bool:
    """A template given as a dict has no name, and its first file is the one that it extends."""
    shipped = shipped_templates().get(template.name or "")
    return shipped is not None and template.files[:1] == (shipped,)


def _has_language(template: Template) -> bool:
    return template.language is not None or template.pipeline is not None
