"""Reads folders: files named by split, shards of one table, a folder for each label, or plain documents."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.files import check_inputs
from textmaxent.data.formats.lines import translate_read_errors
from textmaxent.data.formats.plain import document_text
from textmaxent.data.formats.registry import EXTENSIONS, extension, open_file
from textmaxent.data.names import SPLITS, choose_split, fold
from textmaxent.data.source import Reader, ReadOptions, Rows, Source, in_batches

LABEL_FILE = "label.json"
DATA_FOLDERS = ("data", "dataset")

_NOT_DATA = re.compile(r"(readme|licen[cs]e|copying|notice|changelog|citation)(\.\w+)?|label\.json")
_SHARD = re.compile(r"[-_]\d+(-of-\d+)?(-[0-9a-f]{8,})?$")
_NOT_DATA_EXTENSIONS = {".md", ".py", ".sh", ".log", ".yaml", ".yml", ".html", ".pdf", ".png", ".zip", ".tmx"}
_SPLIT_WORDS = {word for words in SPLITS.values() for word in words}


def open_folder(folder: Path, options: ReadOptions) -> Source:
    name = str(folder)
    options.refuse_unused(name, "a plain folder", "subset", "revision")
    splits = _paths_by_split(folder, options.split)
    if not options.split and (documents := _unlabelled_documents(folder, splits, options)):
        return open_documents(name, documents, options, labelled=False)
    if splits:
        split = choose_split(name, list(splits), options.split, options.default_split)
        # An output must not overwrite the other splits either.
        check_inputs(_data_files(path for word in _SPLIT_WORDS for path in splits.get(word, ())))
        source = _open_paths(f"{name} ({split} split)", splits[split], replace(options, split=None))
        return source.as_split(split, splits)
    options.refuse_unused(name, "a folder with no files named by split", "split")
    return _open_paths(name, [folder], options)


def open_split(name: str, splits: Mapping[str, Sequence[Path]], options: ReadOptions) -> Source:
    """One split of a dataset whose card lists its files."""
    split = choose_split(name, list(splits), options.split, options.default_split)
    check_inputs(file for files in splits.values() for file in files)
    source = _open_shards(f"{name} ({split} split)", splits[split], replace(options, split=None))
    return source.as_split(split, splits)


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files, documentation and other files that are not data."""
    with translate_read_errors(str(folder)):
        found = sorted(path for path in folder.iterdir() if not is_hidden(path))
    return [
        path
        for path in found
        if path.is_dir()
        or path.name == "nlu.yml"
        or not (_NOT_DATA.fullmatch(path.name.lower()) or extension(path) in _NOT_DATA_EXTENSIONS)
    ]


def _data_files(paths: Iterable[Path]) -> Iterator[Path]:
    """The files among `paths`, and the data files in the folders among them."""
    for path in paths:
        if path.is_dir():
            yield from (file for entry in _entries(path) for file in visible_files(entry))
        else:
            yield path


def _unlabelled_documents(folder: Path, splits: Mapping[str, list[Path]], options: ReadOptions) -> list[Path]:
    """The folder's entries, if each is to be read as one document. Otherwise an empty list.

    That is so with --input-format document, and for a tagger that is given a folder of plain text.
    """
    if options.format == "document":
        with translate_read_errors(str(folder)):
            files = sorted(path for path in folder.iterdir() if not is_hidden(path))
    elif options.schema and options.schema.task == "tag" and not (options.labelled or options.format):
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
        warn(
            f"Left out {listing(others, 3)} of {folder}. To tag every file, give "
            f"{flag('input-format', 'document')}."
        )
    return files


def _is_plain(file: Path, options: ReadOptions) -> bool:
    """Whether the file is plain text and not a column file. An unclear file counts as plain text."""
    with suppress(TextmaxentError):
        return open_file(file, options).format == "lines"
    return True


def _paths_by_split(folder: Path, asked: str | None) -> dict[str, list[Path]]:
    """The folder's entries, by the split in their names, as in `data/test-00000-of-00002.parquet`.

    A split is named by its usual word. It keeps its whole name, such as `validation_matched`, if several
    names share the word or if it is `asked` for by that name.
    """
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
        are_shards = len({_without_numbers(_stem(path)) for path in paths}) == 1
        for path in paths:
            splits.setdefault(word if are_shards else _SHARD.sub("", _stem(path)), []).append(path)
    if asked and fold(asked) not in splits:
        ending = re.compile(rf"(?<![^\W_]){re.escape(fold(asked))}({_SHARD.pattern}|$)")
        if named := [path for path in entries if ending.search(_stem(path))]:
            splits[asked] = named
    return splits


