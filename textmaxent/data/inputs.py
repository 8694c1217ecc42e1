"""The one way from whatever a user gives as data to `Examples`, for training and for prediction.

    Input ── open_input ──▶ Source ── open_examples ──▶ ExampleReader ── read_all ──▶ Examples

The readers of files and tables are imported on first use, so predicting on a list of strings needs none.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples, Schema, Task
from textmaxent.base.files import is_same_file
from textmaxent.data import lists, names
from textmaxent.data.labels.coding import Coding
from textmaxent.data.source import FILE_OPTIONS, LIST_FORMAT, ROWS_FORMAT, ReadOptions, Source
from textmaxent.features.extractor import FeatureExtractor

if TYPE_CHECKING:
    from textmaxent.data.reading import ExampleReader

_DEFAULT_TEXT_COLUMNS = {"classify": "text", "tag": "tokens"}


class Data:
    """One or more files, folders or datasets, with the options that say how to read them.

    Pass it wherever a path is taken. `fit`, `update` and `audit` take several paths, and read
    each by its own rules.

    Parameters
    ----------
    *paths : str or path
        Whatever the commands take as DATA.
    split, subset, revision : str, optional
        Which part of a dataset to read. A subset is also a workbook's sheet or a JSON file's array.
    columns : list of str, optional
        Names for the columns of a file that has no header.
    encoding : str, optional
        The encoding of a text file. The default is UTF-8.
    input_format : str, optional
        The format, if the extension does not show it.

    Examples
    --------
    >>> from textmaxent import Data, TextClassifier
    >>> TextClassifier().fit("demo").score(Data("demo", split="train")) > 0.9
    True
    """

    def __init__(
        self,
        *paths: str | os.PathLike[str],
        split: str | None = None,
        subset: str | None = None,
        revision: str | None = None,
        columns: Sequence[str] | None = None,
        encoding: str | None = None,
        input_format: str | None = None,
    ) -> None:
        if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
            raise TextmaxentError(f"Data takes one or more paths or names, not {paths!r:.60}.")
        named = columns.split(",") if isinstance(columns, str) else columns
        self.paths = paths
        self.options: dict[str, Any] = {
            "split": split,
            "subset": subset,
            "revision": revision,
            "columns": None if named is None else tuple(str(name).strip() for name in named),
            "encoding": encoding,
            "format": input_format,
        }

    def as_input(self, options: ReadOptions) -> "Input":
        """Return the input, with this data's own options added to `options`."""
        first, *rest = self.paths
        given = Input(first, replace(options, **self.options))
        return replace(given, more=tuple(given.beside(path) for path in rest))


@dataclass(frozen=True)
class Input:
    """Data as a user gave it, with what they said about it."""

    data: Any
    """A name or a path, a table, a list of examples, or a `Source` that is already open."""
    options: ReadOptions = field(default_factory=ReadOptions)
    labels: Any = None
    """An estimator's `y`: a label for each example, or a column's name. By default the column is inferred."""
    weights: Any = None
    """An estimator's `sample_weight`: a weight for each example, or a column's name."""
    more: tuple["Input", ...] = ()
    """Further batches of training data, each to be read by its own rules."""

    def beside(self, other: str | os.PathLike[str]) -> "Input":
        """Return other data that was given with the same options.

        Data of the same kind shares them all. A text file of another kind shares only the encoding.
        """
        from textmaxent.data.formats.registry import EXTENSIONS, extension

        own, kind = (extension(Path(name)) if os.path.isfile(name) else None for name in (self.data, other))
        unshared: dict[str, Any] = {} if kind == own else dict.fromkeys(FILE_OPTIONS)
        if kind is not None and (kind not in EXTENSIONS or "encoding" in EXTENSIONS[kind].options):
            unshared.pop("encoding", None)
        return Input(other, replace(self.options, **unshared))

    @property
    def source(self) -> Source:
        assert isinstance(self.data, Source), "Call open_input first."
        return self.data

    def with_options(self, **changes: Any) -> "Input":
        return replace(self, options=replace(self.options, **changes))

    def with_columns(self, **changes: Any) -> "Input":
        """Return a copy with these fields of its `ColumnChoice` changed."""
        return self.with_options(chosen=replace(self.options.chosen, **changes))


