"""Whatever a Python user passes as X and y → batches of examples, each input being read once."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples, Layout, Task, is_doc
from textmaxent.data import values
from textmaxent.data.formats.docbin import entities_of
from textmaxent.data.names import listed
from textmaxent.data.reading import ExampleReader
from textmaxent.data.source import ColumnChoice, ReadOptions, Source, grouped
from textmaxent.estimators.targets import (
    Targets,
    index_of,
    is_column,
    later_targets,
    or_none,
    training_targets,
)
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import compile_plan
from textmaxent.model.coding import Coding
from textmaxent.model.labels import is_label_list, sorted_labels
from textmaxent.model.model import Model
from textmaxent.model.storage import with_taggers
from textmaxent.templates.loading import TemplateSource, load_template
from textmaxent.templates.schema import Template
from textmaxent.training.preparing import (
    DEFAULT_TEMPLATES,
    SPANS_TEMPLATE,
    DatasetReference,
    default_template,
    for_raw_texts,
    open_for,
    point_to_pair,
    prepare,
    splitter,
)

# How many are looked at to choose a template.
_MOST_SENTENCES_STREAMED = 10_000


@dataclass(frozen=True)
class Habits:
    """How a model's training data was given, by which later data is understood."""

    extractor: FeatureExtractor
    coding: Coding
    given_tokens: bool = False

    @staticmethod
    def of(model: Model) -> "Habits":
        return Habits(model.extractor, Coding.of(model), model.record.given_tokens)

    def recorded_in(self, model: Model) -> Model:
        return self.coding.recorded_in(model).recording(given_tokens=self.given_tokens)


@dataclass(frozen=True)
class Input:
    extractor: FeatureExtractor
    batches: Iterable[Examples]
    """They can be read once."""
    coding: Coding
    origin: dict[str, Any] | None = None
    """For a table, the split and the columns that are read."""
    reference: DatasetReference | None = None
    """The data's name, if workers can read it all by that."""
    source: Source | None = None
    """For a table, its rows."""

    def read_all(self) -> Examples:
        whole = Examples.join(self.batches)
        return replace(whole, inputs=whole.inputs or {name: [] for name in self.extractor.layout.inputs})

    def habits(self, examples: Examples) -> Habits:
        """What these training examples, which may be only the first, show."""
        layout, cells = self.extractor.layout, examples.labels or ()
        has_lists = any(map(is_label_list, cells[:1]))
        labels = sorted_labels(set(chain.from_iterable(cells) if has_lists else cells))
        multi_label = has_lists and layout.task == "classify"
        firsts = (text for name in layout.texts for text in examples.inputs.get(name, ())[:1])
        coding = replace(self.coding, labels=labels, multi_label=multi_label)
        return Habits(self.extractor, coding, any(isinstance(text, list | tuple) for text in firsts))


