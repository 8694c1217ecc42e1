"""fastText's format: a text a line, with words such as `__label__spam` for its labels."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Source

# A comma after a label, or between two, is no part of either.
_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?),?(?:\s+|$|(?<=,)(?=__label__))")
_JOINED = re.compile(r"[,;|][^_]")


def is_fasttext(head: Sequence[Line]) -> bool:
    lines = [line for _, line in head if line.strip() and not is_fence(line)]
    return bool(lines) and 2 * sum(bool(_LABEL.search(line)) for line in lines) >= len(lines)


def open_fasttext(file: TextFile, options: ReadOptions) -> Source:
    if not (options.chosen.label_separator or (options.layout and options.layout.label_separator)):
        _refuse_joined(file, reads_labels=options.labelled or not options.layout)

    def examples() -> Iterator[tuple[int, dict[str, Any]]]:
        # One line with two labels makes every line's labels a list.
        seen = file.head() if file.once else file.lines()
        several = any(line.count("__label__") > 1 and len(_labels(line)) > 1 for _, line in seen)
        for number, line in file.lines():
            if line.strip() and not is_fence(line):
                labels = _labels(line)
                label = None if not labels else labels if several or len(labels) > 1 else labels[0]
                yield number, {"text": _LABEL.sub("", line).strip(), "label": label}

    return Source(
        file.name,
        ("text", "label"),
        lambda: record_batches(file.name, examples(), "line", file.is_waiting),
        "fasttext",
        once=file.once,
    )


def _refuse_joined(file: TextFile, *, reads_labels: bool) -> None:
    lasts = [(number, labels[-1]) for number, line in file.head() if (labels := _labels(line))]
    joined = [(number, label) for number, label in lasts if _JOINED.search(label)]
    if 2 * len(joined) > len(lasts):
        raise TextmaxentError(
            f"{file.name}, line {joined[0][0]}: the label is joined to the first word of the text, as "
            f"{joined[0][1][:60]!r}. Put a space after each label, or give --input-format csv."
            + " If the labels are meant as they stand, give --label-separator none."
            * reads_labels
        )


def _labels(line: str) -> list[str]:
    return list(dict.fromkeys(_LABEL.findall(line)))
