"""Progress on standard error: one display for a terminal or a notebook, which any long step can join."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_A_LINE = 10

log_line: Callable[[str], None] | None = None
"""Where there is no display, this is given a line now and then."""

_lock = threading.Lock()
_display: Any = None


def has_display() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def bar(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Gives a function that sets the bar's `description`, `state` or how much is `completed`."""
    global _display
    with _lock:
        if _display is None:
            _display = _new_display()
            _display.start()
        display, task = _display, _display.add_task(description, total=total, state="")
    try:
        yield lambda **changes: display.update(task, **changes)
    finally:
        with _lock:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
                _display = None


@contextmanager
def counting(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that is told how many are done."""
    if has_display():
        with bar(description, total) as update:
            yield lambda done: update(completed=done, state=f"{done:,} of {total:,}")
        return
    latest = time.monotonic()

    def log(done: int) -> None:
        nonlocal latest
        if log_line is not None and time.monotonic() - latest >= _SECONDS_A_LINE:
            log_line(f"{description}: {done:,} of {total:,}")
            latest = time.monotonic()

    yield log


def _new_display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[state]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=False,
    )
