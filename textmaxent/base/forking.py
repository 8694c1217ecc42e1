"""Lets a process fork while its other threads predict.

A child has only the thread that forked, so a lock that another thread held stays locked there. And the fork
itself hangs if another thread is inside one of OpenBLAS's threaded products. So a fork waits for such work.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

_Value = TypeVar("_Value")

_entrance = threading.Lock()
_changed = threading.Condition()
_running = 0


@contextmanager
def delaying_forks() -> Iterator[None]:
    """A fork waits for this block to end. Many threads can be in one at once, but do not nest them."""
    global _running
    with _entrance, _changed:
        _running += 1
    try:
        yield
    finally:
        with _changed:
            _running -= 1
            _changed.notify_all()


def fork_safe_lock() -> "threading.RLock":
    """A lock that every fork takes first. Make one for a module, not for an object: it is never freed."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class cached_property(functools.cached_property[_Value]):
    """As in Python 3.12. Python 3.11 computes under a lock, which a child could inherit locked."""

    if not TYPE_CHECKING:  # The inherited signature keeps the value's type.

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


def _wait_for_blocks() -> None:
    _entrance.acquire()
    with _changed:
        _changed.wait_for(lambda: not _running)


# Hooks run in the reverse of this order, so a thread that holds a `fork_safe_lock` can still enter a block.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_blocks, after_in_parent=_entrance.release, after_in_child=_entrance.release
    )
