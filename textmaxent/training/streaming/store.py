"""A list that keeps its items in memory while there is room, and the rest in a temporary file.

The file has no name, so nothing is left of it however the process ends. Mapped pages count as the process's
memory, so an item is mapped only for as long as its arrays are in use.
"""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

from textmaxent.base.errors import TextmaxentError

_Item = TypeVar("_Item")
_ALIGNMENT = 64


@dataclass(frozen=True)
class _Place:
    """Where an item lies in the file."""

    offset: int
    parts: list[slice]
    """Counted from `offset`: the pickled item without its arrays, and then each array."""


class Store(Generic[_Item]):
    """Keeps up to `room` bytes in memory."""

    def __init__(self, room: float, items: Iterable[_Item] = ()) -> None:
        self._room = room
        self._entries: list[_Item | _Place] = []
        self._file: IO[bytes] | None = None
        self.bytes_in_memory = self.bytes_on_disk = 0
        for item in items:
            self.append(item)

    def append(self, item: _Item) -> None:
        arrays: list[pickle.PickleBuffer] = []
        parts = [memoryview(pickle.dumps(item, 5, buffer_callback=arrays.append))]
        parts += [array.raw() for array in arrays]
        size = sum(map(len, parts))
        if self.bytes_in_memory + size <= self._room:
            self._entries.append(item)
            self.bytes_in_memory += size
            return
        try:
            self._entries.append(self._write(parts))
        except OSError as error:
            raise TextmaxentError(
                f"Cannot write what does not fit in memory to {tempfile.gettempdir()}: "
                f"{error.strerror or error}. Set TMPDIR to a folder on a disk with more space."
            ) from None

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[_Item]:
        return (self._read(entry) if isinstance(entry, _Place) else entry for entry in self._entries)

    def __reduce__(self) -> tuple[object, ...]:
        """A store that is sent to another machine takes its items along."""
        return Store, (self._room, list(self))

    def _write(self, parts: list[memoryview]) -> _Place:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="textmaxent-", buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = _round_up(self.bytes_on_disk, mmap.ALLOCATIONGRANULARITY)
        slices, end = [], 0
        for part in parts:
            start = _round_up(end, _ALIGNMENT) if len(part) else end
            end = start + len(part)
            slices.append(slice(start, end))
            self._file.seek(offset + start)
            while len(part):
                part = part[self._file.write(part) :]
        self.bytes_on_disk = offset + end
        return _Place(offset, slices)

    def _read(self, place: _Place) -> _Item:
        assert self._file is not None
        # Copy-on-write, because kernels are compiled for writable arrays.
        mapped = memoryview(
            mmap.mmap(self._file.fileno(), place.parts[-1].stop, access=mmap.ACCESS_COPY, offset=place.offset)
        )
        return pickle.loads(mapped[place.parts[0]], buffers=[mapped[part] for part in place.parts[1:]])


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
