"""Merging an update into the old model: its counts before the fit, and its weights and record after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.keys import Index, Keys
from textmaxent.base.sparse import BinaryMatrix, as_matrix
from textmaxent.model.decision import Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import SparseWeights
from textmaxent.training.batches import Batch
from textmaxent.training.prior import base_scores, in_whole_events, training_range
from textmaxent.training.pruning import is_cut_down, without_idle_predicates
from textmaxent.training.train import finish_model
from textmaxent.training.training_data import DataSummary
from textmaxent.training.training_set import TrainingSet, set_bits

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class UpdateData:
    """The update's events, and the counts of the old and the new data together."""

    events: TrainingSet
    """The new events, and then any replayed ones."""
    new: Sequence[Batch]
    n_new_events: int
    all_data: DataSummary
    """Its `label_weights` and `total_weight` include the old data. Replayed events count only once."""
    all_keys: Keys
    """The keys of the old and the new predicates."""
    all_pair_counts: SparseWeights
    """A row for each of `all_keys`, or none if the model keeps no counts."""

    @staticmethod
    def of(model: Model, events: TrainingSet, new: Sequence[Batch]) -> "UpdateData":
        n_new, record = sum(len(batch.weights) for batch in new), model.record
        summary = replace(events, targets=events.targets[:n_new], weights=events.weights[:n_new]).summary
        label_weights = summary.label_weights.copy()
        label_weights[label_numbers(events.labels, model.labels)] += record.label_counts
        total_weight = summary.total_weight + max(record.events, *record.label_counts)
        all_data = replace(summary, label_weights=label_weights, total_weight=total_weight)
        keys = np.union1d(model.extractor.vocabulary.keys, events.extractor.vocabulary.keys)
        return UpdateData(events, new, n_new, all_data, keys, _merge_pair_counts(model, events, n_new, keys))


def place_rows(
    sparse: SparseWeights, rows: NDArray[np.integer], columns: NDArray[np.integer], shape: tuple[int, int]
) -> "csr_array":
    """Put sparse rows into these rows and columns of a larger matrix. `rows` must ascend."""
    from scipy.sparse import csr_array

    sizes = np.zeros(shape[0], np.int64)
    sizes[rows] = np.diff(sparse.indptr)
    return csr_array((sparse.values.astype(np.float64), columns[sparse.labels], running_total(sizes)), shape)


def _merge_pair_counts(model: Model, events: TrainingSet, n_new: int, keys: Keys) -> SparseWeights:
    """Add the events to the model's counts. Replayed events count only for predicates that it lacks."""
    if not len(model.pair_counts.values):
        return model.pair_counts
    old, trained, n_labels = model.extractor.vocabulary, events.extractor.vocabulary, len(events.labels)
    shape, columns = (len(keys), n_labels), label_numbers(events.labels, model.labels)
    counts = place_rows(model.pair_counts, np.searchsorted(keys, old.keys), columns, shape)
    matrix, rows = as_matrix(events.matrix), np.searchsorted(keys, trained.keys)
    is_counted = np.ones(len(rows), np.bool_)
    if is_cut_down(model):  # Counts from the update alone would claim that no old event had the predicate.
        is_counted = np.diff(counts.indptr)[rows] > 0
    is_unknown = old.find(trained.keys) < 0
    for part, kept in [(slice(n_new), is_counted), (slice(n_new, None), is_counted & is_unknown)]:
        targets = events.targets[part]
        weight_by_label = as_matrix(BinaryMatrix(np.arange(len(targets) + 1), targets, n_labels))
        weight_by_label.data = events.weights[part]
        weighted = (matrix[part].T @ weight_by_label).tocsr()
        added = in_whole_events(weighted, trained.keys, np.bincount(targets, minlength=n_labels))
        counts += place_rows(
            SparseWeights.of_matrix(added).only(kept), rows[kept], np.arange(n_labels), shape
        )
    return SparseWeights.of_matrix(counts)


