"""Watches training: shows its progress, and handles Ctrl-C so that a single one never loses the weights.

Progress is a bar on a terminal, and otherwise lines of a log.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.base.progress import progress_bar
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.model.model import Model
    from textmaxent.solvers.problem import Progress
    from textmaxent.training.fit import Observer

_ITERATIONS_PER_LINE = 10


class _Watch:
    """An observer that updates a bar or, with no bar, logs a stage's first, every tenth and last step."""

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
            if progress.iteration == 1 or progress.iteration % _ITERATIONS_PER_LINE == 0:
                self.flush()

    def flush(self) -> None:
        if self._latest:
            note(self._latest)
        self._latest = ""


@contextmanager
def watching() -> Iterator["Observer"]:
    """Yield an observer for one training run. A log gets a line every few iterations."""
    with progress_bar("starting") if sys.stderr.isatty() else nullcontext() as update_bar:
        watch = _Watch(update_bar)
        yield watch
        watch.flush()


@contextmanager
def watching_steps() -> Iterator["Observer"]:
    """Yield an observer for many training runs, such as folds. A log gets only one line per run."""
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


def train_and_save(
    train: Callable[["Observer"], "Model"], path: Path | None, resources: ExitStack | None = None
) -> "Model":
    """Call `train` with an observer that shows its progress, and save its model to `path`.

    `resources`, such as a cluster, are closed once the model is saved, and a first Ctrl-C waits for that.
    """

    def observe(stage: str, progress: "Progress | None") -> bool:
        # Once there are weights to save, Ctrl-C ends training only after the current iteration.
        interrupt.is_deferred |= progress is not None and path is not None
        show(stage, progress)
        return interrupt.is_pending

    with _defer_interrupt() as interrupt, resources or ExitStack():
        with watching() as show:
            model = train(observe)
            interrupt.is_deferred = True  # Resuming a finished checkpoint runs no iteration.
        if path is not None:
            _save(model, path)
    return model


@dataclass
class _Interrupt:
    is_deferred: bool = False
    """Whether a first Ctrl-C is only noted as pending. A second one always stops the command."""
    is_pending: bool = False

    def handle(self, *_: Any) -> None:
        if self.is_pending or not self.is_deferred:
            raise KeyboardInterrupt
        self.is_pending = True


@contextmanager
def _defer_interrupt() -> Iterator[_Interrupt]:
    """Handle Ctrl-C within the block, and raise a pending one at its end."""
    interrupt = _Interrupt()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt.handle))
        yield interrupt
    if interrupt.is_pending:
        raise KeyboardInterrupt


def _save(model: "Model", path: Path) -> None:
    """Save the model. An interrupted one replaces no file: it goes to NAME.interrupted.tmx if need be."""
    from textmaxent.base.machine import readable_size
    from textmaxent.model.storage import save_model

    if model.record.stop_reason != "interrupted":
        save_model(model, path)
        note(f"Saved {path} ({readable_size(path.stat().st_size)}).")
        return
    others = (path.with_stem(f"{path.stem}.interrupted{f'-{n}' if n > 1 else ''}") for n in count(1))
    free = next(other for other in others if not other.exists()) if path.is_file() else path
    save_model(model, free)
    note(f"The model so far, which has not converged, is saved as {free}.")
