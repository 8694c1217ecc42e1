"""Test scores with an encoder, beside logistic regression on the same vectors.

    python -m benchmarks.encoders [CORPUS ...]

Each corpus is encoded first, so the times are those of what comes after. `slow_encoders` has the other rows.
"""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from benchmarks.corpora import CLASSIFYING, GOEMOTIONS, SICK, TAGGING
from benchmarks.measuring import print_table
from benchmarks.peers import pair_accuracy
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.base.examples import Examples
from textmaxent.base.typography import fold
from textmaxent.encoders.encoder import Encoder, Passage
from textmaxent.encoders.source import EncoderSource
from textmaxent.sequence.span_scoring import span_f1
from textmaxent.sequence.spans import scheme_of
from textmaxent.training.held_out import assign_folds

MINILM = "Xenova/all-MiniLM-L6-v2"
CORPORA = CLASSIFYING | {"goemotions": GOEMOTIONS, "sick": SICK} | TAGGING
ROWS = [(name, MINILM) for name in ("banking77", "trec", "sst2", "sick", "ewt", "conll2000", "wnut17")]

TEXT_STRENGTHS = (1, 3, 10, 30, 100)
# Token vectors are standardised, which the peer needs for RoBERTa's.
_TOKEN_STRENGTHS = (0.001, 0.01, 0.1)
_THRESHOLDS = np.arange(2, 11) / 20
_AT_ONCE = 1000


def vectors(encoder: Encoder, texts: Sequence[Any]) -> np.ndarray:
    """Those that our models read: one a text, or one a token."""
    parts = (texts[first : first + _AT_ONCE] for first in range(0, len(texts), _AT_ONCE))
    if isinstance(texts[0], str):
        found = (
            encoder.text_vectors([Passage(" ".join(fold(one).split()), ()) for one in part]) for part in parts
        )
    else:
        found = (encoder.token_vectors([list(map(fold, one)) for one in part]) for part in parts)
    return np.concatenate(list(found), dtype=np.float32)


def probe(encoder: Encoder, train: Examples, strength: float) -> Callable[[Examples], Any]:
    """Logistic regression, as the function that scores it: for multi-label data, at each threshold."""
    texts, labels = train.inputs["text"], list(train.labels)
    features, model = vectors(encoder, texts), LogisticRegression(C=strength, max_iter=300)
    if not isinstance(texts[0], str):
        scaler = StandardScaler()
        model.fit(scaler.fit_transform(features), np.concatenate(labels))
        return lambda test: tagging_score(
            test, model.predict(scaler.transform(vectors(encoder, test.inputs["text"])))
        )
    if not isinstance(labels[0], list):
        model.fit(features, labels)
        return lambda test: model.score(vectors(encoder, test.inputs["text"]), test.labels)
    columns = MultiLabelBinarizer()
    model = OneVsRestClassifier(model).fit(features, columns.fit_transform(labels))

    def micro_f1(test: Examples) -> list[float]:
        found, wanted = (
            model.predict_proba(vectors(encoder, test.inputs["text"])),
            columns.transform(test.labels),
        )
        return [f1_score(wanted, found >= threshold, average="micro") for threshold in _THRESHOLDS]

    return micro_f1


def tagging_score(test: Examples, tags: np.ndarray) -> float:
    if not scheme_of(sorted(set(tags.tolist()))):
        return float(np.mean(tags == np.concatenate(test.labels)))
    bounds = np.cumsum([0, *map(len, test.labels)])
    return span_f1(test.labels, [tags[start:end].tolist() for start, end in pairwise(bounds)])


def peer(name: str, encoder: Encoder, train: Examples, test: Examples) -> tuple[float, float]:
    """Its settings are chosen on a fifth of the training data. Only the last fit is timed."""
    if CORPORA[name] is SICK:  # It cross-validates, and all of that is timed.
        began = time.perf_counter()
        return 100 * pair_accuracy(train, test, partial(vectors, encoder)), time.perf_counter() - began
    strengths = _TOKEN_STRENGTHS if name in TAGGING else TEXT_STRENGTHS
    kept, aside = train.parted(assign_folds(train, 5) != 0)
    tried = np.array([np.atleast_1d(probe(encoder, kept, strength)(aside)) for strength in strengths])
    strength, threshold = np.unravel_index(tried.argmax(), tried.shape)
    began = time.perf_counter()
    score = probe(encoder, train, strengths[strength])
    took = time.perf_counter() - began
    return 100 * np.atleast_1d(score(test))[threshold], took


def row(name: str, encoder_name: str) -> list[Any]:
    corpus, encoder = CORPORA[name], EncoderSource.find(encoder_name).open()
    train, test = corpus.read("train"), corpus.read("test")
    kind = SequenceTagger if name in TAGGING else TextClassifier
    with encoder.cache_vectors():
        columns = train.inputs if corpus is SICK else ["text"]
        vectors(encoder, [text for part in (train, test) for name in columns for text in part.inputs[name]])
        began = time.perf_counter()
        model = kind(corpus.template, encoder=encoder_name, language=corpus.language).fit(
            corpus.path("train")
        )
        took = time.perf_counter() - began
        scores = model.evaluate(corpus.path("test"))
        theirs, their_time = peer(name, encoder, train, test)
    ours = 100 * scores.get("span_f1", scores.get("micro_f1", scores["accuracy"]))
    figures = (f"{ours:.2f}", f"{theirs:.2f}", f"{scores['ece']:.3f}", f"{took:.1f}", f"{their_time:.1f}")
    return [name, encoder_name.rpartition("/")[2], *figures]


def run(rows: Sequence[tuple[str, str]], names: Sequence[str] = ()) -> None:
    warnings.simplefilter("ignore")
    TextClassifier(encoder=MINILM).fit("demo")  # Compiles the kernels.
    print_table(
        ["Corpus", "Encoder", "textmaxent", "LR", "Our ECE", "Our fit, s", "LR's fit, s"],
        [row(name, encoder) for name, encoder in rows if name in (names or CORPORA)],
    )


if __name__ == "__main__":
    run(ROWS, sys.argv[1:])
