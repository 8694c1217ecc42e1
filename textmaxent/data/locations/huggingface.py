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

from textmaxent.base.errors import TextmaxentError, flag, listing, suggest
from textmaxent.base.files import check_inputs
from textmaxent.data.formats.arrow import arrow_source, with_class_names
from textmaxent.data.formats.lines import translate_read_errors
from textmaxent.data.formats.records import record_batches
from textmaxent.data.locations.datasets_internals import (
    CSV_AS_TYPED,
    cache_folder,
    hub_settings,
    keep_csv_cells_as_typed,
)
from textmaxent.data.locations.folders import open_split
from textmaxent.data.locations.hub import (
    CARD_FILES,
    cards_on_hub,
    check_card,
    check_on_hub,
    load_cached,
    telemetry_off,
    unreachable_error,
)
from textmaxent.data.names import choose_split
from textmaxent.data.source import BATCH_ROWS, ReadOptions, Rows, Source

_SAVED_FILES = ("*.arrow", "state.json", "dataset_info.json", "dataset_dict.json")
"""What `save_to_disk` writes."""


def is_dataset(data: object) -> bool:
    """Whether `data` is a Hugging Face dataset. This does not import `datasets`."""
    datasets = sys.modules.get("datasets")
    kinds = ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
    return datasets is not None and isinstance(data, tuple(getattr(datasets, kind) for kind in kinds))


def open_dataset(data: Any, options: ReadOptions, name: str = "the dataset") -> Source:
    options.refuse_unused(
        name, "a Hugging Face dataset", "subset", "revision", "columns", "encoding", "format"
    )
    if isinstance(data, dict):
        split = choose_split(name, list(map(str, data)), options.split, options.default_split)
        source = open_dataset(data[split], replace(options, split=None), f"{name} ({split} split)")
        return source.as_split(split, data)
    options.refuse_unused(name, "a single split", "split")

    features = data.features.to_dict() if data.features else {}
    formatting = getattr(data, "format", None)
    if formatting and formatting["type"] == "custom":
        read = partial(_transformed_rows, data, name)
        return with_class_names(name, read, "dataset", (), features, partial(_changed_columns, data, name))
    # `with_format` may hide columns. If it hides all texts, it was set for another library and is ignored.
    if formatting and not formatting["output_all_columns"]:
        visible = {column: features[column] for column in features if column in formatting["columns"]}
        if visible != features and any("string" in str(data.features[column]) for column in visible):
            data, features = data.select_columns(list(visible)), visible

    def opened(part: Any, title: str) -> Source:
        def tables() -> Iterator[Any]:
            with _translate_errors(title):
                yield from part.with_format("arrow").iter(BATCH_ROWS)

        return arrow_source(title, tables, "dataset", tuple(features), features)

    def read_part(number: int) -> Iterator[Rows]:
        return opened(data.shard(n_files, number), f"{name}, file {number + 1}").read()

    # Only a streamed dataset has files of its own. Without features, a part might lack a column.
    n_files = getattr(data, "num_shards", 0) if features else 0
    return replace(opened(data, name), parts=tuple(partial(read_part, number) for number in range(n_files)))


def _transformed_rows(data: Any, name: str) -> Iterator[Rows]:
    """The rows as `with_transform` gives them. It may add columns, drop them or change their type."""

    def records() -> Iterator[dict[str, Any]]:
        with _translate_errors(name):
            for batch in data.iter(BATCH_ROWS):
                for cells in zip(*(batch[column] for column in batch), strict=True):
                    yield dict(zip(batch, map(_as_python, cells), strict=True))

    return record_batches(name, enumerate(records(), 1), "row")


def _changed_columns(data: Any, name: str, columns: list[str]) -> set[str]:
    """Those of `columns` that the transform alters. All rows are compared, since the data may be sorted."""
    kept = set(columns)
    stored = data.with_format(None).select_columns(columns)
    with _translate_errors(name):
        for before, after in zip(stored.iter(BATCH_ROWS), data.iter(BATCH_ROWS), strict=True):
            # Compare by `repr`, since True == 1.
            kept = {
                key for key in kept if repr(list(map(_as_python, after.get(key, ())))) == repr(before[key])
            }
            if not kept:
                break
    return set(columns) - kept


def _as_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def is_dataset_folder(folder: Path) -> bool:
    return _is_saved(folder) or _has_card(folder)


def open_dataset_folder(folder: Path, options: ReadOptions) -> Source:
    import datasets

    name = str(folder)
    options.refuse_unused(name, "a folder", "revision")
    with hub_settings(offline=True), _translate_errors(name):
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
    with telemetry_off():
        source = _open_hub(repository, options)
        return source.map_batches(_without_telemetry) if options.streaming else source


def _without_telemetry(batches: Iterator[Rows]) -> Iterator[Rows]:
    """A streamed dataset contacts the hub whenever a batch is read."""
    while True:
        with telemetry_off():
            rows = next(batches, None)
        if rows is None:
            return
        yield rows


def _open_hub(repository: str, options: ReadOptions) -> Source:
    name = f"hf:{repository}"
    if check_on_hub(repository, options.revision):
        # The cache cannot tell which revision a copy is, so other revisions are kept apart.
        cache = str(cache_folder() / "revisions") if options.revision else None
        with hub_settings(offline=False), _translate_errors(name):
            for card in cards_on_hub(repository, options.revision):
                check_card(name, card)
            return _load(name, repository, options, cache)
    if options.revision:
        raise unreachable_error(repository)
    with hub_settings(offline=True), _translate_errors(name):
        return open_dataset(load_cached(repository, options.subset), replace(options, subset=None), name)


def _load(name: str, path: str, options: ReadOptions, cache: str | None) -> Source:
    """Load a repository, on the hub or on disk, through `datasets`."""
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
        if not keep_csv_cells_as_typed(builder):
            downloaded = datasets.DownloadManager().download(files)
            paths = {split: list(map(Path, found)) for split, found in downloaded.items()}
            return open_split(name, paths, options)
    if options.streaming:
        return open_dataset(builder.as_streaming_dataset(), options, name)
    builder.download_and_prepare()
    return open_dataset(builder.as_dataset(), options, name)


def _check_subset(name: str, subset: str | None, subsets: list[str]) -> None:
    if subset is not None and subset not in subsets:
        raise TextmaxentError(f"{name} has no subset {subset!r}. {suggest(subset, subsets)}")
    if subset is None and len(subsets) > 1:
        raise TextmaxentError(
            f"{name} has several subsets. Choose one with {flag('subset')}: {listing(subsets)}."
        )


def _is_saved(folder: Path) -> bool:
    saved_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return saved_split or (folder / "dataset_dict.json").is_file()


def _has_card(folder: Path) -> bool:
    """Whether the README declares subsets or features. Otherwise the folder is read by its file names."""
    card = folder / "README.md"
    if not card.is_file():
        return False
    with translate_read_errors(str(card)):
        return bool(re.search(rb"(?m)^(configs|dataset_info):", card.read_bytes()))


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except TextmaxentError:
        raise
    except Exception as error:  # The library passes on the errors of every parser and client beneath it.
        cause = error.__cause__ or error
        reason = (str(cause).strip() or type(cause).__name__).splitlines()[0][:300]
        raise TextmaxentError(f"Cannot read {name}: {reason}") from error
