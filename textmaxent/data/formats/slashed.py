"""Tagged text with a sentence a line, as `The/DT cat/NN` or `The_DT cat_NN`."""

from collections.abc import Iterator, Sequence

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Source

_NAMES = ("word", "label")


def tag_separator(head: Sequence[Line]) -> str | None:
    """The character that joins nearly every word to a tag, if there is one."""
    lines = [line.split() for _, line in head if line.strip() and not is_fence(line)]
    items = [item for line in lines for item in line]
    for separator in "/_":
        if sum(separator in item[1:-1] for item in items) > 0.8 * len(items):
            return separator
    return None


def open_slashed(file: TextFile, options: ReadOptions) -> Source:
    separator = tag_separator(file.head()) or "/"

    def sentences() -> Iterator[tuple[int, dict[str, list[str]]]]:
        for number, line in file.lines():
            if not line.strip() or is_fence(line):
                continue
            items = [item.rpartition(separator) for item in line.split()]
            for item in items:
                if not all(item):
                    raise TextmaxentError(
                        f"{file.name}, line {number}: {''.join(item)[:60]!r} is not word{separator}TAG. "
                        "Give every word a tag, or use --input-format lines for raw text."
                    )
            yield number, {"word": [item[0] for item in items], "label": [item[2] for item in items]}

    return Source(
        file.name,
        _NAMES,
        lambda: record_batches(file.name, sentences(), "line", file.is_waiting),
        "word/tag",
        "tag",
        label_column="label",
        token_columns=_NAMES,
        once=file.once,
    )
