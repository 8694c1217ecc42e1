"""Answers whose size differs from one example to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class PerExample(list[Any]):
    """A list that NumPy reads as one item an example, so that `cross_val_predict` can join those of folds."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if dtype is not None and np.dtype(dtype) != object:
            return np.array(list(self), dtype)
        return np.fromiter(self, object, len(self))