def _stem(path: Path) -> str:
    return fold(path.name) if path.is_dir() else Path(fold(path.name).removesuffix(".gz")).stem


def _without_numbers(name: str) -> str:
    """The name without numbers and hashes, which is the same for all the shards of one table."""
    return re.sub(r"[0-9a-f]{16,}|\d+", "0", name)


def _open_paths(name: str, paths: Sequence[Path], options: ReadOptions) -> Source:
    """Open files and folders as one source: a folder for each label, documents, or shards."""
    entries = [entry for path in paths for entry in (_entries(path) if path.is_dir() else [path])]
    folders = [entry for entry in entries if entry.is_dir()]
    files = [entry for entry in entries if not entry.is_dir()]
    if not entries:
        raise TextmaxentError(f"{name} holds no data files.")
    has_tables = any(extension(file) in EXTENSIONS for file in files)
    if len(folders) == 1 and folders[0].name in DATA_FOLDERS and not has_tables:
        return _open_paths(name, folders, options)
    if folders and not has_tables:
        if files:
            loose = listing((file.name for file in files), 3)
            warn(f"Left out {loose} of {name}: only files in a label's folder are read.")
        return open_documents(name, folders, options, labelled=True)
    if len(files) > 1 and not has_tables and options.schema and options.schema.task == "classify":
        return open_documents(name, files, options, labelled=False)
    if folders or len({_without_numbers(file.name) for file in files}) > 1:
        raise TextmaxentError(
            f"Cannot tell what to read in {name}: it holds {listing(entry.name for entry in entries)}. "
            "Give the path of one of them."
        )
    return _open_shards(name, files, options)


def _open_shards(name: str, files: Sequence[Path], options: ReadOptions) -> Source:
    """Open files with the same columns, to be read one after the other."""
    check_inputs(files)
    first = open_file(files[0], options)
    first_names = {fold(column): column for column in first.columns}

    def read_later(file: Path) -> Iterator[Rows]:
        shard = open_file(file, options)
        if set(map(fold, shard.columns)) != first_names.keys():
            raise TextmaxentError(
                f"{file} has the columns {listing(shard.columns)}, but {files[0]} has "
                f"{listing(first.columns)}. The files of one split must agree."
            )
        renamed = {
            column: first_names[fold(column)] for column in shard.columns if column not in first.columns
        }
        for rows in shard.read():
            yield replace(rows, columns={renamed.get(key, key): cells for key, cells in rows.columns.items()})

    parts: list[Reader] = [first.read, *(partial(read_later, file) for file in files[1:])]
    return first if len(files) == 1 else replace(first, name=name).with_parts(parts)


def is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "~$", "__")) or path.name.lower() in ("thumbs.db", "desktop.ini")


def open_documents(name: str, paths: Sequence[Path], options: ReadOptions, *, labelled: bool) -> Source:
    """Read each file under `paths` as one text. If `labelled`, each path is a folder named by its label."""
    is_asked = options.format == "document"
    options.refuse_unused(name, "a folder of documents", "columns", *["format"] * (not is_asked))
    check_inputs(file for path in paths for file in visible_files(path))
    columns = ("file", "text", "label") if labelled else ("file", "text")

    def documents() -> Iterator[tuple[int, tuple[str, ...]]]:
        files = ((path, file) for path in paths for file in visible_files(path))
        for number, (path, file) in enumerate(files, 1):
            if extension(file) in EXTENSIONS and not is_asked:
                raise TextmaxentError(
                    f"{name} looks like a folder per label, but {file} is a data file, not a document. "
                    "Give the path of that file, or of its folder."
                )
            cells = (file.relative_to(path.parent).as_posix(), document_text(file, options), path.name)
            yield number, cells[: len(columns)]

    def read() -> Iterator[Rows]:
        for batch in in_batches(documents(), lambda document: len(document[1][1])):
            cells = map(list, zip(*(document for _, document in batch), strict=True))
            named = dict(zip(columns, cells, strict=True))
            yield Rows(named, name, [number for number, _ in batch], "file", named["file"])

    return Source(name, columns, read, "documents", states_layout=True)


def visible_files(path: Path) -> Iterator[Path]:
    """The file itself, or every file that is not hidden in a folder and its subfolders."""
    with translate_read_errors(str(path)):
        inside = sorted(path.iterdir()) if path.is_dir() else None
    if inside is None:
        yield path
    for child in inside or ():
        if not is_hidden(child) and (child.is_file() or (child.is_dir() and not child.is_symlink())):
            yield from visible_files(child)
