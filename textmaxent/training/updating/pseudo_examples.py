"""Pseudo-examples that stand in for a classifier's old data, drawn from its counts of predicates by label.

A pseudo-example of label y has predicate p with the probability n_py / n_y. Independent draws would all be
average texts, which are far easier to classify than real ones. So predicates occur together as they do in
the update's own events t, by a Gaussian copula: p goes to the pseudo-examples e that have the highest

    z_pe = Σ_{t has p} g_te,        g_te ~ N(0, 1), centred over t

Only the update's F predicates are drawn. For each label, one fixed predicate carries the average scores and
mass of all the others. A pseudo-example's target is not y but q, the probabilities that the old weights μ
give it, so pseudo-examples alone would leave those weights as they are. Solvers take no soft targets, but
shifting the prior's mean has the same effect:

    −Σ_e c_e Σ_y q_ey ln P(y|x_e) + |w − μ|² / 2σ²  =  −Σ_e c_e ln P(y_e|x_e) + |w − μ'|² / 2σ² + constant
    μ'_py = μ_py + σ_p² Σ_e c_e s_e x_ep (q_ey − [y = y_e])

For E pseudo-examples and L labels, x is E × (F + L), with the fixed predicates last, and q is E × L.
"""

from dataclasses import dataclass, fields, replace
from functools import lru_cache, reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, row_slices, running_total
from textmaxent.base.jit import kernel
from textmaxent.base.keys import is_bias
from textmaxent.base.sparse import BinaryMatrix, ByPair, as_matrix
from textmaxent.features.extractor import stacked
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.solvers.problem import Problem, Solution, Watcher
from textmaxent.templates.template import Training
from textmaxent.training.pruning import is_cut_down
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_data import ProblemSpec
from textmaxent.training.training_set import TrainingSet, solve_problem
from textmaxent.training.updating.merging import place_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The old data weighs at most this many times the new. Against all of it, a few examples would teach little.
_OLD_EVENTS_PER_NEW = 5
# A new label has no weights to start from. Below this many new events, the old data weighs even less.
_EVENTS_TO_LEARN_A_LABEL = 25
_MIN_PSEUDO_EXAMPLES = 500
_MAX_PSEUDO_EXAMPLES_PER_LABEL = 1000
_MAX_COPULA_EVENTS = 5000
# Noise on z, whose variance is 1 or more, separates the predicates that always occur together in the update.
_NOISE = 0.1
_NOISE_OFFSETS = 2**16
# This variance holds the fixed predicates' weights in place.
_FIXED_VARIANCE = 1e-9
_MAX_WEIGHTS_PER_FIXED_PREDICATE = 500
# In a sparse fit, a smaller shift of the mean adds no pair.
_MIN_SHIFT = 0.005
# Guessed rates are smoothed by this many events, because what a few events share is probably their label's.
_GUESS_SMOOTHING = 200
_MAX_LABELS_PER_RARE_GUESS = 128