def training_input(
    task: Task,
    template: TemplateSource | None,
    language: str | None,
    columns: ColumnChoice,
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    labelled: bool = True,
    streaming: bool = False,
    encoder: str | os.PathLike[str] | None = None,
) -> Input:
    """`y` and `weights` may be the names of columns of X; with no `y`, the labels are a column of X."""
    index = index_of(X)
    X, first = peeked(X, may_be_path=is_column(y))
    columns = _with_names(columns, y, weights)
    if task == "tag" and labelled:
        X, y = _with_entities(X, y, first)
    targets = training_targets(y, weights, takes_matrix=task == "classify")
    if task == "tag":
        targets = targets.with_spans_seen(first)
    loaded = None if template is None else with_taggers(load_template(template))
    if first is not None and task == "tag":
        check_sentences(first)
    elif first is not None and (width := text_width(first, len(columns.texts) or _n_texts(loaded, encoder))):
        _check_unnamed(replace(columns, texts=()), y, labelled)
        names = columns.texts or (("text",) if width == 1 else tuple(f"text_{n + 1}" for n in range(width)))
        if len(names) != width:
            raise TextmaxentError(f"Each example has {width} texts, but text_column names {listing(names)}.")
        X, first, columns = as_records(X, names), None, replace(columns, texts=names)
    if targets.are_spans:
        loaded = for_raw_texts((loaded or load_template(SPANS_TEMPLATE)).in_language(language), first or ())
    if loaded is None and task == "tag" and targets.labels is not None:
        targets, tags = targets.with_tags_seen(_MOST_SENTENCES_STREAMED if streaming else None)
        loaded = default_template(task, tags)
    if first is not None:
        loaded = loaded or default_template(task)
        texts, label = (("tokens",), "tags") if task == "tag" else (("text",), "label")
        layout = Layout(task, texts, label, label_separator=columns.label_separator)
        if task == "tag" and not is_column(y) and len(parts := listed(columns.label or "", ())) > 1:
            # The names are then those of the parts of each tag in y.
            layout = replace(layout, label=",".join(parts), label_parts=tuple(parts))
            columns = replace(columns, label=None)
        extractor = FeatureExtractor(loaded.in_language(language).with_encoder(encoder), layout)
        batches = _plain_batches(extractor, X, index, streaming)
        _check_unnamed(columns, y, labelled)
        return Input(extractor, _joined(batches, targets, extractor, streaming), targets.coding)
    options = ReadOptions(task=task, streaming=streaming)
    prepared = prepare(
        X, options, columns, loaded, language, labelled=labelled and is_column(y), encoder=encoder
    )
    if labelled and isinstance(template, str) and template == DEFAULT_TEMPLATES[task]:
        point_to_pair(prepared.extractor.layout, "template='pair'", "template={'extends': 'text'}")
    if labelled and not columns.texts and (unread := prepared.reader.unread_texts):
        both = [*prepared.extractor.layout.texts, *unread]
        warn(f"The text in {listing(unread)} is not read. To read it too, pass text_column={both!r}.")
    return Input(
        prepared.extractor,
        _joined(_lined_up(prepared.reader, targets), targets, prepared.extractor, streaming),
        targets.coding.meeting(prepared.reader.class_names),
        prepared.reader.origin,
        DatasetReference.of(X, options, columns) if is_column(y) and is_column(weights) else None,
        prepared.reader.source,
    )


def later_input(
    habits: Habits,
    columns: ColumnChoice,
    X: Any,
    y: Any = None,
    weights: Any = None,
    *,
    labelled: bool = True,
    split: str = "test",
    streaming: bool = False,
) -> Input:
    """More examples for a model that is already laid out."""
    extractor = habits.extractor
    layout = replace(
        extractor.layout, label_separator=columns.label_separator or extractor.layout.label_separator
    )
    index = index_of(X)
    X, first = peeked(X, may_be_path=labelled and is_column(y))
    if layout.task == "tag" and labelled:
        X, y = _with_entities(X, y, first)
    targets = later_targets(y, weights, habits.coding, takes_matrix=layout.task == "classify")
    if layout.task == "tag":
        targets = targets.with_spans_seen(first)
    if first is not None:
        _check_unnamed(_with_names(ColumnChoice(), y, weights), y, labelled)
        width = 0
        if layout.task == "tag":
            check_sentences(first, habits.coding.labels)
        else:
            width = text_width(first, len(layout.texts), expects_tokens=habits.given_tokens)
        if not width:
            batches = _plain_batches(extractor, X, index, streaming) if first else ()
            return Input(extractor, _joined(batches, targets, extractor, streaming, layout), targets.coding)
        _check_width(width, layout, first[0])
        X, columns = as_records(X, layout.texts), ColumnChoice()
    from_table = labelled and is_column(y)
    columns = _with_names(columns if from_table else replace(columns, label=None), y, weights)
    options = ReadOptions(default_split=split, streaming=streaming)
    reader = open_for(extractor, X, options, columns, labelled=from_table)
    coding = targets.coding.meeting(reader.class_names)
    batches = _joined(_lined_up(coding.applied_to(reader), targets), targets, extractor, streaming, layout)
    return Input(extractor, batches, coding, reader.origin if first is None else None, source=reader.source)


def table_or_pair(data: Any) -> tuple[Any, Any]:
    """X and y of data that is passed as one argument."""
    return data if isinstance(data, tuple) and len(data) == 2 else (data, None)


def column_choice(
    text_column: Any, label_column: Any = None, label_separator: str | None = None
) -> ColumnChoice:
    texts = text_column or ()
    label = ",".join(map(str, label_column)) if isinstance(label_column, list | tuple) else label_column
    if not isinstance(texts, str | list | tuple):
        raise TextmaxentError(f"text_column should be a name or a list of names, not {texts!r:.60}.")
    return ColumnChoice((texts,) if isinstance(texts, str) else tuple(texts), label, None, label_separator)


def _n_texts(template: Template | None, encoder: str | os.PathLike[str] | None) -> int:
    """To a template that compares two texts, rows of two words are pairs, and no lists of tokens."""
    return 2 if template and compile_plan(template.with_encoder(encoder), "classify").comparing_entry else 1


