"""What training will cost, from one reading of the data and a random sample of it.

Examples, tokens and firings scale with the corpus. A template's predicates follow Heaps' law, F ∝ n^β: β is
measured on the sample's last two doublings, and goes on falling as it fell between them.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.distributed.budget import (
    COSTS,
    WORKING_BYTES,
    Job,
    check_solver,
    pairs_a_predicate,
    resident_bytes,
    vector_bytes,
)
from textmaxent.distributed.intake import Sample, checked, sizes_of
from textmaxent.distributed.store import Store
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list
from textmaxent.model.storage import CHAINED, to_arrays
from textmaxent.solvers.objective import Floats
from textmaxent.templates.schema import Training
from textmaxent.training.batches import Batch, make_batches, needs_held_out, training_labels
from textmaxent.training.privacy import all_protected, min_pair_count
from textmaxent.training.settings import check_against_labels, complete
from textmaxent.training.train import train

_SAMPLED_CHARACTERS = 4_000_000
# An encoder is hundreds of times as slow.
_ENCODED_CHARACTERS = 400_000
_FASTEST_FALL = 0.9
# As an exponent. Predicates that must occur twice grow faster than the data at first, but soon settle.
_FASTEST_GROWTH = 1.5
# The trial model, which shows how many weights survive pruning.
_TRIAL_WEIGHTS = 4_000_000
_TRIAL_SETTINGS = {"calibrate": False, "patience": None, "recall_bias": None, "max_iter": 15, "solver": "iis"}
# Python with spaCy, Numba and the kernels.
BASE_BYTES = 300_000_000
_DASK_BYTES = 50_000_000
_BYTES_A_CHARACTER = 2


def forecast(
    extractor: FeatureExtractor,
    settings: Training,
    batches: Iterable[Examples],
    *,
    memory_limit: int | None = None,
    workers: int | None = None,
    has_dev: bool = False,
) -> dict[str, Any]:
    settings = complete(settings, extractor.plan, has_dev=has_dev)
    if memory_limit is not None or workers is not None:
        check_solver(settings, has_limit=memory_limit is not None)
    sample = Sample(math.inf, _SAMPLED_CHARACTERS if extractor.source is None else _ENCODED_CHARACTERS)
    before, working = resident_bytes(), vector_bytes(extractor)
    base = BASE_BYTES + (working and working + resident_bytes() - before)
    labels: set[Label] = set()
    for batch in checked(extractor, batches):
        sample.offer(batch)
        for label in batch.labels or ():
            labels.update(label if is_label_list(label) else [label])
    examples = sample.examples
    multi_label = any(map(is_label_list, examples.labels or ()))
    known = training_labels(labels, multi_label)
    check_against_labels(settings, extractor.plan, known, multi_label)
    if not has_dev and len(examples) == sample.offered:
        needs_held_out(extractor, settings, examples.labels or ())  # Refuses what too few examples rule out.
    n_labels = len(known)
    quarters = [examples.take(range(first, len(examples), 4)) for first in (0, 2, 1, 3)]
    by_quarter = [list(make_batches(extractor, quarter)) if len(quarter) else [] for quarter in quarters]
    sampled = [batch for quarter in by_quarter for batch in quarter]
    factor = sample.offered / len(examples)

    growing = [sampled[: len(by_quarter[0])], by_quarter[0] + by_quarter[1], sampled]
    counted = [_count(extractor, part, settings, sample.offered) for part in growing]
    per_entry = _extrapolated([found for found, *_ in counted], factor)
    n_predicates, n_firings = int(per_entry.sum()), round(counted[-1][1] * factor)
    n_events = round(sum(len(batch.weights) for batch in sampled) * factor)
    table_bytes = Store(math.inf, sampled).bytes_in_memory * factor
    pairs = pairs_a_predicate(counted[-1][2], n_labels)
    job = Job(settings, n_events, n_firings, n_predicates, n_labels, multi_label, pairs)
    kept_bytes = table_bytes + job.event_bytes()
    in_memory = (
        base
        + working  # In memory, several batches are worked on at once.
        + _BYTES_A_CHARACTER * sum(sizes_of(examples)) * factor
        + kept_bytes
        + job.solving_bytes()
    )
    found = {
        "examples": sample.offered,
        "sampled_examples": len(examples),
        "tokens": round(sum(len(batch.table.word_ids) for batch in sampled) * factor),
        "events": n_events,
        "labels": n_labels,
        "predicates": n_predicates,
        "predicates_per_template": dict(zip(extractor.plan.entries, per_entry.tolist(), strict=True)),
        "firings": n_firings,
        "model_bytes": _file_bytes(extractor, job, examples, counted[-1][0].sum()),
    }
    sizes = _sizes(job, base, kept_bytes, in_memory, memory_limit, workers)
    found |= {name: None if size is None else round(size) for name, size in sizes.items()}
    return found | {"shortfall": _shortfall(found, memory_limit, workers)}


def _count(
    extractor: FeatureExtractor, batches: Sequence[Batch], settings: Training, n_examples: int
) -> tuple[Floats, int, NDArray[np.int64]]:
    """Each entry's predicates, all firings, and each predicate's."""
    plan = extractor.plan
    (batches,) = all_protected(plan, settings, batches)
    extractor = extractor.fit_states(extractor.count_states(lambda: (batch.table for batch in batches)))
    keys, counts = Counts.total(Counts.of(one.keys(extractor).keys) for one in batches)
    kept = plan.is_frequent(keys, counts, settings.min_count, min_pair_count(settings, n_examples))
    sizes = plan.entry_sizes(keys[kept])
    return np.array(list(sizes.values()), float), int(counts.sum()), counts[kept]


def _extrapolated(found: Sequence[Floats], factor: float) -> Any:
    """`found` is for a quarter, a half and all of the sample."""
    earlier, exponents = np.clip(np.diff(np.log2(np.maximum(found, 1)), axis=0), 1e-9, None)
    fall = np.clip(exponents / earlier, _FASTEST_FALL, 1)
    predicates, doublings = found[-1], math.log2(factor)
    for done in range(math.ceil(doublings)):
        settling = np.maximum(np.minimum(exponents, _FASTEST_GROWTH) * _FASTEST_FALL, 1)
        exponents = np.minimum(exponents * fall, settling)
        predicates = predicates * 2 ** (exponents * min(doublings - done, 1))
    return predicates.round().astype(np.int64)


def _file_bytes(extractor: FeatureExtractor, job: Job, examples: Examples, n_sampled: float) -> int:
    """A short training on part of the sample shows what a predicate takes once it is pruned and named."""
    settings, n_weights = job.settings, job.n_weights() * n_sampled / job.n_predicates
    stride = max(1, min(math.ceil(n_weights / _TRIAL_WEIGHTS), len(examples) // (20 * job.n_labels)))
    part = examples.take(range(0, len(examples), stride))
    if len(set(map(repr, part.labels or ()))) < 2:
        part = examples
    changes = _TRIAL_SETTINGS | {"max_features": None, "class_weight": None}
    if settings.variance == "auto":
        changes["variance"] = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TextmaxentWarning)
        model = train(extractor, part, settings.model_copy(update=changes))
    sizes = {name: array.nbytes for name, array in to_arrays(model).items()}
    fixed = sum(sizes.pop(name) for name in list(sizes) if name.startswith(("description", CHAINED)))
    growth = job.n_predicates / sum(model.record.predicates.values())
    n_kept = len(model.weights.values) * growth
    share = min((settings.max_features or math.inf) / max(n_kept, 1), 1)
    return round(fixed + sum(sizes.values()) * growth * share)


def _sizes(
    job: Job,
    base: int,
    kept_bytes: float,
    in_memory: float,
    limit: int | None,
    workers: int | None,
) -> dict[str, float | None]:
    """`kept_bytes` is that of the token tables and the events, which can go to disk."""
    sizes: dict[str, float | None] = dict.fromkeys(
        ["memory_bytes", "least_memory_limit", "worker_memory_bytes", "disk_bytes", "bytes_per_pass"]
    )
    sizes["memory_bytes"] = in_memory
    settings = job.settings
    if settings.solver not in COSTS:
        return sizes
    costs = COSTS[settings.solver]
    gathered, base = base + job.gathered_bytes(), base + (0 if workers is None else _DASK_BYTES)

    def summing(bytes_a_weight: int) -> int:
        """Under a limit, a sparse problem admits only the pairs that have room."""
        least, wanted = (base + job.summed_bytes(bytes_a_weight, fewest=fewest) for fewest in (True, False))
        return wanted if limit is None else max(least, min(wanted, limit))

    if settings.solver != "iis-classic" and not settings.l1:
        least = base + job.summed_bytes(costs.driver, fewest=True)
        sizes["least_memory_limit"] = least if workers else min(least, gathered)
    if limit is not None or workers is not None:
        sizes["disk_bytes"] = kept_bytes
    if workers is not None:
        worker = summing(costs.worker)
        sizes["memory_bytes"] = summing(costs.driver)
        sizes["worker_memory_bytes"] = worker + _resident(kept_bytes / workers, worker, limit)
        n_weights = 2 * job.n_predicates * job.n_labels if job.multi_label else job.n_weights()
        sizes["bytes_per_pass"] = workers * costs.sent * n_weights
    elif limit is not None and gathered <= limit:
        sizes["memory_bytes"] = min(in_memory, gathered + _resident(kept_bytes, gathered, limit))
    elif limit is not None:
        taken = min(summing(costs.driver), gathered)
        sizes["memory_bytes"] = taken + _resident(kept_bytes, taken, limit)
    return sizes


def _resident(kept_bytes: float, taken: float, limit: int | None) -> float:
    return kept_bytes if limit is None else min(kept_bytes, max(limit - taken - WORKING_BYTES, 0) / 2)


def _shortfall(found: dict[str, Any], limit: int | None, workers: int | None) -> str | None:
    needed, least = found["memory_bytes"], found["least_memory_limit"]
    if limit is not None and least > limit:
        return (
            f"The weights are forecast to need a limit of {readable_size(least)}, above the "
            f"{readable_size(limit)} given. Raise it or min_count, or use fewer templates."
        )
    if limit is None and workers is None and needed > BASE_BYTES + (free := free_bytes()):
        return (
            f"Training is forecast to need {readable_size(needed)}, and {readable_size(free)} is free. "
            "Use --memory-limit, or raise min_count."
        )
    return None