@dataclass(frozen=True, eq=False)
class PseudoExamples:
    matrix: BinaryMatrix
    targets: NDArray[np.int32]
    weights: Floats
    fixed_weights: "csr_array"
    """L × L: the weights of each label's fixed predicate."""
    fixed_masses: NDArray[np.float32]
    is_old_label: NDArray[np.bool_]
    """q is 0 for the new labels."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SetWithPseudoExamples(TrainingSet):
    """An update's events. Only the solver sees the pseudo-examples and their fixed predicates."""

    pseudo: PseudoExamples

    def check_memory(self, settings: Training) -> None:
        self._joined().check_memory(settings)

    def solve(self, spec: ProblemSpec, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        problem = self._joined().problem(self._with_fixed_predicates(spec))
        mean = self._shifted_mean(problem, is_sparse(settings, *problem.weights_shape))
        problem = replace(problem, prior=replace(problem.prior, mean=mean))
        start = None if start is None else _stack(start, self.pseudo.fixed_weights)
        solution = solve_problem(problem, settings, start, watch)
        return replace(solution, weights=solution.weights[: self.matrix.n_predicates])

    def _with_fixed_predicates(self, spec: ProblemSpec) -> ProblemSpec:
        """Add a row for each fixed predicate to the prior and to the length scaling."""
        pseudo, n_labels = self.pseudo, len(self.labels)
        prior, pairs, scaling = spec.prior, spec.prior.pairs, spec.length_scaling
        assert prior.variances is not None
        variances = np.append(prior.variances, np.full(n_labels, _FIXED_VARIANCE))
        if isinstance(pairs, np.ndarray):
            pairs = np.pad(pairs, ((0, n_labels), (0, 0)), constant_values=1)
        elif pairs is not None and n_labels <= _MAX_WEIGHTS_PER_FIXED_PREDICATE:
            pairs = _stack(pairs, np.ones((n_labels, n_labels), np.bool_))
        elif pairs is not None:
            pairs = _stack(pairs, pseudo.fixed_weights != 0)
        if scaling is not None:
            scaling = scaling._replace(variances=np.append(scaling.variances, pseudo.fixed_masses))
        prior = replace(
            prior, variances=variances, mean=_stack(prior.mean, pseudo.fixed_weights), pairs=pairs
        )
        return replace(spec, prior=prior, length_scaling=scaling)

    def _shifted_mean(self, problem: Problem, sparse: bool) -> ByPair:
        """Return μ'. For a sparse problem, it is computed for a few labels at a time."""
        from scipy.sparse import csr_array, hstack
        from scipy.special import logsumexp

        pseudo, mean, variances = self.pseudo, problem.prior.mean, problem.prior.variances
        assert mean is not None
        assert variances is not None
        events, mean = as_matrix(pseudo.matrix, np.float32), mean.tocsc() if sparse else mean
        weights, scales = (
            np.ones(len(pseudo.targets)) if given is None else given[self.n_events :]
            for given in (problem.event_weights, problem.event_scales)
        )
        parts = row_slices(problem.n_labels, max(events.shape)) if sparse else [slice(0, problem.n_labels)]

        @lru_cache(1)
        def means_and_scores(start: int, stop: int) -> tuple[NDArray[np.float32], Floats]:
            own = (mean[:, start:stop] if sparse else mean).toarray("C")
            return own, np.where(pseudo.is_old_label[start:stop], events @ own * scales[:, None], -np.inf)

        normalisers = reduce(
            np.logaddexp, (logsumexp(means_and_scores(part.start, part.stop)[1], axis=1) for part in parts)
        )
        found = []
        for part in parts:
            own, scores = means_and_scores(part.start, part.stop)
            errors = np.exp(scores - normalisers[:, None])
            errors -= pseudo.targets[:, None] == np.arange(part.start, part.stop)
            errors *= (weights * scales)[:, None]
            shifted = events.T @ errors.astype(np.float32)
            shifted *= variances[:, None]
            shifted += own
            if not sparse:
                return shifted
            found.append(csr_array(shifted * ((np.abs(shifted) >= _MIN_SHIFT) | (own != 0))).tocsc())
        return hstack(found, format="csc").tocsr()

    def _joined(self) -> TrainingSet:
        """Return the events with the pseudo-examples after them."""
        pseudo = self.pseudo
        matrix = stacked([replace(self.matrix, n_predicates=pseudo.matrix.n_predicates), pseudo.matrix])
        targets, weights = np.append(self.targets, pseudo.targets), np.append(self.weights, pseudo.weights)
        return TrainingSet(self.extractor, self.labels, matrix, targets, weights)


def _stack(upper: ByPair, lower: ByPair) -> "csr_array":
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(upper), csr_array(lower)], format="csr")


def with_pseudo_examples(model: Model, data: TrainingSet, n_new: int) -> TrainingSet:
    """Add pseudo-examples for the old events that are not replayed. `data` has `n_new` new events first."""
    keys, n_labels = model.extractor.vocabulary.keys, len(data.labels)
    columns, places = label_numbers(data.labels, model.labels), data.extractor.vocabulary.find(keys)
    sizes, totals = np.zeros((2, n_labels))
    sizes[columns] = model.pair_counts.dense(np.flatnonzero(is_bias(keys)), len(columns)).sum(axis=0)
    totals[columns] = model.record.label_counts

    # How many to draw for each label. Together they weigh `share` of the old events that are not replayed.
    n_missing = np.maximum(sizes - np.bincount(data.targets[n_new:], minlength=n_labels), 0)
    total_missing = max(n_missing.sum(), 1)
    old_per_new = float(_OLD_EVENTS_PER_NEW)
    if len(columns) < n_labels:
        old_per_new = max(old_per_new * min(n_new / _EVENTS_TO_LEARN_A_LABEL, 1), 1)
    share = min(old_per_new * n_new / total_missing, 1)
    wanted = n_missing * np.clip(_MIN_PSEUDO_EXAMPLES / total_missing, share, 1)
    n_drawn = np.ceil(np.minimum(wanted, _MAX_PSEUDO_EXAMPLES_PER_LABEL)).astype(np.int64)
    targets = np.repeat(np.arange(n_labels, dtype=np.int32), n_drawn)

    # How often each label's old events had each predicate: those of the update, and the others.
    counts, is_trained = model.pair_counts, places >= 0
    trained_rates = place_rows(
        counts.only(is_trained), places[is_trained], columns, (data.matrix.n_predicates, n_labels)
    )
    other_rates, other_weights = (
        place_rows(one.only(~is_trained), np.flatnonzero(~is_trained), columns, (len(keys), n_labels))
        for one in (counts, model.weights)
    )
    for rates in (trained_rates, other_rates):
        rates.data /= np.maximum(sizes[rates.indices], rates.data)
    if is_cut_down(model):
        trained_rates += _guess_rates(data, np.diff(trained_rates.indptr) == 0, n_drawn > 0)
    pseudo = PseudoExamples(
        draw(trained_rates, n_drawn, data.matrix),
        targets,
        (share * n_missing * totals / np.maximum(sizes * n_drawn, 1))[targets],
        _average_scores(other_rates.T.tocsr(), other_weights),
        (other_rates.T @ model.variances).astype(np.float32),
        sizes > 0,
    )
    return SetWithPseudoExamples(
        **{field.name: getattr(data, field.name) for field in fields(data)}, pseudo=pseudo
    )


