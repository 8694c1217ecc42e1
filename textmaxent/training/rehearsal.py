"""Stand-ins for a classifier's old training events, drawn from its counts of predicates by label.

A stand-in of label y has predicate p at the rate n_py / n_y. Independent draws would all be average texts,
which are far easier to classify than real ones. So predicates come together as they do in the update's own
events t, by a Gaussian copula: p goes to the stand-ins e that have the highest

    z_pe = Σ_{t has p} g_te,        g_te ~ N(0, 1), centred over t

Only the update's F predicates are drawn. One fixed predicate for each label has the average scores and mass
of all the others. A stand-in's target is not y but q, what the old weights μ answer for it, so that the
stand-ins alone would leave those weights as they are. That is a shift of the prior's mean:

    −Σ_e c_e Σ_y q_ey ln P(y|x_e) + |w − μ|² / 2σ²  =  −Σ_e c_e ln P(y_e|x_e) + |w − μ'|² / 2σ² + constant
    μ'_py = μ_py + σ_p² Σ_e c_e s_e x_ep (q_ey − [y = y_e])

For E stand-ins and L labels, x is E × (F + L), with the fixed predicates last, and q is E × L. It is found
for a few labels at a time. Where only the pairs that matter are trained, a slight shift adds no pair to μ.
"""

from dataclasses import dataclass, fields, replace
from functools import lru_cache, reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats, is_bias, running_total
from textmaxent.base.slices import row_slices
from textmaxent.features.extractor import stacked
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.solvers.objective import as_matrix
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Problem, Solution, Watcher
from textmaxent.templates.schema import Training
from textmaxent.training.merging import placed
from textmaxent.training.pruning import is_cut_down
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_set import LengthScaling, TrainingSet

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Against all the old events, a handful of new ones would teach next to nothing.
_OLD_EVENTS_FOR_A_NEW = 5
# A new label has no weights to start from, so with very few events the old ones count for less still.
_EVENTS_TO_LEARN_A_LABEL = 25
_FEWEST_STAND_INS = 500
_MOST_STAND_INS_A_LABEL = 1000
_MOST_COPULA_EVENTS = 5000
# Beside a z of variance 1 or more, it parts the predicates that the update always has together.
_NOISE = 0.1
_NOISE_OFFSETS = 2**16
_FIXED_VARIANCE = 1e-9
_MOST_WEIGHTS_A_FIXED_PREDICATE = 500
_SLIGHT_SHIFT = 0.005
# What a few events have in common is more likely their label's than everyone's.
_EVENTS_TO_GUESS_FROM = 200
_MOST_LABELS_A_RARE_GUESS = 128


@dataclass(frozen=True, eq=False)
class StandIns:
    matrix: BinaryMatrix
    targets: NDArray[np.int32]
    weights: Floats
    fixed_weights: "csr_array"
    """L × L."""
    fixed_masses: NDArray[np.float32]
    is_old_label: NDArray[np.bool_]
    """q is 0 for the others."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RehearsedSet(TrainingSet):
    """An update's events, which the stand-ins join only in the solver's problem."""

    stand_ins: StandIns
    all_totals: tuple[Floats, float]

    def totals(self) -> tuple[Floats, float]:
        """Those of all the data, old and new, since class weights follow from them."""
        return self.all_totals

    def check_memory(self, settings: Training) -> None:
        self._joined().check_memory(settings)

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None = None
    ) -> Problem:
        """With μ, which `solve` shifts."""
        assert prior.variances is not None
        old, n_labels, pairs = self.stand_ins, len(self.labels), prior.pairs
        variances = np.append(prior.variances, np.full(n_labels, _FIXED_VARIANCE))
        if isinstance(pairs, np.ndarray):
            pairs = np.pad(pairs, ((0, n_labels), (0, 0)), constant_values=1)
        elif pairs is not None:
            is_whole = n_labels <= _MOST_WEIGHTS_A_FIXED_PREDICATE
            pairs = _above(
                pairs, np.ones((n_labels, n_labels), np.bool_) if is_whole else old.fixed_weights != 0
            )
        if scaling is not None:
            scaling = (np.append(scaling[0], old.fixed_masses), scaling[1])
        joined = Prior(variances, _above(prior.mean, old.fixed_weights), pairs, prior.l1)
        return self._joined().problem(joined, class_weights, scaling)

    def solve(self, problem: Problem, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        mean = self._shifted_mean(problem, is_sparse(settings, *problem.weights_shape))
        start = None if start is None else _above(start, self.stand_ins.fixed_weights)
        solution = super().solve(
            replace(problem, prior=replace(problem.prior, mean=mean)), settings, start, watch
        )
        return replace(solution, weights=solution.weights[: self.matrix.n_predicates])

    def _shifted_mean(self, problem: Problem, sparse: bool) -> ByPair:
        """μ'."""
        from scipy.sparse import csr_array, hstack
        from scipy.special import logsumexp

        old, mean, variances = self.stand_ins, problem.prior.mean, problem.prior.variances
        assert mean is not None
        assert variances is not None
        events, mean = as_matrix(old.matrix, np.float32), mean.tocsc() if sparse else mean
        weights, scales = (
            np.ones(len(old.targets)) if given is None else given[self.n_events :]
            for given in (problem.event_weights, problem.event_scales)
        )
        parts = row_slices(problem.n_labels, max(events.shape)) if sparse else [slice(0, problem.n_labels)]

        @lru_cache(1)
        def means_and_scores(start: int, stop: int) -> tuple[NDArray[np.float32], Floats]:
            own = (mean[:, start:stop] if sparse else mean).toarray("C")
            return own, np.where(old.is_old_label[start:stop], events @ own * scales[:, None], -np.inf)

        normalisers = reduce(
            np.logaddexp, (logsumexp(means_and_scores(part.start, part.stop)[1], axis=1) for part in parts)
        )
        found = []
        for part in parts:
            own, scores = means_and_scores(part.start, part.stop)
            errors = np.exp(scores - normalisers[:, None])
            errors -= old.targets[:, None] == np.arange(part.start, part.stop)
            errors *= (weights * scales)[:, None]
            shifted = events.T @ errors.astype(np.float32)
            shifted *= variances[:, None]
            shifted += own
            if not sparse:
                return shifted
            found.append(csr_array(shifted * ((np.abs(shifted) >= _SLIGHT_SHIFT) | (own != 0))).tocsc())
        return hstack(found, format="csc").tocsr()

    def _joined(self) -> TrainingSet:
        old = self.stand_ins
        matrix = stacked([replace(self.matrix, n_predicates=old.matrix.n_predicates), old.matrix])
        targets, weights = np.append(self.targets, old.targets), np.append(self.weights, old.weights)
        return TrainingSet(self.extractor, self.labels, False, matrix, targets, weights)


