"""CRFsuite's format: a token a line, its label and then its ready-made features, with tabs between.

A feature is `name` or `name:value`, and a backslash escapes a colon or a backslash in the name.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.sentences import line_by_line, sentence_batches
from textmaxent.data.source import ReadOptions, Source

_NAMES = ("word", "features", "label")
_VALUED = re.compile(r"((?:[^\\:]|\\.)*):([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_ESCAPE = re.compile(r"\\([\\:])")
_WORD = re.compile(r"\t(?:w\[0\]|w|word)=([^\t]+)")


def is_crfsuite(head: Sequence[Line]) -> bool:
    lines = (line.rstrip() for _, line in head if not line.startswith("# "))
    features = [cell for line in lines for cell in line.split("\t")[1:]]
    return sum("=" in cell[1:] and " " not in cell for cell in features) > 0.6 * len(features)


def open_crfsuite(file: TextFile, options: ReadOptions) -> Source:
    def parse(number: int, line: str) -> list[Any] | None:
        label, *features = line.split("\t")
        if " " in line:
            features = [feature.strip(" ") for feature in features]
        if is_fence(line):
            return None
        if label.startswith("@weight") or (not any(features) and " " in label.strip()):
            raise TextmaxentError(
                f"{file.name}, line {number} is {line[:60]!r}, but each line must hold a label and then "
                "features, with tabs between them."
            )
        if ":" in line or "\\" in line:
            features = [_binary(feature, f"{file.name}, line {number}") for feature in features]
        # The word only shows in the output; the features are all that is read.
        word = _WORD.search(line)
        return [_ESCAPE.sub(r"\1", word[1]) if word else "_", list(filter(None, features)), label]

    return Source(
        file.name,
        _NAMES,
        lambda: sentence_batches(file, options, "crfsuite", _NAMES, partial(line_by_line, parse)),
        "crfsuite",
        "tag",
        template="crfsuite",
        label_column="label",
        token_columns=_NAMES,
        once=file.once,
    )


def _binary(feature: str, place: str) -> str:
    """The feature's name, or nothing if its value is 0."""
    if ":" in feature and (valued := _VALUED.fullmatch(feature)):
        if float(valued[2]) not in (0, 1):
            raise TextmaxentError(
                f"{place}: the feature {valued[1][:60]!r} has the value {valued[2][:20]}, but features here "
                r"are 0 or 1. Put numbers in bins, as in length=long, or write a colon in a name as \:."
            )
        feature = valued[1] if float(valued[2]) else ""
    return _ESCAPE.sub(r"\1", feature) if "\\" in feature else feature
