"""CRFsuite's format: a token a line, its label and then its ready-made features, with tabs between.

A feature is `name` or `name:value`, and a backslash escapes a colon or a backslash in the name.
"""

import re
from functools import partial
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import DataFile, is_fence
from textmaxent.data.formats.plain import Verdict
from textmaxent.data.formats.sentences import line_by_line, sentence_batches
from textmaxent.data.source import ReadOptions, Source

_COLUMNS = ("word", "features", "label")
_NAME_AND_VALUE = re.compile(r"((?:[^\\:]|\\.)*):([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_ESCAPE = re.compile(r"\\([\\:])")
_WORD = re.compile(r"\t(?:w\[0\]|w|word)=([^\t]+)")


def is_crfsuite(file: DataFile, options: ReadOptions) -> bool:
    """Whether most cells after a line's first look like `name=value`."""
    lines = (line.rstrip() for line in file.filled_head() if not line.startswith("# "))
    cells = [cell for line in lines for cell in line.split("\t")[1:]]
    return not options.columns and sum("=" in cell[1:] and " " not in cell for cell in cells) > 0.6 * len(
        cells
    )


def crfsuite_or_plain(file: DataFile, options: ReadOptions) -> Verdict:
    """A model that reads only words has no use for ready-made features, so the user must choose."""
    return Verdict.UNCLEAR


def open_crfsuite(file: DataFile, options: ReadOptions) -> Source:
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
            features = [_binary_feature(feature, f"{file.name}, line {number}") for feature in features]
        # The word is only shown in the output. The model reads nothing but the features.
        word = _WORD.search(line)
        return [_ESCAPE.sub(r"\1", word[1]) if word else "_", list(filter(None, features)), label]

    return Source(
        file.name,
        _COLUMNS,
        lambda: sentence_batches(file, options, "crfsuite", _COLUMNS, partial(line_by_line, parse)),
        "crfsuite",
        "tag",
        template="crfsuite",
        label_column="label",
        token_columns=_COLUMNS,
        states_layout=True,
        once=file.once,
    )


def _binary_feature(feature: str, place: str) -> str:
    """The feature's name, or an empty string if its value is 0."""
    if ":" in feature and (valued := _NAME_AND_VALUE.fullmatch(feature)):
        if float(valued[2]) not in (0, 1):
            raise TextmaxentError(
                f"{place}: the feature {valued[1][:60]!r} has the value {valued[2][:20]}, but features here "
                r"are 0 or 1. Put numbers in bins, as in length=long, or write a colon in a name as \:."
            )
        feature = valued[1] if float(valued[2]) else ""
    return _ESCAPE.sub(r"\1", feature) if "\\" in feature else feature
