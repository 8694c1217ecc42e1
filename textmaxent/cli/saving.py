"""Training a model and saving it, with no moment between at which one Ctrl-C would lose it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmaxent.cli.interrupts import deferring_interrupt
from textmaxent.cli.progress import watching
from textmaxent.cli.terminal import note

if TYPE_CHECKING:
    from textmaxent.model.bundle import Model
    from textmaxent.model.training import Observer


def train_and_save(
    train: Callable[[Any, "Observer"], "Model"],
    path: Path | None,
    cluster: AbstractContextManager[Any] | None = None,
) -> "Model":
    """`train` is given the cluster's client and an observer. The model is saved before the cluster closes."""
    with deferring_interrupt() as interrupt, cluster or nullcontext() as client:
        with watching(None if path is None else interrupt) as observe:
            model = train(client, observe)
            interrupt.waits = True  # A finished checkpoint gives a model with no iteration.
        if path is not None:
            _save(model, path)
    return model


def _save(model: "Model", path: Path) -> None:
    """An unfinished model replaces no file: it is saved beside any that is there."""
    from textmaxent.base.memory import readable_size
    from textmaxent.model.storage import save_model

    if model.record.stop_reason != "interrupted":
        save_model(model, path)
        note(f"Saved {path} ({readable_size(path.stat().st_size)}).")
        return
    others = (path.with_stem(f"{path.stem}.interrupted{f'-{n}' if n > 1 else ''}") for n in count(1))
    free = next(other for other in others if not other.exists()) if path.is_file() else path
    save_model(model, free)
    note(f"The model so far, which has not converged, is saved as {free}.")
