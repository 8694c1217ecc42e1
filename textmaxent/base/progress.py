"""Shows progress on standard error. In a terminal or a notebook, all the bars share one display."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from textmaxent.base.forking import fork_safe_lock

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BEFORE_BAR = 0.3
SECONDS_PER_LOG_LINE = 10

log_line: Callable[[str], None] | None = None
"""If set, it receives progress as lines of text when there is no display."""

_lock = fork_safe_lock()
_display: "Progress | None" = None
_active_counts: set[str] = set()


def has_display() -> bool:
    """Return whether standard error goes to a terminal or a notebook, where a bar can be redrawn."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar, and yield a function that updates its `description`, `state` or `completed` count."""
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
def count_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of items done so far, which is shown as "3 of 10".

    Nothing is shown for quick work, or inside another count with the same description.
    """
    if description in _active_counts:
        yield lambda done: None
        return
    last_shown, update = time.monotonic(), None

    def report(done: int) -> None:
        nonlocal last_shown, update
        waited, state = time.monotonic() - last_shown, f"{done:,} of {total:,}"
        if update is None and waited >= SECONDS_BEFORE_BAR and has_display():
            update = cleanup.enter_context(progress_bar(description, total))
        if update is not None:
            update(completed=done, state=state)
        elif log_line is not None and waited >= SECONDS_PER_LOG_LINE:
            log_line(f"{description}: {state}")
            last_shown += waited

    with ExitStack() as cleanup:
        _active_counts.add(description)
        cleanup.callback(_active_counts.discard, description)
        yield report


def _new_display() -> "Progress":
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
