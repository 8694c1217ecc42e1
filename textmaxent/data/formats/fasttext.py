"""fastText's format: a text a line, with words such as `__label__spam` for its labels."""

import re
from collections.abc import Iterator
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.data.formats.lines import DataFile, filled_lines
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Source

# A comma after a label, or between two, is not part of the label.
_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?),?(?:\s+|$|(?<=,)(?=__label__))")
_LABEL_AT_AN_END = re.compile(r"^\s*__label__|\s__label__\S+\s*$")
_JOINED = re.compile(r"[,;|][^_]")


def is_fasttext(file: DataFile, options: ReadOptions) -> bool:
    """Whether at least half the lines start or end with a label. Prose may mention one in the middle."""
    lines = file.filled_head()
    return 2 * sum(bool(_LABEL_AT_AN_END.search(line)) for line in lines) >= len(lines)


def open_fasttext(file: DataFile, options: ReadOptions) -> Source:
    if not (options.chosen.label_separator or (options.schema and options.schema.label_separator)):
        _refuse_labels_joined_to_text(file, reads_labels=options.labelled or not options.schema)

    def examples() -> Iterator[tuple[int, dict[str, Any]]]:
        # One line with two labels makes every line's labels a list.
        seen = file.head() if file.once else file.lines()
        is_multi_label = any(line.count("__label__") > 1 and len(_labels(line)) > 1 for _, line in seen)
        for number, line in filled_lines(file.lines()):
            labels = _labels(line)
            label = None if not labels else labels if is_multi_label or len(labels) > 1 else labels[0]
            yield number, {"text": _LABEL.sub("", line).strip(), "label": label}

    return Source(
        file.name,
        ("text", "label"),
        lambda: record_batches(file.name, examples(), "line", file.is_waiting),
        "fasttext",
        states_layout=True,
        once=file.once,
    )


def _refuse_labels_joined_to_text(file: DataFile, *, reads_labels: bool) -> None:
    """Refuse lines such as `__label__spam,Win a prize`, whose label would be `spam,Win`."""
    lasts = [(number, labels[-1]) for number, line in file.head() if (labels := _labels(line))]
    joined = [(number, label) for number, label in lasts if _JOINED.search(label)]
    if 2 * len(joined) > len(lasts):
        raise TextmaxentError(
            f"{file.name}, line {joined[0][0]}: the label is joined to the first word of the text, as "
            f"{joined[0][1][:60]!r}. Put a space after each label, or give {flag('input-format', 'csv')}."
            + f" If the labels are meant as they stand, give {flag('label-separator', 'none')}."
            * reads_labels
        )


def _labels(line: str) -> list[str]:
    return list(dict.fromkeys(_LABEL.findall(line)))