def _average_scores(rates: "csr_array", weights: "csr_array") -> "csr_array":
    """Multiply L × F rates by F × L weights. With very many labels, each row keeps only its largest."""
    from scipy.sparse import csr_array, vstack

    parts = []
    for part in row_slices(rates.shape[0], weights.shape[1]):
        scores = (rates[part] @ weights).toarray().astype(np.float32)
        if (spare := scores.shape[1] - _MAX_WEIGHTS_PER_FIXED_PREDICATE) > 0:
            np.put_along_axis(scores, np.argpartition(np.abs(scores), spare)[:, :spare], 0, axis=1)
        parts.append(csr_array(scores))
    return vstack(parts, format="csr")


def _guess_rates(
    data: TrainingSet, is_uncounted: NDArray[np.bool_], labels: NDArray[np.bool_]
) -> "csr_array":
    """Guess that predicates which a small model may have dropped were as common before as in the update.

    To keep the result sparse, many labels are dealt into groups, and a rare predicate goes to only one group.
    """
    from scipy.sparse import csr_array

    usual = is_uncounted * (data.predicate_counts() - 1) / (data.n_events + _GUESS_SMOOTHING)
    n_groups, rows = -(-len(labels) // _MAX_LABELS_PER_RARE_GUESS), np.flatnonzero(usual)
    # The last group has every label.
    members = np.vstack([n_groups * (np.arange(len(labels)) % n_groups == np.c_[:n_groups]), labels]) * labels
    groups = np.where(usual[rows] * n_groups < 1, rows % n_groups, n_groups)
    return csr_array((usual[rows], (rows, groups)), (len(usual), n_groups + 1)) @ csr_array(
        members, dtype=float
    )


def draw(rates: "csr_array", sizes: NDArray[np.int64], events: BinaryMatrix) -> BinaryMatrix:
    """Draw x, with `sizes[y]` rows for each label y in turn. `rates` is F × L."""
    from scipy.sparse import csc_array

    random, width = np.random.default_rng(0), int(sizes.max())
    sample = as_matrix(events, np.float32)[random.permutation(len(events))[:_MAX_COPULA_EVENTS]]
    by_predicate = sample.T.tocsr()
    normals = random.standard_normal((sample.shape[0], width), np.float32)
    normals -= normals.mean(axis=0)
    noise = _NOISE * random.standard_normal(_NOISE_OFFSETS + width, np.float32)
    label_sizes = sizes[rates.indices]
    n_wanted = np.minimum((rates.data * label_sizes + random.random(rates.nnz)).astype(np.int64), label_sizes)
    rows = _place_predicates(
        by_predicate.indptr.astype(np.int64),
        by_predicate.indices.astype(np.int64),
        rates.indptr.astype(np.int64),
        rates.indices.astype(np.int64),
        n_wanted,
        running_total(sizes),
        normals,
        noise,
        random.integers(_NOISE_OFFSETS, size=events.n_predicates),
    )
    column_sizes = np.append(np.diff(running_total(n_wanted)[rates.indptr]), sizes)
    rows = np.append(rows, np.arange(sizes.sum(), dtype=np.int32))
    shape = (sizes.sum(), len(column_sizes))
    found = csc_array((np.ones(len(rows), np.bool_), rows, running_total(column_sizes)), shape).tocsr()
    return BinaryMatrix(found.indptr.astype(np.int64), found.indices.astype(np.int32), shape[1])


@kernel()
def _place_predicates(
    event_bounds: NDArray[np.int64],
    events: NDArray[np.int64],
    pair_bounds: NDArray[np.int64],
    labels: NDArray[np.int64],
    n_wanted: NDArray[np.int64],
    label_bounds: NDArray[np.int64],
    normals: NDArray[np.float32],
    noise: NDArray[np.float32],
    offsets: NDArray[np.int64],
) -> NDArray[np.int32]:
    """For each predicate and label in turn, list that label's `n_wanted` rows with the highest z."""
    rows, n_placed = np.empty(n_wanted.sum(), np.int32), 0
    z = np.empty(normals.shape[1], np.float32)
    for predicate, offset in enumerate(offsets):
        first, last = pair_bounds[predicate], pair_bounds[predicate + 1]
        if not n_wanted[first:last].any():
            continue
        own_noise = noise[offset:]
        for place in range(len(z)):
            z[place] = own_noise[place]
        for event in events[event_bounds[predicate] : event_bounds[predicate + 1]]:
            for place in range(len(z)):
                z[place] += normals[event, place]
        for pair in range(first, last):
            if n_wanted[pair]:
                start, end = label_bounds[labels[pair]], label_bounds[labels[pair] + 1]
                chosen = rows[n_placed : n_placed + n_wanted[pair]]
                _choose_highest(z[: end - start], chosen)
                chosen += start
                n_placed += len(chosen)
    return rows


@kernel()
def _choose_highest(values: NDArray[np.float32], chosen: NDArray[np.int32]) -> None:
    """Fill `chosen` with the indices of the highest values. It is kept as a heap, lowest first."""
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
