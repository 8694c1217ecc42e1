"""Progress: a bar on a terminal, and lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from textmaxent.base.progress import bar
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.solvers.problem import Progress
    from textmaxent.training.fit import Observer

_ITERATIONS_A_LINE = 10


class _Watch:
    def __init__(self, update_bar: Callable[..., None] | None) -> None:
        self._update_bar = update_bar
        self._latest = ""

    def __call__(self, stage: str, progress: "Progress | None") -> None:
        state = (
            "" if progress is None else f"iteration {progress.iteration}, objective {progress.objective:,.2f}"
        )
        if self._update_bar:
            self._update_bar(description=stage, state=state)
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
    with bar("starting") if sys.stderr.isatty() else nullcontext() as update_bar:
        watch = _Watch(update_bar)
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
