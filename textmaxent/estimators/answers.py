"""Answers whose size differs from one example to the next."""

from itertools import chain
from typing import Any

import numpy as np


class PerExample(list[Any]):
    """A list that `np.concatenate` joins to others one item an example, as `cross_val_predict` needs."""

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        joins_rows = func is np.concatenate and len(args) == 1 and kwargs.get("axis", 0) == 0
        if joins_rows and all(isinstance(part, PerExample) for part in args[0]):
            return np.fromiter(chain.from_iterable(args[0]), object)
        # To the rest of NumPy it is a list like any other.
        return np.empty(0).__array_function__(func, (np.ndarray,), args, kwargs)
