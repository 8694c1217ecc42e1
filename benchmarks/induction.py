"""What `induce` gains, and how many trainings' time it takes. It is shown only the training split.

python -m benchmarks.induction
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import clone

from benchmarks.measuring import corpora_folder, median_seconds, print_table
from textmaxent import SequenceTagger, TextClassifier, induce

_FIELDS = {"features": {name: f"field({name})" for name in ("verb", "noun", "prep", "prep_obj")}}
_RUNS = {
    "EWT, from `pos`": (SequenceTagger("pos"), "ud_english_ewt/en_ewt-ud-{}.conllu"),
    "ppattach, from bare fields": (TextClassifier(_FIELDS), "ppattach/{}.csv"),
}


def scores(estimator: Any, files: str) -> list[float]:
    train, *held = (corpora_folder() / files.format(split) for split in ("train", "dev", "test"))
    estimator.fit(train)
    return [100 * estimator.score(path) for path in held]


def run() -> None:
    warnings.simplefilter("ignore")
    rows = []
    for name, (estimator, files) in _RUNS.items():
        train, before = corpora_folder() / files.format("train"), scores(estimator, files)
        training = median_seconds(partial(estimator.fit, train))
        found = induce(estimator, train)
        after = scores(clone(estimator).set_params(template=found["template"]), files)
        changes = (f"{old:.2f} → {new:.2f}" for old, new in zip(before, after, strict=True))
        times = (f"{found['seconds']:.1f}", f"{found['seconds'] / training:.1f}")
        rows.append((name, len(found["added"]), *changes, *times))
    shipped = scores(TextClassifier(Path(__file__).with_name("ppattach.yaml")), "ppattach/{}.csv")
    rows.append(("ppattach, `ppattach.yaml`", "", *(f"{score:.2f}" for score in shipped), "", ""))
    print_table(("Data", "New entries", "Dev accuracy", "Test accuracy", "Seconds", "Trainings"), rows)


if __name__ == "__main__":
    run()
