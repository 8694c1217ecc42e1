"""Continuing from a trained model, whose weights μ become the prior's mean.

    J(w) = Σ_{new n} c_n · (−ln P(y_n|x_n)) + Σ_py k_p (w_py − μ_py)² / (2σ_p²)

k_p is the stiffness for a predicate that the model had, and 1 for a new one. A predicate that fires in no new
event stays at μ, so only the others are trained. Old predicates keep their variances and the model keeps its
reference length, so a text that the update does not touch keeps its scores.

An update seldom shows the labels in their true proportions, and training would explain that by tying every
common word to the labels it does show. So while training, and only then, each label's bias is raised by

    ln( (its count in the update + ε) / (its count in a fair sample of all data, of the same size, + ε) )
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index, rule_numbers, running_total
from textmaxent.decoding.scores import Floats, SparseWeights
from textmaxent.decoding.spans import scheme_of
from textmaxent.features.counting import Counts, frequent_keys
from textmaxent.model.bundle import Model
from textmaxent.model.column_values import check_columns, tally_columns
from textmaxent.model.decision import Decision
from textmaxent.model.finishing import name_predicates, pack_names, stamped, word_tags
from textmaxent.model.fitting import Anchor, Fit, fit
from textmaxent.model.holding_out import adjust_to_held_out
from textmaxent.model.inventory import Inventory, count_predicates, count_vocabulary, predicates_per_entry
from textmaxent.model.labels import Label, is_label_list, label_numbers, sorted_labels
from textmaxent.model.posing import base_scores, class_weights, weight_unit
from textmaxent.model.settings import complete
from textmaxent.model.shards import Shard, make_shards
from textmaxent.model.shrinking import without_idle_predicates
from textmaxent.model.training import Observer
from textmaxent.model.training_set import TrainingSet, encode
from textmaxent.templates.schema import Training

# ε, by which a handful of examples is taken at face value.
_SMOOTHING = 3.0
# A handful of examples could not move stiff weights, so the default rises from 1 with their number.
_EXAMPLES_A_UNIT_OF_STIFFNESS = 10
_STIFFEST_BY_DEFAULT = 3.0


@dataclass(frozen=True)
class Revision:
    """What to learn from."""

    examples: Examples
    replay: Examples | None = None
    """Examples that the model has already learnt from: all of them, or a sample."""
    dev: Examples | None = None


def update(
    model: Model,
    revision: Revision,
    stiffness: float | None = None,
    settings: Training | None = None,
    observe: Observer | None = None,
) -> Model:
    if stiffness is None:
        stiffness = min(max(len(revision.examples) / _EXAMPLES_A_UNIT_OF_STIFFNESS, 1), _STIFFEST_BY_DEFAULT)
    if isinstance(stiffness, bool) or not isinstance(stiffness, Real) or not 1e-3 <= stiffness <= 1e6:
        raise TextmaxentError(f"The stiffness should be a number from 0.001 to 1,000,000, not {stiffness!r}.")
    observe = observe or (lambda stage, progress: None)
    settings = _update_settings(model, settings or model.record.settings)
    model.table_maker  # noqa: B018  It warns if the tokeniser has changed.
    observe("extracting features", None)
    fresh = _at_full_weight(_shards(model, revision.examples, "new"))
    replayed = [] if revision.replay is None else _at_full_weight(_shards(model, revision.replay, "replayed"))
    held = [] if revision.dev is None else _shards(model, revision.dev, "dev")
    data = encode(model.extractor, _active_inventory(model, fresh, replayed, settings), fresh + replayed)
    learnt = _all_totals(model, data, fresh)
    _warn_of_absent_labels(model, data)
    is_bias, allowance = rule_numbers(data.inventory.index.keys) == 0, _allowance(data, learnt, settings)
    mean = model.weights_over(data.inventory)
    mean[is_bias] += allowance
    if model.inventory.multi_label:
        # A new label starts at its share of all examples: log odds of 0 would give it to every text.
        is_new = label_numbers(model.labels, data.inventory.labels) < 0
        mean[is_bias] += is_new * np.log((learnt[0] + 0.5) / (learnt[1] - learnt[0] + 0.5))

    old = model.inventory.index.find(data.inventory.index.keys)
    # One iteration is the cheapest way to the variances that training would give the new predicates.
    variances = fit(data, settings.model_copy(update={"max_iter": 1, "tol": 0})).variances
    variances = np.where(old >= 0, model.variances[old], variances)
    reference = model.decision.reference_mass
    anchor = Anchor(
        mean=mean,
        variances=variances / np.where(old >= 0, stiffness, 1),
        lengths=(variances, reference or 1.0),
    )
    result = fit(data, settings, anchor, lambda progress, _: observe("updating", progress))
    result.weights[is_bias] -= allowance

    updated = replace(
        _merged(model, result, fresh + replayed), decision=_merged_decision(model, result, learnt)
    )
    updated = _with_record(updated, model, result, fresh).recording(label_counts=tuple(learnt[0].tolist()))
    if held:
        updated = adjust_to_held_out(updated, updated.record.settings, held, is_dev=True)
    if (most := model.record.settings.max_features) and len(updated.weights.values) > most:
        warn(
            f"The updated model has {len(updated.weights.values):,} features, above its max_features of "
            f"{most:,}. To keep within that, train again on all the data."
        )
    return updated


def _update_settings(model: Model, settings: Training) -> Training:
    """A model with no prior gets one, of the variance 1 that it stores, or nothing would hold its weights."""
    changes = {"patience": None} | ({"prior": "flat", "variance": 1.0} if settings.prior == "none" else {})
    if isinstance(settings.variance, float):  # The update's own weights are scaled to count as whole events.
        unit = model.record.weight_unit
        changes |= {"variance": settings.variance * unit, "l1": settings.l1 / unit}
    return complete(settings.model_copy(update=changes), model.plan, has_dev=False)


def _shards(model: Model, examples: Examples, name: str) -> list[Shard]:
    has_lists = model.layout.task == "classify" and any(map(is_label_list, examples.labels or ()))
    if has_lists and not model.inventory.multi_label:
        raise TextmaxentError(
            f"The {name} data has lists of labels, but the model gives one label an example."
        )
    if model.inventory.multi_label and not has_lists:
        examples = replace(examples, labels=[[label] for label in examples.labels or ()])
    shards = list(make_shards(model.extractor, examples))
    if not sum(len(shard.weights) for shard in shards):
        raise TextmaxentError(f"The {name} data has no example with both a label and a weight above 0.")
    check_columns(model.plan, model.inventory.column_values, shards[0].table)
    return shards


def _at_full_weight(shards: list[Shard]) -> list[Shard]:
    """Weights that are all small would leave the model as it is."""
    weights = np.concatenate([shard.weights for shard in shards])
    unit = weight_unit(weights.sum(), len(weights))
    return [replace(shard, weights=shard.weights / unit) for shard in shards]


def _active_inventory(
    model: Model, fresh: list[Shard], replayed: list[Shard], settings: Training
) -> Inventory:
    """All labels and words, and the predicates that fire in the update's events."""
    extractor, known = model.extractor, model.inventory
    found = list({label for shard in fresh + replayed for label in shard.labels})
    added = [label for label, at in zip(found, label_numbers(known.labels, found), strict=True) if at < 0]
    labels = sorted_labels([*known.labels, *added])
    # Replayed words have been counted already, but the tag dictionary needs a row for each.
    listed = count_vocabulary(extractor, replayed).keys
    unseen = listed[known.vocabulary.look_up(listed) == 0]
    vocabulary = Counts.total(
        [known.vocabulary, count_vocabulary(extractor, fresh), Counts(unseen, np.ones(len(unseen), np.int64))]
    )
    counts = count_predicates(extractor, fresh + replayed, vocabulary)
    keys = np.union1d(
        frequent_keys(extractor.plan, counts, settings.min_count),
        counts.keys[known.index.find(counts.keys) >= 0],
    )
    tallies = tally_columns(extractor.plan, (shard.table for shard in fresh + replayed))
    values = {
        name: tuple(dict.fromkeys([*before, *sorted(tally)]))
        for name, before in known.column_values.items()
        if (tally := tallies[name]) is not None
    }
    scheme = known.scheme and scheme_of(labels)
    return Inventory(labels, known.multi_label, vocabulary, Index.of(keys), scheme, values)


