"""What each of a classifier's scoring corrections is worth: python -m benchmarks.corrections

One correction at a time is left out of a fitted model, which is then calibrated again on the same dev texts.
Length scaling also shapes the weights, and familiarity, trust and excerpts depend on it. So it is tried
apart: a model with length scaling and none of those three, against one that was trained without it.

Only training splits are read. Each draw cuts one into training texts, dev texts and texts to score.
"""

import codecs
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.corpora import CLASSIFYING, GOEMOTIONS
from benchmarks.measuring import corpora_folder, print_table
from textmaxent import TextClassifier, TextmaxentWarning
from textmaxent.analysis.metrics.scores import calibration_error
from textmaxent.base.arrays import Floats
from textmaxent.base.examples import Examples
from textmaxent.model.classifying import class_scores, log_softmax
from textmaxent.model.model import Model
from textmaxent.training.batches import make_batches
from textmaxent.training.calibration import fit_decision, log_losses, score_held_out
from textmaxent.training.held_out import HeldOut

_DRAWS = 3
# The numbers of training texts and of dev texts.
_SIZES = ((2000, 500), (240, 60))
_N_SCORED, _N_ALTERED, _N_OUTSIDE = 1200, 300, 400
# Models of these corpora learn only some labels. The texts of the other labels are out of scope.
_N_TAUGHT_LABELS = {"banking77": 30, "20newsgroups": 8}
_N_LONG_TEXTS, _MAX_TEXTS_JOINED = 60, 100

_NO_FAMILIARITY = {"usual_familiarity": ()}
_NO_TRUST = {"base_scores": ()}
_NO_EXCERPTS = {"most_predicates": None}


class Texts(NamedTuple):
    texts: list[str]
    labels: list[Any]

    def take(self, rows: Iterable[int]) -> "Texts":
        rows = list(rows)
        return Texts([self.texts[row] for row in rows], [self.labels[row] for row in rows])


def read_corpora() -> dict[str, Texts]:
    named = {name: CLASSIFYING[name] for name in ("banking77", "trec", "sst2", "20newsgroups")}
    corpora = {}
    for name, corpus in (named | {"goemotions": GOEMOTIONS}).items():
        examples = corpus.read("train")
        corpora[name] = Texts(list(examples.inputs["text"]), list(examples.labels))
    lines = (corpora_folder() / "sms_spam/SMSSpamCollection").read_text(encoding="utf-8").rstrip().split("\n")
    rows = [line.split("\t", 1) for line in lines]
    return corpora | {"sms_spam": Texts([text for _, text in rows], [label for label, _ in rows])}


def fit_variants(template: str, train: Texts, dev: Texts) -> dict[str, Model]:
    """Return the model with all its corrections, and without each. This takes only two fits."""
    scaled, unscaled = (
        TextClassifier(template, length_scaling=is_scaled).fit(*train, dev=tuple(dev))._model
        for is_scaled in (True, False)
    )
    batches = list(make_batches(scaled.extractor, Examples({"text": dev.texts}, dev.labels)))
    held_out = HeldOut.of(scaled.extractor, batches, is_dev=True)

    def without(changes: dict[str, Any], *, flattens: bool = True) -> Model:
        model = scaled.with_decision(**changes)
        decision = fit_decision(
            model.decision,
            *score_held_out(model, held_out),
            flattens=flattens and not model.multi_label,
            has_seen_pairs=bool(model.decision.usual_familiarity),
        )
        return replace(model, decision=decision)

    return {
        "All": scaled,
        "No familiarity": without(_NO_FAMILIARITY),
        "No flattening": without({}, flattens=False),
        "No trust": without(_NO_TRUST),
        "No excerpts": without(_NO_EXCERPTS),
        "Length only": without(_NO_FAMILIARITY | _NO_TRUST | _NO_EXCERPTS),
        "No length": unscaled,
    }


def as_gibberish(scored: Texts) -> Texts:
    """Encipher the texts. A model can then do no better than to give the labels' frequencies."""
    return Texts([codecs.encode(text[:200], "rot13") for text in scored.texts], scored.labels)


