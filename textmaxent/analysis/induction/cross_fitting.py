"""A template's scores for events that its weights have not seen, from one extraction.

The searched examples are in folds, and each is scored by the model of the other folds. A confirming example
is scored by one of those models. The scores s, N × L, are then calibrated on the searched events:

    P = softmax(r + a (s − r))

r is the log of the labels' frequencies. Without a, any candidate would gain by undoing overconfidence.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.folds import fold_numbers
from textmaxent.analysis.induction.gain import Gain, Residuals
from textmaxent.analysis.trials import USUAL_FOLDS, Split
from textmaxent.base.copies import first_copies
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats, Index, running_total
from textmaxent.base.machine import free_bytes, readable_size
from textmaxent.base.slices import row_slices
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.model.model import Model
from textmaxent.model.weights import sigmoid, softmax
from textmaxent.solvers.pairs import as_dense
from textmaxent.solvers.problem import BinaryMatrix
from textmaxent.templates.schema import Training
from textmaxent.training.batches import assign_folds
from textmaxent.training.calibration import log_losses
from textmaxent.training.fit import Observer
from textmaxent.training.train import train
from textmaxent.training.training_set import TrainingSet

_FOLDS = 3
# Held-out scores settle long before the objective does.
_TOL = 0.01
_RUNS, _LONGEST_RUN = 100, 100
_MOST_CALIBRATING_CELLS = 500_000
# For each event and label: the scores, the probabilities, and the masks that choose among them.
_BYTES_A_CELL = 20
_COMBINATIONS_A_ROW = 10
_NO_TRACE = (np.empty((0, 3), np.int32), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class Parts:
    """The examples that choose, fold after fold, and those that confirm."""

    searched: Examples
    confirming: Examples
    folds: NDArray[np.int64]
    groups: NDArray[np.int64]
    """Both have a number for each example of either part. Copies share theirs, and stand together."""

    @staticmethod
    def of(extractor: FeatureExtractor, examples: Examples, dev: Examples | None) -> "Parts":
        def told_apart(some: Examples) -> Examples:
            return replace(some, inputs={"row": range(len(some))}) if are_all_new else some

        are_all_new = not extractor.layout.texts and _repeats_by_chance(examples)
        if extractor.layout.task == "tag" and examples.texts is None:
            # Sentences near each other share their rare words, which new text will not.
            run = min(len(examples) // _RUNS, _LONGEST_RUN) or 1
            examples = replace(examples, texts=[str(row // run) for row in first_copies(examples)])

        is_confirming = fold_numbers(extractor, told_apart(examples), USUAL_FOLDS) == 0
        if dev is None:
            dev, examples = examples.parted(is_confirming)
        examples, dev = examples.without_weightless(), dev.without_weightless()
        folds, groups = assign_folds(told_apart(examples), _FOLDS), _group_numbers(told_apart(examples))
        groups = groups * _FOLDS + folds
        order, dev_groups = np.lexsort((groups, folds)), _group_numbers(told_apart(dev))
        dev_order = np.argsort(dev_groups, kind="stable")
        return Parts(
            examples.take(order.tolist()),
            dev.take(dev_order.tolist()),
            np.concatenate([folds[order], dev_groups[dev_order] % _FOLDS]),
            np.concatenate([groups[order], dev_groups[dev_order] + groups.max() + 1]),
        )


def _group_numbers(examples: Examples) -> NDArray[np.int64]:
    return np.unique(np.array(first_copies(examples), np.int64), return_inverse=True)[1]


def _repeats_by_chance(examples: Examples) -> bool:
    """Whether fields have so few values that equal rows are no copies, and new data will have them too."""
    sizes = [len(set(map(str, cells))) for cells in examples.inputs.values()]
    return bool(np.log(np.maximum(sizes, 1)).sum() <= np.log(_COMBINATIONS_A_ROW * max(len(examples), 1)))


class CrossFit:
    def __init__(
        self,
        extractor: FeatureExtractor,
        settings: Training,
        parts: Parts,
        observe: Observer,
        start: "CrossFit | None" = None,
    ) -> None:
        """Each fold's fit starts from that of `start`."""
        self.split = Split(extractor, settings, parts.searched, parts.confirming)
        data = self.split.data
        assert data.held_out is not None
        batches = [*data.batches, *data.held_out.batches]
        sizes = np.concatenate([np.diff(batch.event_bounds()) for batch in batches])
        self._folds, self._groups = np.repeat(parts.folds, sizes), np.repeat(parts.groups, sizes)
        self._matrix = stacked([data.matrix, *map(data.extractor.transform, data.held_out.keys)])
        self._targets = np.concatenate([batch.targets(data.labels) for batch in batches])
        weights = np.concatenate([batch.weights for batch in batches])
        _check_memory(len(weights), len(data.labels))
        self.n_searched = n = data.n_events
        self.weights = np.concatenate([part / part.mean() for part in (weights[:n], weights[n:])])
        if not data.multi_label:
            self.weights *= self._targets >= 0

        # Class weights would shift the probabilities, and every candidate would gain by shifting them back.
        plain = {"class_weight": None, "patience": None, "tag_dictionary": None}
        settings = settings.model_copy(update=plain | {"tol": max(settings.tol, _TOL)})
        self.models: list[Model] = []
        scores, self._scales = np.empty((len(weights), len(data.labels))), np.empty(len(weights))
        for fold in range(_FOLDS):
            part = _with_rows(data, self._folds[:n] != fold, settings.min_count)
            first = None if start is None else start.models[fold]
            model = train(part.extractor, part, settings, start=first, observe=observe)
            self.models.append(model)
            held = self._folds == fold
            rows = _rows(self._matrix, held)
            keys = FeatureKeys(rows.indptr, data.extractor.vocabulary.keys[rows.indices], *_NO_TRACE)
            evidence = model.deciding(most_predicates=None).evidence(keys)
            self._scales[held] = model.decision.factors_and_trust(evidence)[0]
            scores[held] = evidence.sums * self._scales[held, None]
        self._scores = self._calibrated(scores)
        self.losses = self.weights * log_losses(self._scores, self._targets)
        self.loss = float(self.losses[:n].sum())

    @property
    def extractor(self) -> FeatureExtractor:
        return self.split.data.extractor

    @cached_property
    def residuals(self) -> Residuals:
        probabilities = np.empty_like(self._scores)
        for rows in row_slices(*probabilities.shape):
            probabilities[rows] = (sigmoid if self._targets.ndim == 2 else softmax)(self._scores[rows])
        return Residuals.of(probabilities, self._targets, self.weights, self._groups, self.n_searched)

    def less(self, gains: Floats) -> "CrossFit":
        """With each event's loss lowered by an estimate. Only for comparing: nothing is fitted again."""
        lowered = copy(self)
        lowered.losses = self.losses - gains
        return lowered

    def gain_over(self, other: "CrossFit") -> Gain:
        return self._summed(other.losses - self.losses)

    def standard_error(self, other: "CrossFit") -> float:
        """Of the confirming gain. The tokens of a sentence, and its copies, do not err independently."""
        n = self.n_searched
        _, groups = np.unique(self._groups[n:], return_inverse=True)
        gains = np.bincount(groups, (other.losses - self.losses)[n:])
        return float(gains.std(ddof=1) * len(gains) ** 0.5) if len(gains) > 1 else np.inf

    def removal_gains(self, entries: Sequence[str]) -> Iterator[Gain]:
        """What each entry's weights cost, with the others' left as they are."""
        from scipy.sparse import csr_array

        plan, keys = self.extractor.plan, self.extractor.vocabulary.keys
        whole = self._matrix
        matrix = csr_array(
            (np.ones(len(whole.indices), np.float32), whole.indices, whole.indptr), (len(whole), len(keys))
        )
        folds = [np.flatnonzero(self._folds == fold) for fold in range(_FOLDS)]
        blocks, owners = [matrix[rows].tocsc() for rows in folds], plan.entry_numbers(keys)
        for entry in entries:
            columns, scores = (
                np.flatnonzero(owners == plan.entries.index(entry)),
                self._scores.astype(np.float32),
            )
            for model, rows, block in zip(self.models, folds, blocks, strict=True):
                weights = model.weights_over(Index.of(keys[columns]), model.labels)
                # Few labels fill their rows, which are then added faster as dense ones.
                is_small = len(row_slices(*weights.shape)) == 1
                sums = as_dense(block[:, columns] @ (weights.toarray() if is_small else weights))
                scores[rows] -= sums * self._scales[rows, None]
            yield self._summed(self.losses - self.weights * log_losses(scores, self._targets))

    def _summed(self, gains: Floats) -> Gain:
        return Gain(float(gains[: self.n_searched].sum()), float(gains[self.n_searched :].sum()))

    def _calibrated(self, scores: Floats) -> Floats:
        """In place."""
        from scipy.optimize import minimize_scalar

        totals, whole = self.split.data.totals()
        smoothing = whole / self.n_searched / 2
        base = np.log(totals + smoothing) - np.log(whole - totals * (self._targets.ndim == 2) + smoothing)
        sample = slice(0, self.n_searched, self.n_searched * len(base) // _MOST_CALIBRATING_CELLS + 1)
        leads, targets, weights = scores[sample] - base, self._targets[sample], self.weights[sample]
        factor = minimize_scalar(
            lambda factor: weights @ log_losses(base + factor * leads, targets),
            bounds=(0, 5),
            options={"xatol": 2e-3},
        ).x
        self._scales *= factor
        scores -= base
        scores *= factor
        scores += base
        return scores


def _check_memory(n_events: int, n_labels: int) -> None:
    if (needed := _BYTES_A_CELL * n_events * n_labels) > (free := free_bytes()):
        raise TextmaxentError(
            f"Inducing templates needs about {readable_size(needed)} to score {n_events:,} events × "
            f"{n_labels:,} labels, and {readable_size(free)} of memory is free. Induce on a sample of the "
            "examples, and train on all."
        )


def _rows(matrix: BinaryMatrix, chosen: NDArray[np.bool_]) -> BinaryMatrix:
    sizes = np.diff(matrix.indptr)
    return BinaryMatrix(
        running_total(sizes[chosen]), matrix.indices[np.repeat(chosen, sizes)], matrix.n_predicates
    )


def _with_rows(data: TrainingSet, chosen: NDArray[np.bool_], min_count: int) -> TrainingSet:
    """With the predicates that reach `min_count` in those rows."""
    matrix, extractor = _rows(data.matrix, chosen), data.extractor
    part = replace(
        data, matrix=matrix, targets=data.targets[chosen], weights=data.weights[chosen], held_out=None
    )
    return part.restricted(extractor.plan.is_frequent(extractor.vocabulary.keys, part.uses(), min_count))