def _all_totals(model: Model, data: TrainingSet, fresh: Sequence[Shard]) -> tuple[Floats, float]:
    """As `TrainingSet.totals`, over old and new data. Replayed events come last, and count only once."""
    n_fresh = sum(len(shard.weights) for shard in fresh)
    counts, total = replace(data, targets=data.targets[:n_fresh], weights=data.weights[:n_fresh]).totals()
    counts[label_numbers(data.inventory.labels, model.labels)] += model.record.label_counts
    return counts, total + max(model.record.events, *model.record.label_counts)


def _allowance(data: TrainingSet, learnt: tuple[Floats, float], settings: Training) -> Floats:
    """What is added to each label's bias during training."""

    def excess(shown: Floats, fair: Floats) -> Floats:
        return np.log((shown + _SMOOTHING) / (fair + _SMOOTHING))

    shown, total = data.totals()
    if not data.inventory.multi_label:
        shown, fair = (
            one * class_weights(settings, data.inventory.labels, one) for one in (shown, learnt[0])
        )
        return excess(shown, fair * shown.sum() / fair.sum())
    if settings.class_weight == "balanced":
        return np.zeros_like(shown)
    fair = learnt[0] * total / learnt[1]
    return excess(shown, fair) - excess(total - shown, total - fair)


