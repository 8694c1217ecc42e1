"""What every solver is given and what it returns.

    P(y|x_n) = exp(s_n Σ_p x_np w_py) / Z(x_n)
    J(w)     = Σ_n c_n · (−ln P(y_n|x_n)) + Σ_py (w_py − μ_py)² / (2σ_p²) + λ Σ_py |w_py|

N events, F predicates, L labels. x is binary, N × F; w and μ are F × L. The feature f_py(x_n, y') is 1
when x_np = 1 and y' = y. s_n is the event's scale, by which long texts are scaled down.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats

Weights = NDArray[np.floating]
ByPair = Any
"""F × L, as a NumPy array or as a `scipy.sparse.csr_array`."""
CsrArrays = tuple[NDArray[np.int64], NDArray[np.uint32]]
StopReason = Literal["converged", "max_iter", "stalled", "stopped"]


@dataclass(frozen=True, eq=False)
class BinaryMatrix:
    """The binary matrix x, by rows. An event lists a predicate at most once, in any order."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    n_predicates: int
    templates: NDArray[np.int64] | None = None
    """If it is known, the number of the template that yields each predicate. It only adds speed."""

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def arrays(self) -> CsrArrays:
        """`indptr` and `indices` for a kernel.

        Numba tests each signed index for being negative, and compiles again for a read-only array.
        """
        indices = np.require(self.indices, np.int32, ["C", "W"]).view(np.uint32)
        return np.require(self.indptr, np.int64, ["C", "W"]), indices


def only_pairs(values: ByPair, pairs: ByPair) -> ByPair:
    return values * pairs if isinstance(values, np.ndarray) else (values * pairs).tocsr()


@dataclass(frozen=True, eq=False)
class Prior:
    """All that a problem says about w apart from its events."""

    variances: Floats | None = None
    """σ², one a predicate; None for no Gaussian term."""
    mean: ByPair | None = None
    """μ; None for 0."""
    pairs: ByPair | None = None
    """F × L: the features that exist, the others' weights being 0; None for all."""
    l1: float = 0.0
    """λ."""

    @property
    def is_penalised(self) -> bool:
        """Whether J has a Gaussian or an L1 term."""
        return self.variances is not None or self.l1 > 0

    def masked(self) -> "Prior":
        """With μ = 0 for the pairs that do not exist, which the methods below assume."""
        if self.mean is None or self.pairs is None:
            return self
        return replace(self, mean=only_pairs(self.mean, self.pairs))

    def precisions(self, n_predicates: int) -> Floats:
        """1/σ², or 0 with no Gaussian term."""
        return np.zeros(n_predicates) if self.variances is None else 1 / self.variances

    def offsets(self, weights: Weights) -> Weights:
        """w − μ."""
        return weights if self.mean is None else weights - self.mean

    def penalty(self, weights: Weights) -> float:
        """The last two terms of J."""
        offsets = self.offsets(weights)
        squares = 0 if self.variances is None else np.einsum("py,py->p", offsets, offsets, dtype=np.float64)
        lasso = self.l1 * np.abs(weights).sum(dtype=np.float64) if self.l1 else 0.0
        return float((self.precisions(len(weights)) * squares).sum() / 2 + lasso)

    def gradient(self, weights: Weights) -> Floats:
        """Of the Gaussian term; the L1 term has none at 0."""
        return self.precisions(len(weights))[:, None] * self.offsets(weights)


@dataclass(frozen=True, eq=False)
class Problem:
    matrix: BinaryMatrix
    labels: NDArray[np.int32]
    n_labels: int
    prior: Prior = Prior()
    event_weights: Floats | None = None
    """c; None for 1."""
    event_scales: Floats | None = None
    """s; None for 1."""
    sparse: bool = False
    """Whether only the pairs that matter need a weight. Nothing then has the size F × L."""

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.matrix.n_predicates, self.n_labels


@dataclass(frozen=True, eq=False)
class Progress:
    """The state after an iteration."""

    iteration: int
    objective: float
    weights: Callable[[], ByPair]
    """Builds a copy of w. Valid only until the next iteration starts."""


Watcher = Callable[[Progress], bool | None]
"""The one progress hook. Returning True ends training with the weights reached so far."""


@dataclass(frozen=True, eq=False)
class Solution:
    weights: ByPair
    """A `csr_array` of the pairs that were trained, if the problem is sparse."""
    objective_history: tuple[float, ...]
    stop_reason: StopReason