def python_input(
    X: Any, options: ReadOptions, y: Any = None, weights: Any = None, *, labelled: bool = True
) -> Input:
    """Return an estimator's arguments as an input. A string X is a path, if labels are read from it."""
    if isinstance(X, str) and not (labelled and is_column(y)):
        raise lists.not_a_list(X)
    if isinstance(X, list | tuple) and X and all(isinstance(path, os.PathLike) for path in X):
        X = Data(*X)
    if isinstance(X, Data):
        return replace(X.as_input(options), labels=y, weights=weights)
    return Input(X, options, y, weights)


def open_examples(
    given: Input, extractor: FeatureExtractor, coding: Coding | None = None, *, labelled: bool = True
) -> "ExampleReader":
    """Return a reader of the columns in the extractor's schema.

    `coding` describes the labels that a model already has, so that the data's labels are given in that form.
    """
    from textmaxent.data.reading import ExampleReader
    from textmaxent.data.targets import join_targets
    from textmaxent.model.unspaced import sentence_splitter

    given = open_for_schema(given, extractor.schema, labelled=labelled)
    source, columns = given.source, given.options.chosen
    if labelled:
        source, columns, coding = join_targets(source, given.options, given.labels, given.weights, coding)
    split = sentence_splitter(extractor)
    return ExampleReader(source, extractor.schema, columns, labelled=labelled, split=split, coding=coding)


def read_unlabelled(given: Input, extractor: FeatureExtractor) -> Examples:
    """Return all the examples of the input, without labels."""
    schema = extractor.schema
    if not isinstance(given.data, Source) and (items := lists.peek_items(given.data)):
        if not (items.are_records or _count_texts(items, schema.task, schema, len(schema.texts))):
            if items.sample:
                check_list_suffices(schema)
            # A list of texts has nothing to convert, so it needs no reader.
            texts = list(lists.checked_texts(items))
            return Examples(dict.fromkeys(schema.inputs, texts))
        given = replace(given, data=items)
    return open_examples(given.with_columns(label=None), extractor, labelled=False).read_all()


def open_for_schema(given: Input, schema: Schema, *, labelled: bool | None) -> Input:
    """Open data for a model whose columns are known. With `labelled=None`, it may or may not have labels."""
    needs_labels = bool(labelled) and is_column(given.labels)
    given = open_input(
        given.with_options(
            schema=schema, task=schema.task, labelled=needs_labels, reads_labels=labelled is not False
        )
    )
    if given.source.format == LIST_FORMAT and given.source.sample:
        check_list_suffices(schema)
    return given


def open_input(given: Input, n_texts: int = 1) -> Input:
    """Open the data as a `Source`, and move any column names in `labels` and `weights` into the options.

    `n_texts` is how many texts the template reads in each example. It matters only when there is no schema
    yet, to tell a list of pairs of texts from a list of two-token sentences.
    """
    if isinstance(given.data, Source):
        return given
    if given.more:
        raise TextmaxentError("Several paths cannot be read here. Give one at a time.")
    if not is_column(given.labels):
        given = given.with_options(reads_labels=False)
    items = lists.peek_items(given.data)
    if items is not None and not items.are_records:
        return _open_list(given, items, n_texts)
    if isinstance(given.labels, str):
        given = replace(given.with_columns(label=given.labels), labels=None)
    if isinstance(given.weights, str):
        given = replace(given.with_columns(weight=given.weights), weights=None)
    return _open_table(given, given.data if items is None else items.all)


def split_batches(given: Input) -> list[Input]:
    """Return an input for each DATA. A column that is named is read from those that have it."""
    if not given.more:
        return [given]
    if not (is_column(given.labels) and is_column(given.weights)):
        raise TextmaxentError("With several paths, the labels and the weights must be in the data.")
    chosen = given.options.chosen
    chosen = replace(chosen, label=given.labels or chosen.label, weight=given.weights or chosen.weight)
    batches = [Input(one.data, replace(one.options, chosen=chosen)) for one in (given, *given.more)]
    for one, other in combinations(batches, 2):
        if is_same_file(one.data, other.data):
            raise TextmaxentError(f"{other.data} is given twice. Give it once.")
    for option, unset in (("texts", ()), ("label", None), ("weight", None)):
        if named := getattr(chosen, option):
            has_it = [
                _has_columns(one, option, ",".join(named) if option == "texts" else named) for one in batches
            ]
            pairs = zip(batches, has_it, strict=True)
            batches = [
                one if has or not any(has_it) else one.with_columns(**{option: unset}) for one, has in pairs
            ]
    return batches


