"""The check that no output replaces a file that the same command or function reads.

A command names its outputs once, with `protecting_inputs`. Only the readers know which files a folder, a
corpus or a template stands for, so each passes its files to `check_inputs` before it reads them.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import combinations
from typing import IO, Any, TypeAlias

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.files import check_writable

_Path: TypeAlias = str | os.PathLike[str]
_FileId: TypeAlias = tuple[int, int]
"""A file's device and inode, which all its names and links share."""

_outputs: ContextVar[Mapping[_FileId, str] | None] = ContextVar("outputs", default=None)
"""The existing files that are about to be written, each with its name for a message."""


@contextmanager
def protecting_inputs(*outputs: _Path | None, stdout: bool = False) -> Iterator[None]:
    """Refuse outputs that cannot be written and, inside the block, any input that is one of them.

    With `stdout`, the file to which standard output is redirected counts as an output too.
    """
    names = {_stream_id(sys.stdout): "Standard output"} if stdout else {}
    for path in outputs:
        if path is not None:
            check_writable(path)
            names[_file_id(path)] = str(path)
    before = _outputs.set({file: name for file, name in names.items() if file is not None})
    try:
        yield
    finally:
        _outputs.reset(before)


def check_inputs(paths: Iterable[_Path | None]) -> None:
    """Refuse to read a file that is an output. None stands for standard input.

    `paths` is iterated only if an output already exists, so it may walk a large folder.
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
    """Refuse two outputs, given by the names of their options, of which one would replace the other."""
    for (option, path), (other_option, other) in combinations(outputs.items(), 2):
        is_device = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        if is_same_file(path, other) and not is_device:
            raise TextmaxentError(
                f"{option} and {other_option} both name {path}, so one would be lost. Give each its own name."
            )


def is_same_file(path: _Path, other: _Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    file = _file_id(path)
    return os.path.realpath(path) == os.path.realpath(other) or (file is not None and file == _file_id(other))


def _file_id(path: _Path | int) -> _FileId | None:
    """None unless it is a regular file: nothing is lost by writing to a terminal or a pipe."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _stream_id(stream: IO[Any] | None) -> _FileId | None:
    try:
        return None if stream is None else _file_id(stream.fileno())
    except (OSError, ValueError):  # The stream is closed, or is held in memory.
        return None
