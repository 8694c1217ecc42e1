"""An old model and the rows that an update trained → one model, with its counts, decision and record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats, Index, Keys, running_total
from textmaxent.model.decision import Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.weights import SparseWeights
from textmaxent.solvers.objective import as_matrix
from textmaxent.solvers.problem import BinaryMatrix
from textmaxent.training.batches import Batch
from textmaxent.training.prior import base_scores, in_whole_events, training_range
from textmaxent.training.pruning import is_cut_down, without_idle_predicates
from textmaxent.training.train import finished
from textmaxent.training.training_set import TrainingSet, set_bits

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def placed(
    sparse: SparseWeights, rows: NDArray[np.integer], columns: NDArray[np.integer], shape: tuple[int, int]
) -> "csr_array":
    """Sparse rows, set into these rows and columns of a larger matrix. The rows ascend."""
    from scipy.sparse import csr_array

    sizes = np.zeros(shape[0], np.int64)
    sizes[rows] = np.diff(sparse.indptr)
    return csr_array((sparse.values.astype(np.float64), columns[sparse.labels], running_total(sizes)), shape)


def merged_counts(model: Model, data: TrainingSet, n_fresh: int) -> tuple[Keys, SparseWeights]:
    """The keys of all predicates, old and new, and their counts if the model keeps any.

    The events after the first `n_fresh` are replayed, and count only for predicates that the model lacks.
    """
    old, active = model.extractor.vocabulary, data.extractor.vocabulary
    keys, n_labels = np.union1d(old.keys, active.keys), len(data.labels)
    if not len(model.pair_counts.values):
        return keys, model.pair_counts
    shape, columns = (len(keys), n_labels), label_numbers(data.labels, model.labels)
    counts = placed(model.pair_counts, np.searchsorted(keys, old.keys), columns, shape)
    events, rows = as_matrix(data.matrix), np.searchsorted(keys, active.keys)
    is_counted = np.ones(len(rows), np.bool_)
    if is_cut_down(model):  # Counts from the update alone would claim that no old event had the predicate.
        is_counted = np.diff(counts.indptr)[rows] > 0
    for part, kept in [
        (slice(n_fresh), is_counted),
        (slice(n_fresh, None), is_counted & (old.find(active.keys) < 0)),
    ]:
        targets = data.targets[part]
        answers = as_matrix(BinaryMatrix(np.arange(len(targets) + 1), targets, n_labels))
        answers.data = data.weights[part]
        sizes = np.bincount(targets, minlength=n_labels)
        found = SparseWeights.of_matrix(
            in_whole_events((events[part].T @ answers).tocsr(), active.keys, sizes)
        )
        counts += placed(found.only(kept), rows[kept], np.arange(n_labels), shape)
    return keys, SparseWeights.of_matrix(counts)


def merged_model(model: Model, result: Model, data: TrainingSet, keys: Keys, counts: SparseWeights) -> Model:
    """The trained rows, with the old model's rows for all other predicates."""
    old, active, labels = model.extractor.vocabulary, result.extractor.vocabulary, result.labels
    old_rows, new_rows = np.searchsorted(keys, old.keys), np.searchsorted(keys, active.keys)
    columns, stays = label_numbers(labels, model.labels), active.find(old.keys) < 0
    shape = (len(keys), len(labels))
    weights = SparseWeights.of_matrix(
        placed(model.weights.only(stays), old_rows[stays], columns, shape)
        + placed(result.weights, new_rows, np.arange(len(labels)), shape)
    )
    variances = np.empty(len(keys), np.float32)
    variances[new_rows], variances[old_rows] = result.variances, model.variances
    extractor = result.extractor.having(vocabulary=Index.of(keys))
    merged = Model(
        extractor, labels, model.multi_label, result.scheme, weights, variances, model.decision, model.record
    )
    merged = without_idle_predicates(replace(merged, pair_counts=counts))
    merged = merged.recording(predicates=model.plan.entry_sizes(keys))
    if model.record.settings.tag_dictionary:
        words = extractor.word_counts.keys
        rows = np.searchsorted(words, model.extractor.word_counts.keys)
        tags, (old_words, old_labels) = data.word_tags(), _bits_set_in(model.word_tags, len(columns))
        set_bits(tags, rows[old_words], columns[old_labels])
        merged = replace(merged, word_tags=tags)

    keys, has_weight = merged.extractor.vocabulary.keys, np.diff(merged.weights.indptr) > 0
    # A new predicate has the id −1 in the old model.
    old_ids = old.find(keys)
    names = np.where(has_weight, np.array([*model.names(), ""], object)[old_ids], "")
    # One text of the update may be a copy of the old one that held a predicate, so it takes two to name it.
    is_private = np.append(model.is_private, True)[old_ids] | (names == "")
    unnamed = has_weight & is_private & (active.find(keys) >= 0)
    names[unnamed] = data.names(keys[unnamed])
    is_private[unnamed] = data.is_private[active.find(keys[unnamed])]
    return finished(merged, names.tolist(), is_private)


