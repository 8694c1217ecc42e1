"""Pruned search against exact search, with hundreds of labels: python -m benchmarks.search [dev|test]

A label joins EWT's UPOS, FEATS and DEPREL. The smaller training set stands for a small treebank, with many
unknown words and flat distributions. Exact search takes about a minute in all.
"""

import sys
import warnings
from functools import partial

import numpy as np

from benchmarks.measuring import corpora_folder, print_table, seconds
from textmaxent import SequenceTagger

_Sentences = list[list[str]]
# Exact marginals are slow, so they are compared on every twentieth sentence.
_EVERY = 20


def read(split: str, every: int = 1) -> tuple[_Sentences, _Sentences]:
    text = (corpora_folder() / f"ud_english_ewt/en_ewt-ud-{split}.conllu").read_text("utf-8")
    sentences = [
        [cells for line in block.split("\n") if (cells := line.split("\t"))[0].isdigit()]
        for block in text.strip().split("\n\n")[::every]
    ]
    return (
        [[cells[1] for cells in sentence] for sentence in sentences],
        [[f"{cells[3]}+{cells[5]}+{cells[7]}" for cells in sentence] for sentence in sentences],
    )


def row(every: int, split: str) -> list[str]:
    train, (words, tags) = read("train", every), read(split)
    tagger, gold = SequenceTagger("pos", min_count=2).fit(*train), np.concatenate(tags)
    works = (tagger.predict, tagger.predict_proba, tagger.predict_n_best)
    for work in works:
        work(words[:1])
    times = [seconds(partial(work, words)) for work in works]
    times.append(seconds(lambda: tagger.evaluate(words, tags)))
    pruned, exact = np.concatenate(tagger.predict(words)), []
    estimates = np.concatenate(tagger.predict_proba(words[::_EVERY]))
    tagger.set_params(beam=len(tagger.classes_)).predict(words[:1])
    errors = np.abs(np.concatenate(tagger.predict_proba(words[::_EVERY])) - estimates).max(axis=1)
    times.append(seconds(lambda: exact.extend(np.concatenate(tagger.predict(words)))))
    return [
        f"{len(train[0]):,}",
        f"{len(tagger.classes_):,}",
        *(f"{100 * np.mean(found == gold):.2f}" for found in (pruned, exact)),
        f"{np.sum(pruned != exact)} of {len(gold):,}",
        f"{errors.mean():.3f}, {errors.max():.2f}",
        *(f"{len(gold) / time:,.0f}" for time in times),
    ]


def run(split: str = "test") -> None:
    warnings.simplefilter("ignore")
    header = ["Training sentences", "Labels", "Pruned accuracy", "Exact accuracy", "Tags that differ"]
    header += ["Marginals' error: mean, most"]
    header += ["Tags, tokens/s", "Marginals", "5 best", "`evaluate`", "Exact tags"]
    print_table(header, [row(every, split) for every in (6, 40)])


if __name__ == "__main__":
    run(*sys.argv[1:])
