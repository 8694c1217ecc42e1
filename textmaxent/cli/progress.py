"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from textmaxent.cli.interrupts import Interrupt
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.maxent.problem import Progress
    from textmaxent.model.training import Observer

_ITERATIONS_A_LINE = 10


class _Watch:
    def __init__(self, bar: Any, interrupt: Interrupt) -> None:
        self._bar = bar
        self._task = bar and bar.add_task("starting", total=None, state="")
        self._interrupt = interrupt
        self._latest = ""

    def __call__(self, stage: str, progress: "Progress | None") -> bool:
        state = (
            "" if progress is None else f"iteration {progress.iteration}, objective {progress.objective:,.2f}"
        )
        self._interrupt.waits |= progress is not None
        if self._bar:
            self._bar.update(self._task, description=stage, state=state)
        elif progress is None:
            self.flush()
        else:
            self._latest = f"{stage}: {state}"
            if progress.iteration == 1 or progress.iteration % _ITERATIONS_A_LINE == 0:
                self.flush()
        return self._interrupt.is_pending

    def flush(self) -> None:
        if self._latest:
            note(self._latest)
        self._latest = ""


@contextmanager
def watching(interrupt: Interrupt | None = None) -> Iterator["Observer"]:
    """A bar on a terminal, and a line now and then in a log.

    Once there are weights, `interrupt` waits, and ends training after the iteration in which it came.
    """
    with _bar() if sys.stderr.isatty() else nullcontext() as bar:
        watch = _Watch(bar, interrupt or Interrupt())
        yield watch
        watch.flush()


def _bar() -> Any:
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
