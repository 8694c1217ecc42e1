"""Training a model and saving it, with no moment between at which one Ctrl-C would lose it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.cli.progress import watching
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.model.model import Model
    from textmaxent.solvers.problem import Progress
    from textmaxent.training.fit import Observer


def train_and_save(
    train: Callable[[Any, "Observer"], "Model"],
    path: Path | None,
    cluster: AbstractContextManager[Any] | None = None,
) -> "Model":
    """`train` is given the cluster's client and an observer. The model is saved before the cluster closes."""
    from textmaxent.training.precision import warn_of_precision

    def observe(stage: str, progress: "Progress | None") -> bool:
        # Once there are weights to save, Ctrl-C waits, and ends training after the iteration it came in.
        interrupt.waits |= progress is not None and path is not None
        show(stage, progress)
        return interrupt.is_pending

    with _deferring_interrupt() as interrupt, cluster or nullcontext() as client:
        with watching() as show:
            model = train(client, observe)
            interrupt.waits = True  # A finished checkpoint gives a model with no iteration.
        if path is not None:
            _save(model, path)
        warn_of_precision(model)
    return model


@dataclass
class _Interrupt:
    waits: bool = False
    """Whether a first Ctrl-C is put off. A second never is."""
    is_pending: bool = False

    def handle(self, *_: Any) -> None:
        if self.is_pending or not self.waits:
            raise KeyboardInterrupt
        self.is_pending = True


@contextmanager
def _deferring_interrupt() -> Iterator[_Interrupt]:
    """A Ctrl-C that was put off ends the command at the end of the block."""
    interrupt = _Interrupt()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt.handle))
        yield interrupt
    if interrupt.is_pending:
        raise KeyboardInterrupt


def _save(model: "Model", path: Path) -> None:
    """An unfinished model replaces no file: it is saved beside any that is there."""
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