def _warn_of_absent_labels(model: Model, data: TrainingSet) -> None:
    absent = [
        label for label, total in zip(data.inventory.labels, data.totals()[0], strict=True) if not total
    ]
    if absent:
        warn(
            f"The update has no example of {len(absent):,} of the model's {len(model.labels):,} labels "
            f"({listing(absent, 5)}), so the model will give them less often. Replay the old examples if you "
            "have them (--replay), and score the result on old test data."
        )


def _merged(model: Model, result: Fit, shards: Sequence[Shard]) -> Model:
    """The trained rows, with the old model's rows for all other predicates."""
    active, labels = result.inventory, result.inventory.labels
    keys = np.union1d(model.inventory.index.keys, active.index.keys)
    old_rows, new_rows = (np.searchsorted(keys, part.index.keys) for part in (model.inventory, active))
    columns = label_numbers(labels, model.labels)
    trained = SparseWeights.of(result.weights, model.record.pruned_below)
    stays = (active.index.find(model.inventory.index.keys) < 0)[model.weights.rows()]
    rows = np.concatenate([old_rows[model.weights.rows()[stays]], new_rows[trained.rows()]])
    order = np.argsort(rows, kind="stable")
    weights = SparseWeights(
        running_total(np.bincount(rows, minlength=len(keys))),
        np.concatenate([columns[model.weights.labels[stays]].astype(np.uint16), trained.labels])[order],
        np.concatenate([model.weights.values[stays], trained.values])[order],
    )
    variances = np.empty(len(keys), np.float32)
    variances[new_rows], variances[old_rows] = result.variances, model.variances
    merged = Model(model.extractor, replace(active, index=Index.of(keys)), weights, variances, model.decision)
    merged = without_idle_predicates(merged).recording(predicates=predicates_per_entry(model.plan, keys))
    if len(model.seen_pairs):
        seen = _spread_bits(model.seen_pairs, old_rows, columns, (len(keys), len(labels)))
        seen[new_rows] |= result.seen_pairs
        merged = replace(merged, seen_pairs=seen)
    if model.record.settings.tag_dictionary:
        merged = replace(merged, word_tags=_merged_word_tags(model, merged.inventory, columns, shards))
    return replace(merged, packed_names=pack_names(_merged_names(model, merged, shards)))


