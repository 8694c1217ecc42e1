"""Folders whose files are named by split, as in `train.csv` or `data/test-00000-of-00002.parquet`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.overwriting import check_inputs
from textmaxent.data.finding.documents import is_hidden, open_documents, visible_files
from textmaxent.data.finding.files import EXTENSIONS, extension, open_file
from textmaxent.data.formats.lines import reporting_faults
from textmaxent.data.names import SPLITS, choose_split, fold
from textmaxent.data.source import Reader, ReadOptions, Rows, Source

LABEL_FILE = "label.json"
DATA_FOLDERS = ("data", "dataset")

_NOT_DATA = re.compile(r"(readme|licen[cs]e|copying|notice|changelog|citation)(\.\w+)?|label\.json")
_SHARD = re.compile(r"[-_]\d+(-of-\d+)?(-[0-9a-f]{8,})?$")
_OTHER_KINDS = {".md", ".py", ".sh", ".log", ".yaml", ".yml", ".html", ".pdf", ".png", ".zip", ".tmx"}
_SPLIT_WORDS = {word for words in SPLITS.values() for word in words}


def open_folder(folder: Path, options: ReadOptions) -> Source:
    name = str(folder)
    options.refuse(name, "a plain folder", "subset", "revision")
    splits = _paths_by_split(folder, options.split)
    if not options.split and (documents := _documents(folder, splits, options)):
        return open_documents(name, documents, options, labelled=False)
    if splits:
        split = choose_split(name, list(splits), options.split, options.default_split)
        # The splits that are not read now belong to the data too.
        check_inputs(_data_files(path for word in _SPLIT_WORDS for path in splits.get(word, ())))
        source = _open_found(f"{name} ({split} split)", splits[split], replace(options, split=None))
        return source.as_split(split, splits)
    options.refuse(name, "a folder with no files named by split", "split")
    return _open_found(name, [folder], options)


def open_split(name: str, splits: Mapping[str, Sequence[Path]], options: ReadOptions) -> Source:
    """One split of a dataset whose card lists its files."""
    split = choose_split(name, list(splits), options.split, options.default_split)
    check_inputs(file for files in splits.values() for file in files)
    source = _open_shards(f"{name} ({split} split)", splits[split], replace(options, split=None))
    return source.as_split(split, splits)


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files, documentation and other things that are no data."""
    with reporting_faults(str(folder)):
        found = sorted(path for path in folder.iterdir() if not is_hidden(path))
    return [
        path
        for path in found
        if path.is_dir() or not (_NOT_DATA.fullmatch(path.name.lower()) or extension(path) in _OTHER_KINDS)
    ]


def _data_files(paths: Iterable[Path]) -> Iterator[Path]:
    """The files among `paths`, and the data files in the folders among them."""
    for path in paths:
        if path.is_dir():
            yield from (file for entry in _entries(path) for file in visible_files(entry))
        else:
            yield path


def _documents(folder: Path, splits: Mapping[str, list[Path]], options: ReadOptions) -> list[Path]:
    """What a folder holds, if the user says that each file is a document or a tagger gets plain text."""
    if options.format == "document":
        with reporting_faults(str(folder)):
            files = sorted(path for path in folder.iterdir() if not is_hidden(path))
    elif options.layout and options.layout.task == "tag" and not (options.labelled or options.format):
        files = _entries(folder)
        # One of many documents may well have `test` in its name.
        are_splits = 2 * sum(map(len, splits.values())) > len(files)
        if are_splits or options.columns or any(extension(file) in EXTENSIONS for file in files):
            return []
    else:
        return []
    if options.format:
        return files
    first = next((path for path in files if not path.is_dir()), None)
    if first is None or not _is_plain(first, options):
        return []
    if others := [path.name for path in sorted(set(folder.iterdir()) - set(files)) if not is_hidden(path)]:
        warn(f"Left out {listing(others, 3)} of {folder}. To tag every file, give --input-format document.")
    return files


