"""Compiled kernels on disk, under a digest of all the source that can have gone into them.

Numba looks only at a kernel's own file, but compiles in its callees, constants, intrinsics and tuple types
from other files. So the digest covers that file and all that it imports from this package, at any remove.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent.parent
# Parsing the files would slow every start.
_IMPORT = re.compile(r"\n *(?:from|import) textmaxent\b([\w.]*)(?: import (\([^)]*\)|.*))?")


class KernelCache(FunctionCache):
    """Numba chooses the folder. The digest is in each file's name, so two versions never share a file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(function.__code__.co_filename)
        # Taken at import, since an upgrade may replace the files before the first call.
        self._digest = _digest_of(self._source)
        name = f"{self._impl.filename_base}.{self._digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._digest)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler and SciPy. Compiled code needs only the runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next process's time.
            self._remove_stale_files()
            super().save_overload(sig, data)

    def _remove_stale_files(self) -> None:
        """Those of this module's other versions, and of modules that are gone."""
        for path in Path(self.cache_path).glob("*.nb[ic]"):
            source = self._source.with_stem(path.name.partition(".")[0])
            if self._digest not in path.name if source == self._source else not source.exists():
                with suppress(OSError):
                    path.unlink()


def sources_of(path: Path) -> set[Path]:
    found, waiting = {path}, [path]
    while waiting:
        new = _read(waiting.pop())[1] - found
        found |= new
        waiting += new
    return found


@cache
def _digest_of(path: Path) -> str:
    return hashlib.sha256(b"".join(sorted(_read(one)[0] for one in sources_of(path)))).hexdigest()[:16]


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files of this package that it imports."""
    content = path.read_bytes()
    imported = set()
    for module, names in _IMPORT.findall("\n" + content.decode()):
        imported |= _files_named(module, names)
    return hashlib.sha256(path.name.encode() + content).digest(), imported


@cache
def _files_named(module: str, names: str) -> set[Path]:
    base = _PACKAGE.joinpath(*module.split("."))
    if not base.is_dir():
        return {base.with_suffix(".py")}
    members = (base / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names)))
    return set(filter(Path.is_file, members))
