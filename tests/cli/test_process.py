"""The settings that a command applies to its own process."""

import ctypes
import gc
import sys

from textmaxent.cli.process import tune_process


def test_the_collector_is_tuned_even_if_the_c_library_lacks_mallopt(monkeypatch):
    thresholds = []
    monkeypatch.setattr(gc, "set_threshold", thresholds.append)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes, "CDLL", lambda _: object())
    tune_process()
    assert len(thresholds) == 1
