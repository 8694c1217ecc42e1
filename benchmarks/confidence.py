"""What the top probability is good for: python -m benchmarks.confidence [scope|precision]

`scope` is how well it tells texts in scope from others, and `precision` what `min_precision` reaches.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import peers
from benchmarks.corpora import CLASSIFYING
from benchmarks.measuring import print_table
from textmaxent import TextClassifier, TextmaxentWarning

_INTENTS = 30
_DRAWS = 5
_STRENGTHS = (1, 10, 100)
_KEPT_IN_SCOPE = 0.9
_PRECISIONS = (0.9, 0.95, 0.98)


def separation(inside: np.ndarray, outside: np.ndarray) -> tuple[float, float]:
    """AUROC, and the share let through by the threshold that keeps most texts in scope, in percent."""
    area = roc_auc_score([1] * len(inside) + [0] * len(outside), [*inside, *outside])
    return 100 * area, 100 * np.mean(outside >= np.quantile(inside, 1 - _KEPT_IN_SCOPE))


def scope() -> None:
    train, test = map(CLASSIFYING["banking77"].read, ("train", "test"))
    others = {name: CLASSIFYING[name].read("test").inputs["text"] for name in ("trec", "sst2")}
    results = defaultdict(list)
    for seed in range(_DRAWS):
        intents = set(np.random.default_rng(seed).choice(sorted(set(train.labels)), _INTENTS, replace=False))
        taught, _ = train.parted([label in intents for label in train.labels])
        inside, unseen = test.parted([label in intents for label in test.labels])
        models = {"textmaxent": TextClassifier().fit(taught.inputs["text"], taught.labels)}
        models |= {
            f"TF-IDF + LR, C = {c}": peers.logistic_regression("banking77", taught, c) for c in _STRENGTHS
        }
        for name, model in models.items():
            own, *outside = (
                model.predict_proba(texts).max(axis=1)
                for texts in (inside.inputs["text"], unseen.inputs["text"], *others.values())
            )
            results[name].append([separation(own, one) for one in outside])
    print_table(
        ["AUROC (let through, %)", "Unseen intents", *others],
        [
            [name, *(f"{area:.2f} ({passed:.1f})" for area, passed in np.mean(draws, axis=0))]
            for name, draws in results.items()
        ],
    )
    areas = np.array([[draw[0][0] for draw in draws] for draws in results.values()])
    print(
        "Our lead over the best C on unseen intents, by draw:", *(areas[0] - areas[1:].max(axis=0)).round(2)
    )


def precision() -> None:
    """Beside each coverage, the most that one threshold gives at that precision, chosen on the test data."""
    warnings.simplefilter("ignore", TextmaxentWarning)
    rows = []
    for name in ("banking77", "trec", "sst2"):
        train, test = map(CLASSIFYING[name].read, ("train", "test"))
        texts = test.inputs["text"]
        for wanted in _PRECISIONS:
            model = TextClassifier(min_precision=wanted).fit(train.inputs["text"], train.labels)
            scores, shares = model.evaluate(texts, test.labels), model.predict_proba(texts)
            is_right = (model.classes_[shares.argmax(axis=1)] == test.labels)[np.argsort(-shares.max(axis=1))]
            given = np.arange(1, len(texts) + 1)
            most = given[is_right.cumsum() / given >= wanted].max(initial=0) / len(texts)
            figures = (
                f"{100 * share:.1f}" for share in (scores["covered_accuracy"], scores["coverage"], most)
            )
            found = model.inspect(top=0)["held_out"]["at_threshold"]
            reached, labels = found["reached"], found["per_label"].values()
            assured = f"{sum(own['reached'] for own in labels)} of {len(labels)}"
            asked = f"{100 * wanted:g}" + ("" if reached else ", not assured")
            rows.append([name, asked, assured, *figures])
    print_table(
        ["Corpus", "Asked", "Labels assured", "Precision", "Coverage", "Best coverage in hindsight"], rows
    )


if __name__ == "__main__":
    parts = {"scope": scope, "precision": precision}
    for part in sys.argv[1:] or parts:
        parts[part]()
