"""Data × template × options → the extractor, the settings and the reader that training needs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Layout, Task
from textmaxent.data.finding.opening import open_source
from textmaxent.data.labels.tags import TagColumn
from textmaxent.data.reading import ExampleReader
from textmaxent.data.roles.columns import Needs, choose_layout, find_tags, holds_pair
from textmaxent.data.roles.pairs import may_be_pair
from textmaxent.data.roles.readings import has_more_than_texts
from textmaxent.data.roles.tag_kinds import (
    UNKNOWN_TAGS,
    Kind,
    are_bare_types,
    are_span_tags,
    column_kind,
    kind_of,
    named_kind,
)
from textmaxent.data.source import ColumnChoice, ReadOptions, Rows, Source
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import compile_plan, named_sources
from textmaxent.model.segmenting import Segmenter
from textmaxent.model.storage import with_taggers
from textmaxent.sequence.spans import OUTSIDE, scheme_of
from textmaxent.templates.loading import TemplateSource, load_template, shipped_templates
from textmaxent.templates.schema import Template, Training
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.sentences import Sentence, Splitter, split_sentences

DEFAULT_TEMPLATES: dict[Task, str] = {"classify": "text", "tag": "pos"}
SPANS_TEMPLATE = "ner"
PAIR_TEMPLATE = "pair"

_KINDS: dict[str, Kind] = {"pos": "pos", "ratnaparkhi": "pos", "chunk": "chunk", "ner": "ner"}
_MOST_TAGS_STREAMED = 500_000


@dataclass(frozen=True, eq=False)
class Prepared:
    extractor: FeatureExtractor
    settings: Training
    reader: ExampleReader


def prepare(
    data: Any,
    options: ReadOptions,
    columns: ColumnChoice,
    template: TemplateSource | Template | None,
    language: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    labelled: bool | None = True,
    encoder: str | os.PathLike[str] | None = None,
) -> Prepared:
    """With no template, the data's card, its tags or the names of a pair of texts choose one.

    `labelled` is None to read labels unless the data has nothing but texts and ids.
    """
    loaded = template if isinstance(template, Template | None) else load_template(template)
    wanted: tuple[str, ...] = ()
    if loaded is not None:
        loaded = loaded.with_encoder(encoder)
        options = replace(options, task=options.task or loaded.task)
        needs = compile_plan(loaded, options.task or "tag")
        wanted = (*named_sources(loaded), *needs.subjects("field"), *needs.subjects("column"))
    source = open_source(data, replace(options, chosen=columns, wanted=(*options.wanted, *wanted)))
    task = options.task or source.task
    if labelled is None:
        labelled = bool(columns.label) or has_more_than_texts(source)
    kind = _kind(loaded) if loaded and task == "tag" else None
    if loaded is None and source.template:
        loaded = load_template(source.template)
    elif loaded is None and task == "tag" and source.span_columns:
        loaded = load_template(SPANS_TEMPLATE)
    elif loaded is None and task == "tag" and labelled:
        source, loaded = _template_for_tags(source, columns)
    elif loaded is None and task == "classify" and holds_pair(source, columns):
        loaded = load_template(PAIR_TEMPLATE)
    is_default = loaded is None
    loaded = with_taggers(loaded or default_template(task)).with_encoder(encoder)
    loaded = loaded.in_language(language or (None if _names_language(loaded) else source.language))
    plan = compile_plan(loaded, task)
    reads = (plan.needs_text, named_sources(loaded), plan.subjects("field"), plan.subjects("column"))
    layout = choose_layout(
        source,
        task,
        columns,
        Needs(*reads, loaded.label_column, kind, not _is_shipped(loaded), bool(plan.comparing_entry)),
        labelled=labelled,
    )
    if is_default and labelled:
        point_to_pair(layout, "-t pair", "-t text")
    if layout.label in source.span_columns:
        loaded = for_raw_texts(loaded, source.cells(layout.texts[0]))
    extractor = FeatureExtractor(loaded, layout)
    reader = ExampleReader(
        source, extractor.layout, replace(columns, texts=()), labelled=labelled, split=splitter(extractor)
    )
    return Prepared(extractor, loaded.training.overridden(overrides or {}), reader)


def point_to_pair(layout: Layout, asking: str, declining: str) -> None:
    """For the default template, which learns nothing of how two texts relate."""
    if may_be_pair(layout.texts):
        warn(
            f"The default template reads each of {listing(layout.texts)} by itself. If the label depends on "
            f"how they compare, give {asking}; if not, {declining} ends this warning."
        )


def for_raw_texts(template: Template, texts: Iterable[Any]) -> Template:
    """Unless a language is named, a script with no spaces is tagged by character, as Chinese is."""
    letters = "".join(filter(str.isalpha, "".join(text[:200] for text in texts if isinstance(text, str))))
    is_unspaced = 3 * sum(map(len, UNSPACED.findall(letters))) > len(letters)
    return template.in_language("zh" if is_unspaced and not _names_language(template) else None)


def splitter(extractor: FeatureExtractor) -> Splitter:
    """Splits raw text as `tag` does. Before training there are no words for a segmenter to go by."""

    @cache
    def segmenter() -> Segmenter | None:
        counts, template = extractor.word_counts, extractor.template
        has_words = len(counts.keys) and not template.is_format_1
        return Segmenter(counts, extractor.tables.tokeniser, template) if has_words else None

    def split(text: str, words: list[str] | None) -> list[Sentence]:
        tokeniser = extractor.tables.tokeniser
        if words is not None:
            return split_sentences(text, tokeniser, lambda _: list(filter(None, map(tokeniser.form, words))))
        return split_sentences(text, tokeniser, (segmenter() or tokeniser).split)

    return split


def default_template(task: Task, tags_sample: Iterable[Any] = (), *, has_pos: bool = False) -> Template:
    """The template that suits these sentences' tags. `has_pos`: the data has parts of speech beside them."""
    if task == "classify":
        return load_template(DEFAULT_TEMPLATES[task])
    # What is no list of tags is refused later, with its place.
    sentences = (tags for tags in tags_sample if isinstance(tags, Iterable) and not isinstance(tags, str))
    tags = Counter(str(tag) for tags in sentences for tag in tags)
    if are_span_tags(tags) or are_bare_types(tags):
        tags -= Counter({unknown: tags[unknown] for unknown in UNKNOWN_TAGS})
    return _suiting(tags, has_pos)


