"""The decorator for compiled kernels.

Kernels are serial and release the GIL; parallel work runs them on threads. Numba's own parallel mode
does not survive a fork or two calling threads.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from textmaxent.base.kernel_cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit` with this project's defaults; `options` such as `fastmath` are passed on."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: _Function) -> _Function:
        compiled = numba.njit(**options)(function)
        # With no writable cache folder or no source to read, each process compiles for itself.
        with suppress(RuntimeError, OSError):
            compiled._cache = KernelCache(function)
        return cast(_Function, compiled)

    return compile_lazily