def _with_entities(X: Any, y: Any, first: list[Any] | None) -> tuple[Any, Any]:
    """Docs with entities need no y."""
    if y is not None or not any(is_doc(text) and entities_of(text) is not None for text in first or ()):
        return X, y
    X, docs = tee(X)
    return X, (entities_of(doc) if is_doc(doc) else None for doc in docs)


def _lined_up(reader: ExampleReader, targets: Targets) -> Iterator[Examples]:
    if reader.binding.label in reader.source.span_columns and targets.weights is not None:
        raise TextmaxentError(
            "A table's texts with spans become sentences, which a list of weights does not match. "
            "Put the weights in a column, and give its name as sample_weight."
        )
    return reader.examples()


def _with_names(columns: ColumnChoice, y: Any, weights: Any) -> ColumnChoice:
    label = y if isinstance(y, str) else columns.label
    return replace(columns, label=label, weight=weights if isinstance(weights, str) else None)


def _check_unnamed(columns: ColumnChoice, y: Any, labelled: bool) -> None:
    if columns.names:
        raise TextmaxentError("Columns were named, but X is a plain list, which has none.")
    if labelled and y is None:
        raise TextmaxentError("The labels are missing: pass them as y or, for dev data, in a tuple (X, y).")


def _check_width(width: int, layout: Layout, row: Sequence[Any]) -> None:
    if layout.inputs != layout.texts:
        raise _needs_columns(layout.inputs)
    if width != len(layout.texts):
        raise TextmaxentError(
            f"Each example has {width} text(s), such as {row!r:.80}, but the model reads {len(layout.texts)} "
            f"({listing(layout.texts)}). Pass the same texts as in training, or train on rows like these."
        )


def _needs_columns(names: Sequence[str]) -> TextmaxentError:
    return TextmaxentError(
        f"The template reads the columns {listing(names)}. Pass a list of dicts, a dict of lists, a "
        "DataFrame or a Dataset with those columns."
    )


def _plain_batches(
    extractor: FeatureExtractor, X: Iterable[Any], index: Any, streaming: bool
) -> Iterable[Examples]:
    plan, names = extractor.plan, extractor.layout.texts
    needed = [*names, *plan.subjects("field"), *plan.subjects("column")]
    if len(needed) != 1 or not names:
        raise _needs_columns(needed)

    def checked() -> Iterator[Any]:
        for row, text in enumerate(X):
            try:
                _check_text(text)
            except values.BadCell as error:
                label = row if index is None else index[row]
                raise TextmaxentError(f"Row {row + 1} of X (index {label}) {error}.") from None
            yield text

    batches = grouped(checked(), size_of) if streaming else [list(checked())]
    return (Examples({names[0]: texts}) for texts in batches)


def _check_text(text: Any) -> None:
    if isinstance(text, str):
        values.text(text)
    elif isinstance(text, list | tuple):
        try:
            "".join(text)
        except TypeError:
            token = next(token for token in text if not isinstance(token, str))
            raise values.BadCell(f"holds {token!r:.60}, but a token should be a string") from None
    elif not is_doc(text):
        raise values.BadCell(
            f"is {text!r:.60}, of type {type(text).__name__}, but a text should be a string, a list of "
            "tokens or a spaCy Doc"
        )


def _joined(
    batches: Iterable[Examples],
    targets: Targets,
    extractor: FeatureExtractor,
    streaming: bool,
    layout: Layout | None = None,
) -> Iterator[Examples]:
    if not streaming:
        batches = [Examples.join(batches)]
        targets.check_count(len(batches[0]))
    yield from targets.joined_to(batches, layout or extractor.layout, splitter(extractor))


_MOST_ROWS_JUDGED = 200
# A token may be a name or a phrase, but seldom one this long.
_WORDS_OF_A_TEXT = 4
_ROWS_OF_A_TABLE = 8
# Thai, Japanese and Chinese have no spaces. About three characters are taken for a word.
_UNSPACED_WORD = re.compile("[\u0e00-\u0e7f]{7}|[\u3040-\u30ff\u4e00-\u9fff]{3}")