def _suiting(tags: Counter[str], has_pos: bool, named: Kind | None = None) -> Template:
    """Tags that show no spans, as ids do not, go by the kind that their column is `named` for."""
    kind = kind_of(tags)
    if kind == "pos":
        kind = named or kind
    template = load_template("ner" if kind == "chunk" and not has_pos else kind)
    if template.training.recall_bias and not (scheme_of(tags) and OUTSIDE in tags):
        return template.model_copy(update={"training": template.training.overridden({"recall_bias": 0.0})})
    return template


def _template_for_tags(source: Source, columns: ColumnChoice) -> tuple[Source, Template]:
    """The tags are looked at until one is not `O`."""
    layout = choose_layout(source, "tag", columns, Needs())
    if layout.label_parts:
        return source, default_template("tag")
    column = TagColumn(source, label := layout.label, layout.texts[0])
    tags = Counter[str]()

    def is_enough(rows: Rows) -> bool:
        tags.update(str(tag) for sentence in column.read(rows) for tag in sentence or () if tag is not None)
        return bool(tags.keys() - {OUTSIDE}) or (source.streamed and tags.total() > _MOST_TAGS_STREAMED)

    source = source.sampled(is_enough)
    pos = find_tags(source, "pos")
    has_pos = pos not in (None, label) and column_kind(source, str(pos)) == "pos"
    return source, _suiting(tags, has_pos, named_kind(source, label))


def _kind(template: Template) -> Kind | None:
    """That of the shipped template which it is or extends."""
    shipped = {path.resolve(): name for name, path in shipped_templates().items()}
    names = (shipped.get(file.resolve()) for file in template.files)
    return next((_KINDS[name] for name in names if name in _KINDS), None)


def _is_shipped(template: Template) -> bool:
    """A template given as a dict has no name, and its first file is the one that it extends."""
    shipped = shipped_templates().get(template.name or "")
    return shipped is not None and template.files[:1] == (shipped,)


def _names_language(template: Template) -> bool:
    return template.language is not None or template.pipeline is not None


def open_for(
    extractor: FeatureExtractor,
    data: Any,
    options: ReadOptions,
    columns: ColumnChoice,
    *,
    labelled: bool = True,
    chosen: str | None = None,
) -> ExampleReader:
    """A reader of more data for a model that is already laid out.

    The label column that the user has `chosen` in the training data holds for data with the same columns.
    """
    source = open_source(data, replace(options, layout=extractor.layout, chosen=columns, labelled=labelled))
    if chosen and source.columns == extractor.layout.header:
        columns = replace(columns, label=extractor.layout.label)
    return ExampleReader(source, extractor.layout, columns, labelled=labelled, split=splitter(extractor))


@dataclass(frozen=True)
class DatasetReference:
    """Data that any process can open by its name."""

    data: str
    options: ReadOptions
    columns: ColumnChoice
    labelled: bool = True

    @staticmethod
    def of(
        data: object, options: ReadOptions, columns: ColumnChoice, labelled: bool = True
    ) -> "DatasetReference | None":
        """None for Python objects, standard input and pipes."""
        if not isinstance(data, str | os.PathLike) or data == "-":
            return None
        path = os.path.expanduser(data)
        if not os.path.exists(path):
            return DatasetReference(os.fspath(data), options, columns, labelled)
        is_lasting = (os.path.isfile(path) or os.path.isdir(path)) and not path.startswith(
            ("/dev/", "/proc/")
        )
        return DatasetReference(os.path.abspath(path), options, columns, labelled) if is_lasting else None

    def open(self, extractor: FeatureExtractor) -> ExampleReader:
        try:
            return open_for(extractor, self.data, self.options, self.columns, labelled=self.labelled)
        except TextmaxentError as error:
            raise TextmaxentError(
                f"A worker cannot open the data. {error} Every worker must find it under the same name."
            ) from None
