"""The machine's cores and memory.

Callers split parallel work the same way whatever the thread count, so results never depend on it. Work that
is too large for the free memory is refused, so that it is not killed.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from textmaxent.base.errors import TextmaxentError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# The kernels wait on memory, so more threads than this only add to the peak.
_MOST_BY_DEFAULT = 8


def thread_count() -> int:
    asked = os.environ.get("TEXTMAXENT_THREADS")
    if not asked:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _MOST_BY_DEFAULT)
    if not asked.isdecimal() or int(asked) < 1:
        raise TextmaxentError(f"TEXTMAXENT_THREADS is {asked!r}; set it to a whole number, 1 or more.")
    return int(asked)


def stream_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map` on threads, in order, reading only a few items ahead.

    The pool lasts for one call: a lasting one would be dead in a forked child.
    """
    remaining = iter(items)
    first = list(islice(remaining, 2))
    threads = thread_count() if len(first) > 1 else 1
    if threads == 1:
        yield from map(function, chain(first, remaining))
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running: deque[Future[_Result]] = deque()
        for item in chain(first, remaining):
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    return list(stream_threads(function, items))


_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(cap - used.vms)
    return max(min(free), 0)


def readable_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
