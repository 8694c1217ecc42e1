import gc
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before `datasets` is imported: with these it calls no host of its own accord.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_ENDPOINT"] = "http://127.0.0.1:9"

# A full collection walks all that spaCy, Numba and scikit-learn have loaded, and would take a tenth of the
# suite's time. Young objects are collected as often as usual, so tests of peak memory are not affected.
gc.set_threshold(*gc.get_threshold()[:2], 500)

# A first call compiles kernels, so no example has a deadline.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def stop_tracing_memory():
    """A test that fails while tracing would otherwise slow the later tests, and distort their peaks."""
    yield
    tracemalloc.stop()


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora."""
    folder = os.environ.get("TEXTMAXENT_CORPORA")
    if not folder:
        pytest.skip("real corpora are needed: set TEXTMAXENT_CORPORA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def classifier():
    """A classifier trained on the demo corpus. Tests share it, so do not change it."""
    from tests.support import demo
    from textmaxent import TextClassifier

    return TextClassifier().fit(*demo("train"))


@pytest.fixture(scope="session")
def classifier_path(classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "classifier.tmx"
    classifier.save(path)
    return path


@pytest.fixture(scope="session")
def tagger():
    """A tagger trained on the tagged demo corpus. Tests share it, so do not change it."""
    from tests.support import demo_pos
    from textmaxent import SequenceTagger

    return SequenceTagger().fit(*demo_pos("train"))


@pytest.fixture(scope="session")
def tagger_path(tagger, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "tagger.tmx"
    tagger.save(path)
    return path
