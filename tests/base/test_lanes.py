import numba
import numpy as np
import pytest

from textmaxent.base.lanes import (
    WIDTH,
    absolute,
    add_to,
    exp,
    first_lanes,
    four_items,
    larger,
    largest,
    load,
    only_lane,
    smaller,
    store,
    total,
)


@numba.njit
def apply_each(given, out):
    for j in range(0, given.shape[1], WIDTH):
        a, b = load(given, 0, j), load(given, 1, j)
        store(out, 0, j, exp(a))
        store(out, 1, j, (2 - a) / b + a * 0.5)
        store(out, 2, j, smaller(larger(a, b), 30))
        store(out, 3, j, only_lane(out, 11 - j))
        add_to(out, 3, j, first_lanes(out, 21 - j))
        store(out, 6, j, absolute(a) + four_items(given, j)[3])
        store(out, 4, j, total(a))
        store(out, 5, j, largest(a))


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_operations_equal_numpys(dtype, error):
    given = np.random.default_rng(0).uniform(-80, 80, (2, 100 * WIDTH)).astype(dtype)
    out = np.empty((7, 100 * WIDTH), dtype)
    apply_each(given, out)
    a, b = given.astype(np.float64)
    np.testing.assert_allclose(out[0], np.exp(a), rtol=error)
    np.testing.assert_allclose(out[1], (2 - a) / b + a * 0.5, rtol=error, atol=100 * error)
    np.testing.assert_array_equal(out[2], np.minimum(np.maximum(a, b), 30))
    np.testing.assert_array_equal(out[3], np.add(np.arange(len(a)) == 11, np.arange(len(a)) < 21, dtype=int))
    np.testing.assert_array_equal(out[6], np.abs(given[0]) + given[0, 3::WIDTH].repeat(WIDTH))
    np.testing.assert_allclose(out[4], a.reshape(-1, WIDTH).sum(axis=1).repeat(WIDTH), atol=100 * error)
    np.testing.assert_array_equal(out[5], a.reshape(-1, WIDTH).max(axis=1).repeat(WIDTH))
