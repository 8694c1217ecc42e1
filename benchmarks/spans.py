"""How well spans' probabilities are calibrated, and what hidden tags cost: python -m benchmarks.spans"""

import random
import warnings

from benchmarks.corpora import TAGGING
from benchmarks.measuring import print_table
from textmaxent import SequenceTagger

_HIDDEN = 0.3


def row(name: str) -> list[str]:
    corpus, chance = TAGGING[name], random.Random(0)
    train = corpus.read("train")
    hidden = [[None if chance.random() < _HIDDEN else tag for tag in tags] for tags in train.labels]
    whole, partial = (
        SequenceTagger(corpus.template).fit(train.inputs, tags).evaluate(corpus.path("test"))
        for tags in (train.labels, hidden)
    )
    return [name, f"{whole['span_ece']:.3f}", *(f"{100 * one['span_f1']:.2f}" for one in (whole, partial))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["Corpus", "Span ECE", "Span F1", f"With {_HIDDEN:.0%} of tags hidden"]
    print_table(header, [row(name) for name in ("conll2000", "wnut17", "btc")])
