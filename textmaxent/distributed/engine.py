"""Where the partitions of a corpus live. Training only maps them to others, and asks them for sums."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

_Result = TypeVar("_Result")


class Partitions(Protocol):
    """One value for each worker. Functions must be deterministic: a lost partition is made again."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Partitions":
        """function(partition, *arguments) for each, kept where the partition is."""

    def ask(self, function: Callable[..., _Result], *arguments: Any) -> Iterator[_Result]:
        """function(partition, *arguments) for each, brought here in order."""


class Engine(Protocol):
    @property
    def n_partitions(self) -> int: ...

    @property
    def memory_limit(self) -> int | None:
        """That of each process that holds a partition."""

    @property
    def is_local(self) -> bool:
        """Whether the partitions are in this process."""

    def numbered(self) -> Partitions:
        """The partitions 0, 1, 2 and so on."""

    def dealt(self, batches: Iterable[Any]) -> Partitions:
        """Each partition is its number and its share of what only this process can read."""


@dataclass(frozen=True)
class LocalEngine:
    memory_limit: int | None
    n_partitions: int = 1
    is_local: bool = True

    def numbered(self) -> Partitions:
        return LocalPartitions(list(range(self.n_partitions)))

    def dealt(self, batches: Iterable[Any]) -> Partitions:
        assert self.n_partitions == 1
        return LocalPartitions([(0, batches)])


@dataclass(frozen=True, eq=False)
class LocalPartitions:
    partitions: list[Any]

    def map(self, function: Callable[..., Any], *arguments: Any) -> Partitions:
        return LocalPartitions(list(self.ask(function, *arguments)))

    def ask(self, function: Callable[..., _Result], *arguments: Any) -> Iterator[_Result]:
        return (function(partition, *arguments) for partition in self.partitions)


def total(answers: Iterable[tuple[Any, ...]]) -> Any:
    """The sum of tuples of numbers and arrays, added in order so that it never depends on timing."""
    remaining = filter(None, answers)
    sums = list(next(remaining, ()))
    for answer in remaining:
        for at, term in enumerate(answer):
            sums[at] += term
    return tuple(sums)


def sparse_total(matrices: Iterable[Any]) -> tuple[Any, ...]:
    """An answer for `total`. Adding copies both terms, so a large one waits for another of like size."""
    sums: list[Any] = []
    for matrix in matrices:
        while sums and sums[-1].nnz <= 2 * matrix.nnz:
            matrix = sums.pop() + matrix
        sums.append(matrix)
    return total((matrix,) for matrix in reversed(sums))
