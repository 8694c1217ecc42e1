"""Label names, unlabelled text and distillation, with MiniLM: python -m benchmarks.few_labels [PART...]

The parts are `pool`, `odd_pools` and `taggers`. Scores are test accuracies, as means of three draws. The pool
is the rest of the training split. The peers get the same vectors, and the C that does best on the test split.
"""

import sys
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.corpora import CLASSIFYING, TAGGING
from benchmarks.encoders import MINILM, vectors
from benchmarks.measuring import print_table
from textmaxent import SequenceTagger, TextClassifier, distil
from textmaxent.base.examples import Examples
from textmaxent.encoders.encoder import Encoder
from textmaxent.encoders.source import EncoderSource

_DRAWS = 3
_STRENGTHS = (10, 100)


def draw(examples: Examples, shots: int, seed: int) -> tuple[Examples, Examples]:
    """Return some examples of each label, and the rest."""
    labels, random = np.array(examples.labels), np.random.default_rng(seed)
    rows = [
        row for one in np.unique(labels) for row in random.permutation(np.flatnonzero(labels == one))[:shots]
    ]
    return examples.parted(np.isin(np.arange(len(labels)), rows))


def fit(labelled: Examples, pool: Examples | None, names: list[str] | None = None) -> TextClassifier:
    given = (labelled.inputs["text"], labelled.labels) if len(labelled) else ()
    return TextClassifier(encoder=MINILM).fit(*given, labels=names, unlabelled=pool and pool.inputs["text"])


def score(model: TextClassifier, test: Examples) -> float:
    return 100 * model.score(test.inputs["text"], test.labels)


def peers(encoder: Encoder, labelled: Examples, pool: Examples, test: Examples) -> list[float]:
    """Return the scores of logistic regression, and of scikit-learn's self-training around it."""
    known, unknown, tested = (vectors(encoder, part.inputs["text"]) for part in (labelled, pool, test))
    names, numbers = np.unique(labelled.labels, return_inverse=True)

    def accuracy(model: LogisticRegression) -> float:
        return 100 * np.mean(names[model.predict(tested)] == test.labels)

    plain = max((LogisticRegression(C=one).fit(known, numbers) for one in _STRENGTHS), key=accuracy)
    taught = SelfTrainingClassifier(LogisticRegression(C=plain.C), max_iter=4)
    taught.fit(np.vstack([known, unknown]), np.r_[numbers, np.full(len(pool), -1)])
    return [accuracy(plain), accuracy(taught)]


def pool(encoder: Encoder) -> None:
    rows = []
    for name, shots in (*(("banking77", n) for n in (0, 3, 10)), ("trec", 10), ("trec", 50), ("sst2", 10)):
        train, test = map(CLASSIFYING[name].read, ("train", "test"))
        names, results = None if shots else sorted(set(train.labels)), []
        for seed in range(_DRAWS if shots else 1):
            labelled, rest = draw(train, shots, seed)
            teacher = fit(labelled, rest, names)
            texts = [*labelled.inputs["text"], *rest.inputs["text"]]
            student = distil(teacher, texts, [*labelled.labels, *[None] * len(rest)] if shots else None)
            ours = [score(model, test) for model in (fit(labelled, None, names), teacher, student)]
            results.append(ours + (peers(encoder, labelled, rest, test) if shots else [np.nan] * 2))
        rows.append([f"{name}, {shots} a label", *(f"{mean:.1f}" for mean in np.mean(results, axis=0))])
    train, test = map(CLASSIFYING["trec"].read, ("train", "test"))
    rows.append(["trec, all", f"{score(fit(train, None), test):.1f}", *[""] * 4])
    print_table(["", "No pool", "With the pool", "Distilled", "LR", "Self-training"], rows)


def odd_pools(_: Encoder) -> None:
    """Five examples of each label of banking77, with pools that are unlike the test split."""
    train, test = map(CLASSIFYING["banking77"].read, ("train", "test"))
    off_topic, results = CLASSIFYING["trec"].read("train").inputs["text"], []
    for seed in range(_DRAWS):
        (labelled, rest), random = draw(train, 5, seed), np.random.default_rng(seed)
        ranks = random.permutation(77)[np.unique(rest.labels, return_inverse=True)[1]] + 1
        skewed = rest.parted(random.random(len(rest)) < 3 / ranks**0.8)[0]
        mixed = Examples(
            {"text": [*random.permutation(rest.inputs["text"])[:3000].tolist(), *off_topic[:3000]]}
        )
        results.append([score(fit(labelled, one), test) for one in (None, skewed, mixed)])
    print_table(
        ["No pool", "Skewed", "Half off topic"], [[f"{mean:.1f}" for mean in np.mean(results, axis=0)]]
    )


def taggers(_: Encoder) -> None:
    """A tenth of the sentences keep their tags. This is one draw."""
    rows = []
    for name, metric in (("btc", "span_f1"), ("ewt", "accuracy")):
        train, test = map(TAGGING[name].read, ("train", "test"))
        is_labelled = np.random.default_rng(0).random(len(train)) < 0.1
        labelled = train.parted(is_labelled)[0]
        words, teacher = (
            SequenceTagger(encoder=one).fit(labelled.inputs["text"], labelled.labels)
            for one in (None, MINILM)
        )
        tags = [own if is_kept else None for own, is_kept in zip(train.labels, is_labelled, strict=True)]
        models = (words, teacher, distil(teacher, train.inputs["text"], tags))
        low, high, kept = (100 * one.evaluate(test.inputs["text"], test.labels)[metric] for one in models)
        rows.append(
            [name, *(f"{one:.1f}" for one in (low, high, kept)), f"{(kept - low) / (high - low):.0%}"]
        )
    print_table(["", "Words alone", "Teacher", "Student", "Lead kept"], rows)


def run(parts: list[str]) -> None:
    warnings.simplefilter("ignore")
    encoder = EncoderSource.find(MINILM).open()
    with encoder.cache_vectors():
        for part in (pool, odd_pools, taggers):
            if part.__name__ in parts or not parts:
                part(encoder)


if __name__ == "__main__":
    run(sys.argv[1:])
