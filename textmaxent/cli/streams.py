"""Standard output and error that cannot stop the work, whoever writes to them."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textmaxent.base.files import OutputLost


class _Outlet(io.RawIOBase):
    """Drops what cannot be written, and remembers why."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream  # It would close its file if it were collected.
        self._file: Any = getattr(stream.buffer, "raw", stream.buffer)
        self.fault: OSError | None = None
        self.ends_command = False

    def write(self, data: Any) -> int:
        try:
            if (written := self._file.write(data)) is None:
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            return written
        except OSError as error:
            self.fault = self.fault or error
            if self.ends_command:
                raise OutputLost from error
            return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()


def guard_streams() -> None:
    """For the rest of this process."""
    # A closed descriptor's number would go to the next file opened, and stray messages into that file.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name) or open(descriptor, "w", closefd=False)  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.flush()
            guarded = io.TextIOWrapper(
                io.BufferedWriter(_Outlet(stream)),
                stream.encoding,
                "backslashreplace",
                line_buffering=stream.line_buffering or stream.write_through or name == "stderr",
            )
            setattr(sys, name, guarded)
            setattr(sys, f"__{name}__", guarded)


def stdout_fault() -> OSError | None:
    """Why results were lost, unless it is only that their reader had read enough."""
    sys.stdout.flush()
    outlet = _stdout_outlet()
    return None if outlet is None or isinstance(outlet.fault, BrokenPipeError) else outlet.fault


@contextmanager
def ending_with_stdout() -> Iterator[None]:
    """For work whose only product is standard output, and which is of no use once that fails."""
    outlet = _stdout_outlet()
    if outlet is None:
        yield
        return
    outlet.ends_command = True
    try:
        yield
    finally:
        outlet.ends_command = False


def _stdout_outlet() -> _Outlet | None:
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw if isinstance(raw, _Outlet) else None
