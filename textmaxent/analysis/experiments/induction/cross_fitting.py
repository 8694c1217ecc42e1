"""Cross-fitting: scores every event with weights that were not trained on it, from one extraction.

The searched examples are dealt into folds, and each is scored by the model of the other folds. A confirming
example is scored by one of those models. The scores s, N × L, are then calibrated on the searched events:

    P = softmax(r + a (s − r))

r is the log of the label frequencies, and the factor a is fitted. Without a, every candidate would seem to
gain just by correcting the model's overconfidence.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.experiments.induction.gain import Gain, Residuals
from textmaxent.analysis.experiments.trials import ExtractedSplit
from textmaxent.analysis.folds import DEFAULT_FOLDS, Fold, Split, fold_numbers, map_folds
from textmaxent.base.arrays import Floats, row_slices, running_total
from textmaxent.base.copies import first_copies
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.base.sparse import BinaryMatrix, as_dense
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.model.classifying import sigmoid, softmax
from textmaxent.model.model import Model
from textmaxent.templates.template import Training
from textmaxent.training.calibration import log_losses
from textmaxent.training.fit import Observer
from textmaxent.training.held_out import assign_folds
from textmaxent.training.train import train_on
from textmaxent.training.training_data import with_frequent_predicates
from textmaxent.training.training_set import TrainingSet

_N_FOLDS = 3
# A loose tolerance is enough, since held-out scores settle long before the objective does.
_TOL = 0.01
# A tagger's sentences are dealt in runs of neighbours: at least this many runs, of at most this length.
_MIN_RUNS, _MAX_RUN_LENGTH = 100, 100
# The calibration is fitted on a sample of about this many scores.
_MAX_CALIBRATION_CELLS = 500_000
# The memory for one event and label: its score, its probability, and the masks that select it.
_BYTES_PER_CELL = 20
# If fields have no more possible combinations than this for each row, equal rows arise by chance.
_MAX_COMBINATIONS_PER_ROW = 10
_NO_TRACE = (np.empty((0, 3), np.int32), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class Parts:
    """The searched and the confirming examples. The arrays have an item for each, the searched ones first."""

    searched: Examples
    confirming: Examples
    folds: NDArray[np.int64]
    """The fold whose model scores the example."""
    groups: NDArray[np.int64]
    """Copies share a group number, and are next to each other."""

    @staticmethod
    def of(extractor: FeatureExtractor, examples: Examples, dev: Examples | None) -> "Parts":
        """`dev` confirms. If there is none, a fifth of the examples does."""
        has_no_copies = not extractor.schema.texts and _repeats_by_chance(examples)

        def identities(part: Examples) -> Examples:
            """Return examples that are equal exactly where those of `part` count as copies."""
            return replace(part, inputs={"row": range(len(part))}) if has_no_copies else part

        if extractor.schema.task == "tag" and examples.text_digests is None:
            # Neighbouring sentences share rare words, unlike new text, so a run of them counts as one text.
            length = min(len(examples) // _MIN_RUNS, _MAX_RUN_LENGTH) or 1
            examples = replace(examples, text_digests=[str(row // length) for row in first_copies(examples)])
        is_confirming = fold_numbers(extractor, identities(examples), DEFAULT_FOLDS) == 0
        if dev is None:
            dev, examples = examples.parted(is_confirming)
        examples, dev = examples.without_weightless(), dev.without_weightless()

        folds = assign_folds(identities(examples), _N_FOLDS)
        groups = _group_numbers(identities(examples)) * _N_FOLDS + folds
        dev_groups = _group_numbers(identities(dev))
        order, dev_order = np.lexsort((groups, folds)), np.argsort(dev_groups, kind="stable")
        return Parts(
            examples.take(order.tolist()),
            dev.take(dev_order.tolist()),
            np.concatenate([folds[order], dev_groups[dev_order] % _N_FOLDS]),
            np.concatenate([groups[order], dev_groups[dev_order] + groups.max() + 1]),
        )


@dataclass(frozen=True, eq=False)
class Losses:
    """The weighted held-out log loss of every event, in nats. The searched events come first."""

    by_event: Floats
    groups: NDArray[np.int64]
    n_searched: int
    confirming_weight: float
    """The total weight of the confirming events."""

    @property
    def searched(self) -> float:
        return float(self.by_event[: self.n_searched].sum())

    @property
    def confirming_mean(self) -> float:
        return float(self.by_event[self.n_searched :].sum()) / self.confirming_weight

    def minus(self, gains: Floats) -> "Losses":
        return replace(self, by_event=self.by_event - gains)

    def gain_over(self, other: "Losses") -> Gain:
        searched, confirming = np.split(other.by_event - self.by_event, [self.n_searched])
        return Gain(float(searched.sum()), float(confirming.sum()))

    def standard_error(self, other: "Losses") -> float:
        """Return that of the confirming gain. A sentence and its copies count as one observation."""
        _, groups = np.unique(self.groups[self.n_searched :], return_inverse=True)
        gains = np.bincount(groups, (other.by_event - self.by_event)[self.n_searched :])
        return float(gains.std(ddof=1) * len(gains) ** 0.5) if len(gains) > 1 else np.inf


class CrossFit:
    """One template's model for each fold, and the held-out scores and losses that they give."""

    def __init__(
        self,
        extractor: FeatureExtractor,
        settings: Training,
        parts: Parts,
        observe: Observer,
        start: "CrossFit | None" = None,
    ) -> None:
        """Each fold's weights start from those of the same fold in `start`."""
        self.split = ExtractedSplit(extractor, settings, Split(parts.searched, parts.confirming))
        data = self.split.data
        assert data.held_out is not None
        self.extractor, self.n_labels, n_searched = data.extractor, len(data.labels), data.n_events
        batches = [*data.batches, *data.held_out.batches]
        sizes = np.concatenate([np.diff(batch.event_bounds()) for batch in batches])
        _check_memory(int(sizes.sum()), self.n_labels)
        self._matrix = stacked([data.matrix, *map(data.extractor.transform, data.held_out.keys)])
        self._targets = np.concatenate([batch.targets(data.labels) for batch in batches])
        weights = np.split(np.concatenate([batch.weights for batch in batches]), [n_searched])
        self._weights = np.concatenate([part / part.mean() for part in weights])
        if not data.multi_label:  # A label that only the confirming examples have cannot be scored.
            self._weights *= self._targets >= 0

        # Class weights would shift the probabilities, and every candidate would gain by shifting them back.
        unused = dict.fromkeys(("class_weight", "patience", "tag_dictionary"))
        settings = settings.model_copy(update=unused | {"tol": max(settings.tol, _TOL)})
        # An event's score is the sum of its weights times its scale.
        self._scores, self._scales = (
            np.empty((len(self._weights), self.n_labels)),
            np.empty(len(self._weights)),
        )
        self._fold_of_event = np.repeat(parts.folds, sizes)

        def fit_and_score(fold: Fold) -> Model:
            part = _select_events(data, fold.is_training[:n_searched], settings.min_count)
            first = None if start is None else start.models[fold.number]
            model = train_on(part, settings, start=first, observe=observe)
            rows = _select_rows(self._matrix, fold.is_held_out)
            keys = FeatureKeys(rows.indptr, data.extractor.vocabulary.keys[rows.indices], *_NO_TRACE)
            evidence = model.with_decision(most_predicates=None).evidence(keys)
            self._scales[fold.is_held_out] = scales = model.decision.factors_and_trust(evidence)[0]
            self._scores[fold.is_held_out] = evidence.sums * scales[:, None]
            return model

        self.models: list[Model] = list(map_folds(fit_and_score, self._fold_of_event, _N_FOLDS))
        self._calibrate()
        self.losses = Losses(
            self._weights * log_losses(self._scores, self._targets),
            np.repeat(parts.groups, sizes),
            n_searched,
            float(self._weights[n_searched:].sum()),
        )

    def residuals(self) -> Residuals:
        probabilities = np.empty_like(self._scores)
        for rows in row_slices(*probabilities.shape):
            probabilities[rows] = (sigmoid if self._targets.ndim == 2 else softmax)(self._scores[rows])
        losses = self.losses
        return Residuals.of(probabilities, self._targets, self._weights, losses.groups, losses.n_searched)

    def removal_gains(self, entries: Sequence[str]) -> Iterator[Gain]:
        """Yield the gain from setting each entry's weights to 0, with all other weights unchanged."""
        from scipy.sparse import csr_array

        plan, keys, fired = self.extractor.plan, self.extractor.vocabulary.keys, self._matrix
        ones = np.ones(len(fired.indices), np.float32)
        matrix = csr_array((ones, fired.indices, fired.indptr), (len(fired), len(keys)))
        rows_by_fold = [np.flatnonzero(self._fold_of_event == fold) for fold in range(_N_FOLDS)]
        blocks, entry_of_predicate = [matrix[rows].tocsc() for rows in rows_by_fold], plan.entry_numbers(keys)
        for entry in entries:
            columns = np.flatnonzero(entry_of_predicate == plan.entries.index(entry))
            scores = self._scores.astype(np.float32)
            for model, rows, block in zip(self.models, rows_by_fold, blocks, strict=True):
                weights = model.weights_over(Index.of(keys[columns]), model.labels)
                is_small = len(row_slices(*weights.shape)) == 1  # A dense product is faster, if it fits.
                sums = as_dense(block[:, columns] @ (weights.toarray() if is_small else weights))
                scores[rows] -= sums * self._scales[rows, None]
            without = replace(self.losses, by_event=self._weights * log_losses(scores, self._targets))
            yield without.gain_over(self.losses)

    def _calibrate(self) -> None:
        """Fit the factor a, and apply it to the scores in place."""
        from scipy.optimize import minimize_scalar

        data = self.split.data
        label_totals, total = data.summary.label_weights, data.summary.total_weight
        smoothing = total / data.n_events / 2
        # For multi-label data, r is the log odds of each label.
        rest = total - label_totals if data.multi_label else total
        base = np.log(label_totals + smoothing) - np.log(rest + smoothing)
        sample = slice(0, data.n_events, data.n_events * self.n_labels // _MAX_CALIBRATION_CELLS + 1)
        leads, targets, weights = self._scores[sample] - base, self._targets[sample], self._weights[sample]
        factor = minimize_scalar(
            lambda factor: weights @ log_losses(base + factor * leads, targets),
            bounds=(0, 5),
            options={"xatol": 2e-3},
        ).x
        self._scales *= factor
        self._scores -= base
        self._scores *= factor
        self._scores += base


def _group_numbers(examples: Examples) -> NDArray[np.int64]:
    return np.unique(np.array(first_copies(examples), np.int64), return_inverse=True)[1]


def _repeats_by_chance(examples: Examples) -> bool:
    """Return whether the fields have so few values that rows are equal by chance, and so are not copies."""
    n_values = [max(len(set(map(str, cells))), 1) for cells in examples.inputs.values()]
    return math.prod(n_values) <= _MAX_COMBINATIONS_PER_ROW * max(len(examples), 1)


def _check_memory(n_events: int, n_labels: int) -> None:
    if (needed := _BYTES_PER_CELL * n_events * n_labels) > (free := free_bytes()):
        raise TextmaxentError(
            f"Inducing templates needs about {readable_size(needed)} to score {n_events:,} events × "
            f"{n_labels:,} labels, and {readable_size(free)} of memory is free. Induce on a sample of the "
            "examples, and train on all."
        )


def _select_rows(matrix: BinaryMatrix, is_chosen: NDArray[np.bool_]) -> BinaryMatrix:
    sizes = np.diff(matrix.indptr)
    indices = matrix.indices[np.repeat(is_chosen, sizes)]
    return BinaryMatrix(running_total(sizes[is_chosen]), indices, matrix.n_predicates)


def _select_events(data: TrainingSet, is_chosen: NDArray[np.bool_], min_count: int) -> TrainingSet:
    """Return the chosen events, with only the predicates that reach `min_count` in them."""
    matrix = _select_rows(data.matrix, is_chosen)
    part = replace(
        data, matrix=matrix, targets=data.targets[is_chosen], weights=data.weights[is_chosen], held_out=None
    )
    return with_frequent_predicates(part, min_count)
