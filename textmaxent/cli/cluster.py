"""The options that put a command's work on Dask."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.code import files_in_use, run_files
from textmaxent.cli.process import import_spacy_for, tune_process
from textmaxent.cli.streams import guard_streams

if TYPE_CHECKING:
    from textmaxent.features.rules import Plan
    from textmaxent.model.model import Model

ManyData = Annotated[
    list[str] | None,
    Argument(
        metavar="[DATA]...",
        help="Files, folders, names from `textmaxent corpora`, hf:OWNER/NAME, or - for standard input.",
    ),
]
_MOST_WORKERS = 256


@dataclass(frozen=True)
class ClusterOptions:
    workers: Annotated[
        int | None, Option(metavar="N", help="Share the work among N Dask workers on this machine.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Share the work among the workers of this Dask scheduler.")
    ] = None

    @property
    def is_used(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    def check(self, *, must_start: bool = True) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise TextmaxentError(
                "--workers starts a cluster and --scheduler joins one. Give one or the other."
            )
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise TextmaxentError(f"--workers should be from 1 to {_MOST_WORKERS}, not {self.workers}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise TextmaxentError("--scheduler is empty. Give an address like tcp://HOST:8786.")
        if self.is_used and must_start:
            from textmaxent.distributed.cluster import check_installed

            check_installed()

    @contextmanager
    def client(self, plan: "Plan") -> Iterator[Any]:
        """None if no cluster was asked for."""
        if not self.is_used:
            yield None
            return
        from textmaxent.distributed.cluster import local_client, remote_client

        with (
            local_client(self.workers)
            if self.workers
            else remote_client(str(self.scheduler).strip()) as client
        ):
            if self.workers:
                client.run(guard_streams)  # They write to this process's streams.
                if files := files_in_use.get():
                    # Unlike `run`, this also reaches a worker that replaces a dead one.
                    client.register_worker_callbacks(partial(run_files, files))
                else:
                    client.run(_prepare_worker, plan)
            yield client

    @contextmanager
    def applying(
        self, model: "Model", function: Callable[..., Any], jobs: Iterable[tuple[tuple[Any, ...], Any]]
    ) -> Iterator[Iterator[tuple[Any, Any]]]:
        """For each (arguments, context), in order: (function(model, *arguments), context)."""
        if not self.is_used:
            yield ((function(model, *arguments), context) for arguments, context in jobs)
            return
        from textmaxent.distributed.prediction import apply_on_cluster

        with self.client(model.plan) as client:
            yield apply_on_cluster(client, model, function, jobs)


def _prepare_worker(plan: "Plan") -> None:
    """It is as much this command's own process as the one that started it."""
    tune_process()
    import_spacy_for(plan)
