"""Savings for a process that runs one command and ends. A library could not ask them of its host."""

import atexit
import ctypes
import gc
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from textmaxent.cli.code import files_in_use

if TYPE_CHECKING:
    from textmaxent.features.rules import Plan

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK, _MOST_KEPT_BYTES = 2**18, 2**21

_is_own_process = False


def tune_process() -> None:
    global _is_own_process
    _is_own_process = True
    # Imports and examples are many objects and little garbage, and the last collection frees nothing of use.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # glibc would come to keep freed arrays of up to 32 MB, each for the thread that made it.
        with suppress(AttributeError, OSError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
            mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def import_spacy_for(*plans: "Plan") -> None:
    """Without its own commands and PyTorch, which are most of its time and memory and do not tokenise.

    spaCy then takes PyTorch for absent for good, so this is done only where no one else's code will use it.
    """
    if not _is_own_process or "spacy" in sys.modules or files_in_use.get() or any(map(_has_pipeline, plans)):
        return
    stand_ins: dict[str, Any] = {"spacy.cli.info": SimpleNamespace(info=None)}
    if "torch" not in sys.modules and find_spec("torch") and not _has_plugins():
        stand_ins["torch"] = None
    sys.modules.update(stand_ins)
    try:
        import_module("spacy")
    finally:
        for name in stand_ins:
            del sys.modules[name]


def _has_plugins() -> bool:
    """Even a blank language imports them all."""
    from importlib.metadata import entry_points

    return bool(entry_points(group="spacy_factories").names - {"textmaxent"})


def _has_pipeline(plan: "Plan") -> bool:
    from textmaxent.model.chaining import chained

    inner = (tagger.model.plan for tagger in chained(plan).values())
    return plan.template.pipeline is not None or any(map(_has_pipeline, inner))