def _above(upper: ByPair, lower: ByPair) -> "csr_array":
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(upper), csr_array(lower)], format="csr")


def rehearsed(model: Model, data: TrainingSet, n_fresh: int, all_totals: tuple[Floats, float]) -> TrainingSet:
    """`data` with stand-ins for the old events, but for those that it replays after its first `n_fresh`."""
    keys, n_labels = model.extractor.vocabulary.keys, len(data.labels)
    columns, places = label_numbers(data.labels, model.labels), data.extractor.vocabulary.find(keys)
    sizes, totals = np.zeros((2, n_labels))
    sizes[columns] = model.pair_counts.dense(np.flatnonzero(is_bias(keys)), len(columns)).sum(axis=0)
    totals[columns] = model.record.label_counts

    absent = np.maximum(sizes - np.bincount(data.targets[n_fresh:], minlength=n_labels), 0)
    n_absent = max(absent.sum(), 1)
    for_each = float(_OLD_EVENTS_FOR_A_NEW)
    if len(columns) < n_labels:
        for_each = max(for_each * min(n_fresh / _EVENTS_TO_LEARN_A_LABEL, 1), 1)
    share = min(for_each * n_fresh / n_absent, 1)
    wanted = absent * np.clip(_FEWEST_STAND_INS / n_absent, share, 1)
    drawn = np.ceil(np.minimum(wanted, _MOST_STAND_INS_A_LABEL)).astype(np.int64)
    targets = np.repeat(np.arange(n_labels, dtype=np.int32), drawn)

    counts, is_own = model.pair_counts, places >= 0
    own_rates = placed(counts.only(is_own), places[is_own], columns, (data.matrix.n_predicates, n_labels))
    other_rates, other_weights = (
        placed(one.only(~is_own), np.flatnonzero(~is_own), columns, (len(keys), n_labels))
        for one in (counts, model.weights)
    )
    for rates in (own_rates, other_rates):
        rates.data /= np.maximum(sizes[rates.indices], rates.data)
    if is_cut_down(model):
        own_rates += _guessed_rates(data, np.diff(own_rates.indptr) == 0, drawn > 0)
    stand_ins = StandIns(
        draw(own_rates, drawn, data.matrix),
        targets,
        (share * absent * totals / np.maximum(sizes * drawn, 1))[targets],
        _average_scores(other_rates.T.tocsr(), other_weights),
        (other_rates.T @ model.variances).astype(np.float32),
        sizes > 0,
    )
    own = {field.name: getattr(data, field.name) for field in fields(data)}
    return RehearsedSet(**own, stand_ins=stand_ins, all_totals=all_totals)


def _average_scores(rates: "csr_array", weights: "csr_array") -> "csr_array":
    """L × L, from L × F and F × L. Of very many, each row keeps its largest."""
    from scipy.sparse import csr_array, vstack

    parts = []
    for part in row_slices(rates.shape[0], weights.shape[1]):
        scores = (rates[part] @ weights).toarray().astype(np.float32)
        if (spare := scores.shape[1] - _MOST_WEIGHTS_A_FIXED_PREDICATE) > 0:
            np.put_along_axis(scores, np.argpartition(np.abs(scores), spare)[:, :spare], 0, axis=1)
        parts.append(csr_array(scores))
    return vstack(parts, format="csr")


