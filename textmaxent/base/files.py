"""Safe output files, and the data folders that ship with the package.

Two rules keep a user's files from being lost:

- An output is replaced whole or not at all (`open_atomic`).
- An output never replaces a file that the same command reads. The command names its outputs once, with
  `protect_inputs`. Only the readers know which files a folder, a corpus or a template stands for, so each
  reader passes its files to `check_inputs` before it reads them.
"""

import io
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import combinations
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from textmaxent.base.errors import TextmaxentError

_Path: TypeAlias = str | os.PathLike[str]
_FileId: TypeAlias = tuple[int, int]
"""A file's device and inode, which all its names and links share."""

_outputs: ContextVar[Mapping[_FileId, str] | None] = ContextVar("outputs", default=None)
"""The existing files that are about to be written, each with the name to use in a message."""


class StdoutClosed(Exception):
    """Standard output accepts no more data, as when it is piped into `head`."""


def shipped_folder(name: str) -> Path:
    """Return the folder `feature_templates` or `corpora`.

    It is inside the package in a wheel, and beside the package in a checkout.
    """
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


@contextmanager
def open_atomic(path: _Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, and rename it to `path` if the block ends without an error."""
    with explain_write_errors(path):
        if _is_stream(path):  # Renaming a file over a device or a pipe would destroy it.
            with open(path, "wb") as stream:
                yield stream
            return
        target = _resolve_output(path)
        temporary = _temporary_path(target)
        try:
            with open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def open_atomic_text(path: _Path) -> Iterator[TextIO]:
    """Open a UTF-8 text file for writing, as `open_atomic` opens a binary one."""
    with open_atomic(path) as file:
        stream = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        try:
            yield stream
        finally:
            stream.detach()


def check_writable(path: _Path) -> None:
    """Raise if `path` cannot be written. Call it before the work whose result would be lost."""
    with explain_write_errors(path):
        if not _is_stream(path):
            temporary = _temporary_path(_resolve_output(path))
            temporary.touch(exist_ok=False)
            temporary.unlink()


@contextmanager
def protect_inputs(*outputs: _Path | None, stdout: bool = False) -> Iterator[None]:
    """Check that `outputs` can be written, and make `check_inputs` refuse them inside the block.

    With `stdout`, the file to which standard output is redirected counts as an output too.
    """
    names = {_stream_id(sys.stdout): "Standard output"} if stdout else {}
    for path in outputs:
        if path is not None:
            check_writable(path)
            names[_file_id(os.path.expanduser(path))] = str(path)
    token = _outputs.set({file: name for file, name in names.items() if file is not None})
    try:
        yield
    finally:
        _outputs.reset(token)


def check_inputs(paths: Iterable[_Path | None]) -> None:
    """Raise if one of `paths` is an output given to `protect_inputs`. None stands for standard input.

    `paths` is iterated only if an output already exists, so it may be a lazy walk of a large folder.
    """
    outputs = _outputs.get()
    if not outputs:
        return
    for path in paths:
        file = _stream_id(sys.stdin) if path is None else _file_id(path)
        if file is not None and file in outputs:
            name = "standard input" if path is None else str(path)
            what = "an input" if name == outputs[file] else f"the same file as {name}, which is an input"
            raise TextmaxentError(f"{outputs[file]} is {what} and would be lost. Choose another output.")


def check_distinct(outputs: Mapping[str, _Path]) -> None:
    """Raise if two outputs are the same file. `outputs` maps each option's name to its path."""
    for (option, path), (other_option, other) in combinations(outputs.items(), 2):
        is_device = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        if is_same_file(path, other) and not is_device:
            raise TextmaxentError(
                f"{option} and {other_option} both name {path}, so one would be lost. Give each its own name."
            )


def is_same_file(path: _Path, other: _Path) -> bool:
    """Return whether two paths lead to one file, which need not exist yet."""
    file = _file_id(path)
    return os.path.realpath(path) == os.path.realpath(other) or (file is not None and file == _file_id(other))


def _resolve_output(path: _Path) -> Path:
    """Return the file that `path` leads to through any links, or raise if it cannot be replaced."""
    target = Path(os.path.expanduser(path)).resolve()
    if target.is_dir():
        raise TextmaxentError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise TextmaxentError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise TextmaxentError(f"Cannot write {path}: the file is read-only.")
    return target


def _temporary_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def explain_write_errors(path: _Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) and _is_stdout(path):
            raise StdoutClosed from error
        raise TextmaxentError(f"Cannot write {path}: {error.strerror or error}.") from error


def _is_stream(path: _Path) -> bool:
    return Path(path).is_char_device() or Path(path).is_fifo()


def _is_stdout(path: _Path) -> bool:
    return _is_stream(path) and os.path.samestat(os.stat(path), os.fstat(1))


def _file_id(path: _Path | int) -> _FileId | None:
    """Return the id of a regular file, and None otherwise: writing to a terminal or a pipe loses nothing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _stream_id(stream: TextIO | None) -> _FileId | None:
    try:
        return None if stream is None else _file_id(stream.fileno())
    except (OSError, ValueError):  # The stream is closed, or is held in memory.
        return None
