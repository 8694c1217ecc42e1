"""What `predict` returns where a plain array or list would not suit both a program and scikit-learn."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray


class PerExample(list[Any]):
    """A list of answers of different sizes, such as each sentence's tags.

    `cross_val_predict` joins the folds' answers with `np.concatenate`, which refuses ragged lists. Given
    several of these lists, that function makes an array with one item an example. All else sees a plain list.
    """

    def __array_function__(self, func: Any, types: Any, args: Sequence[Any], kwargs: Any) -> Any:
        if func is np.concatenate and all(isinstance(fold, PerExample) for fold in args[0]):
            return np.fromiter(chain.from_iterable(args[0]), object)
        return func(*_plain(args), **{name: _plain(value) for name, value in kwargs.items()})


class GivenLabels(np.ma.MaskedArray[Any, Any]):
    """Each example's best label, masked where the model abstains.

    A masked label reads as None when it is indexed, listed, compared or printed, and is missing to pandas.
    scikit-learn's metrics accept no None. They call `np.asarray`, which drops the mask, so they judge the
    best labels, as `score` does. Other code can lose the mask in the same way, so only the clones that
    scikit-learn makes return these.
    """

    @classmethod
    def of(cls, best: NDArray[Any], is_given: NDArray[np.bool_]) -> "GivenLabels":
        # Text of a fixed width would cut short a longer label that is assigned later.
        return cls(best.astype(object) if best.dtype.kind == "U" else best, mask=~is_given)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return None if item is np.ma.masked else item.item() if isinstance(item, np.generic) else item

    def __eq__(self, other: object) -> Any:
        return _plain(self) == _plain(other)

    def __ne__(self, other: object) -> Any:
        return _plain(self) != _plain(other)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's functions would drop the mask, so they are given None in its place."""
        if func is np.concatenate:  # It joins the folds in `cross_val_predict`, which are then scored.
            return np.ma.concatenate(*args, **kwargs)
        # The metrics find the classes with `unique`, which cannot sort None.
        convert = np.asarray if func is np.unique else _plain
        return func(*map(convert, args), **{name: _plain(value) for name, value in kwargs.items()})


def _plain(given: Any) -> Any:
    """The same, with any `PerExample` in it as a list, and any `GivenLabels` as an array that holds None."""
    if isinstance(given, PerExample):
        return list(given)
    if isinstance(given, GivenLabels):
        return np.array(given.tolist(), object)
    return type(given)(map(_plain, given)) if type(given) in (list, tuple) else given