def _has_columns(given: Input, option: str, named: str) -> bool:
    """A position, and data that can be opened only once, are given the benefit of the doubt."""
    is_pipe = given.data == "-" or (
        os.path.exists(given.data) and not (os.path.isfile(given.data) or os.path.isdir(given.data))
    )
    if is_pipe or named.replace(",", "").isdecimal():
        return True
    with suppress(TextmaxentError):  # An ordinary table may be ambiguous without the option.
        if option == "label" and (questions := open_input(given.with_columns(label=None)).source.notes):
            return bool(names.all_matches(named, list(questions)))  # An export's imported data is no answer.
    source = open_input(given).source
    return bool(names.all_matches(named, (*source.columns, *source.aliases)))


def is_column(targets: Any) -> bool:
    """Return whether labels or weights are left to a column of the data, rather than given beside it."""
    return targets is None or isinstance(targets, str)


def check_list_suffices(schema: Schema) -> None:
    """Refuse a plain list of texts unless the model reads one text and nothing else."""
    if len(schema.texts) != 1 or schema.inputs != schema.texts:
        raise _columns_are_needed(schema)


def _open_table(given: Input, data: Any) -> Input:
    from textmaxent.data.opening import open_source

    source = open_source(data, given.options)
    if source.once and not source.streamed and (source.in_memory or given.options.labelled):
        # `audit`, `suggest` and a comparison of models read the rows twice.
        source = source.with_all_rows_loaded()
    return replace(given, data=source)


def _open_list(given: Input, items: lists.Items, n_texts: int) -> Input:
    """Open a list of texts as a source with one column, or a list of rows of texts as a table."""
    options, schema = given.options, given.options.schema
    task = options.known_task or "classify"
    width = _count_texts(
        items, task, schema, len(schema.texts) if schema else len(options.chosen.texts) or n_texts
    )
    _refuse_column_names(given, has_rows=width > 0)
    if schema is not None:
        given = given.with_columns(label=None)
    if not width:
        name = schema.texts[0] if schema and schema.texts else _DEFAULT_TEXT_COLUMNS[task]
        return replace(given.with_columns(texts=(name,)), data=lists.open_list(items, name, options))
    texts = _name_texts(width, options, items.sample[0])
    given = _open_table(given.with_columns(texts=texts), lists.as_records(items.all, texts))
    return replace(given, data=replace(given.source, format=ROWS_FORMAT))


def _count_texts(items: lists.Items, task: Task, schema: Schema | None, n_expected: int) -> int:
    """Return how many texts each item holds if the items are rows, and 0 if each is one text or sentence."""
    if task == "tag":
        lists.check_sentences(items.sample)
        return 0
    return lists.count_text_columns(
        items.sample, n_expected, expects_tokens=bool(schema and schema.given_tokens)
    )


def _refuse_column_names(given: Input, *, has_rows: bool) -> None:
    """A list has no columns to choose from. A trained estimator's `text_column` is simply not used."""
    options, chosen = given.options, given.options.chosen
    # For a joint tagger, `label_column` names the parts of each tag in y.
    names_parts = options.task == "tag" and "," in (chosen.label or "") and not is_column(given.labels)
    names_columns = (chosen.texts and not has_rows) or (chosen.label and not names_parts)
    if str in (type(given.labels), type(given.weights)) or (names_columns and options.schema is None):
        raise TextmaxentError("Columns were named, but X is a plain list, which has none.")


def _name_texts(width: int, options: ReadOptions, first_row: Any) -> tuple[str, ...]:
    """Return a column name for each text in a row."""
    schema, texts = options.schema, options.chosen.texts
    if schema is None:
        texts = texts or (("text",) if width == 1 else tuple(f"text_{n + 1}" for n in range(width)))
        if len(texts) != width:
            raise TextmaxentError(f"Each example has {width} texts, but text_column names {listing(texts)}.")
        return texts
    if schema.inputs != schema.texts:
        raise _columns_are_needed(schema)
    if width != len(schema.texts):
        raise TextmaxentError(
            f"Each example has {width} text(s), such as {first_row!r:.80}, but the model reads "
            f"{len(schema.texts)} ({listing(schema.texts)}). Pass the same texts as in training, or train on "
            "rows like these."
        )
    return schema.texts


def _columns_are_needed(schema: Schema) -> TextmaxentError:
    return TextmaxentError(
        f"The template reads the columns {listing(schema.inputs)}. Pass a list of dicts, a dict of lists, a "
        "DataFrame or a Dataset with those columns."
    )
