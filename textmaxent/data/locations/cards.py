"""Corpus cards: the YAML files in `corpora/` that let a short name stand for a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from textmaxent.base.examples import Task
from textmaxent.base.files import shipped_folder


@dataclass(frozen=True, kw_only=True)
class Card:
    """Where a corpus is, how to read it and whom to credit. It has either an `id` or `files`."""

    name: str
    description: str
    task: Task
    id: str | None = None
    """The dataset's id on the Hugging Face hub."""
    subset: str | None = None
    revision: str | None = None
    files: Mapping[str, Path]
    """Shipped data, by split."""
    text_columns: tuple[str, ...]
    label_column: str
    splits: Mapping[str, str]
    """Maps `train`, `dev` and `test` to the dataset's own names for those splits."""
    template: str
    language: str
    licence: str
    citation: str
    source: str | None = None
    """The public sources in which the card's facts were confirmed."""


def find_card(name: str) -> Card | None:
    # Names are compared, never joined to the folder: `name` may be any path that a user typed.
    path = _card_paths().get(name)
    return None if path is None else _read_card(path)


def all_cards() -> list[Card]:
    """Every card, sorted by name."""
    return [_read_card(path) for _, path in sorted(_card_paths().items())]


def _card_paths() -> dict[str, Path]:
    return {path.stem: path for path in shipped_folder("corpora").glob("*.yaml")}


def _read_card(path: Path) -> Card:
    from ruamel.yaml import YAML

    entries = YAML(typ="safe").load(path)
    entries["files"] = {split: path.parent / file for split, file in entries.get("files", {}).items()}
    entries["text_columns"] = tuple(entries["text_columns"])
    entries.setdefault("splits", {split: split for split in entries["files"]})
    return Card(name=path.stem, **entries)