def _merged_names(model: Model, merged: Model, shards: Sequence[Shard]) -> list[str]:
    # A new predicate has the id −1 in the old model.
    old = np.array([*model.names(), ""], object)[model.inventory.index.find(merged.inventory.index.keys)]
    has_weight = np.diff(merged.weights.indptr) > 0
    new = np.array(
        name_predicates(merged.extractor, merged.inventory, shards, has_weight & (old == "")), object
    )
    return np.where(has_weight & (old != ""), old, new).tolist()


def _merged_word_tags(
    model: Model, inventory: Inventory, columns: NDArray[np.int32], shards: Sequence[Shard]
) -> NDArray[np.uint8]:
    rows = np.searchsorted(inventory.vocabulary.keys, model.inventory.vocabulary.keys)
    shape = (len(inventory.vocabulary.keys), len(inventory.labels))
    return _spread_bits(model.word_tags, rows, columns, shape) | word_tags(inventory, shards)


def _spread_bits(
    bits: NDArray[np.uint8], rows: NDArray[np.int64], columns: NDArray[np.int32], shape: tuple[int, int]
) -> NDArray[np.uint8]:
    """A packed matrix, set into these rows and columns of a larger one."""
    spread = np.zeros(shape, np.bool_)
    spread[rows[:, None], columns] = np.unpackbits(bits, axis=1, count=len(columns))
    return np.packbits(spread, axis=1)


def _merged_decision(model: Model, result: Fit, learnt: tuple[Floats, float]) -> Decision:
    """The model's own, extended to the new labels and to texts like the new ones."""
    old, new, labels = model.decision, result.decision, result.inventory.labels

    def extended(by_label: tuple[float, ...], for_new: Callable[[Any], Any]) -> tuple[float, ...]:
        places = label_numbers(model.labels, labels)
        return (
            tuple(by_label[at] if at >= 0 else float(for_new(by_label)) for at in places) if by_label else ()
        )

    changes: dict[str, Any] = {
        "thresholds": extended(old.thresholds, np.median),
        "usual_familiarity": extended(old.usual_familiarity, min),
    }
    if old.base_scores:
        changes["base_scores"] = base_scores(result.record.settings, result.inventory, *learnt)
        changes["least_mass"] = min(old.least_mass, new.least_mass)
        changes["most_predicates"] = max(old.most_predicates or 1, new.most_predicates or 1)
    return old.model_copy(update=changes)


def _with_record(updated: Model, model: Model, result: Fit, fresh: Sequence[Shard]) -> Model:
    before = model.record
    untouched = result.inventory.index.find(model.inventory.index.keys) < 0
    record = before.model_copy(
        update={
            "examples": before.examples + sum(shard.table.n_examples for shard in fresh),
            "events": before.events + sum(len(shard.weights) for shard in fresh),
            "predicates": {
                entry: max(count, before.predicates[entry])
                for entry, count in updated.record.predicates.items()
            },
            "trained_features": result.record.trained_features
            + int(np.diff(model.weights.indptr)[untouched].sum()),
            "objective_history": result.record.objective_history,
            "stop_reason": result.record.stop_reason,
            "held_out": None,
            "updates": before.updates + 1,
            "indicator_columns": _indicator_columns(before.indicator_columns, updated.labels),
        }
    )
    return stamped(replace(updated, record=record))


def _indicator_columns(width: int, labels: Sequence[Label]) -> int:
    are_columns = width and all(type(label) is int and label >= 0 for label in labels)
    return max(width, int(labels[-1]) + 1) if are_columns else 0
