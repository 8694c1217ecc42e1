"""Reads what a user says about the labels, and turns it into training examples.

    billing: charged twice or a wrong invoice
    delivery: [where is my parcel, courier, late]
    returns: {description: sending something back, keywords: [refund], examples: [I want my money back],
    share: 0.1}

Each description, keyword and phrase is one short example of its label. So is the label's name, if it is
made of words.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Examples, Schema
from textmaxent.base.files import check_inputs
from textmaxent.data import values
from textmaxent.model.labels import Label, label_numbers, plain_label, sorted_labels
from textmaxent.templates.loading import MAX_TEMPLATE_BYTES, parse_yaml, read_text

_TEXT_KEYS = ("description", "descriptions", "keywords", "examples", "phrases")
_SEPARATOR = re.compile(r"[\s_./-]+|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]{3}|[^\W\d_\x00-\u2fff]")


@dataclass(frozen=True)
class Descriptions:
    """The labels, with the texts that describe each and any expected shares."""

    texts: Mapping[Label, Sequence[str]]
    shares: Mapping[Label, float]
    origin: str = "labels"
    """What error messages call it."""

    @staticmethod
    def of_names(labels: Sequence[Label]) -> "Descriptions | None":
        """Let labels describe themselves, unless any looks like a code, as `ENTY` and `class_2` do."""
        if all(name_as_text(label) and not re.search(r"\d|^[A-Z_]+$", str(label)) for label in labels):
            return Descriptions({label: [name_as_text(label)] for label in labels}, {})
        return None

    def spelled_as(self, known: Iterable[Label]) -> "Descriptions":
        """Give the labels the type and the spelling of the data's. Refuse data that has any other label."""
        own, known = list(self.texts), sorted_labels(known)
        numbers = label_numbers(own, known).tolist()
        for label in (label for label, number in zip(known, numbers, strict=True) if number < 0):
            raise TextmaxentError(
                f"The data has the label {label!r}, which {self.origin} lacks. "
                f"{suggest(str(label), map(str, own))}"
            )
        are_numbers = bool(known) and not isinstance(known[0], str)
        spelled = {label: _as_type(label, are_numbers) if known else label for label in own}
        spelled |= {own[number]: label for label, number in zip(known, numbers, strict=True)}
        for label in (label for label in own if not self.texts[label] and spelled[label] not in known):
            raise TextmaxentError(
                f"The label {label!r} has no example, and its name is not a word. Describe it in "
                f"{self.origin}."
            )
        return replace(
            self,
            texts={spelled[label]: texts for label, texts in self.texts.items()},
            shares={spelled[label]: share for label, share in self.shares.items()},
        )

    def expected_shares(self, labels: Sequence[Label]) -> Floats | None:
        """Return each label's share, if any was given. The labels that have none divide the rest equally."""
        if not self.shares:
            return None
        rest = (1 - sum(self.shares.values())) / max(len(labels) - len(self.shares), 1)
        shares = np.array([self.shares.get(label, rest) for label in labels])
        return shares / shares.sum()

    def examples(self, schema: Schema, *, multi_label: bool) -> Examples:
        """Return the texts as examples. Each label's get the same total weight, unless it has a share."""
        labels = [label for label, texts in self.texts.items() if texts]
        rows = [(label, text) for label in labels for text in self.texts[label]]
        shares = self.expected_shares(list(self.texts))
        share_of = {} if shares is None else dict(zip(self.texts, shares.tolist(), strict=True))
        weights = [
            share_of.get(label, 1 / len(labels)) * len(rows) / len(self.texts[label]) for label, _ in rows
        ]
        inputs = {name: [text if name in schema.texts else "" for _, text in rows] for name in schema.inputs}
        return Examples(inputs, [[label] if multi_label else label for label, _ in rows], weights)


def name_as_text(label: Label) -> str:
    """Return "card not working" for `card_not_working` or `cardNotWorking`, and "" if it has no word."""
    is_worded = isinstance(label, str) and _WORD.search(label)
    return _SEPARATOR.sub(" ", str(label)).strip().lower() if is_worded else ""


