"""The --workers and --scheduler options, which run a command's work on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.code import files_in_use, run_files
from textmaxent.cli.process import guard_streams, tune_process

if TYPE_CHECKING:
    from textmaxent.model.model import Model

ManyData = Annotated[
    list[str] | None,
    Argument(
        metavar="[DATA]...",
        help="Files, folders, names from `textmaxent corpora`, hf:OWNER/NAME, or - for standard input.",
    ),
]
_MAX_WORKERS = 256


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
        """Refuse bad options, and a missing Dask if a cluster `must_start`."""
        if self.workers is not None and self.scheduler is not None:
            raise TextmaxentError(
                "--workers starts a cluster and --scheduler joins one. Give one or the other."
            )
        if self.workers is not None and not 1 <= self.workers <= _MAX_WORKERS:
            raise TextmaxentError(f"--workers should be from 1 to {_MAX_WORKERS}, not {self.workers}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise TextmaxentError("--scheduler is empty. Give an address like tcp://HOST:8786.")
        if self.is_used and must_start:
            from textmaxent.training.streaming.cluster import check_installed

            check_installed()

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Start or join the cluster and yield its client. Yield None if no cluster was asked for."""
        if not self.is_used:
            yield None
            return
        from textmaxent.training.streaming.cluster import local_client, remote_client

        with (
            local_client(self.workers)
            if self.workers
            else remote_client(str(self.scheduler).strip()) as client
        ):
            if self.workers:
                client.run(guard_streams)  # Local workers share this process's streams.
                if files := files_in_use.get():
                    # Unlike `run`, this also reaches a worker that replaces a dead one.
                    client.register_worker_callbacks(partial(run_files, files))
                else:
                    client.run(tune_process)
            yield client

    @contextmanager
    def map_jobs(
        self, model: "Model", function: Callable[..., Any], jobs: Iterable[tuple[tuple[Any, ...], Any]]
    ) -> Iterator[Iterator[tuple[Any, Any]]]:
        """Yield an iterator of `(function(model, *arguments), context)` for each `(arguments, context)`.

        The results keep the order of `jobs`. Only the arguments are sent to the cluster.
        """
        if not self.is_used:
            yield ((function(model, *arguments), context) for arguments, context in jobs)
            return
        from textmaxent.training.streaming.prediction import apply_on_cluster

        with self.client() as client:
            yield apply_on_cluster(client, model, function, jobs)