def _bits_set_in(bits: NDArray[np.uint8], width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Their rows and columns in a packed matrix."""
    rows, places = np.nonzero(bits)
    owners, offsets = np.nonzero(np.unpackbits(bits[rows, places][:, None], axis=1))
    columns = 8 * places[owners] + offsets
    return rows[owners[columns < width]], columns[columns < width]


def merged_decision(model: Model, result: Model, data: TrainingSet, learnt: tuple[Floats, float]) -> Decision:
    """The model's own, extended to the new labels and to texts like the new ones."""
    old, labels = model.decision, result.labels

    def extended(by_label: tuple[float, ...], for_new: Callable[[Any], Any]) -> tuple[float, ...]:
        places = label_numbers(model.labels, labels)
        return (
            tuple(by_label[at] if at >= 0 else float(for_new(by_label)) for at in places) if by_label else ()
        )

    # As in training, a label whose precision nothing assures needs a probability of that precision.
    least = model.record.settings.min_precision or 0.0
    thresholds = old.thresholds
    if old.min_probability is not None and len(labels) > len(model.labels):
        # Models of format 1 and 2 have one threshold for all their labels.
        thresholds = tuple(old.label_thresholds(len(model.labels)).tolist())
    changes: dict[str, Any] = {
        "thresholds": extended(thresholds, lambda known: max(np.median(known), least)),
        "usual_familiarity": extended(old.usual_familiarity, min),
    }
    if old.base_scores:
        changes["base_scores"] = base_scores(result.record.settings, labels, model.multi_label, *learnt)
        new = training_range(data, result.variances)
        changes["least_mass"] = min(old.least_mass, new["least_mass"])
        changes["most_predicates"] = max(old.most_predicates or 1, new["most_predicates"])
    return old.model_copy(update=changes)


def with_record(updated: Model, model: Model, result: Model, fresh: Sequence[Batch]) -> Model:
    before = model.record
    untouched = result.extractor.vocabulary.find(model.extractor.vocabulary.keys) < 0
    record = before.model_copy(
        update={
            "examples": before.examples + sum(batch.table.n_examples for batch in fresh),
            "events": before.events + sum(len(batch.weights) for batch in fresh),
            "predicates": {
                entry: max(count, before.predicates[entry])
                for entry, count in updated.record.predicates.items()
            },
            "trained_features": result.record.trained_features
            + int(np.diff(model.weights.indptr)[untouched].sum()),
            "objective_history": result.record.objective_history,
            "stop_reason": result.record.stop_reason,
            "versions": updated.record.versions,
            "updates": before.updates + 1,
            "indicator_columns": _indicator_columns(before.indicator_columns, updated.labels),
        }
    )
    return replace(updated, record=record)


def _indicator_columns(width: int, labels: Sequence[Label]) -> int:
    are_columns = width and all(type(label) is int and label >= 0 for label in labels)
    return max(width, int(labels[-1]) + 1) if are_columns else 0
