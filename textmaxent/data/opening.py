"""Opens any data that a user can give as a `Source`."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.base.files import check_inputs
from textmaxent.data.exports import read_export
from textmaxent.data.formats.lines import translate_read_errors
from textmaxent.data.formats.records import open_columns, open_frame, open_mappings
from textmaxent.data.formats.registry import open_file
from textmaxent.data.locations import huggingface
from textmaxent.data.locations.cards import Card, all_cards, find_card
from textmaxent.data.locations.folders import DATA_FOLDERS, LABEL_FILE, open_folder, open_split
from textmaxent.data.schema.layout import infer_layout
from textmaxent.data.source import FILE_OPTIONS, ReadOptions, Source
from textmaxent.data.values import is_spacy_pair


def open_source(data: Any, options: ReadOptions) -> Source:
    """Open `data`, read its first batch, and work out what its rows are.

    `data` is a file, a folder, "-" for standard input, a corpus name, hf:OWNER/NAME, a Hugging Face dataset,
    a data frame, a dictionary of columns or an iterable of dictionaries.
    """
    if isinstance(data, str | os.PathLike):
        source = replace(_open_named(data, options), label_file=_label_file(data))
        check_inputs([source.label_file] if source.label_file else [])
    else:
        source = replace(_open_object(data, options), in_memory=True)
    source = replace(source, streamed=options.streaming)
    source = source if source.sample else source.with_sample()
    return read_export(source, options) or infer_layout(source, options)


def _label_file(data: str | os.PathLike[str]) -> Path | None:
    """The label.json beside the data, which gives names to label ids, if there is one."""
    path = Path(os.path.expanduser(data))
    folders = [path.parent] if os.path.isfile(path) else [path, *(path / name for name in DATA_FOLDERS)]
    files = (folder / LABEL_FILE for folder in folders)
    return next((file for file in files if os.path.isfile(file) and file != path), None)


def _open_object(data: Any, options: ReadOptions) -> Source:
    if huggingface.is_dataset(data):
        return huggingface.open_dataset(data, options)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise TextmaxentError(
            f"Cannot read data of type {type(data).__name__}. Give a path, a dataset, a data frame "
            "or a list of dictionaries."
        )
    options.refuse_unused("the data", "already in memory", *FILE_OPTIONS)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return open_frame(data)
    return open_columns(data) if isinstance(data, Mapping) else _open_records(data)


def _open_records(data: Iterable[Any]) -> Source:
    items = iter(data)
    first = list(islice(items, 1))
    whole = chain(first, items) if items is data else data
    return open_mappings(whole, "spacy" if any(map(is_spacy_pair, first)) else "python")


def _open_named(data: str | os.PathLike[str], options: ReadOptions) -> Source:
    if data == "-":
        return open_file(None, options)
    if isinstance(data, str) and data.startswith("hf:"):
        return huggingface.open_hub(re.sub("^hf:(//(datasets/)?)?", "", data), options)
    if not data:
        raise TextmaxentError("The name of the data is empty. Give a file, a folder or hf:OWNER/NAME.")
    path = Path(os.path.expanduser(data))
    with translate_read_errors(str(path)):
        if path.is_dir() and huggingface.is_dataset_folder(path):
            return huggingface.open_dataset_folder(path, options)
        if path.is_dir():
            return open_folder(path, options)
        if path.exists():
            return open_file(path, options)
        if card := find_card(str(data)):
            return _open_card(card, options)
        raise TextmaxentError(
            f"There is no file, folder or corpus named {data}.{_hint_for_missing(str(data), path)}"
        )


def _open_card(card: Card, options: ReadOptions) -> Source:
    """Open the corpus that a card describes, with the card's columns, template and language as defaults."""
    if options.split is None and options.default_split not in card.splits:
        raise TextmaxentError(
            f"The corpus {card.name} has no {options.default_split} split. "
            f"It has {', '.join(card.splits.values())}; {flag('split')} chooses among them for the main "
            "data only."
        )
    options = replace(options, split=options.split or card.splits[options.default_split])
    if card.id is None:
        options.refuse_unused(card.name, "a shipped corpus", *FILE_OPTIONS[1:])
        source = open_split(card.name, {split: [file] for split, file in card.files.items()}, options)
    else:
        subset, revision = options.subset or card.subset, options.revision or card.revision
        source = huggingface.open_hub(card.id, replace(options, subset=subset, revision=revision))
    return replace(
        source,
        task=card.task,
        template=card.template,
        language=card.language,
        text_columns=card.text_columns,
        label_column=card.label_column,
    )


def _hint_for_missing(data: str, path: Path) -> str:
    if "://" in data:
        return " Download the file first; for a dataset on the Hugging Face hub, write hf:OWNER/NAME."
    near = [str(other) for other in path.parent.glob("*")] + [card.name for card in all_cards()]
    if nearest := difflib.get_close_matches(str(path), near, n=1, cutoff=0.8):
        return f" Did you mean {nearest[0]}?"
    if re.fullmatch(r"[\w-]+/[\w-]+", data) and not path.parent.exists():
        return f" For a dataset on the Hugging Face hub, write hf:{data}."
    return ""
