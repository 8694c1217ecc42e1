"""What `ablate` saves over training again, what `update` learns and forgets, and its counts' size.

python -m benchmarks.workbench
"""

import copy
import csv
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measuring import corpora_folder, median_seconds, print_table, seconds
from textmaxent import TextClassifier, ablate
from textmaxent.base.examples import Examples
from textmaxent.model.storage import to_arrays
from textmaxent.templates.loading import load_template
from textmaxent.training.held_out import assign_folds

_REPLAYED_A_LABEL = 10
_FEW_FEATURES = 5000


def read(corpus: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    with open(corpora_folder() / corpus / f"{split}.csv", encoding="utf-8", newline="") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return np.array(texts, object), np.array(labels, object)


def time_ablation() -> None:
    """Both sides train on the same four fifths and score the rest. `ablate` also trains the full model."""
    texts, labels = read("trec", "train")
    aside = assign_folds(Examples({"text": list(texts)}, labels.tolist()), 5) == 0
    train, dev = (texts[~aside], labels[~aside]), (texts[aside], labels[aside])
    features = load_template("text").content()["features"]
    ablated, retrained = {}, {}

    def by_ablate() -> None:
        found = ablate(TextClassifier("text"), *train, dev=dev)
        ablated.update({row["template"]: row["score"] for row in found["without"]})

    def from_nothing() -> None:
        for name in features:
            model = TextClassifier({"extends": "text", "features": {name: None}})
            retrained[name] = model.fit(*train, dev=dev).score(*dev)

    by_ablate()  # Loads spaCy and the kernels, for both sides.
    ways = [("ablate", by_ablate, ablated), ("train once per template", from_nothing, retrained)]
    print_table(
        ("trec", "seconds", *(f"without {name}" for name in features)),
        [
            (way, f"{median_seconds(work, 5):.2f}", *(f"{100 * scores[name]:.1f}" for name in features))
            for way, work, scores in ways
        ],
    )


def measure_forgetting(corpus: str) -> None:
    """Every second label is new."""
    texts, labels = read(corpus, "train")
    test_texts, test_labels = read(corpus, "test")
    old_labels = sorted(set(labels))[::2]
    is_old, was_known = np.isin(labels, old_labels), np.isin(test_labels, old_labels)
    old, new = (texts[is_old], labels[is_old]), (texts[~is_old], labels[~is_old])
    taken: Counter[str] = Counter()
    sample = []
    for row in np.random.RandomState(0).permutation(np.flatnonzero(is_old)):
        taken[labels[row]] += 1
        sample += [row] * (taken[labels[row]] <= _REPLAYED_A_LABEL)
    rows = []

    def record(name: str, model: TextClassifier, work: Callable[[], object]) -> None:
        took = seconds(work)
        right = model.predict(test_texts) == test_labels
        scores = (right[was_known].mean(), right[~was_known].mean(), right.mean())
        rows.append((name, *(f"{100 * score:.1f}" for score in scores), f"{took:.1f}"))

    first = TextClassifier()
    record("trained on the old labels", first, partial(first.fit, *old))
    for name, options in [
        ("update, stiffness 1", {"stiffness": 1}),
        ("update", {}),
        ("update, stiffness 10", {"stiffness": 10}),
        (f"update, replaying {_REPLAYED_A_LABEL} a label", {"replay": (texts[sample], labels[sample])}),
        ("update, replaying all", {"replay": old}),
    ]:
        model = copy.copy(first)
        record(name, model, partial(model.update, *new, **options))
    model, groups = copy.copy(first), [np.isin(labels, sorted(set(new[1]))[at::3]) for at in range(3)]
    record(
        "three updates in a row",
        model,
        lambda: [model.update(texts[group], labels[group]) for group in groups],
    )
    again = TextClassifier()
    record("trained again on everything", again, partial(again.fit, texts, labels))
    print_table((corpus, "old labels", "new labels", "all", "seconds"), rows)
    small = TextClassifier(max_features=_FEW_FEATURES).fit(texts, labels)
    print_table(
        (corpus, "kB", "of which counts"),
        [("default", *kilobytes(again)), (f"max_features {_FEW_FEATURES}", *kilobytes(small))],
    )


def kilobytes(model: TextClassifier) -> tuple[int, int]:
    """Of the model's arrays, and of those that hold its counts."""
    sizes = {name: array.nbytes for name, array in to_arrays(model._model).items()}
    counts = sizes["count_rows"] + sizes["count_values"] + sizes["large_counts"]
    return round(sum(sizes.values()) / 1000), round(counts / 1000)


def run() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        time_ablation()
        measure_forgetting("banking77")
        measure_forgetting("trec")


if __name__ == "__main__":
    run()
