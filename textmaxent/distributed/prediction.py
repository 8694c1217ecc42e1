"""A model applied to a stream of batches by Dask's workers, with the answers in the batches' order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from typing import Any, TypeVar

from textmaxent.distributed.dask_engine import DaskEngine
from textmaxent.model.model import Model

_Result = TypeVar("_Result")
_Context = TypeVar("_Context")

# One to work on and one waiting. More would only take memory.
_BATCHES_A_WORKER = 2


def apply_on_cluster(
    client: Any,
    model: Model,
    function: Callable[..., _Result],
    jobs: Iterable[tuple[tuple[Any, ...], _Context]],
) -> Iterator[tuple[_Result, _Context]]:
    """For each (arguments, context): (function(model, *arguments), context). The context stays here."""
    engine = DaskEngine(client)
    model.table_maker  # noqa: B018 - A changed tokeniser is reported here, where the user sees it.
    models = engine.copies(model)
    running: deque[tuple[Callable[[], _Result], _Context]] = deque()
    for number, (arguments, context) in zip(cycle(range(engine.n_partitions)), jobs):
        running.append((models.begin(number, function, *arguments), context))
        if len(running) >= _BATCHES_A_WORKER * engine.n_partitions:
            result, context = running.popleft()
            yield result(), context
    yield from ((result(), context) for result, context in running)
