"""What `predict`, `tag`, `explain` and `features` read: DATA, or texts and fields typed as options."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.examples import Examples, Schema, Task
from textmaxent.base.files import check_inputs
from textmaxent.cli.options import DataOptions, parse_fields

if TYPE_CHECKING:
    from textmaxent.data.reading import ExampleReader
    from textmaxent.data.source import Rows
    from textmaxent.model.model import Model


def open_model(path: Path, encoder: str | None, task: Task) -> "Model":
    from textmaxent.model.storage import load_model

    model = load_model(path, encoder)
    if model.schema.task != task:
        kind, verb = ("tagger", "tag") if task == "classify" else ("classifier", "predict")
        raise TextmaxentError(f"{path} is a {kind}. Use `textmaxent {verb}` with it.")
    return model


def typed_examples(schema: Schema, texts: list[str] | None, fields: list[str] | None) -> Examples:
    """A token column is typed as values with spaces between, and the text is then split at its spaces too."""
    given = parse_fields(fields, schema.inputs)
    for name in given.keys() - set(schema.inputs):
        raise TextmaxentError(f"Nothing reads the field {name!r}. {suggest(name, schema.inputs)}")
    inputs: dict[str, list[Any]] = {name: [value] * len(texts or [""]) for name, value in given.items()}
    open_texts = [name for name in schema.texts if name not in given]
    if texts and not open_texts:
        raise TextmaxentError(
            f"--text has no effect here. Give each column with --field: {', '.join(schema.inputs)}."
        )
    if texts:
        for name in (open_texts[0], *token_positions(schema)):
            inputs.setdefault(name, list(texts))
    for name in (name for name in schema.inputs if name not in inputs):
        shape = '"one value a token"' if name in schema.token_columns else "VALUE"
        raise TextmaxentError(f"The column {name!r} is needed too. Give it with --field {name}={shape}.")
    for name in (*schema.texts, *schema.token_columns) if schema.token_columns else ():
        inputs[name] = [value.split() for value in inputs[name]]
    return Examples({name: inputs[name] for name in schema.inputs})


def token_positions(schema: Schema) -> list[str]:
    """The column that is the tokens by position, as `column(0)` is in a template from CRF++."""
    order = schema.header or schema.texts
    return [
        str(at) for at, name in enumerate(order) if name in schema.texts and str(at) in schema.token_columns
    ]


def one_text(text: str | None, fields: list[str] | None, purpose: str) -> list[str] | None:
    if text is None and not fields:
        raise TextmaxentError(f"Give one text to {purpose}, with --text.")
    return None if text is None else [text]


def unlabelled_batches(
    model: "Model",
    data: list[str] | None,
    texts: list[str] | None,
    fields: list[str] | None,
    options: DataOptions,
    *,
    same_columns: bool = False,
    wanted: tuple[str, ...] = (),
) -> Iterable[tuple[Examples, "Rows"]]:
    """Those of each DATA in turn."""
    from textmaxent.data.source import Rows

    if not (texts or fields):
        if not data:
            raise TextmaxentError("Give DATA, or - to read standard input, or --text.")
        unused = ["--label-column"] * bool(options.label_column) + options.input(
            data, "test"
        ).options.chosen.label_options
        if unused:
            raise TextmaxentError(f"{unused[0]} has no effect here, where no labels are read. Leave it out.")
        return chain.from_iterable(_readers(model, data, options, same_columns, wanted))
    if data or options != DataOptions():
        raise TextmaxentError(
            "--text and --field take the place of DATA and its options. Give one or the other."
        )
    examples = typed_examples(model.schema, texts, fields)
    columns = {name: list(cells) for name, cells in examples.inputs.items()}
    if model.schema.task == "tag" and not model.schema.token_columns:
        columns["text"] = columns.pop(model.schema.texts[0])
    return [(examples, Rows(columns, "--text", range(1, len(examples) + 1), "number"))]


def _readers(
    model: "Model", data: list[str], options: DataOptions, same_columns: bool, wanted: tuple[str, ...]
) -> Iterator["ExampleReader"]:
    """The first is opened now, and each other when its turn comes."""
    from textmaxent.data.formats.plain import refuse_wrapped_lines
    from textmaxent.data.inputs import open_examples

    def opened(name: str) -> "ExampleReader":
        given = options.input(name, "test").with_options(wanted=wanted)
        reader = open_examples(given, model.extractor, labelled=False)
        if model.schema.task == "tag" and reader.source.format == "lines" and not options.input_format:
            refuse_wrapped_lines(reader.source)
        return reader

    def like_first(name: str) -> "ExampleReader":
        reader = opened(name)
        if same_columns and set(reader.source.columns) != set(first.source.columns):
            raise TextmaxentError(
                f"{name} has other columns than {data[0]}, and one table cannot hold both. "
                "Use --format jsonl."
            )
        return reader

    check_inputs(data[1:])  # The answers for the first are written before these are opened.
    first = opened(data[0])
    return chain([first], map(like_first, data[1:]))


def row_texts(examples: Examples) -> Iterator[str]:
    """Each example's inputs on one line."""
    for cells in zip(*examples.inputs.values(), strict=True):
        yield " | ".join(cell if isinstance(cell, str) else " ".join(map(str, cell)) for cell in cells)
