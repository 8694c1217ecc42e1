"""Proposes the ways to read a field: as categories, as quantiles, or at the one threshold that tells most."""

from collections.abc import Iterator

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.examples import Examples, Task
from textmaxent.features.bins import is_measurement, numbers_if_numeric, roundest, spell
from textmaxent.features.syntax import quote_column
from textmaxent.model.labels import is_label_list

# Numbers are also tried as categories, as postcodes are, if the average one occurs this often.
_MIN_REPEATS_OF_A_CODE = 10
# Thresholds whose log likelihoods differ by less than this are equally good, and the roundest is taken.
_EQUAL_NATS = 2.0


def field_expressions(name: str, examples: Examples, task: Task) -> Iterator[str]:
    """Yield the expressions for a field, the most natural first."""
    numbers = numbers_if_numeric(examples.inputs[name])
    n_distinct = 0 if numbers is None else len(np.unique(numbers))
    if numbers is None or not is_measurement(numbers):
        yield f"field({name})"
    if numbers is None or n_distinct < 3:
        return
    yield f"bins({quote_column(name)})"
    if is_measurement(numbers) and _MIN_REPEATS_OF_A_CODE * n_distinct <= len(numbers):
        yield f"field({name})"
    if task == "classify" and (threshold := best_threshold(numbers, examples)) is not None:
        yield f"bins({quote_column(name)}, {spell(threshold)})"


def best_threshold(numbers: Floats, examples: Examples) -> float | None:
    """Return the threshold with the highest information gain about the labels, as a decision tree would."""
    from scipy.special import xlogy

    cells = [cell if is_label_list(cell) else [cell] for cell in examples.labels or ()]
    pairs = sorted(
        (x, str(y)) for x, own in zip(numbers.tolist(), cells, strict=True) if np.isfinite(x) for y in own
    )
    values = np.array([x for x, _ in pairs])
    if not len(cuts := np.flatnonzero(values[1:] > values[:-1])):
        return None
    labels = np.unique([y for _, y in pairs], return_inverse=True)[1]

    def log_likelihoods(labels: np.ndarray) -> Floats:
        """Return Σ_y n_y ln(n_y / n) over the first n labels, for each n."""
        order = np.argsort(labels, kind="stable")
        n_seen, sizes = np.empty(len(labels)), np.arange(1, len(labels) + 1)
        n_seen[order] = sizes - np.searchsorted(labels[order], labels[order])
        return np.cumsum(xlogy(n_seen, n_seen) - xlogy(n_seen - 1, n_seen - 1)) - xlogy(sizes, sizes)

    fits = log_likelihoods(labels)[cuts] + log_likelihoods(labels[::-1])[::-1][cuts + 1]
    # The run of equally good cuts around the best one lies between two bad cuts.
    bad = np.r_[-1, np.flatnonzero(fits < fits.max() - _EQUAL_NATS), len(cuts)]
    after = np.searchsorted(bad, fits.argmax())
    return roundest(values[cuts[bad[after - 1] + 1]], values[cuts[bad[after] - 1] + 1])
