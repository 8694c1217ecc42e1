"""Applying a model to a stream of batches on Dask's workers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import TYPE_CHECKING, TypeVar

from textmaxent.model.model import Model
from textmaxent.training.streaming.dask_engine import DaskEngine

if TYPE_CHECKING:
    from distributed import Client

_Result = TypeVar("_Result")
_Context = TypeVar("_Context")

# One to work on and one waiting. More would only take memory.
_BATCHES_PER_WORKER = 2


def apply_on_cluster(
    client: "Client",
    model: Model,
    function: Callable[..., _Result],
    jobs: Iterable[tuple[tuple[object, ...], _Context]],
) -> Iterator[tuple[_Result, _Context]]:
    """For each job in order, yield `function(model, *arguments)` and the job's context, which is not sent."""
    engine = DaskEngine(client)
    model.warn_if_spacy_changed()
    models = engine.broadcast(model)
    running: deque[tuple[Callable[[], _Result], _Context]] = deque()
    for number, (arguments, context) in zip(cycle(range(engine.n_partitions)), jobs):
        running.append((models.begin(number, function, *arguments), context))
        if len(running) >= _BATCHES_PER_WORKER * engine.n_partitions:
            result, context = running.popleft()
            yield result(), context
    yield from ((result(), context) for result, context in running)
