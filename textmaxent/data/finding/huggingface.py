"""Hugging Face datasets: objects, folders with a dataset card, `save_to_disk` folders and the hub."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.overwriting import check_inputs
from textmaxent.data.finding.folders import open_split
from textmaxent.data.finding.hub import (
    CARD_FILES,
    CSV_AS_TYPED,
    cards_on_hub,
    check_card,
    check_on_hub,
    hub_settings,
    load_cached,
    unreachable,
)
from textmaxent.data.formats.arrow import arrow_source, with_class_names
from textmaxent.data.formats.lines import reporting_faults
from textmaxent.data.formats.records import record_batches
from textmaxent.data.names import choose_split
from textmaxent.data.source import BATCH_ROWS, ReadOptions, Rows, Source

_SAVED_FILES = ("*.arrow", "state.json", "dataset_info.json", "dataset_dict.json")
"""What `save_to_disk` writes."""


def is_dataset(data: object) -> bool:
    datasets = sys.modules.get("datasets")
    kinds = ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
    return datasets is not None and isinstance(data, tuple(getattr(datasets, kind) for kind in kinds))


def open_dataset(data: Any, options: ReadOptions, name: str = "the dataset") -> Source:
    options.refuse(name, "a Hugging Face dataset", "subset", "revision", "columns", "encoding", "format")
    if isinstance(data, dict):
        split = choose_split(name, list(map(str, data)), options.split, options.default_split)
        source = open_dataset(data[split], replace(options, split=None), f"{name} ({split} split)")
        return source.as_split(split, data)
    options.refuse(name, "a single split", "split")

    features = data.features.to_dict() if data.features else {}
    shown = getattr(data, "format", None)
    if shown and shown["type"] == "custom":
        read = partial(_transformed, data, name)
        return with_class_names(name, read, "dataset", (), features, partial(_changed, data, name))
    # A format that shows no text is meant for another library, and hides nothing from us.
    if shown and not shown["output_all_columns"]:
        visible = {column: features[column] for column in features if column in shown["columns"]}
        if visible != features and any("string" in str(data.features[column]) for column in visible):
            data, features = data.select_columns(list(visible)), visible

    def opened(part: Any, title: str) -> Source:
        def tables() -> Iterator[Any]:
            with _reporting_faults(title):
                yield from part.with_format("arrow").iter(BATCH_ROWS)

        return arrow_source(title, tables, "dataset", tuple(features), features)

    def read_part(number: int) -> Iterator[Rows]:
        return opened(data.shard(n_files, number), f"{name}, file {number + 1}").read()

    # Only a streamed dataset has files of its own. Without features, a part might lack a column.
    n_files = getattr(data, "num_shards", 0) if features else 0
    return replace(opened(data, name), parts=tuple(partial(read_part, number) for number in range(n_files)))


def _transformed(data: Any, name: str) -> Iterator[Rows]:
    """What `with_transform` makes of the rows. It may add columns, drop them or change their type."""

    def records() -> Iterator[dict[str, Any]]:
        with _reporting_faults(name):
            for batch in data.iter(BATCH_ROWS):
                for cells in zip(*(batch[column] for column in batch), strict=True):
                    yield dict(zip(batch, map(_plain, cells), strict=True))

    return record_batches(name, enumerate(records(), 1), "row")


def _changed(data: Any, name: str, columns: list[str]) -> set[str]:
    """Those of the columns that the transform alters. In sorted data, only the last rows may show it."""
    kept = set(columns)
    stored = data.with_format(None).select_columns(columns)
    with _reporting_faults(name):
        for before, after in zip(stored.iter(BATCH_ROWS), data.iter(BATCH_ROWS), strict=True):
            # Compared as they are spelled, since True equals 1.
            kept = {key for key in kept if repr(list(map(_plain, after.get(key, ())))) == repr(before[key])}
            if not kept:
                break
    return set(columns) - kept


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def is_dataset_folder(folder: Path) -> bool:
    return _is_saved(folder) or _has_card(folder)


def open_dataset_folder(folder: Path, options: ReadOptions) -> Source:
    import datasets

    name = str(folder)
    options.refuse(name, "a folder", "revision")
    with hub_settings(offline=True), _reporting_faults(name):
        if _is_saved(folder):
            check_inputs(file for pattern in _SAVED_FILES for file in folder.rglob(pattern))
            return open_dataset(datasets.load_from_disk(name), options, name)
        check_inputs([folder / "README.md"])
        for card in filter(Path.is_file, map(folder.joinpath, CARD_FILES)):
            check_card(name, card)
        # The library's cache knows a folder by its base name and card alone, so read the files themselves.
        with TemporaryDirectory() as no_cache:
            return _load(name, os.path.abspath(folder), replace(options, streaming=True), no_cache)


def open_hub(repository: str, options: ReadOptions) -> Source:
    from datasets import config

    name = f"hf:{repository}"
    if check_on_hub(repository, options.revision):
        # The cache cannot tell which revision a copy is, so other revisions are kept apart.
        cache = os.path.join(config.HF_DATASETS_CACHE, "revisions") if options.revision else None
        with hub_settings(offline=False), _reporting_faults(name):
            for card in cards_on_hub(repository, options.revision):
                check_card(name, card)
            return _load(name, repository, options, cache)
    if options.revision:
        raise unreachable(repository)
    with hub_settings(offline=True), _reporting_faults(name):
        return open_dataset(load_cached(repository, options.subset), replace(options, subset=None), name)


def _load(name: str, path: str, options: ReadOptions, cache: str | None) -> Source:
    import datasets

    subset, revision = options.subset, options.revision
    options = replace(options, subset=None, revision=None)
    build = partial(datasets.load_dataset_builder, path, revision=revision, cache_dir=cache)
    try:
        builder = build(subset)
    except ValueError:
        _check_subset(name, subset, datasets.get_dataset_config_names(path, revision=revision))
        raise
    files = {str(split): list(paths) for split, paths in builder.config.data_files.items()}
    check_inputs(file for paths in files.values() for file in paths)
    choose_split(name, list(files), options.split, options.default_split)
    # The library's own reader would turn the text NA into nothing and the label 007 into 7.
    if builder.name == "csv":
        builder = build(builder.config.name, **CSV_AS_TYPED)
        features, header = builder.info.features, builder.config.column_names or builder.config.names
        if not features and not header:
            local = datasets.DownloadManager().download(files)
            paths = {split: list(map(Path, found)) for split, found in local.items()}
            return open_split(name, paths, options)
        texts = [column for column in features or () if "string" in getattr(features[column], "dtype", "")]
        builder.config.converters = dict.fromkeys(texts if features else header, str)
        builder.config.na_values = [""]
    if options.streaming:
        return open_dataset(builder.as_streaming_dataset(), options, name)
    builder.download_and_prepare()
    return open_dataset(builder.as_dataset(), options, name)


def _check_subset(name: str, subset: str | None, subsets: list[str]) -> None:
    if subset is not None and subset not in subsets:
        raise TextmaxentError(f"{name} has no subset {subset!r}. {suggest(subset, subsets)}")
    if subset is None and len(subsets) > 1:
        raise TextmaxentError(f"{name} has several subsets. Choose one with --subset: {listing(subsets)}.")


def _is_saved(folder: Path) -> bool:
    saved_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return saved_split or (folder / "dataset_dict.json").is_file()


def _has_card(folder: Path) -> bool:
    """Without subsets or features in a card, the names of the files say all there is to know."""
    card = folder / "README.md"
    if not card.is_file():
        return False
    with reporting_faults(str(card)):
        return bool(re.search(rb"(?m)^(configs|dataset_info):", card.read_bytes()))


@contextmanager
def _reporting_faults(name: str) -> Iterator[None]:
    try:
        yield
    except TextmaxentError:
        raise
    except Exception as error:  # The library passes on the errors of every parser and client beneath it.
        cause = error.__cause__ or error
        reason = (str(cause).strip() or type(cause).__name__).splitlines()[0][:300]
        raise TextmaxentError(f"Cannot read {name}: {reason}") from error
