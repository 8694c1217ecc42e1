"""Progress: a bar on a terminal, and lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.solvers.problem import Progress
    from textmaxent.training.fit import Observer

_ITERATIONS_A_LINE = 10


class _Watch:
    def __init__(self, bar: Any) -> None:
        self._bar = bar
        self._task = bar and bar.add_task("starting", total=None, state="")
        self._latest = ""

    def __call__(self, stage: str, progress: "Progress | None") -> None:
        state = (
            "" if progress is None else f"iteration {progress.iteration}, objective {progress.objective:,.2f}"
        )
        if self._bar:
            self._bar.update(self._task, description=stage, state=state)
        elif progress is None:
            self.flush()
        else:
            self._latest = f"{stage}: {state}"
            if progress.iteration == 1 or progress.iteration % _ITERATIONS_A_LINE == 0:
                self.flush()

    def flush(self) -> None:
        if self._latest:
            note(self._latest)
        self._latest = ""


@contextmanager
def watching() -> Iterator["Observer"]:
    """For one training run. A log gets a line every few iterations."""
    with _bar() if sys.stderr.isatty() else nullcontext() as bar:
        watch = _Watch(bar)
        yield watch
        watch.flush()


@contextmanager
def watching_steps() -> Iterator["Observer"]:
    """For many training runs. A log gets one line a step, since all their iterations would flood it."""
    if sys.stderr.isatty():
        with watching() as observe:
            yield observe
        return
    latest = ""

    def log(step: str, _: Any) -> None:
        nonlocal latest
        if step != latest:
            note(step)
        latest = step

    yield log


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
