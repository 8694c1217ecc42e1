"""The problem that every solver is given, and the solution that it returns.

    P(y|x_n) = exp(s_n Σ_p x_np w_py) / Z(x_n)
    J(w)     = Σ_n c_n · (−ln P(y_n|x_n)) + Σ_py (w_py − μ_py)² / (2σ_p²) + λ Σ_py |w_py|

There are N events, F predicates and L labels. x is a binary matrix of N × F. The weights w and the prior's
mean μ are F × L. Each weight belongs to a *pair* of a predicate p and a label y, whose feature is 1 when
x_np = 1 and the label is y. Event n has the gold label y_n, the weight c_n, and the scale s_n, which is
below 1 for long texts. The first term of J is the *loss*, and the other two are the *penalty*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.sparse import BinaryMatrix, ByPair, only_pairs

Weights = NDArray[np.floating]
StopReason = Literal["converged", "max_iter", "stalled", "stopped"]


@dataclass(frozen=True, eq=False)
class Prior:
    """The penalty of J, and the pairs that may have a weight."""

    variances: Floats | None = None
    """σ² for each predicate. None means that there is no Gaussian term."""
    mean: ByPair | None = None
    """μ. None means 0."""
    pairs: ByPair | None = None
    """F × L: whether each pair exists. The others keep the weight 0. None means that all exist."""
    l1: float = 0.0
    """λ, the strength of the L1 term."""

    @property
    def is_penalised(self) -> bool:
        """Whether J has a Gaussian or an L1 term."""
        return self.variances is not None or self.l1 > 0

    def masked(self) -> "Prior":
        """Return this prior with μ = 0 for the pairs that do not exist. The methods below assume that."""
        if self.mean is None or self.pairs is None:
            return self
        return replace(self, mean=only_pairs(self.mean, self.pairs))

    def precisions(self, n_predicates: int) -> Floats:
        """Return 1/σ² for each predicate, or 0 if there is no Gaussian term."""
        return np.zeros(n_predicates) if self.variances is None else 1 / self.variances

    def offsets(self, weights: Weights) -> Weights:
        """Return w − μ."""
        return weights if self.mean is None else weights - self.mean

    def penalty(self, weights: Weights) -> float:
        """Return the last two terms of J."""
        offsets = self.offsets(weights)
        squares = 0 if self.variances is None else np.einsum("py,py->p", offsets, offsets, dtype=np.float64)
        lasso = self.l1 * np.abs(weights).sum(dtype=np.float64) if self.l1 else 0.0
        return float((self.precisions(len(weights)) * squares).sum() / 2 + lasso)

    def gradient(self, weights: Weights) -> Floats:
        """Return the gradient of the Gaussian term. The L1 term is left out, as it has none at 0."""
        return self.precisions(len(weights))[:, None] * self.offsets(weights)


@dataclass(frozen=True, eq=False)
class Problem:
    """The events, their gold labels and the prior, which together define J."""

    matrix: BinaryMatrix
    labels: NDArray[np.int32]
    n_labels: int
    prior: Prior = Prior()
    event_weights: Floats | None = None
    """c. None means 1 for every event."""
    event_scales: Floats | None = None
    """s. None means 1 for every event."""
    sparse: bool = False
    """Whether to train only the pairs that matter, so that no array has the size F × L."""

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.matrix.n_predicates, self.n_labels

    def weights_and_scales(self) -> tuple[Floats, Floats]:
        """Return c and s, with ones in place of None."""
        ones = np.ones(len(self.matrix))
        return (
            ones if self.event_weights is None else self.event_weights,
            ones if self.event_scales is None else self.event_scales,
        )


@dataclass(frozen=True, eq=False)
class Progress:
    """The state of a solver after an iteration."""

    iteration: int
    objective: float
    weights: Callable[[], ByPair]
    """Builds a copy of w. It may be called only until the next iteration starts."""


Watcher = Callable[[Progress], bool | None]
"""Is called after each iteration. Returning True ends training with the weights reached so far."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The weights that a solver reached, J after each iteration, and why it stopped."""

    weights: ByPair
    """F × L. For a sparse problem, it is a `csr_array` of the pairs that were trained."""
    objective_history: tuple[float, ...]
    stop_reason: StopReason
