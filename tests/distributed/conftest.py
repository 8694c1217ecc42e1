import math

import pytest

from textmaxent.distributed import budget


@pytest.fixture(scope="package")
def client():
    """A real cluster of two worker processes on 127.0.0.1."""
    from textmaxent.distributed.cluster import local_client

    with local_client(2) as client:
        yield client


@pytest.fixture
def tight(monkeypatch):
    """A limit that leaves room for the weights, while all else goes to disk in small batches."""
    monkeypatch.setattr(budget, "WORKING_BYTES", 10**12)
    monkeypatch.setattr(budget.Job, "gathered_bytes", lambda _: math.inf)
    monkeypatch.setattr("textmaxent.distributed.streaming.check_limit", lambda *_: None)
    monkeypatch.setattr("textmaxent.data.source.BATCH_ROWS", 90)
    monkeypatch.setattr("textmaxent.distributed.counting._FEWEST_NUMBERS", 6000)
    monkeypatch.setattr("textmaxent.distributed.blocks._EVENTS_A_SUM", 100)
    return "100GB"
