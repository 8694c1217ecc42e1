"""Savings for a process that runs one command and ends. A library could not ask them of its host."""

import atexit
import ctypes
import gc
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from textmaxent.cli.code import files_in_use

if TYPE_CHECKING:
    from textmaxent.features.rules import Plan

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK, _MOST_KEPT_BYTES = 2**21, 2**23


def tune_process() -> None:
    # Imports and examples are many objects and little garbage, and the last collection frees nothing of use.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # glibc would come to keep freed arrays of up to 32 MB, each for the thread that made it.
        with suppress(AttributeError, OSError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
            mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def import_spacy_for(plan: "Plan") -> None:
    """spaCy imports PyTorch if it can, at twice its own time and memory. Only a pipeline can need that."""
    if "torch" in sys.modules or files_in_use.get() or _has_pipeline(plan):
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        import_module("spacy")
    finally:
        del sys.modules["torch"]


def _has_pipeline(plan: "Plan") -> bool:
    from textmaxent.model.chaining import chained

    inner = (tagger.model.plan for tagger in chained(plan).values())
    return plan.template.pipeline is not None or any(map(_has_pipeline, inner))
