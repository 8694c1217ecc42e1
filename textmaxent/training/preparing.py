"""Data × template × options → the extractor, the settings and the reader that training needs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Task
from textmaxent.data.layout import choose_layout, find_tags
from textmaxent.data.opening import open_source
from textmaxent.data.predictions import result_column
from textmaxent.data.reading import ExampleReader
from textmaxent.data.source import ReadOptions, Rows, Source
from textmaxent.data.tag_kinds import Kind, column_kind, kind_of, named_kind, tags_in
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import compile_plan, named_sources
from textmaxent.sequence.spans import OUTSIDE, scheme_of
from textmaxent.templates.loading import TemplateSource, load_template, shipped_templates
from textmaxent.templates.schema import Template, Training

DEFAULT_TEMPLATES: dict[Task, str] = {"classify": "text", "tag": "pos"}

_KINDS: dict[str, Kind] = {"pos": "pos", "ratnaparkhi": "pos", "chunk": "chunk", "ner": "ner"}
_MOST_TAGS_STREAMED = 500_000


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named."""

    texts: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None

    def added_to(self, options: ReadOptions, *more: str) -> ReadOptions:
        parts = (part.strip() for text in self.texts if "," in text for part in text.split(","))
        named = (*options.wanted, *self.texts, *parts, self.label, self.weight, *more)
        return replace(options, wanted=tuple(filter(None, named)))

    def reader(self, source: Source, extractor: FeatureExtractor, *, labelled: bool = True) -> ExampleReader:
        return ExampleReader(
            source,
            extractor.layout,
            labelled=labelled,
            text_columns=self.texts,
            label_column=self.label,
            weight_column=self.weight,
        )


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
    labelled: bool = True,
    encoder: str | os.PathLike[str] | None = None,
) -> Prepared:
    """With no template, the data's card or its tags choose one."""
    loaded = template if isinstance(template, Template | None) else load_template(template)
    wanted: tuple[str, ...] = ()
    if loaded is not None:
        loaded = loaded.with_encoder(encoder)
        options = replace(options, task=options.task or loaded.task)
        needs = compile_plan(loaded, options.task or "tag")
        wanted = (*named_sources(loaded), *needs.subjects("field"), *needs.subjects("column"))
    source = open_source(data, columns.added_to(options, *wanted))
    task = options.task or source.task
    if labelled:
        source = source.sampled()
    kind = _kind(loaded) if loaded and task == "tag" else None
    if loaded and loaded.label_column and (preferred := find_tags(source, loaded.label_column)):
        source, kind = replace(source, label_column=preferred), None
    if loaded is None and source.template:
        loaded = load_template(source.template)
    elif loaded is None and task == "tag" and labelled:
        source, loaded = _template_for_tags(source, columns, options.streaming)
    loaded = (loaded or default_template(task)).with_encoder(encoder)
    loaded = loaded.in_language(language or (None if _names_language(loaded) else source.language))
    needs = compile_plan(loaded, task)
    layout = choose_layout(
        source,
        task,
        needs_text=needs.needs_text,
        sources=named_sources(loaded),
        fields=needs.subjects("field"),
        token_columns=needs.subjects("column"),
        text_columns=columns.texts,
        label_column=columns.label,
        weight_column=columns.weight,
        labelled=labelled,
        kind=kind,
        inherits_kind=not _is_shipped(loaded),
    )
    extractor = FeatureExtractor(loaded, layout)
    settings = loaded.training.overridden(overrides or {})
    return Prepared(
        extractor, settings, replace(columns, texts=()).reader(source, extractor, labelled=labelled)
    )


def default_template(task: Task, tags_sample: Iterable[Any] = (), *, has_pos: bool = False) -> Template:
    """The template that suits these sentences' tags. `has_pos`: the data has parts of speech beside them."""
    if task == "classify":
        return load_template(DEFAULT_TEMPLATES[task])
    # What is no list of tags is refused later, with its place.
    sentences = (tags for tags in tags_sample if isinstance(tags, Iterable) and not isinstance(tags, str))
    return _suiting(Counter(str(tag) for tags in sentences for tag in tags), has_pos)


def _suiting(tags: Counter[str], has_pos: bool, named: Kind | None = None) -> Template:
    """Tags that show no spans, as ids do not, go by the kind that their column is `named` for."""
    kind = kind_of(tags)
    if kind == "pos":
        kind = named or kind
    template = load_template("ner" if kind == "chunk" and not has_pos else kind)
    if template.training.recall_bias and not (scheme_of(tags) and OUTSIDE in tags):
        return template.model_copy(update={"training": template.training.overridden({"recall_bias": 0.0})})
    return template


def _template_for_tags(source: Source, columns: ColumnChoice, streaming: bool) -> tuple[Source, Template]:
    """Span tags are all looked at, since one stray tag rules out a recall bias. A stream's are sampled."""
    label = choose_layout(
        source,
        "tag",
        needs_text=True,
        sources=(),
        fields=(),
        token_columns=(),
        text_columns=columns.texts,
        label_column=columns.label,
        weight_column=columns.weight,
    ).label
    tags = Counter[str]()

    def is_enough(rows: Rows) -> bool:
        for sentence in tags_in([rows], label):
            tags.update(sentence if "" not in sentence else ())
        if streaming and (tags.keys() - {OUTSIDE} or tags.total() > _MOST_TAGS_STREAMED):
            return True
        return bool(tags) and kind_of(tags) == "pos"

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
    source = open_source(data, columns.added_to(replace(options, layout=extractor.layout, labelled=labelled)))
    if chosen and source.columns == extractor.layout.header:
        columns = replace(columns, label=chosen)
    if labelled and result_column(source):
        source = source.sampled()
    return columns.reader(source, extractor, labelled=labelled)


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
