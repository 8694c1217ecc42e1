"""Running a function on every partition of a corpus, wherever the partitions are kept."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from textmaxent.base.examples import Examples

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Partition = TypeVar("_Partition", covariant=True)
_Result = TypeVar("_Result")

Share = tuple[int, Iterable[Examples]]
"""A partition's number, and its batches of examples."""


class Partitions(Protocol[_Partition]):
    """One value for each worker. Functions must be deterministic, because a lost partition is made again."""

    def map(self, function: Callable[..., _Result], *arguments: object) -> "Partitions[_Result]":
        """Call the function on each partition, and leave each result where its partition is."""

    def ask(self, function: Callable[..., _Result], *arguments: object) -> Iterator[_Result]:
        """Call the function on each partition, and bring the results here in order."""


class Engine(Protocol):
    """Makes the first partitions, from which all others are mapped."""

    @property
    def n_partitions(self) -> int: ...

    @property
    def memory_limit(self) -> int | None:
        """The limit for each process that holds a partition."""

    @property
    def is_local(self) -> bool:
        """Whether the partitions are in this process."""

    def numbers(self) -> Partitions[int]:
        """Return the partitions 0, 1, 2 and so on, for workers that read the data themselves."""

    def deal(self, batches: Iterable[Examples]) -> Partitions[Share]:
        """Give the batches to the partitions in turn, for data that only this process can read."""


@dataclass(frozen=True)
class LocalEngine:
    """Keeps a single partition in this process."""

    memory_limit: int | None
    n_partitions = 1
    is_local = True

    def numbers(self) -> Partitions[int]:
        return LocalPartitions([0])

    def deal(self, batches: Iterable[Examples]) -> Partitions[Share]:
        return LocalPartitions([(0, batches)])


@dataclass(frozen=True, eq=False)
class LocalPartitions(Generic[_Partition]):
    partitions: Iterable[_Partition]

    def map(self, function: Callable[..., _Result], *arguments: object) -> Partitions[_Result]:
        return LocalPartitions(list(self.ask(function, *arguments)))

    def ask(self, function: Callable[..., _Result], *arguments: object) -> Iterator[_Result]:
        return (function(partition, *arguments) for partition in self.partitions)


def add_up(terms: Iterable[_Result]) -> _Result:
    """Add the terms in order, so that rounding never depends on timing. The first may be changed in place."""
    return reduce(iadd, terms)


def add_up_sparse(matrices: Iterable["csr_array"], shape: tuple[int, int]) -> "csr_array":
    """Add sparse matrices. Each addition copies both terms, so a large sum waits for one of like size."""
    from scipy.sparse import csr_array

    sums: list[csr_array] = []
    for matrix in matrices:
        while sums and sums[-1].nnz <= 2 * matrix.nnz:
            matrix = sums.pop() + matrix
        sums.append(matrix)
    return add_up(reversed(sums)) if sums else csr_array(shape)
