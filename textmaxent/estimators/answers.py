"""Answers whose size differs from one example to the next."""

import inspect
from collections.abc import Iterable
from itertools import islice
from traceback import walk_stack
from typing import Any, cast

import numpy as np


def per_example(answers: Iterable[Any]) -> list[Any]:
    """What a method returns: a plain list, or for `cross_val_predict` an array with an item an example.

    That function concatenates the folds' answers, which NumPy refuses for ragged lists. It offers no hook and
    no tag, so the only sign of it is that it made the call, perhaps through a `Pipeline` or a search.
    """
    for frame, _ in islice(walk_stack(inspect.currentframe()), 2, None):
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            break
        if frame.f_code.co_name == "_fit_and_predict":
            return cast(list[Any], np.fromiter(answers, object))
    return list(answers)
