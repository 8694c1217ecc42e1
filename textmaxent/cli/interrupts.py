"""Ctrl-C, once there is a model to lose."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Interrupt:
    waits: bool = False
    """Whether a first Ctrl-C is put off. A second never is."""
    is_pending: bool = False

    def handle(self, *_: Any) -> None:
        if self.is_pending or not self.waits:
            raise KeyboardInterrupt
        self.is_pending = True


@contextmanager
def deferring_interrupt() -> Iterator[Interrupt]:
    """A Ctrl-C that was put off ends the command at the end of the block."""
    interrupt = Interrupt()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt.handle))
        yield interrupt
    if interrupt.is_pending:
        raise KeyboardInterrupt