def peeked(X: Any, *, may_be_path: bool) -> tuple[Any, list[Any] | None]:
    """X, which is as whole as before, and its first items; or None for those if X has named columns."""
    if isinstance(X, os.PathLike) or (isinstance(X, str) and may_be_path):
        return X, None
    if isinstance(X, str | bytes) or is_doc(X) or not isinstance(X, Iterable):
        raise TextmaxentError(f"Expected a list of examples, but got {X!r:.60}. Put a single one in a list.")
    if isinstance(X, Mapping) or hasattr(X, "column_names") or hasattr(X, "columns"):
        return X, None
    if hasattr(X, "nnz"):
        raise TextmaxentError("This estimator reads text. For a matrix of ready-made features, use MaxEnt.")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1:
        X = X[:, 0]  # One column of texts, as scikit-learn's transformers pass it on.
    if isinstance(X, np.ndarray):
        X = X.tolist() if X.ndim == 1 else map(tuple, X.tolist())
    items = (item.tolist() if isinstance(item, np.ndarray) else item for item in X)
    first = next(grouped(islice(items, _MOST_ROWS_JUDGED), size_of), [])
    return chain(first, items), None if first and isinstance(first[0], Mapping) else first


def size_of(item: Any) -> int:
    return len(item) if hasattr(item, "__len__") else 0


def text_width(first: list[Any], n_texts: int = 1, *, expects_tokens: bool = False) -> int:
    """How many texts each item holds if the items are rows of texts; 0 if they are texts or lists of tokens.

    `n_texts` is how many the model reads. One that `expects_tokens` was trained on lists of them.
    """
    if not first or not all(isinstance(item, list | tuple) for item in first):
        return 0
    widths = set(map(len, first))
    if n_texts > 1 and widths == {n_texts}:
        return n_texts
    if len(widths) > 1:
        if _mostly(list(chain.from_iterable(first)), _WORDS_OF_A_TEXT):
            raise TextmaxentError(
                f"The examples are lists of whole texts, of unequal lengths, such as {first[0]!r:.80}. Join "
                'each into one string with " ".join(texts), or give every row the same columns.'
            )
        return 0
    columns = list(zip(*first, strict=True))
    # Tokens come in lists, and lists of one length are seldom tokens if there are many.
    if expects_tokens:
        least = _WORDS_OF_A_TEXT
    elif isinstance(first[0], tuple) and (len(columns) <= 2 or len(first) >= _ROWS_OF_A_TABLE):
        least = 2
    else:
        least = 2 if _mostly(list(chain.from_iterable(first)), 2) else _WORDS_OF_A_TEXT
    return len(columns) if any(_mostly(column, least) for column in columns) else 0


def as_records(rows: Iterable[Any], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise TextmaxentError(
                f"Example {number} should be a row of {len(names)} text(s), as the first are, but is "
                f"{row!r:.80}."
            )
        yield dict(zip(names, map(or_none, row), strict=True))


def check_sentences(first: list[Any], tags: Sequence[Any] = ()) -> None:
    """Refuse what is often taken for a tagger's input. `tags` are those of a trained one."""
    sentences = [item for item in first if isinstance(item, list | tuple) and item]
    known = {tag for tag in tags if isinstance(tag, str)}
    are_pairs = all(
        isinstance(item, tuple) and len(item) == 2 and str(item[1]) in known for item in sentences
    )
    if sentences and (are_pairs or isinstance(sentences[0][0], list | tuple)):
        raise TextmaxentError(
            f"A sentence should be a list of tokens alone, but one is {sentences[0]!r:.80}. For sentences of "
            "(word, tag) pairs, pass X = [[word for word, _ in s] for s in sentences], and the tags as y."
        )
    if _mostly(list(chain.from_iterable(sentences)), _WORDS_OF_A_TEXT, unspaced=False):
        raise TextmaxentError(
            f"A sentence should be a list of tokens, but one holds whole texts: {sentences[0]!r:.80}. Split "
            "them into tokens; for raw text, use tag."
        )


def _mostly(cells: Sequence[Any], least: int, *, unspaced: bool = True) -> bool:
    """Whether most cells that hold anything have `least` words or more."""

    def is_long(cell: Any) -> bool:
        if not isinstance(cell, str):
            return isinstance(cell, list | np.ndarray) or is_doc(cell)
        start = cell[:200]
        return max(len(start.split()), unspaced * len(_UNSPACED_WORD.findall(start))) >= least

    filled = [cell for cell in cells if (cell if isinstance(cell, str) else size_of(cell))]
    # Most tokens have too few characters for so many words.
    likely = [cell for cell in filled if not isinstance(cell, str) or len(cell) >= 2 * least - 1]
    return 2 * len(likely) > len(filled) and 2 * sum(map(is_long, likely)) > len(filled)