def _guessed_rates(
    data: TrainingSet, is_uncounted: NDArray[np.bool_], labels: NDArray[np.bool_]
) -> "csr_array":
    """Predicates that may have been cut are taken to be as common in old events as in the update's.

    Many labels are dealt into groups, and a rare predicate has all its occurrences in one of them.
    """
    from scipy.sparse import csr_array

    usual = is_uncounted * (data.uses() - 1) / (data.n_events + _EVENTS_TO_GUESS_FROM)
    n_groups, rows = -(-len(labels) // _MOST_LABELS_A_RARE_GUESS), np.flatnonzero(usual)
    # The last group has every label.
    members = np.vstack([n_groups * (np.arange(len(labels)) % n_groups == np.c_[:n_groups]), labels]) * labels
    groups = np.where(usual[rows] * n_groups < 1, rows % n_groups, n_groups)
    return csr_array((usual[rows], (rows, groups)), (len(usual), n_groups + 1)) @ csr_array(
        members, dtype=float
    )


def draw(rates: "csr_array", sizes: NDArray[np.int64], events: BinaryMatrix) -> BinaryMatrix:
    """x, with `sizes` rows for each label in turn. `rates` is F × L."""
    from scipy.sparse import csc_array

    random, width = np.random.default_rng(0), int(sizes.max())
    sample = as_matrix(events, np.float32)[random.permutation(len(events))[:_MOST_COPULA_EVENTS]]
    holders = sample.T.tocsr()
    normals = random.standard_normal((sample.shape[0], width), np.float32)
    normals -= normals.mean(axis=0)
    noise = _NOISE * random.standard_normal(_NOISE_OFFSETS + width, np.float32)
    room = sizes[rates.indices]
    numbers = np.minimum((rates.data * room + random.random(rates.nnz)).astype(np.int64), room)
    rows = _place(
        holders.indptr.astype(np.int64),
        holders.indices.astype(np.int64),
        rates.indptr.astype(np.int64),
        rates.indices.astype(np.int64),
        numbers,
        running_total(sizes),
        normals,
        noise,
        random.integers(_NOISE_OFFSETS, size=events.n_predicates),
    )
    column_sizes = np.append(np.diff(running_total(numbers)[rates.indptr]), sizes)
    rows = np.append(rows, np.arange(sizes.sum(), dtype=np.int32))
    shape = (sizes.sum(), len(column_sizes))
    found = csc_array((np.ones(len(rows), np.bool_), rows, running_total(column_sizes)), shape).tocsr()
    return BinaryMatrix(found.indptr.astype(np.int64), found.indices.astype(np.int32), shape[1])


@kernel()
def _place(
    holder_bounds: NDArray[np.int64],
    holders: NDArray[np.int64],
    pair_bounds: NDArray[np.int64],
    labels: NDArray[np.int64],
    numbers: NDArray[np.int64],
    label_bounds: NDArray[np.int64],
    normals: NDArray[np.float32],
    noise: NDArray[np.float32],
    offsets: NDArray[np.int64],
) -> NDArray[np.int32]:
    """For each predicate and label in turn, the `numbers` stand-ins of that label with the highest z."""
    rows, n_placed = np.empty(numbers.sum(), np.int32), 0
    z = np.empty(normals.shape[1], np.float32)
    for predicate, offset in enumerate(offsets):
        first, last = pair_bounds[predicate], pair_bounds[predicate + 1]
        if not numbers[first:last].any():
            continue
        own_noise = noise[offset:]
        for place in range(len(z)):
            z[place] = own_noise[place]
        for event in holders[holder_bounds[predicate] : holder_bounds[predicate + 1]]:
            for place in range(len(z)):
                z[place] += normals[event, place]
        for pair in range(first, last):
            if numbers[pair]:
                start, end = label_bounds[labels[pair]], label_bounds[labels[pair] + 1]
                chosen = rows[n_placed : n_placed + numbers[pair]]
                _choose_highest(z[: end - start], chosen)
                chosen += start
                n_placed += len(chosen)
    return rows


@kernel()
def _choose_highest(values: NDArray[np.float32], chosen: NDArray[np.int32]) -> None:
    """Fills `chosen` with the places of the highest values. It is a heap, whose root has the lowest."""
    size, lowest = len(chosen), np.float32(-np.inf)
    kept = np.full(size, lowest)
    for place, value in enumerate(values):
        if value > lowest:
            at, child = 0, 1
            while child < size:
                if child + 1 < size and kept[child + 1] < kept[child]:
                    child += 1
                if kept[child] >= value:
                    break
                kept[at], chosen[at] = kept[child], chosen[child]
                at, child = child, 2 * child + 1
            kept[at], chosen[at] = value, place
            lowest = kept[0]
