import math

import pytest

from textmaxent.training.memory import FitSize
from textmaxent.training.streaming import budget


@pytest.fixture(scope="package")
def client():
    """A real cluster of two worker processes on 127.0.0.1."""
    from textmaxent.training.streaming.cluster import local_client

    with local_client(2) as client:
        yield client


@pytest.fixture
def tight(monkeypatch):
    """A limit that leaves room for the weights, while all else goes to disk in small batches."""
    monkeypatch.setattr(budget, "WORKING_BYTES", 10**12)
    monkeypatch.setattr(FitSize, "gathered_bytes", lambda _: math.inf)
    monkeypatch.setattr("textmaxent.training.streaming.stream.check_limit", lambda *_: None)
    monkeypatch.setattr("textmaxent.data.source.BATCH_ROWS", 90)
    monkeypatch.setattr("textmaxent.training.streaming.counting._MIN_NUMBERS", 6000)
    monkeypatch.setattr("textmaxent.training.streaming.blocks._EVENTS_PER_SUM", 100)
    return "100GB"
