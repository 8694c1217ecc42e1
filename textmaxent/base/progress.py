"""Progress on standard error: one display for a terminal or a notebook, which any long step can join."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from textmaxent.base.forking import fork_safe_lock

_SECONDS_UNSHOWN = 0.3
_SECONDS_A_LINE = 10

log_line: Callable[[str], None] | None = None
"""Where there is no display, this is given a line now and then."""

_lock = fork_safe_lock()
_display: Any = None
_counted: set[str] = set()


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
    """Gives a function that is told how many are done. Quick work shows nothing, nor does a nested count."""
    if description in _counted:
        yield lambda done: None
        return
    latest, update = time.monotonic(), None

    def report(done: int) -> None:
        nonlocal latest, update
        waited, state = time.monotonic() - latest, f"{done:,} of {total:,}"
        if update is None and waited >= _SECONDS_UNSHOWN and has_display():
            update = shown.enter_context(bar(description, total))
        if update is not None:
            update(completed=done, state=state)
        elif log_line is not None and waited >= _SECONDS_A_LINE:
            log_line(f"{description}: {state}")
            latest += waited

    with ExitStack() as shown:
        _counted.add(description)
        shown.callback(_counted.discard, description)
        yield report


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
