"""What `predict` returns where a plain array or list would not suit both a program and scikit-learn."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class PerExample(list[Any]):
    """A list of answers of different sizes, such as each sentence's tags.

    NumPy sees one item an example, so `cross_val_predict` can join the folds' answers.
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)) if dtype is None else np.array(list(self), dtype)


class GivenLabels(np.ma.MaskedArray[Any, Any]):
    """Each example's best label, masked where the model abstains.

    A masked label reads as None when it is indexed, listed, compared or printed, and is missing to pandas.
    scikit-learn's metrics accept no None. They call `np.asarray`, which drops the mask, so they judge the
    best labels, as `score` does.
    """

    @classmethod
    def of(cls, best: NDArray[Any], is_given: NDArray[np.bool_]) -> "GivenLabels":
        # Text of a fixed width would cut short a longer label that is assigned later.
        return cls(best.astype(object) if best.dtype.kind == "U" else best, mask=~is_given)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return None if item is np.ma.masked else item.item() if isinstance(item, np.generic) else item

    def __eq__(self, other: object) -> Any:
        return _with_none(self) == _with_none(other)

    def __ne__(self, other: object) -> Any:
        return _with_none(self) != _with_none(other)

    def __repr__(self) -> str:
        return repr(_with_none(self))

    def __str__(self) -> str:
        return str(_with_none(self))

    def __array_function__(self, func: Any, types: Any, args: Iterable[Any], kwargs: Any) -> Any:
        """NumPy's functions would drop the mask, so they are given None in its place."""
        if func is np.concatenate:  # It joins the folds in `cross_val_predict`, which are then scored.
            return np.ma.concatenate(*args, **kwargs)
        # The metrics find the classes with `unique`, which cannot sort None.
        plain = np.asarray if func is np.unique else _with_none
        return func(*map(plain, args), **{name: _with_none(value) for name, value in kwargs.items()})


def _with_none(given: Any) -> Any:
    """The same, with any `GivenLabels` in it as a plain array of objects."""
    if isinstance(given, GivenLabels):
        return np.array(given.tolist(), object)
    return type(given)(map(_with_none, given)) if type(given) in (list, tuple) else given