def as_long_texts(scored: Texts, random: np.random.Generator) -> Texts:
    """Join many texts that have one label into a long text with that label, for each label in turn."""
    labels = np.resize(np.unique(scored.labels), _N_LONG_TEXTS).tolist()
    groups = (random.permutation(np.flatnonzero(np.array(scored.labels) == label)) for label in labels)
    return Texts([" ".join(scored.take(rows[:_MAX_TEXTS_JOINED]).texts) for rows in groups], labels)


def log_probabilities(model: Model, texts: list[str]) -> Floats:
    return log_softmax(class_scores(model, Examples({"text": texts})))


def measure_single_label(
    model: Model, cases: dict[str, Texts], outside: dict[str, list[str]]
) -> Iterator[tuple[str, float]]:
    """Yield each figure's name and value. The first case is the ordinary texts."""
    for name, (texts, labels) in cases.items():
        logs, is_gold = log_probabilities(model, texts), np.array(labels)[:, None] == np.array(model.labels)
        top, is_correct = logs.max(axis=1), is_gold[np.arange(len(logs)), logs.argmax(axis=1)]
        if name in ("Ordinary", "Very long"):
            yield f"{name}: accuracy", 100 * is_correct.mean()
        yield f"{name}: log loss", -logs[is_gold].mean()
        if name == "Ordinary":
            inside = top
            yield f"{name}: calibration error", 100 * calibration_error(np.exp(top), is_correct)
    for name, texts in outside.items():
        others = log_probabilities(model, texts).max(axis=1)
        yield f"{name}: AUROC", 100 * roc_auc_score([1] * len(inside) + [0] * len(others), [*inside, *others])


def multi_label_loss(model: Model, scored: Texts) -> float:
    is_gold = np.array([[label in gold for label in model.labels] for gold in scored.labels])
    return float(log_losses(class_scores(model, Examples({"text": scored.texts})), is_gold).mean())


def run_draw(
    corpora: dict[str, Texts], name: str, n_train: int, n_dev: int, seed: int
) -> Iterator[tuple[str, str, float]]:
    """Yield a variant, a figure's name and its value, for one random cut of one corpus."""
    corpus, random = corpora[name], np.random.default_rng(seed)
    rows = random.permutation(len(corpus.texts))
    outside = {"Another corpus": corpora["sst2" if name == "trec" else "trec"].texts[:_N_OUTSIDE]}
    if name in _N_TAUGHT_LABELS:
        taught = random.permutation(np.unique(corpus.labels))[: _N_TAUGHT_LABELS[name]]
        is_taught = np.isin(np.array(corpus.labels)[rows], taught)
        outside["Unseen labels"], rows = corpus.take(rows[~is_taught][:_N_OUTSIDE]).texts, rows[is_taught]
    train, dev, scored, _ = np.split(rows, np.cumsum([n_train, n_dev, _N_SCORED]))
    template = CLASSIFYING[name].template if name in CLASSIFYING else "text"
    variants = fit_variants(template, corpus.take(train), corpus.take(dev))
    ordinary, some = corpus.take(scored), corpus.take(scored[:_N_ALTERED])
    if variants["All"].multi_label:
        for variant, model in variants.items():
            yield variant, "Multi-label, ordinary: log loss", multi_label_loss(model, ordinary)
            yield variant, "Multi-label, gibberish: log loss", multi_label_loss(model, as_gibberish(some))
        return
    cases = {
        "Ordinary": ordinary,
        "Very long": as_long_texts(ordinary, random),
        "Two words": Texts([" ".join(text.split()[:2]) for text in some.texts], some.labels),
        "Gibberish": as_gibberish(some),
    }
    for variant, model in variants.items():
        for figure, value in measure_single_label(model, cases, outside):
            yield variant, figure, value


def main() -> None:
    warnings.simplefilter("ignore", TextmaxentWarning)
    corpora = read_corpora()
    for n_train, n_dev in _SIZES:
        results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for name, seed in product(corpora, range(_DRAWS)):
            for variant, figure, value in run_draw(corpora, name, n_train, n_dev, seed):
                results[figure][variant].append(value)
        print_table(
            [f"{n_train:,} examples", *next(iter(results.values()))],
            [
                [figure, *(f"{np.mean(values):.{3 if 'loss' in figure else 1}f}" for values in row.values())]
                for figure, row in results.items()
            ],
        )


if __name__ == "__main__":
    main()
