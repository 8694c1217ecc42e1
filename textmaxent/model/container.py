"""Reads and writes a model file's container: a safetensors file with a format number and a checksum.

Its one metadata entry, the stamp, is `textmaxent: "FORMAT:CHECKSUM"`. The checksum is the SHA-256 of the
whole file with the checksum's own 64 digits set to 0.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.base.files import check_inputs, open_atomic
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.model.migration import FORMAT, migrate

_STAMP = re.compile(rb'"textmaxent":"([0-9]{1,9}):([0-9a-f]{64})"')
_ZERO_CHECKSUM = b"0" * 64
_MAX_HEADER_BYTES = 1_000_000
# Only for a file of this size or more is the free memory checked first.
_MIN_CHECKED_BYTES = 16_000_000


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write named arrays to a file of the current format."""
    from safetensors.numpy import save

    # safetensors writes wrong values for an array that is not contiguous.
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = save(contiguous, {"textmaxent": f"{FORMAT}:{_ZERO_CHECKSUM.decode()}"})
    at = content.index(_ZERO_CHECKSUM)
    with open_atomic(path) as file:
        file.write(content[:at] + hashlib.sha256(content).hexdigest().encode())
        file.write(memoryview(content)[at + len(_ZERO_CHECKSUM) :])


def read_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """Read and verify a file, and return its arrays as the current format holds them."""
    from safetensors import SafetensorError
    from safetensors.numpy import load

    check_inputs([path])
    try:
        with open(os.path.expanduser(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            head = file.read(min(size, _MAX_HEADER_BYTES))
            stamp = _read_stamp(head, size, path)
            _check_memory(size, path)
            # Each byte is read once, so the checksum covers what is used, even if the file changes meanwhile.
            content = head + file.read(size - len(head))
    except OSError as error:
        raise TextmaxentError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    checksum = hashlib.sha256(head[: stamp.start(2)] + _ZERO_CHECKSUM)
    checksum.update(memoryview(content)[stamp.end(2) :])
    if checksum.hexdigest().encode() != stamp[2]:
        raise damaged(path, "its checksum does not match its content")
    try:
        arrays = load(content)
    except (SafetensorError, KeyError, ValueError):
        raise damaged(path, "its list of arrays is wrong") from None
    try:
        return migrate(arrays, int(stamp[1]))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise damaged(path, f"its content is not that of format {int(stamp[1])}") from None


def damaged(path: str | os.PathLike[str], reason: str) -> TextmaxentError:
    """Return the error for a model file whose content is invalid."""
    return TextmaxentError(f"The model {path} is damaged: {reason}. Copy it again, or train it again.")


def _read_stamp(head: bytes, size: int, path: str | os.PathLike[str]) -> re.Match[bytes]:
    """Find the stamp in the first bytes of a file of `size` bytes.

    safetensors has one error for everything, so a truncated file, a pickle and a newer format are told apart
    here: each has its own fix.
    """
    truncated = TextmaxentError(
        f"The model {path} is truncated: it ends after {size:,} bytes. Copy it again, or train it again."
    )
    start = 8 + int.from_bytes(head[:8], "little")
    has_header = head[8:9] == b"{" and start <= _MAX_HEADER_BYTES
    stamp = _STAMP.search(head, 8, start) if has_header else None
    if stamp is not None and int(stamp[1]) > FORMAT:
        raise TextmaxentError(
            f"The model {path} has format {int(stamp[1])}, which is newer than this version of textmaxent "
            f"reads (format {FORMAT}). Upgrade textmaxent."
        )
    if not size or (has_header and size < start):
        raise truncated
    if stamp is None:
        if re.match(rb"\x80[\x02-\x05]|\(dp0\n|c\w[\w.]*\n\w+\n", head):
            raise TextmaxentError(
                f"{path} is a Python pickle, not a textmaxent model. It was not loaded, because a pickle can "
                "run code."
            )
        raise TextmaxentError(f"{path} is not a textmaxent model. Make one with `textmaxent train`.")
    try:
        entries = {name: entry for name, entry in json.loads(head[8:start]).items() if name != "__metadata__"}
        is_short = size < start + max(entry["data_offsets"][1] for entry in entries.values())
    except (LookupError, TypeError, ValueError, RecursionError):
        raise damaged(path, "its header cannot be read") from None
    if is_short:
        raise truncated
    return stamp


def _check_memory(size: int, path: str | os.PathLike[str]) -> None:
    if size >= _MIN_CHECKED_BYTES and 2 * size > (free := free_bytes()):
        raise TextmaxentError(
            f"The model {path} takes {readable_size(size)}, twice that to load, and "
            f"{readable_size(free)} of memory is free. Train a smaller one with {flag('max-features')}."
        )
