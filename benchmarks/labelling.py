"""How many flipped labels `audit` finds, and what `suggest` gains over random picks.

python -m benchmarks.labelling [audit] [suggest] [loop] [scale]
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from benchmarks.corpora import CLASSIFYING, GOEMOTIONS, TAGGING, Corpus
from benchmarks.measuring import peak_megabytes, print_table, seconds
from textmaxent import SequenceTagger, TextClassifier, audit, cross_validate, suggest
from textmaxent.base.arrays import running_total

_FLIPPED_SHARE = 0.05
_BATCH = 400


def read(corpus: Corpus, split: str, most: int | None = None) -> tuple[list[Any], list[Any]]:
    examples = corpus.read(split)
    return list(examples.inputs["text"])[:most], list(examples.labels or ())[:most]


def flipped(labels: list[str], seed: int) -> tuple[list[str], set[int]]:
    """Each flip is to any other label, with equal chances."""
    random, (names, numbers) = np.random.RandomState(seed), np.unique(labels, return_inverse=True)
    chosen = random.choice(len(labels), round(_FLIPPED_SHARE * len(labels)), replace=False)
    numbers[chosen] = (numbers[chosen] + random.randint(1, len(names), len(chosen))) % len(names)
    return names[numbers].tolist(), set(chosen.tolist())


def audit_scores(X: list[Any], y: list[Any], is_tagged: bool, seed: int) -> list[float]:
    starts = running_total([len(tags) if is_tagged else 1 for tags in y])
    noisy, flips = flipped(list(chain.from_iterable(y)) if is_tagged else y, seed)
    given = [noisy[start:end] for start, end in pairwise(starts)] if is_tagged else noisy
    found = audit(SequenceTagger() if is_tagged else TextClassifier(), X, given, n=len(noisy) // 5)
    hits = np.array([starts[row["index"]] + row.get("token_index", 0) in flips for row in found["rows"]])
    listed = hits[: found["doubtful"]]
    return [
        100 * hits[: len(flips)].mean(),
        len(listed),
        100 * listed.mean(),
        100 * listed.sum() / len(flips),
    ]


def measure_audit() -> None:
    rows = []
    for name, corpus, most in [
        ("banking77", CLASSIFYING["banking77"], None),
        ("trec", CLASSIFYING["trec"], None),
        ("EWT, 4,000 sentences", TAGGING["ewt"], 4000),
    ]:
        data = read(corpus, "train", most)
        top, *listed = np.array([audit_scores(*data, most is not None, seed) for seed in range(3)]).T
        rows.append((name, _summary(top), *(f"{column.mean():,.0f}" for column in listed)))
    print_table(("corpus", "flipped in the top rows", "default list", "flipped in it", "of all flips"), rows)


def pick_scores(
    make: Callable[[], Any],
    X: list[Any],
    y: list[Any],
    start: list[int],
    score: Callable[[Any], float],
    seed: int,
) -> list[float]:
    """Before, and after a batch of random picks and of suggested ones."""

    def trained(rows: list[int]) -> Any:
        return make().fit([X[row] for row in rows], [y[row] for row in rows])

    first, pool = trained(start), np.setdiff1d(np.arange(len(X)), start)
    picks = [row["index"] for row in suggest(first, [X[row] for row in pool], _BATCH, random_share=0)["rows"]]
    batches = (np.random.RandomState(seed).choice(pool, _BATCH, replace=False), pool[picks])
    return [100 * score(model) for model in (first, *(trained([*start, *batch]) for batch in batches))]


def measure_picks(name: str, corpus: Corpus, n_seeds: int) -> tuple[str, ...]:
    """From 5 examples a label; for lists of labels or tags, from as many examples as a batch has."""
    (X, y), test = read(corpus, "train", 15_000), read(corpus, "test")
    make = SequenceTagger if corpus.template == "pos" else TextClassifier

    def score(model: Any) -> float:
        return model.evaluate(*test)["micro_f1"] if corpus is GOEMOTIONS else model.score(*test)

    runs = []
    for seed in range(n_seeds):
        order = np.random.RandomState(seed).permutation(len(y)).tolist()
        start = order[:_BATCH]
        if not isinstance(y[0], list):
            start = [row for label in sorted(set(y)) for row in [at for at in order if y[at] == label][:5]]
        runs.append(pick_scores(make, X, y, start, score, seed))
    before, by_chance, suggested = np.array(runs).T
    return (
        name,
        *(f"{one.mean():.1f}" for one in (before, by_chance, suggested)),
        _summary(suggested - by_chance),
    )


def measure_suggest() -> None:
    rows = [measure_picks(name, CLASSIFYING[name], 5) for name in ("banking77", "trec", "sst2")]
    rows += [measure_picks("goemotions", GOEMOTIONS, 3), measure_picks("EWT", TAGGING["ewt"], 3)]
    print_table(("corpus", "before", "random", "suggested", "gain"), rows)


def loop_scores(corpus: Corpus, random_share: float, seed: int) -> list[float]:
    """From 2 examples a label, after four rounds of picks: the estimates, and the truth on the test split."""
    (X, y), test = read(corpus, "train"), read(corpus, "test")
    order = np.random.RandomState(seed).permutation(len(y)).tolist()
    start = [row for label in sorted(set(y)) for row in [at for at in order if y[at] == label][:2]]
    rows = {row: {"text": X[row], "label": y[row]} for row in start}
    for _ in range(4):
        pool = [rows.get(row, {"text": text, "label": None}) for row, text in enumerate(X)]
        model = TextClassifier().fit(list(rows.values()))
        for pick in suggest(model, pool, _BATCH // 2, random_share=random_share)["rows"]:
            rows[pick["index"]] = pick | {"label": y[pick["index"]]}
    model = TextClassifier().fit(list(rows.values()))
    scores = model.evaluate(*test)
    figures = (
        scores["accuracy"],
        cross_validate(model, list(rows.values()))["accuracy"],
        model.inspect(top=0)["held_out"]["score"],
        model.predict_proba(test[0]).max(axis=1).mean(),
        scores["ece"],
    )
    return [100 * figure for figure in figures]


def measure_loop() -> None:
    rows = []
    for name in ("banking77", "trec"):
        for share in (0.0, 0.2):
            runs = np.array([loop_scores(CLASSIFYING[name], share, seed) for seed in range(3)])
            rows.append((name, f"{share:g}", *(f"{mean:.1f}" for mean in runs.mean(axis=0))))
    header = ("test accuracy", "cross-validation", "held out", "mean confidence", "calibration error")
    print_table(("corpus", "random share", *header), rows)


def measure_scale() -> None:
    """Each text of the pool is two of banking77's."""
    X, y = read(CLASSIFYING["banking77"], "train")
    model, pairs = (
        TextClassifier().fit(X[::10], y[::10]),
        np.random.RandomState(0).choice(len(X), (100_000, 2)),
    )
    rows = []
    for size in (25_000, 100_000):
        work = partial(suggest, model, [f"{X[one]} {X[other]}" for one, other in pairs[:size]], _BATCH)
        rows.append((f"{size:,}", f"{seconds(work):.1f}", f"{peak_megabytes(work):,.0f}"))
    print_table(("pool", "seconds", "MB"), rows)


def _summary(figures: Any) -> str:
    return f"{figures.mean():.1f} ({figures.min():.1f} to {figures.max():.1f})"


def run(parts: tuple[str, ...] = ("audit", "suggest", "loop", "scale")) -> None:
    measures = {
        "audit": measure_audit,
        "suggest": measure_suggest,
        "loop": measure_loop,
        "scale": measure_scale,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for part in parts:
            measures[part]()


if __name__ == "__main__":
    run(tuple(sys.argv[1:])) if sys.argv[1:] else run()
