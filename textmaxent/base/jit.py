"""The `kernel` decorator, which compiles a function with Numba and caches the result on disk.

Kernels are serial and release the GIL, so parallel work runs them on threads. Numba's own parallel mode
does not survive a fork, or calls from two threads.

Numba's `cache=True` would run stale code. It checks only the kernel's own file, although callees, constants
and tuple types from other files are compiled in. It also imports the whole compiler and SciPy just to load
a kernel. The public remedy, NUMBA_CACHE_LOCATOR_CLASSES, cures only the first fault, and applies to every
library in the process. So `_KernelCache` extends Numba's internal cache class. For that reason
pyproject.toml has an upper bound on Numba: run tests/base/test_jit.py before raising it.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# Matches an import from this package. Parsing each file with `ast` would slow every start.
_IMPORT = re.compile(r"\n *(?:from|import) textmaxent\b([\w.]*)(?: import (\([^)]*\)|.*))?")


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator that compiles a function at its first call. `options` go to `numba.njit`."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: _Function) -> _Function:
        dispatcher = numba.njit(**options)(function)
        # If no cache folder is writable or the source cannot be read, each process compiles for itself.
        with suppress(RuntimeError, OSError):
            dispatcher._cache = _KernelCache(function)
        return cast(_Function, dispatcher)

    return decorate


def subroutine(**options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator for a function that only kernels call. Calling it from Python would crash.

    It compiles faster than a kernel, because it has no wrapper for Python. It is cached inside its callers.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy", **options}
    return cast(Callable[[_Function], _Function], numba.njit(**options))


inlined = subroutine(forceinline=True, _nrt=False)
"""A `subroutine` that is copied into its callers. It counts no references, so it cannot create an array."""


class _KernelCache(FunctionCache):
    """Numba's disk cache for one kernel, keyed by a digest of its file and of all that the file imports.

    Numba chooses the folder. The digest is part of each file's name, so two versions never share a file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(function.__code__.co_filename)
        # The digest is taken at import, because an upgrade may replace the files before the first call.
        self._digest = _source_digest(self._source)
        name = f"{self._impl.filename_base}.{self._digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._digest)

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        """Load compiled code, starting only Numba's runtime and not its compiler."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: CompileResult) -> None:
        with suppress(OSError):  # If the disk is full, the next process compiles again.
            self._remove_stale_files()
            super().save_overload(sig, data)

    def _remove_stale_files(self) -> None:
        """Delete the cached kernels of other versions of this module, and of modules that no longer exist."""
        for path in Path(self.cache_path).glob("*.nb[ic]"):
            source = self._source.with_stem(path.name.partition(".")[0])
            is_outdated = source == self._source and self._digest not in path.name
            if is_outdated or not source.exists():
                with suppress(OSError):
                    path.unlink()


def source_files(path: Path) -> set[Path]:
    """Return `path` and every file of this package that it imports, directly or through other files."""
    found, unread = {path}, [path]
    while unread:
        _, imported = _scan_file(unread.pop())
        unread += imported - found
        found |= imported
    return found


@cache
def _source_digest(path: Path) -> str:
    digests = sorted(_scan_file(file)[0] for file in source_files(path))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@cache
def _scan_file(path: Path) -> tuple[bytes, set[Path]]:
    """Return a file's digest, and the files of this package that it imports directly."""
    content = path.read_bytes()
    imported = set()
    for module, names in _IMPORT.findall("\n" + content.decode()):
        imported |= _resolve_import(module, names)
    return hashlib.sha256(path.name.encode() + content).digest(), imported


@cache
def _resolve_import(module: str, names: str) -> set[Path]:
    """Return the files that `from textmaxent<module> import <names>` reads."""
    base = _PACKAGE.joinpath(*module.split("."))
    if not base.is_dir():
        return {base.with_suffix(".py")}
    members = (base / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names)))
    return set(filter(Path.is_file, members))