def load_descriptions(given: Any) -> Descriptions:
    """Read a file of YAML, of JSON or of one name on each line, or the same content as Python data."""
    content, origin = given, "labels"
    if isinstance(given, str | os.PathLike):
        path, origin = Path(given), os.fspath(given)
        check_inputs([path])
        text = read_text(path, MAX_TEMPLATE_BYTES, "file of labels")
        content = _parse_lines(text) if path.suffix.lower() == ".txt" else parse_yaml(text, origin)[0]
    pairs = _labels_and_entries(content, origin)
    texts: dict[Label, list[str]] = {}
    shares: dict[Label, float] = {}
    seen: set[str] = set()
    for name, entry in pairs:
        label = plain_label(values.name(name) if isinstance(name, str) else name)
        if str(label).casefold() in seen:
            raise TextmaxentError(f"{origin} has the label {label!r} twice.")
        seen.add(str(label).casefold())
        try:
            described, share = _parse_entry(entry)
        except TextmaxentError as error:
            raise TextmaxentError(f"{origin}: for the label {label!r}, {error}") from None
        texts[label] = list(dict.fromkeys(filter(None, [name_as_text(label), *described])))
        shares |= {} if share is None else {label: share}
    if len(texts) < 2:
        raise TextmaxentError(
            f"{origin} should have at least two labels, but has {listing(texts) or 'none'}."
        )
    total, are_all_given = sum(shares.values()), len(shares) == len(texts)
    if not (0.95 <= total <= 1.05 if are_all_given else total < 1):
        rule = "They should add up to 1" if are_all_given else "They should leave some for the other labels"
        raise TextmaxentError(f"The shares in {origin} add up to {total:g}. {rule}.")
    return Descriptions(texts, shares, origin)


def _parse_lines(text: str) -> list[dict[str, str]]:
    """Each line has a name, and perhaps a colon and a description. A line that starts with # is a comment."""
    lines = (line.partition(": ") for line in text.splitlines() if line.strip() and not line.startswith("# "))
    return [{name: description} for name, _, description in lines]


def _labels_and_entries(content: Any, origin: str) -> list[tuple[Any, Any]]:
    if hasattr(content, "columns"):
        content = content.to_dict("records") if hasattr(content, "iloc") else None
    elif hasattr(content, "iloc") and all(isinstance(key, str) for key in content.index):
        content = content.to_dict()
    if isinstance(content, Mapping) and list(content) == ["labels"]:
        content = content["labels"]
    if isinstance(content, str) or not isinstance(content, Iterable):
        raise TextmaxentError(
            f"{origin} should be a list of names, or a map from each label to its descriptions."
        )
    if isinstance(content, Mapping):
        return list(content.items())
    pairs: list[tuple[Any, Any]] = []
    for item in content:
        if not isinstance(item, Mapping):
            pairs.append((item, None))
        elif key := next((key for key in ("label", "name") if key in item and len(item) > 1), None):
            pairs.append((item[key], {other: value for other, value in item.items() if other != key}))
        else:
            pairs += item.items()
    return pairs


def _parse_entry(entry: Any) -> tuple[list[str], float | None]:
    """Return one label's texts, and its share."""
    parts = dict(entry) if isinstance(entry, Mapping) else {"description": entry}
    share, texts = parts.pop("share", None), list[str]()
    for key, part in parts.items():
        if key not in _TEXT_KEYS:
            raise TextmaxentError(f"there is no key {key!r}. {suggest(str(key), (*_TEXT_KEYS, 'share'))}")
        items = [] if part is None else part if isinstance(part, list | tuple) else [part]
        if wrong := [item for item in items if not isinstance(item, str)]:
            raise TextmaxentError(
                f"{wrong[0]!r:.60} is not a text. Put quotes around a text that has a colon."
            )
        texts += map(str.strip, items)
    return texts, None if share is None else _parse_share(share)


def _parse_share(given: Any) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?(%?)", str(given))
    share = (
        float(given)
        if isinstance(given, Real)
        else float(found[1]) / (100 if found[2] else 1)
        if found
        else 0
    )
    if not 0 < share < 1:
        raise TextmaxentError(f"the share should be between 0 and 1, as in 0.2 or 20%, not {given!r:.60}.")
    return share


def _as_type(label: Label, is_number: bool) -> Label:
    """A file spells every label as text, but Python data may have numbers."""
    if not is_number:
        return str(label)
    return int(label) if isinstance(label, str) and label.removeprefix("-").isdecimal() else label
