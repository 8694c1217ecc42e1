"""Tagged text with a sentence a line, as in `The/DT cat/NN` or `The_DT cat_NN`."""

from collections.abc import Iterator

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.data.formats.conll_detection import tags_or_words
from textmaxent.data.formats.lines import DataFile, filled_lines
from textmaxent.data.formats.plain import Verdict
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Source

_COLUMNS = ("word", "label")


def open_slashed(file: DataFile, options: ReadOptions) -> Source:
    separator = _find_separator(file) or "/"

    def sentences() -> Iterator[tuple[int, dict[str, list[str]]]]:
        for number, line in filled_lines(file.lines()):
            items = [item.rpartition(separator) for item in line.split()]
            for item in items:
                if not all(item):
                    raise TextmaxentError(
                        f"{file.name}, line {number}: {''.join(item)[:60]!r} is not word{separator}TAG. "
                        f"Give every word a tag, or use {flag('input-format', 'lines')} for raw text."
                    )
            yield number, {"word": [item[0] for item in items], "label": [item[2] for item in items]}

    return Source(
        file.name,
        _COLUMNS,
        lambda: record_batches(file.name, sentences(), "line", file.is_waiting),
        "word/tag",
        task="tag",
        label_column="label",
        token_columns=_COLUMNS,
        states_layout=True,
        once=file.once,
    )


def is_slashed(file: DataFile, options: ReadOptions) -> bool:
    """One line from a pipe is too little to tell, and a first line with no tag is a table's header."""
    lines, separator = file.filled_head(), _find_separator(file)
    if file.interactive or separator is None or separator not in lines[0]:
        return False
    return any(" " in line.strip() for line in lines)


def slashed_or_plain(file: DataFile, options: ReadOptions) -> Verdict:
    """Ordinary words have slashes too, as in `and/or`."""
    separator = _find_separator(file) or "/"
    return tags_or_words([item.rpartition(separator)[2] for item in _first_items(file)])


def _find_separator(file: DataFile) -> str | None:
    """The character that joins nearly every word to a tag, if there is one."""
    items = _first_items(file)
    for separator in "/_":
        if sum(separator in item[1:-1] for item in items) > 0.8 * len(items):
            return separator
    return None


def _first_items(file: DataFile) -> list[str]:
    return [item for line in file.filled_head() for item in line.split()]
