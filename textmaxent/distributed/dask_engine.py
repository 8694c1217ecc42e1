"""Partitions as Dask futures: one for each worker, which keeps it from one round to the next.

A partition's tasks are pinned to its home. Dask cannot see how large a partition is or that it owns a
file, and would otherwise move it. When a home is gone, the partition is made again from its source on
another worker.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from itertools import islice
from typing import Any, TypeVar

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.distributed.budget import room
from textmaxent.distributed.engine import Partitions
from textmaxent.distributed.store import Store

_Result = TypeVar("_Result")

FIRST_WAIT_SECONDS = 5.0
_LATER_WAIT_SECONDS = 300.0
_POLLING_SECONDS = 2.0
_MOST_LOSSES = 4
# Dask starts to move a worker's data to disk at 70% of its limit, and pauses it at 80%.
_SHARE_OF_DASK_LIMIT = 0.7


@dataclass(frozen=True, eq=False)
class _Parcel:
    """Dask would take a tuple or a list apart, and measure and serialise each item by itself."""

    contents: tuple[Any, ...]


class DaskEngine:
    is_local = False

    def __init__(self, client: Any, memory_limit: int | None = None) -> None:
        _check_client(client)
        self.client = client
        workers = client.scheduler_info(n_workers=-1)["workers"]
        limits = [int((one["memory_limit"] or 0) * _SHARE_OF_DASK_LIMIT) for one in workers.values()]
        self.memory_limit = min(filter(None, [memory_limit, *limits]), default=None)
        self.homes: list[str] = sorted(workers)
        self.n_partitions = len(self.homes)
        self.lock = threading.RLock()

    def numbered(self) -> Partitions:
        return _Futures(self, lambda number: self.client.scatter(number, [self.homes[number]], hash=False))

    def copies(self, value: Any) -> "_Futures":
        return _Futures(
            self, lambda number: self.client.scatter([value], [self.homes[number]], hash=False)[0]
        )

    def dealt(self, batches: Iterable[Any]) -> Partitions:
        """A copy of the batches stays here, on disk, in case a worker is lost."""
        kept = Store(0, batches)

        def send(number: int) -> Any:
            share = self.submit(number, _new_share, number, self.send((self.memory_limit,), number))
            for batch in islice(kept, number, None, self.n_partitions):
                share = self.submit(number, _add_batch, share, self.send((batch,), number))
                # One at a time, so that the worker can put each away before the next arrives.
                self.await_done(share, self.homes[number])
            return share

        return _Futures(self, send)

    def send(self, arguments: tuple[Any, ...], number: int) -> Any:
        """To one worker, from which any other fetches them."""
        return self.client.scatter(_Parcel(arguments), [self.homes[number]], hash=False)

    def submit(self, number: int, function: Callable[..., Any], partition: Any, parcel: Any) -> Any:
        return self.client.submit(
            _apply, function, partition, parcel, pure=False, workers=[self.homes[number]]
        )

    def await_done(self, future: Any, home: str) -> None:
        """A task that is pinned to a worker which has left would wait for ever."""
        while not future.done():
            try:
                future.exception(_POLLING_SECONDS)
            except TimeoutError:
                if home not in self.client.nthreads():
                    raise CancelledError from None
        if future.status != "finished":
            future.result()

    def persistently(self, attempt: Callable[[], _Result]) -> _Result:
        from distributed import KilledWorker

        for _ in range(_MOST_LOSSES):
            try:
                return attempt()
            except (CancelledError, KilledWorker, OSError) as error:
                fault = type(error).__name__
            try:
                self.rehouse()
            except (CancelledError, OSError):
                raise _disconnected() from None
        raise TextmaxentError(
            f"The same work was lost {_MOST_LOSSES} times ({fault}). The workers may be running out of "
            "memory: see their logs, and `textmaxent train --dry-run`."
        )

    def rehouse(self) -> None:
        """Give each partition whose worker has left to the worker that has the fewest."""
        if self.client.status != "running" or self.client.scheduler is None:
            raise _disconnected()
        with self.lock:
            while not (alive := sorted(self.client.nthreads())):
                _wait_for_a_worker(self.client, _LATER_WAIT_SECONDS)
            for number, home in enumerate(self.homes):
                if home not in alive:
                    self.homes[number] = min(alive, key=self.homes.count)
                    warn(f"The worker {home} was lost. Its share is being rebuilt on {self.homes[number]}.")


class _Futures:
    """`make` submits one partition, with all that it is made from."""

    def __init__(self, engine: DaskEngine, make: Callable[[int], Any]) -> None:
        self._engine = engine
        self._make = make
        self._made: dict[int, tuple[str, Any]] = {}

    def map(self, function: Callable[..., Any], *arguments: Any) -> Partitions:
        engine = self._engine
        return _Futures(
            engine,
            lambda number: engine.submit(
                number, function, self._partition(number), engine.send(arguments, number)
            ),
        )

    def ask(self, function: Callable[..., _Result], *arguments: Any) -> Iterator[_Result]:
        answers = self._begin(range(self._engine.n_partitions), function, arguments)
        return (answer() for answer in answers)

    def begin(self, number: int, function: Callable[..., _Result], *arguments: Any) -> Callable[[], _Result]:
        """Ask one partition. Calling what this returns waits for the answer."""
        return self._begin([number], function, arguments)[0]

    def _begin(
        self, numbers: Sequence[int], function: Callable[..., _Result], arguments: tuple[Any, ...]
    ) -> list[Callable[[], _Result]]:
        engine = self._engine
        running: dict[int, tuple[str, Any]] = {}

        def start(chosen: Sequence[int]) -> None:
            engine.rehouse()
            parcel = engine.send(arguments, chosen[0])
            for number in chosen:
                running[number] = (
                    engine.homes[number],
                    engine.submit(number, partial(_answer, function), self._partition(number), parcel),
                )

        def answer(number: int) -> _Result:
            if number not in running:
                start([number, *(other for other, (_, future) in running.items() if future.cancelled())])
            home, future = running.pop(number)
            engine.await_done(future, home)
            return future.result().contents[0]

        engine.persistently(partial(start, numbers))
        return [partial(engine.persistently, partial(answer, number)) for number in numbers]

    def _partition(self, number: int) -> Any:
        with self._engine.lock:
            home, future = self._made.get(number, (None, None))
            if (
                future is None
                or home != self._engine.homes[number]
                or future.status in ("cancelled", "error")
            ):
                self._made[number] = self._engine.homes[number], self._make(number)
            return self._made[number][1]


def _apply(function: Callable[..., _Result], partition: Any, parcel: _Parcel) -> _Result:
    return function(partition, *parcel.contents)


def _answer(function: Callable[..., Any], partition: Any, *arguments: Any) -> _Parcel:
    return _Parcel((function(partition, *arguments),))


def _new_share(number: int, memory_limit: int | None) -> tuple[int, Store[Any]]:
    return number, Store(room(memory_limit, 0.01))


def _add_batch(share: tuple[int, Store[Any]], batch: Any) -> tuple[int, Store[Any]]:
    share[1].append(batch)
    return share


def _check_client(client: Any) -> None:
    if not all(hasattr(client, method) for method in ("submit", "scatter", "scheduler_info")):
        raise TextmaxentError(f"client should be a dask.distributed.Client, not {client!r:.60}.")
    if client.asynchronous or client.status != "running":
        raise TextmaxentError("The Dask client must be open, and not an asynchronous one.")
    _wait_for_a_worker(client, FIRST_WAIT_SECONDS)
    ours = metadata.version("textmaxent")
    for address, theirs in client.run(metadata.version, "textmaxent", on_error="return").items():
        if theirs != ours:
            found = f"textmaxent {theirs}" if isinstance(theirs, str) else "no textmaxent"
            raise TextmaxentError(
                f"The worker {address} has {found}. Install version {ours} on every worker."
            )


def _wait_for_a_worker(client: Any, seconds: float) -> None:
    """`Client.wait_for_workers` races with a cluster's notice of a lost worker, and breaks its closing."""
    deadline = time.monotonic() + seconds
    while not client.nthreads():
        if time.monotonic() > deadline:
            address = client.scheduler.address
            raise TextmaxentError(
                f"The scheduler at {address} has had no worker for {seconds:g} seconds. Start some with "
                f"`dask worker {address}`."
            )
        time.sleep(0.1)


def _disconnected() -> TextmaxentError:
    return TextmaxentError("The connection to the Dask scheduler was lost. See its log, and run again.")
