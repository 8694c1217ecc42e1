"""Lets a process fork while its other threads predict.

Two things can hang. The child has only the thread that forked, so a lock that another thread held stays
locked in the child for ever. And `os.fork` itself hangs if another thread is inside one of OpenBLAS's
threaded matrix products. The hooks that this module gives to `os.register_at_fork` make a fork wait for both.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

_Value = TypeVar("_Value")

# A fork holds `_gate` so that no new `delay_forks` block starts, and waits until `_n_open_blocks` is 0.
_gate = threading.Lock()
_block_ended = threading.Condition()
_n_open_blocks = 0


@contextmanager
def delay_forks() -> Iterator[None]:
    """Make any fork wait until this block ends. Many threads can be in such blocks, which must not nest."""
    global _n_open_blocks
    with _gate, _block_ended:
        _n_open_blocks += 1
    try:
        yield
    finally:
        with _block_ended:
            _n_open_blocks -= 1
            _block_ended.notify_all()


def fork_safe_lock() -> "threading.RLock":
    """Return a lock that every fork acquires first. It is never freed, so make one per module."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class cached_property(functools.cached_property[_Value]):
    """`functools.cached_property` without a lock, as in Python 3.12.

    Python 3.11 holds a lock while it computes the value, and a child could inherit that lock held.
    """

    if not TYPE_CHECKING:  # Type checkers use the inherited signature, which knows the value's type.

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


def _wait_for_blocks() -> None:
    _gate.acquire()
    with _block_ended:
        _block_ended.wait_for(lambda: not _n_open_blocks)


# `before` hooks run last-registered first. So a fork acquires every `fork_safe_lock` before it closes the
# gate, and a thread that holds one of those locks can still enter `delay_forks`.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_blocks, after_in_parent=_gate.release, after_in_child=_gate.release)
