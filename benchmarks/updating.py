"""Whether a model's decisions stay sound over many updates, and what marking only a new type costs.

python -m benchmarks.updating
"""

import warnings
from typing import Any

import numpy as np

from benchmarks.corpora import CLASSIFYING, GOEMOTIONS, TAGGING, Corpus
from benchmarks.labelling import read
from benchmarks.measuring import print_table
from textmaxent import SequenceTagger, TextClassifier, suggest

_POOL = 3000


def shuffled(corpus: Corpus) -> tuple[list[Any], list[Any]]:
    X, y = read(corpus, "train")
    order = np.random.RandomState(0).permutation(len(y))
    return [X[row] for row in order], [y[row] for row in order]


def measure_thresholds() -> None:
    (X, y), test = read(GOEMOTIONS, "train", 4400), read(GOEMOTIONS, "test")

    def row(name: str, model: TextClassifier) -> tuple[str, ...]:
        found = model.evaluate(*test)
        return (name, f"{100 * found['accuracy']:.1f}", f"{100 * found['micro_f1']:.1f}")

    model = TextClassifier().fit(X[:400], y[:400])
    rows = [row("400 examples", model)]
    for start in range(400, len(y), 400):
        model.update(X[start : start + 400], y[start : start + 400])
    rows += [row("after ten updates of 400", model), row("trained again", TextClassifier().fit(X, y))]
    print_table(("goemotions", "exact match", "micro F1"), rows)


def measure_confidence() -> None:
    """The labelling loop, from one example a label."""
    (X, y), test = shuffled(CLASSIFYING["banking77"]), read(CLASSIFYING["banking77"], "test")
    first, rows = [y.index(label) for label in sorted(set(y))], []
    for size, rounds in [(0, 0), (20, 20), (100, 4), (400, 1)]:
        model = TextClassifier().fit([X[row] for row in first], [y[row] for row in first])
        pool = np.setdiff1d(np.arange(_POOL), first)
        for _ in range(rounds):
            picks = suggest(model, [X[row] for row in pool], size)["rows"]
            picked = pool[[pick["index"] for pick in picks]]
            model.update(
                [
                    {"text": X[row], "label": y[row], "picked_by": pick["picked_by"]}
                    for row, pick in zip(picked, picks, strict=True)
                ]
            )
            pool = np.setdiff1d(pool, picked)
        scores = (model.score(*test), model.predict_proba(test[0]).max(axis=1).mean())
        rows.append((f"{rounds} × {size}" if rounds else "none", *(f"{100 * one:.1f}" for one in scores)))
    print_table(("banking77, updates", "accuracy", "mean confidence"), rows)


def measure_new_type() -> None:
    """A model of people and places is updated with sentences that mark only organisations."""
    (X, y), test = shuffled(TAGGING["btc"]), read(TAGGING["btc"], "test")
    kinds = ("PER", "LOC", "ORG")

    def marking(sentences: list[list[str]], *marked: str) -> list[list[str]]:
        return [[tag if tag[2:] in marked else "O" for tag in tags] for tags in sentences]

    def row(name: str, model: SequenceTagger) -> tuple[str, ...]:
        found = model.evaluate(*test)["per_type"]
        return (name, *(f"{100 * found[kind]['f1']:.1f}" for kind in kinds))

    model = SequenceTagger("ner").fit(X[:2500], marking(y[:2500], "PER", "LOC"))
    rows = [row("2,500 sentences without ORG", model)]
    rows.append(row("after 1,200 with only ORG", model.update(X[2500:3700], marking(y[2500:3700], "ORG"))))
    print_table(("btc", *kinds), rows)


def run() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        measure_thresholds()
        measure_confidence()
        measure_new_type()


if __name__ == "__main__":
    run()
