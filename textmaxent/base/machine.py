"""Runs work on the machine's cores, and measures its free memory.

Callers must split parallel work the same way whatever the thread count, so that results never depend on it.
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

# The kernels are limited by memory bandwidth, so more threads than this only raise the peak memory.
_MAX_DEFAULT_THREADS = 8
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def thread_count() -> int:
    """Return TEXTMAXENT_THREADS, or by default the number of usable cores, up to 8."""
    setting = os.environ.get("TEXTMAXENT_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _MAX_DEFAULT_THREADS)
    if not setting.isdecimal() or int(setting) < 1:
        raise TextmaxentError(f"TEXTMAXENT_THREADS is {setting!r}; set it to a whole number, 1 or more.")
    return int(setting)


def stream_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yield `function(item)` for each item, in order, computing only a few items ahead on threads.

    Each call makes its own pool, because a shared pool would have no threads in a forked child.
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
    """Return `function(item)` for each item, in order, computed on threads."""
    return list(stream_threads(function, items))


def free_bytes() -> int:
    """Return how much more memory this process can use, within any container limit or `ulimit -v`."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    for limit in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):
            free.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(cap - used.vms)
    return max(min(free), 0)


def readable_size(size: float) -> str:
    """Format a number of bytes for a message, such as "1.5 GB"."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
