"""One very long example fits within the memory limit, or is refused before it is extracted."""

import json
import random
import string
import tracemalloc

import psutil
import pytest

from tests.support import refusal
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.base.errors import TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

TEXTS = [f"{word} number {n}" for n in range(40) for word in ("parcel", "invoice")]
LABELS = ["delivery", "billing"] * 40


def limit_leaving(megabytes):
    return psutil.Process().memory_info().rss + megabytes * 10**6


def letters(count):
    return "".join(random.Random(0).choices(string.ascii_lowercase, k=count))


def test_repeated_words_add_no_pieces():
    TextClassifier().fit(TEXTS, LABELS, memory_limit="16GB")  # Loads the libraries and the kernels.
    text = "incomprehensibilities notwithstanding " * 50_000
    tracemalloc.start()
    try:
        TextClassifier().fit([*TEXTS, text], [*LABELS, "billing"], memory_limit="16GB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The text's 7 million pieces would need 140 MB for their keys and sites alone.
    assert peak < 120e6


def test_a_text_that_would_pass_the_limit_is_refused():
    with pytest.raises(TextmaxentError, match="row 81 is so long"):
        TextClassifier(calibrate=False).fit(
            [*TEXTS, letters(2_000_000)], [*LABELS, "billing"], memory_limit=limit_leaving(250)
        )


def test_a_sequence_that_would_pass_the_limit_is_refused():
    tokens, tags = ["the", "cat"] * 300_000, ["DET", "NOUN"] * 300_000
    with pytest.raises(TextmaxentError, match="is so long"):
        SequenceTagger().fit([tokens], [tags], memory_limit=limit_leaving(250))


def test_so_is_a_dev_text():
    dev = [*TEXTS, letters(2_000_000)], [*LABELS, "billing"]
    with pytest.raises(TextmaxentError, match="is so long"):
        TextClassifier().fit(TEXTS, LABELS, dev=dev, memory_limit=limit_leaving(250))


def test_so_is_a_test_text_before_training(tmp_path):
    for name, texts in (("train", TEXTS), ("test", [letters(2_000_000), *TEXTS[1:]])):
        rows = (json.dumps({"text": text, "label": label}) for text, label in zip(texts, LABELS, strict=True))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    options = "--test", tmp_path / "test.jsonl", "--memory-limit", f"{limit_leaving(250) // 10**6}MB"
    assert "is so long" in refusal("train", tmp_path / "train.jsonl", "-o", tmp_path / "m.tmx", *options)
    assert not (tmp_path / "m.tmx").exists()


def test_so_is_a_text_with_spans_before_it_is_split():
    texts = ["We met Ada today."] * 9 + ["We met Ada today. " * 150_000]
    spans = [[{"start": 7, "end": 10, "label": "PER"}]] * 10
    with pytest.raises(TextmaxentError, match="splitting it into sentences needs"):
        SequenceTagger().fit(texts, spans, memory_limit=limit_leaving(250))
