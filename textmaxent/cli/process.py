"""Sets up the process of a command: its garbage collector, its allocator and its standard streams.

These settings are process-wide, so the library must not use them.
"""

import atexit
import ctypes
import errno
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from textmaxent.base.files import StdoutClosed

_ALLOCATIONS_PER_COLLECTION = 200_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_MAX_HEAP_BLOCK_BYTES = 2**18
_MAX_FREE_HEAP_BYTES = 2**21


def tune_process() -> None:
    """Collect garbage less often, and return freed arrays to the operating system."""
    # Imports and examples make many objects and little garbage. The collection at exit is of no use.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # By default glibc keeps freed blocks of up to 32 MB for each thread, which raises peak memory.
        with suppress(AttributeError, OSError):  # Other C libraries lack mallopt.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_BLOCK_BYTES)
            mallopt(_M_TRIM_THRESHOLD, _MAX_FREE_HEAP_BYTES)


def guard_streams() -> None:
    """Keep a closed, broken or full standard output or error from stopping the work.

    For example, `train ... 2>&1 | head` still saves its model after `head` has exited.
    """
    # Open /dev/null on each closed standard descriptor. Otherwise the next file opened would get that
    # number, and messages would be written into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name) or open(descriptor, "w", closefd=False)  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.flush()
            guarded = io.TextIOWrapper(
                io.BufferedWriter(_GuardedFile(stream)),
                stream.encoding,
                "backslashreplace",
                line_buffering=stream.line_buffering or stream.write_through or name == "stderr",
            )
            setattr(sys, name, guarded)
            setattr(sys, f"__{name}__", guarded)


def stdout_error() -> OSError | None:
    """Return the error that lost some of standard output. A reader that stops early is not an error."""
    sys.stdout.flush()
    file = _guarded_stdout()
    return None if file is None or isinstance(file.error, BrokenPipeError) else file.error


@contextmanager
def stop_if_stdout_fails() -> Iterator[None]:
    """Raise `StdoutClosed` when a write fails, for work whose only result is standard output."""
    file = _guarded_stdout()
    if file is None:
        yield
        return
    file.raises = True
    try:
        yield
    finally:
        file.raises = False


class _GuardedFile(io.RawIOBase):
    """The file under a standard stream. It drops what cannot be written, and keeps the first error."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream  # The stream would close its file if it were garbage-collected.
        self._file: Any = getattr(stream.buffer, "raw", stream.buffer)
        self.error: OSError | None = None
        self.raises = False

    def write(self, data: Any) -> int:
        try:
            if (written := self._file.write(data)) is None:
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            return written
        except OSError as error:
            self.error = self.error or error
            if self.raises:
                raise StdoutClosed from error
            return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()


def _guarded_stdout() -> _GuardedFile | None:
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw if isinstance(raw, _GuardedFile) else None
