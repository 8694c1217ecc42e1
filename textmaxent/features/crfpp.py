"""Converts a CRF++ template to a textmaxent template.

`%x[row,column]` becomes `column(N)@row`. A `U` line is the conjunction of its macros, and a `B` line also
reads the previous label.
"""

import json
import re
from dataclasses import dataclass

from textmaxent.features.rules import BIAS
from textmaxent.features.syntax import MAX_OFFSET

_MACRO = re.compile(r"%x\[\s*([-+]?[0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\]")
_OTHER_MACRO = re.compile(r"%\w?\[?")


@dataclass(frozen=True)
class Conversion:
    features: dict[str, str]
    left_out: list[tuple[int, str, str]]
    """The number and text of each line that could not be converted, and the reason."""
    merged: list[int]
    """Lines that shared their predicates with an earlier line in CRF++, and have their own here."""

    def yaml(self) -> str:
        lines = [f"  {_yaml_key(name)}: {expression}\n" for name, expression in self.features.items()]
        return "task: tag\nfeatures:\n" + "".join(lines)


def convert_crfpp(text: str) -> Conversion:
    conversion = Conversion({}, [], [])
    skeletons = set()
    for number, line in enumerate(map(str.strip, re.split("\r\n?|\n", text)), 1):
        if not line or line.startswith("#"):
            continue
        macros = [(int(row), int(column)) for row, column in _MACRO.findall(line)]
        if reason := _why_unsupported(line, macros):
            conversion.left_out.append((number, line, reason))
            continue
        terms = ["label@-1"] * line.startswith("B")
        terms += [f"column({column}){f'@{row}' if row else ''}" for row, column in macros]
        if not terms:
            continue  # A bare U is the bias, which is always there.
        if (skeleton := _MACRO.sub("%", line)) in skeletons:
            conversion.merged.append(number)
        skeletons.add(skeleton)
        name = re.split("[:%]", line)[0].strip()
        is_taken = name in conversion.features or name == BIAS
        conversion.features[f"{name}_line{number}" if is_taken else name] = " & ".join(terms)
    return conversion


def _why_unsupported(line: str, macros: list[tuple[int, int]]) -> str | None:
    if line[0] not in "UB":
        return "a CRF++ template line starts with U or B"
    if other := _OTHER_MACRO.search(_MACRO.sub("", line)):
        return f"it has a macro that starts {other[0]!r} and is not of the form %x[row,column]"
    if any(abs(row) > MAX_OFFSET for row, _ in macros):
        return f"it reads a token more than {MAX_OFFSET:,} away"
    return None


def _yaml_key(name: str) -> str:
    return name if name.replace("_", "").isalnum() else json.dumps(name)
