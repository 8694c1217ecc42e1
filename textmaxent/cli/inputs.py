"""What `predict`, `tag`, `explain` and `features` read: DATA, or texts and fields typed as options."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.examples import Examples, Layout, Task
from textmaxent.base.overwriting import check_inputs
from textmaxent.cli.options import DataOptions, parse_fields
from textmaxent.cli.process import import_spacy_for

if TYPE_CHECKING:
    from textmaxent.data.reading import ExampleReader
    from textmaxent.data.source import Rows
    from textmaxent.model.model import Model


def open_model(path: Path, encoder: str | None, task: Task) -> "Model":
    from textmaxent.model.storage import load_model

    model = load_model(path, encoder)
    if model.layout.task != task:
        kind, verb = ("tagger", "tag") if task == "classify" else ("classifier", "predict")
        raise TextmaxentError(f"{path} is a {kind}. Use `textmaxent {verb}` with it.")
    import_spacy_for(model.plan)
    return model


def typed_examples(layout: Layout, texts: list[str] | None, fields: list[str] | None) -> Examples:
    """A token column is typed as values with spaces between, and the text is then split at its spaces too."""
    given = parse_fields(fields, layout.inputs)
    for name in given.keys() - set(layout.inputs):
        raise TextmaxentError(f"Nothing reads the field {name!r}. {suggest(name, layout.inputs)}")
    inputs: dict[str, list[Any]] = {name: [value] * len(texts or [""]) for name, value in given.items()}
    open_texts = [name for name in layout.texts if name not in given]
    if texts and not open_texts:
        raise TextmaxentError(
            f"--text has no effect here. Give each column with --field: {', '.join(layout.inputs)}."
        )
    if texts:
        for name in (open_texts[0], *token_positions(layout)):
            inputs.setdefault(name, list(texts))
    for name in (name for name in layout.inputs if name not in inputs):
        shape = '"one value a token"' if name in layout.token_columns else "VALUE"
        raise TextmaxentError(f"The column {name!r} is needed too. Give it with --field {name}={shape}.")
    for name in (*layout.texts, *layout.token_columns) if layout.token_columns else ():
        inputs[name] = [value.split() for value in inputs[name]]
    return Examples({name: inputs[name] for name in layout.inputs})


def token_positions(layout: Layout) -> list[str]:
    """The column that is the tokens by position, as `column(0)` is in a template from CRF++."""
    order = layout.header or layout.texts
    return [
        str(at) for at, name in enumerate(order) if name in layout.texts and str(at) in layout.token_columns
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
        for flag, given in (("column", options.label_column), ("separator", options.label_separator)):
            if given is not None:
                raise TextmaxentError(
                    f"--label-{flag} has no effect here, where no labels are read. Leave it out."
                )
        return chain.from_iterable(_readers(model, data, options, same_columns, wanted))
    if data or options != DataOptions():
        raise TextmaxentError(
            "--text and --field take the place of DATA and its options. Give one or the other."
        )
    examples = typed_examples(model.layout, texts, fields)
    columns = {name: list(cells) for name, cells in examples.inputs.items()}
    if model.layout.task == "tag" and not model.layout.token_columns:
        columns["text"] = columns.pop(model.layout.texts[0])
    return [(examples, Rows(columns, "--text", range(1, len(examples) + 1), "number"))]


def _readers(
    model: "Model", data: list[str], options: DataOptions, same_columns: bool, wanted: tuple[str, ...]
) -> Iterator["ExampleReader"]:
    """The first is opened now, and each other when its turn comes."""
    from textmaxent.training.preparing import open_for

    def opened(name: str) -> "ExampleReader":
        reading = replace(options.reading("test"), wanted=wanted)
        return open_for(model.extractor, name, reading, options.choice(), labelled=False)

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
