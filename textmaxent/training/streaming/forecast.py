"""What training will cost, forecast from one reading of the data and a random sample of it.

Examples, tokens and firings grow in proportion to the corpus. Each entry's predicates follow Heaps' law,
F ∝ n^β. β is measured over the sample's last two doublings, and is assumed to go on falling as it did there.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list
from textmaxent.model.storage import CHAINED, to_arrays
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch, make_batches, training_labels
from textmaxent.training.held_out import needs_held_out
from textmaxent.training.memory import (
    BASE_BYTES,
    BYTES_PER_CHARACTER,
    DASK_BYTES,
    STREAMED_COSTS,
    WORKING_BYTES,
    FitSize,
    encoder_bytes,
)
from textmaxent.training.privacy import min_ngram_count, protect_corpus
from textmaxent.training.settings import check_against_labels, complete_settings
from textmaxent.training.streaming.budget import check_solver, resident_bytes
from textmaxent.training.streaming.sampling import Sample, check_stream, count_characters
from textmaxent.training.streaming.store import Store
from textmaxent.training.train import train

# The sample is smaller with an encoder, which is hundreds of times as slow.
_SAMPLED_CHARACTERS, _SAMPLED_CHARACTERS_WITH_ENCODER = 4_000_000, 400_000
# At each doubling, β is multiplied by no less than this.
_MIN_DECAY = 0.9
# Predicates that must occur twice grow faster than the data at first, with β above 1, but that soon ends.
_MAX_EXPONENT = 1.5
# A small trial model shows how many weights survive pruning.
_TRIAL_WEIGHTS = 4_000_000
_TRIAL_SETTINGS: dict[str, object] = {
    **dict.fromkeys(["patience", "recall_bias", "max_features", "class_weight"]),
    "calibrate": False,
    "max_iter": 15,
    "solver": "iis",
}


class _Predicates(NamedTuple):
    """The predicates of a part of the sample."""

    per_entry: Floats
    counts: NDArray[np.int64]
    """The number of events of each predicate that is frequent enough to keep."""
    n_firings: int
    """Those of all predicates. In a larger corpus, most of the rare ones would be kept."""


class _Memory(NamedTuple):
    """Sizes in bytes. Those that do not apply to the run are None."""

    memory_bytes: float
    least_memory_limit: float | None = None
    worker_memory_bytes: float | None = None
    disk_bytes: float | None = None
    bytes_per_pass: float | None = None


def forecast(
    extractor: FeatureExtractor,
    settings: Training,
    batches: Iterable[Examples],
    *,
    memory_limit: int | None = None,
    workers: int | None = None,
    has_dev: bool = False,
) -> dict[str, Any]:
    """Return what `train --dry-run --json` prints. Settings that training would refuse are refused here."""
    settings = complete_settings(settings, extractor.plan, has_dev=has_dev)
    if memory_limit is not None or workers is not None:
        check_solver(settings, has_limit=memory_limit is not None)
    before, for_encoder = resident_bytes(), encoder_bytes(extractor)  # This loads any encoder.
    base = BASE_BYTES + (for_encoder + resident_bytes() - before if for_encoder else 0)
    sample, found_labels = _read_sample(extractor, batches)
    examples, n_examples = sample.examples, sample.n_offered
    multi_label = any(map(is_label_list, examples.labels or ()))
    labels = training_labels(found_labels, multi_label)
    check_against_labels(settings, extractor.plan, labels, multi_label)
    if not has_dev and len(examples) == n_examples:
        needs_held_out(extractor, settings, examples.labels or ())  # It refuses a corpus that is too small.

    parts = _quarter_half_and_whole(extractor, examples)
    counted = [_count_predicates(extractor, part, settings, n_examples) for part in parts]
    sampled, whole, factor = parts[-1], counted[-1], n_examples / len(examples)
    per_entry = _extrapolate([one.per_entry for one in counted], factor)
    n_events = round(sum(len(batch.weights) for batch in sampled) * factor)
    size = FitSize.of(settings, n_events, whole.counts, len(labels), multi_label)
    size = replace(size, n_predicates=int(per_entry.sum()), n_firings=round(whole.n_firings * factor))

    data_bytes = Store(math.inf, sampled).bytes_in_memory * factor + size.matrix_bytes()
    text_bytes = BYTES_PER_CHARACTER * count_characters(examples) * factor
    # In memory, an encoder works on two batches at once.
    in_memory = base + for_encoder + text_bytes + data_bytes + size.solver_bytes()
    memory = _forecast_memory(size, base, data_bytes, in_memory, memory_limit, workers)
    return {
        "examples": n_examples,
        "sampled_examples": len(examples),
        "tokens": round(sum(len(batch.table.word_ids) for batch in sampled) * factor),
        "events": n_events,
        "labels": len(labels),
        "predicates": size.n_predicates,
        "predicates_per_template": dict(zip(extractor.plan.entries, per_entry.tolist(), strict=True)),
        "firings": size.n_firings,
        "model_bytes": _forecast_file_size(extractor, size, examples, len(whole.counts)),
        **{name: None if value is None else round(value) for name, value in memory._asdict().items()},
        "shortfall": _describe_shortfall(memory, memory_limit, workers),
    }


def _read_sample(extractor: FeatureExtractor, batches: Iterable[Examples]) -> tuple[Sample, set[Label]]:
    """Return a sample of the corpus, and the labels of all of it."""
    sample = Sample(math.inf, _SAMPLED_CHARACTERS_WITH_ENCODER if extractor.encoder else _SAMPLED_CHARACTERS)
    labels: set[Label] = set()
    for batch in check_stream(extractor, batches):
        sample.offer(batch)
        for label in batch.labels or ():
            labels.update(label if is_label_list(label) else [label])
    return sample, labels


def _quarter_half_and_whole(extractor: FeatureExtractor, examples: Examples) -> list[list[Batch]]:
    """Tokenise the examples once, and return the batches of every fourth, every second and every one."""
    quarters = (examples.take(range(first, len(examples), 4)) for first in (0, 2, 1, 3))
    a, b, c, d = (list(make_batches(extractor, quarter)) if len(quarter) else [] for quarter in quarters)
    return [a, a + b, a + b + c + d]


def _count_predicates(
    extractor: FeatureExtractor, batches: Sequence[Batch], settings: Training, n_examples: int
) -> _Predicates:
    plan = extractor.plan
    (batches,) = protect_corpus(plan, settings, batches)
    extractor = extractor.fit_states(extractor.count_states(lambda: (batch.table for batch in batches)))
    keys, counts = Counts.total(Counts.of(batch.keys(extractor).keys) for batch in batches)
    kept = plan.is_frequent(keys, counts, settings.min_count, min_ngram_count(settings, n_examples))
    per_entry = np.array(list(plan.entry_sizes(keys[kept]).values()), float)
    return _Predicates(per_entry, counts[kept], int(counts.sum()))


def _extrapolate(per_entry: Sequence[Floats], factor: float) -> NDArray[np.int64]:
    """Extend the counts of a quarter, a half and all of the sample to a corpus `factor` times as large."""
    earlier, exponents = np.clip(np.diff(np.log2(np.maximum(per_entry, 1)), axis=0), 1e-9, None)
    decay = np.clip(exponents / earlier, _MIN_DECAY, 1)
    predicates, doublings = per_entry[-1], math.log2(factor)
    for done in range(math.ceil(doublings)):
        ceiling = np.maximum(np.minimum(exponents, _MAX_EXPONENT) * _MIN_DECAY, 1)
        exponents = np.minimum(exponents * decay, ceiling)
        predicates = predicates * 2 ** (exponents * min(doublings - done, 1))
    return predicates.round().astype(np.int64)


def _forecast_file_size(
    extractor: FeatureExtractor, size: FitSize, examples: Examples, n_sampled_predicates: int
) -> int:
    """Train briefly on a part of the sample, to see the size of a predicate once it is pruned and named."""
    settings, n_weights = size.settings, size.n_weights() * n_sampled_predicates / size.n_predicates
    stride = max(1, min(math.ceil(n_weights / _TRIAL_WEIGHTS), len(examples) // (20 * size.n_labels)))
    part = examples.take(range(0, len(examples), stride))
    if len(set(map(repr, part.labels or ()))) < 2:
        part = examples
    changes = _TRIAL_SETTINGS | ({"variance": None} if settings.variance == "auto" else {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TextmaxentWarning)
        model = train(extractor, part, settings.model_copy(update=changes))
    sizes = {name: array.nbytes for name, array in to_arrays(model).items()}
    fixed = sum(sizes.pop(name) for name in list(sizes) if name.startswith(("description", CHAINED)))
    growth = size.n_predicates / sum(model.record.predicates.values())
    kept_share = min((settings.max_features or math.inf) / max(len(model.weights.values) * growth, 1), 1)
    return round(fixed + sum(sizes.values()) * growth * kept_share)


def _forecast_memory(
    size: FitSize, base: int, data_bytes: float, in_memory: float, limit: int | None, workers: int | None
) -> _Memory:
    """Follow the choices that `StreamedSet` would make.

    `base` is a process with no data. `data_bytes` is the tokens and the matrix, which can go to disk.
    `in_memory` is the peak of a run that does not stream.
    """
    settings = size.settings
    if settings.solver not in STREAMED_COSTS:
        return _Memory(in_memory)
    costs, gathered = STREAMED_COSTS[settings.solver], base + size.gathered_bytes()
    base += 0 if workers is None else DASK_BYTES

    def for_weights(bytes_per_weight: int) -> int:
        """Under a limit, a sparse fit trains only as many pairs as there is room for."""
        minimal = base + size.streamed_bytes(bytes_per_weight, minimal=True)
        wanted = base + size.streamed_bytes(bytes_per_weight)
        return wanted if limit is None else max(minimal, min(wanted, limit))

    def with_data(taken: float, data: float) -> float:
        """Add the part of the data that stays in memory."""
        return taken + (data if limit is None else min(data, max(limit - taken - WORKING_BYTES, 0) / 2))

    min_limit: float | None = None
    if settings.solver != "iis-classic" and not settings.l1:
        streamed = base + size.streamed_bytes(costs.driver, minimal=True)
        min_limit = streamed if workers else min(streamed, gathered)
    if workers is not None:
        n_sent = 2 * size.n_predicates * size.n_labels if size.multi_label else size.n_weights()
        worker = with_data(for_weights(costs.worker), data_bytes / workers)
        return _Memory(
            for_weights(costs.driver), min_limit, worker, data_bytes, workers * costs.sent * n_sent
        )
    if limit is None:
        return _Memory(in_memory, min_limit)
    if gathered <= limit:
        peak = min(in_memory, with_data(gathered, data_bytes))
    else:
        peak = with_data(min(for_weights(costs.driver), gathered), data_bytes)
    return _Memory(peak, min_limit, disk_bytes=data_bytes)


def _describe_shortfall(memory: _Memory, limit: int | None, workers: int | None) -> str | None:
    """Return a warning if the run is forecast not to have enough memory."""
    needed, min_limit = round(memory.memory_bytes), round(memory.least_memory_limit or 0)
    if limit is not None and min_limit > limit:
        return (
            f"The weights are forecast to need a limit of {readable_size(min_limit)}, above the "
            f"{readable_size(limit)} given. Raise it or min_count, or use fewer templates."
        )
    if limit is None and workers is None and needed > BASE_BYTES + (free := free_bytes()):
        return (
            f"Training is forecast to need {readable_size(needed)}, and {readable_size(free)} is free. "
            "Use --memory-limit, or raise min_count."
        )
    return None
