"""Lets scikit-learn cut a Hugging Face `Dataset` into folds.

scikit-learn takes rows from anything that has a `shape` as `X[rows, ...]`, before an estimator sees X, and a
`Dataset` refuses that key. So `Dataset` is taught this one key; every key that it accepts works as before.
"""

import functools
import sys
from typing import Any

import numpy as np


def allow_row_selection() -> None:
    """Does nothing unless `datasets` has been imported, since X can then be no `Dataset`."""
    dataset = getattr(sys.modules.get("datasets"), "Dataset", None)
    if dataset is None or hasattr(dataset.__getitem__, "selects_rows"):
        return
    look_up = dataset.__getitem__

    @functools.wraps(look_up)
    def look_up_or_select(self: Any, key: Any) -> Any:
        if type(key) is tuple and len(key) == 2 and key[1] is Ellipsis:
            return self.select(np.arange(len(self))[key[0]], keep_in_memory=True)
        return look_up(self, key)

    vars(look_up_or_select).update(selects_rows=True)
    dataset.__getitem__ = look_up_or_select
