"""Shipped folders, and output files that are replaced whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from textmaxent.base.errors import TextmaxentError


class OutputLost(Exception):
    """Standard output takes no more."""


def shipped_folder(name: str) -> Path:
    """`feature_templates` or `corpora`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse an output path now, before the work whose result would be lost."""
    with _reporting_faults(path):
        if not _is_stream(path):
            scratch = _scratch_beside(_target(path))
            scratch.touch(exist_ok=False)
            scratch.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block has ended without error."""
    with _reporting_faults(path):
        if _is_stream(path):
            with open(path, "wb") as stream:
                yield stream
            return
        target = _target(path)
        scratch = _scratch_beside(target)
        try:
            with open(scratch, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def replacing_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """`replacing`, for text in UTF-8."""
    with replacing(path) as file:
        stream = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        try:
            yield stream
        finally:
            stream.detach()


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """A device or a pipe is written to; renaming over it would destroy it."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _is_stdout(path: str | os.PathLike[str]) -> bool:
    return _is_stream(path) and os.path.samestat(os.stat(path), os.fstat(1))


def _target(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if target.is_dir():
        raise TextmaxentError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise TextmaxentError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise TextmaxentError(f"Cannot write {path}: the file is read-only.")
    return target


def _scratch_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def _reporting_faults(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) and _is_stdout(path):
            raise OutputLost from error
        raise TextmaxentError(f"Cannot write {path}: {error.strerror or error}.") from error
