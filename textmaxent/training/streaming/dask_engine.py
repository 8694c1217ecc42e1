"""Partitions as Dask futures: one for each worker, which keeps it from one round to the next.

A partition's tasks are pinned to that worker, its home. Dask cannot see how large a partition is or that it
owns a file, and would otherwise move it. If a worker is lost, its partition is made again on another.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import Examples
from textmaxent.training.streaming.budget import room
from textmaxent.training.streaming.engine import Partitions, Share
from textmaxent.training.streaming.store import Store

if TYPE_CHECKING:
    from distributed import Client, Future

_Result = TypeVar("_Result")

FIRST_WAIT_SECONDS = 5.0
_LATER_WAIT_SECONDS = 300.0
_POLLING_SECONDS = 2.0
_MAX_LOSSES = 4
# Dask starts to move a worker's data to disk at 70% of its limit, and pauses it at 80%.
_SHARE_OF_DASK_LIMIT = 0.7


@dataclass(frozen=True, eq=False)
class _Parcel:
    """Hides a tuple from Dask, which would take it apart, and measure and serialise each item by itself."""

    contents: tuple[Any, ...]


class DaskEngine:
    """Keeps one partition on each worker that the cluster has at the start."""

    is_local = False

    def __init__(self, client: "Client", memory_limit: int | None = None) -> None:
        _check_client(client)
        self.client = client
        workers = client.scheduler_info(n_workers=-1)["workers"]
        limits = [int((one["memory_limit"] or 0) * _SHARE_OF_DASK_LIMIT) for one in workers.values()]
        self.memory_limit = min(filter(None, [memory_limit, *limits]), default=None)
        self.homes: list[str] = sorted(workers)
        self.n_partitions = len(self.homes)
        self.lock = threading.RLock()

    def numbers(self) -> Partitions[int]:
        return _Futures(self, lambda number: self.client.scatter(number, [self.homes[number]], hash=False))

    def broadcast(self, value: object) -> "_Futures":
        """Return partitions that are each a copy of the value."""
        return _Futures(
            self, lambda number: self.client.scatter([value], [self.homes[number]], hash=False)[0]
        )

    def deal(self, batches: Iterable[Examples]) -> Partitions[Share]:
        """A copy of the batches stays here, on disk, in case a worker is lost."""
        kept = Store(0, batches)

        def send_share(number: int) -> "Future":
            share = self.submit(number, _new_share, number, self.send((self.memory_limit,), number))
            for batch in islice(kept, number, None, self.n_partitions):
                share = self.submit(number, _add_batch, share, self.send((batch,), number))
                # One at a time, so that the worker can put each away before the next arrives.
                self.wait_for(share, self.homes[number])
            return share

        return _Futures(self, send_share)

    def send(self, arguments: tuple[object, ...], number: int) -> "Future":
        """Send a task's arguments to one partition's worker. Any other worker fetches them from there."""
        return self.client.scatter(_Parcel(arguments), [self.homes[number]], hash=False)

    def submit(
        self, number: int, function: Callable[..., object], partition: object, parcel: "Future"
    ) -> "Future":
        """Call the function on a partition, on its home, with the arguments in the parcel."""
        return self.client.submit(
            _apply, function, partition, parcel, pure=False, workers=[self.homes[number]]
        )

    def wait_for(self, future: "Future", home: str) -> None:
        """Wait for a task. Raise CancelledError if its home has left, since it would wait for ever."""
        while not future.done():
            try:
                future.exception(_POLLING_SECONDS)
            except TimeoutError:
                if home not in self.client.nthreads():
                    raise CancelledError from None
        if future.status != "finished":
            future.result()

    def with_retries(self, attempt: Callable[[], _Result]) -> _Result:
        """Try again, after replacing lost workers, each time that the attempt's work is lost."""
        from distributed import KilledWorker

        for _ in range(_MAX_LOSSES):
            try:
                return attempt()
            except (CancelledError, KilledWorker, OSError) as error:
                fault = type(error).__name__
            try:
                self.replace_lost_workers()
            except (CancelledError, OSError):
                raise _disconnected_error() from None
        raise TextmaxentError(
            f"The same work was lost {_MAX_LOSSES} times ({fault}). The workers may be running out of "
            "memory: see their logs, and `textmaxent train --dry-run`."
        )

    def replace_lost_workers(self) -> None:
        """Give each partition whose worker has left to the worker that has the fewest."""
        if self.client.status != "running" or self.client.scheduler is None:
            raise _disconnected_error()
        with self.lock:
            while not (alive := sorted(self.client.nthreads())):
                _wait_for_a_worker(self.client, _LATER_WAIT_SECONDS)
            for number, home in enumerate(self.homes):
                if home not in alive:
                    self.homes[number] = min(alive, key=self.homes.count)
                    warn(f"The worker {home} was lost. Its share is being rebuilt on {self.homes[number]}.")


class _Futures:
    """`Partitions` on Dask. `make` submits one partition with all that it is made from, when it is needed."""

    def __init__(self, engine: DaskEngine, make: Callable[[int], "Future"]) -> None:
        self._engine = engine
        self._make = make
        self._made: dict[int, tuple[str, Future]] = {}

    def map(self, function: Callable[..., Any], *arguments: Any) -> Partitions[Any]:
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
        running: dict[int, tuple[str, Future]] = {}

        def start(chosen: Sequence[int]) -> None:
            engine.replace_lost_workers()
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
            engine.wait_for(future, home)
            return future.result().contents[0]

        engine.with_retries(partial(start, numbers))
        return [partial(engine.with_retries, partial(answer, number)) for number in numbers]

    def _partition(self, number: int) -> "Future":
        """Return a partition's future, and submit it again if it was lost."""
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


def _new_share(number: int, memory_limit: int | None) -> tuple[int, Store[Examples]]:
    return number, Store(room(memory_limit, 0.01))


def _add_batch(share: tuple[int, Store[Examples]], batch: Examples) -> tuple[int, Store[Examples]]:
    share[1].append(batch)
    return share


def _check_client(client: "Client") -> None:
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


def _wait_for_a_worker(client: "Client", seconds: float) -> None:
    """Poll, because after a worker is lost `Client.wait_for_workers` can keep the cluster from closing."""
    deadline = time.monotonic() + seconds
    while not client.nthreads():
        if time.monotonic() > deadline:
            address = client.scheduler_info()["address"]
            raise TextmaxentError(
                f"The scheduler at {address} has had no worker for {seconds:g} seconds. Start some with "
                f"`dask worker {address}`."
            )
        time.sleep(0.1)


def _disconnected_error() -> TextmaxentError:
    return TextmaxentError("The connection to the Dask scheduler was lost. See its log, and run again.")
