"""The model file's envelope: a safetensors file of named arrays, with a format version and a checksum.

Its one metadata entry is `textmaxent`, holding "format:checksum". The checksum is the SHA-256 of the whole
file with the checksum's own 64 digits set to 0.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.files import replacing
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.base.overwriting import check_inputs

FORMAT = 3
_STAMP = re.compile(rb'"textmaxent":"([0-9]{1,9}):([0-9a-f]{64})"')
_BLANK = b"0" * 64
_LONGEST_HEADER = 1_000_000
# A smaller file is not worth asking the system about its free memory.
_SMALLEST_CHECKED = 16_000_000


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, NDArray[Any]]) -> None:
    from safetensors.numpy import save

    # safetensors writes wrong values for an array that is not contiguous.
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = save(contiguous, {"textmaxent": f"{FORMAT}:{_BLANK.decode()}"})
    at = content.index(_BLANK)
    with replacing(path) as file:
        file.write(content[:at] + hashlib.sha256(content).hexdigest().encode())
        file.write(memoryview(content)[at + len(_BLANK) :])


def read_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    check_inputs([path])
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            opening = file.read(min(size, _LONGEST_HEADER))
            stamp = _read_stamp(opening, size, path)
            _check_size(size, path)
            # Each byte is read once, so the checksum covers what is used, even if the file changes meanwhile.
            content = opening + file.read(size - len(opening))
    except OSError as error:
        raise TextmaxentError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    checksum = hashlib.sha256(opening[: stamp.start(2)] + _BLANK)
    checksum.update(memoryview(content)[stamp.end(2) :])
    if checksum.hexdigest().encode() != stamp[2]:
        raise damaged(path, "its checksum does not match its content")
    try:
        return load(content)
    except (SafetensorError, KeyError, ValueError):
        raise damaged(path, "its list of arrays is wrong") from None


def damaged(path: str | os.PathLike[str], reason: str) -> TextmaxentError:
    return TextmaxentError(f"The model {path} is damaged: {reason}. Copy it again, or train it again.")


def _read_stamp(opening: bytes, size: int, path: str | os.PathLike[str]) -> re.Match[bytes]:
    """safetensors has one error for every fault, so those with a fix of their own are told apart here."""
    truncated = TextmaxentError(
        f"The model {path} is truncated: it ends after {size:,} bytes. Copy it again, or train it again."
    )
    start = 8 + int.from_bytes(opening[:8], "little")
    has_header = opening[8:9] == b"{" and start <= _LONGEST_HEADER
    stamp = _STAMP.search(opening, 8, start) if has_header else None
    if stamp is not None and int(stamp[1]) > FORMAT:
        raise TextmaxentError(
            f"The model {path} has format {int(stamp[1])}, which is newer than this version of textmaxent "
            f"reads (format {FORMAT}). Upgrade textmaxent."
        )
    if not size or (has_header and size < start):
        raise truncated
    if stamp is None:
        if re.match(rb"\x80[\x02-\x05]|\(dp0\n|c\w[\w.]*\n\w+\n", opening):
            raise TextmaxentError(
                f"{path} is a Python pickle, not a textmaxent model. It was not loaded, because a pickle can "
                "run code."
            )
        raise TextmaxentError(f"{path} is not a textmaxent model. Make one with `textmaxent train`.")
    try:
        entries = {
            name: entry for name, entry in json.loads(opening[8:start]).items() if name != "__metadata__"
        }
        is_short = size < start + max(entry["data_offsets"][1] for entry in entries.values())
    except (LookupError, TypeError, ValueError, RecursionError):
        raise damaged(path, "its header cannot be read") from None
    if is_short:
        raise truncated
    return stamp


def _check_size(size: int, path: str | os.PathLike[str]) -> None:
    if size >= _SMALLEST_CHECKED and 2 * size > (free := free_bytes()):
        raise TextmaxentError(
            f"The model {path} takes {readable_size(size)}, twice that to load, and "
            f"{readable_size(free)} of memory is free. Train a smaller one with --max-features."
        )
