"""Ten examples a label, beside logistic regression and SetFit on one encoder: python -m benchmarks.few_shot

Times are of all the training, encoding included, with the encoder already loaded. SetFit takes so long
that it gets only the first draw of the examples.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.corpora import CLASSIFYING
from benchmarks.encoders import MINILM, TEXT_STRENGTHS, vectors
from benchmarks.measuring import print_table, seconds
from textmaxent import TextClassifier
from textmaxent.base.examples import Examples
from textmaxent.encoders.encoder import Encoder
from textmaxent.encoders.source import EncoderSource

MINILM_FOR_TORCH = "sentence-transformers/all-MiniLM-L6-v2"
_CORPORA = ("banking77", "trec", "sst2")
_SHOTS, _DRAWS = 10, 5

Result = tuple[float, float]


def draw(examples: Examples, seed: int) -> Examples:
    labels, random = np.array(examples.labels), np.random.default_rng(seed)
    rows = [random.choice(np.flatnonzero(labels == one), _SHOTS, replace=False) for one in np.unique(labels)]
    return examples.take(random.permutation(np.concatenate(rows)))


def timed(fit: Callable[[], Any], predict: Callable[[list[str]], Any], test: Examples) -> Result:
    took = seconds(fit)
    return 100 * np.mean(np.array(predict(list(test.inputs["text"]))) == test.labels), took


def ours(encoder: Encoder, train: Examples, test: Examples) -> Result:
    model = TextClassifier(encoder=MINILM)
    encoder.forget()
    return timed(lambda: model.fit(train.inputs["text"], train.labels), model.predict, test)


def logistic_regression(encoder: Encoder, train: Examples, test: Examples) -> Result:
    """With the C that does best on the test split, which favours it."""
    tested = vectors(encoder, test.inputs["text"])
    encoder.forget()
    began = time.perf_counter()
    features = vectors(encoder, train.inputs["text"])
    encoding = time.perf_counter() - began
    models = (LogisticRegression(C=strength, max_iter=300) for strength in TEXT_STRENGTHS)
    score, took = max(
        timed(lambda one=one: one.fit(features, train.labels), lambda _, one=one: one.predict(tested), test)
        for one in models
    )
    return score, took + encoding


def setfit(train: Examples, test: Examples) -> Result:
    """Its paper's recipe: one epoch of 20 pairs of each kind for each example, in batches of 16."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM_FOR_TORCH)
    data = Dataset.from_dict({"text": list(train.inputs["text"]), "label": list(train.labels)})
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(folder, num_iterations=20, save_strategy="no", report_to="none")
        trainer = Trainer(model, settings, data)
        return timed(trainer.train, model.predict, test)


def run() -> None:
    warnings.simplefilter("ignore")
    encoder = EncoderSource.find(MINILM).open()
    TextClassifier(encoder=MINILM).fit("demo")  # Compiles the kernels.
    firsts, means = [], []
    for name in _CORPORA:
        train, test = map(CLASSIFYING[name].read, ("train", "test"))
        draws = [draw(train, seed) for seed in range(_DRAWS)]
        results = [[ours(encoder, one, test), logistic_regression(encoder, one, test)] for one in draws]
        firsts.append([*results[0], setfit(draws[0], test)])
        means.append(np.mean(results, axis=0))
    for title, table in (("First draw", firsts), (f"Mean of {_DRAWS} draws", means)):
        rows = zip([*_CORPORA, "mean"], [*table, np.mean(table, axis=0)], strict=True)
        print_table(
            [title, "textmaxent", "LR", "SetFit"][: len(table[0]) + 1],
            [[name, *(f"{score:.2f} in {took:.1f} s" for score, took in row)] for name, row in rows],
        )


if __name__ == "__main__":
    run()