def merge_models(old: Model, fitted: Model, data: UpdateData, calibrated: Model) -> Model:
    """Return one model with the `fitted` rows, and with the `old` model's rows for all other predicates.

    Its temperature, thresholds and held-out score come from `calibrated`.
    """
    keys, labels = data.all_keys, fitted.labels
    old_keys, trained = old.extractor.vocabulary.keys, fitted.extractor.vocabulary
    old_rows, trained_rows = np.searchsorted(keys, old_keys), np.searchsorted(keys, trained.keys)
    is_untouched, shape = trained.find(old_keys) < 0, (len(keys), len(labels))
    untouched, old_columns = old.weights.only(is_untouched), label_numbers(labels, old.labels)
    weights = SparseWeights.of_matrix(
        place_rows(untouched, old_rows[is_untouched], old_columns, shape)
        + place_rows(fitted.weights, trained_rows, np.arange(len(labels)), shape)
    )
    variances = np.empty(len(keys), np.float32)
    variances[trained_rows], variances[old_rows] = fitted.variances, old.variances
    merged = replace(
        fitted,
        extractor=fitted.extractor.with_fitted(vocabulary=Index.of(keys)),
        weights=weights,
        variances=variances,
        decision=_extend_decision(calibrated, fitted, data),
        record=_merge_records(old.record, fitted, data, len(untouched.values)),
        pair_counts=data.all_pair_counts,
    )
    if old.record.settings.tag_dictionary:
        rows = np.searchsorted(merged.extractor.word_counts.keys, old.extractor.word_counts.keys)
        word_tags, (old_words, old_tags) = (
            fitted.word_tags.copy(),
            _bits_set_in(old.word_tags, len(old.labels)),
        )
        set_bits(word_tags, rows[old_words], old_columns[old_tags])
        merged = replace(merged, word_tags=word_tags)
    merged = without_idle_predicates(merged).with_record(held_out=calibrated.record.held_out)
    return _name_predicates(merged, old, data.events)


def _name_predicates(merged: Model, old: Model, events: TrainingSet) -> Model:
    """Keep the old public names, name the other predicates from the update, and finish the model."""
    keys, has_weight = merged.extractor.vocabulary.keys, np.diff(merged.weights.indptr) > 0
    # A new predicate has the old row −1, which finds the item that is appended.
    old_rows, trained_rows = old.extractor.vocabulary.find(keys), events.extractor.vocabulary.find(keys)
    names = np.where(has_weight, np.array([*old.names(), ""], object)[old_rows], "")
    is_private = np.append(old.is_private, True)[old_rows] | (names == "")
    # One new text may be a copy of the old one that held a private predicate. It takes two to make it public.
    unnamed = has_weight & is_private & (trained_rows >= 0)
    names[unnamed], is_private_in_update = events.name_predicates(keys[unnamed])
    is_private[unnamed] = is_private_in_update[trained_rows[unnamed]]
    return finish_model(merged, names.tolist(), is_private)


def _bits_set_in(bits: NDArray[np.uint8], width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows and columns of the 1s in a packed matrix, without unpacking all of it."""
    rows, byte_columns = np.nonzero(bits)
    owners, offsets = np.nonzero(np.unpackbits(bits[rows, byte_columns][:, None], axis=1))
    columns = 8 * byte_columns[owners] + offsets
    return rows[owners[columns < width]], columns[columns < width]


def _extend_decision(calibrated: Model, fitted: Model, data: UpdateData) -> Decision:
    """Extend the calibrated model's decision to the new labels, and to texts like the new ones."""
    old, old_columns = calibrated.decision, label_numbers(calibrated.labels, fitted.labels)

    def extend(by_label: tuple[float, ...], for_new: Callable[[Sequence[float]], float]) -> tuple[float, ...]:
        if not by_label:
            return ()
        return tuple(by_label[at] if at >= 0 else for_new(by_label) for at in old_columns)

    # As in training, a label whose precision is not assured needs a probability of at least min_precision.
    min_threshold = calibrated.record.settings.min_precision or 0.0
    changes: dict[str, object] = {
        "thresholds": extend(old.thresholds, lambda known: max(float(np.median(known)), min_threshold)),
        "usual_familiarity": extend(old.usual_familiarity, min),
    }
    if old.base_scores:
        changes["base_scores"] = base_scores(fitted.record.settings, data.all_data)
        new = training_range(data.events, fitted.variances)
        changes["least_mass"] = min(old.least_mass, new["least_mass"])
        changes["most_predicates"] = max(old.most_predicates or 1, new["most_predicates"])
    return old.model_copy(update=changes)


def _merge_records(old: TrainingRecord, fitted: Model, data: UpdateData, n_untouched: int) -> TrainingRecord:
    """`n_untouched` is the number of old weights that the update did not train."""
    sizes = fitted.plan.entry_sizes(data.all_keys)
    return old.model_copy(
        update={
            "examples": old.examples + sum(batch.table.n_examples for batch in data.new),
            "events": old.events + data.n_new_events,
            "label_counts": tuple(data.all_data.label_weights.tolist()),
            "predicates": {entry: max(size, old.predicates[entry]) for entry, size in sizes.items()},
            "trained_features": fitted.record.trained_features + n_untouched,
            "objective_history": fitted.record.objective_history,
            "stop_reason": fitted.record.stop_reason,
            "updates": old.updates + 1,
            "indicator_columns": _indicator_columns(old.indicator_columns, fitted.labels),
        }
    )


def _indicator_columns(old_width: int, labels: Sequence[Label]) -> int:
    """Widen a model's matrix of 0s and 1s for its new labels. Return 0 if they are not column numbers."""
    are_columns = old_width and all(type(label) is int and label >= 0 for label in labels)
    return max(old_width, int(labels[-1]) + 1) if are_columns else 0
