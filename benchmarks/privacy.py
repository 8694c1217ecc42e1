"""What it costs to keep single texts out of a model: python -m benchmarks.privacy"""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.accuracy import ours
from benchmarks.corpora import CLASSIFYING, TAGGING, Corpus
from benchmarks.few_shot import draw
from benchmarks.measuring import print_table
from textmaxent import TextClassifier, TextmaxentWarning

_DRAWS = 5


def few_shot(corpus: Corpus) -> list[float]:
    """The mean test accuracy from ten examples a label, by default and with `keep_rare`."""
    train, test, scores = corpus.read("train"), corpus.read("test"), []
    for seed in range(_DRAWS):
        few = draw(train, seed)
        for keep_rare in (False, True):
            model = TextClassifier(corpus.template, language=corpus.language, keep_rare=keep_rare)
            scores.append(model.fit(few.inputs["text"], few.labels).score(test.inputs["text"], test.labels))
    return (100 * np.reshape(scores, (-1, 2)).mean(axis=0)).tolist()


def run() -> None:
    warnings.simplefilter("ignore", TextmaxentWarning)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, corpus in (CLASSIFYING | TAGGING).items():
            results = [ours(corpus, Path(folder), keep_rare=keep_rare) for keep_rare in (False, True)]
            scores = [result["score"] for result in results]
            few = [f"{score:.2f}" for score in few_shot(corpus)] if name in CLASSIFYING else ["", ""]
            sizes = " / ".join(f"{result['MB']:.1f}" for result in results)
            rows.append([name, *(f"{score:.2f}" for score in scores), *few, sizes])
    print_table(["Corpus", "Default", "keep_rare", "Ten a label: default", "keep_rare", "Model, MB"], rows)


if __name__ == "__main__":
    run()