def _is_plain(file: Path, options: ReadOptions) -> bool:
    """Column files have no extension of their own. What could be either is taken for a document."""
    with suppress(TextmaxentError):
        return open_file(file, options).format == "lines"
    return True


def _paths_by_split(folder: Path, asked: str | None) -> dict[str, list[Path]]:
    """A split goes by its usual word, unless several names share that, or it is `asked` for in full."""
    entries = _entries(folder)
    folders = {path.name.lower() for path in entries if path.is_dir()}
    # Among other folders, `development` or `training` may well be a label.
    if not (folders <= _SPLIT_WORDS or "train" in folders):
        entries = [path for path in entries if not path.is_dir()]
    by_word: dict[str, list[Path]] = {}
    for path in entries:
        if found := [word for word in re.findall("[a-z]+", path.name.lower()) if word in _SPLIT_WORDS]:
            by_word.setdefault(found[-1], []).append(path)
    if not by_word and len(folders) == 1 and folders <= set(DATA_FOLDERS):
        return _paths_by_split(next(path for path in _entries(folder) if path.is_dir()), asked)
    splits: dict[str, list[Path]] = {}
    for word, paths in by_word.items():
        is_one = len({_shape(_stem(path)) for path in paths}) == 1
        for path in paths:
            splits.setdefault(word if is_one else _SHARD.sub("", _stem(path)), []).append(path)
    if asked and fold(asked) not in splits:
        ending = re.compile(rf"(?<![^\W_]){re.escape(fold(asked))}({_SHARD.pattern}|$)")
        if named := [path for path in entries if ending.search(_stem(path))]:
            splits[asked] = named
    return splits


def _stem(path: Path) -> str:
    return fold(path.name) if path.is_dir() else Path(fold(path.name).removesuffix(".gz")).stem


def _shape(name: str) -> str:
    """Shards differ only in their numbers and hashes. Other files may be versions of one another."""
    return re.sub(r"[0-9a-f]{16,}|\d+", "0", name)


def _open_found(name: str, paths: Sequence[Path], options: ReadOptions) -> Source:
    entries = [entry for path in paths for entry in (_entries(path) if path.is_dir() else [path])]
    folders = [entry for entry in entries if entry.is_dir()]
    files = [entry for entry in entries if not entry.is_dir()]
    if not entries:
        raise TextmaxentError(f"{name} holds no data files.")
    has_tables = any(extension(file) in EXTENSIONS for file in files)
    if len(folders) == 1 and folders[0].name in DATA_FOLDERS and not has_tables:
        return _open_found(name, folders, options)
    if folders and not has_tables:
        if files:
            warn(f"Left out {listing((file.name for file in files), 3)} of {name}: in no label's folder.")
        return open_documents(name, folders, options, labelled=True)
    if len(files) > 1 and not has_tables and options.layout and options.layout.task == "classify":
        return open_documents(name, files, options, labelled=False)
    if folders or len({_shape(file.name) for file in files}) > 1:
        raise TextmaxentError(
            f"Cannot tell what to read in {name}: it holds {listing(entry.name for entry in entries)}. "
            "Give the path of one of them."
        )
    return _open_shards(name, files, options)


def _open_shards(name: str, files: Sequence[Path], options: ReadOptions) -> Source:
    """Files with the same columns, one after the other."""
    check_inputs(files)
    first = open_file(files[0], options)
    ours = {fold(column): column for column in first.columns}

    def read_later(file: Path) -> Iterator[Rows]:
        shard = open_file(file, options)
        if set(map(fold, shard.columns)) != ours.keys():
            raise TextmaxentError(
                f"{file} has the columns {listing(shard.columns)}, but {files[0]} has "
                f"{listing(first.columns)}. The files of one split must agree."
            )
        renamed = {column: ours[fold(column)] for column in shard.columns if column not in first.columns}
        for rows in shard.read():
            yield replace(rows, columns={renamed.get(key, key): cells for key, cells in rows.columns.items()})

    parts: list[Reader] = [first.read, *(partial(read_later, file) for file in files[1:])]
    return first if len(files) == 1 else replace(first, name=name).made_of(parts)
