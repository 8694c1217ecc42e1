"""Test scores beside the peers', from one run: python -m benchmarks.accuracy [CORPUS ...]"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.corpora import CLASSIFYING, GOEMOTIONS, SICK, TAGGING, Corpus
from benchmarks.measuring import corpora_folder, print_table
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.sequence.span_scoring import span_f1

ROOT = Path(__file__).parent
_PRUNING_CHECKED = ("banking77", "ewt")


def ours(corpus: Corpus, folder: Path, **settings: Any) -> dict[str, Any]:
    estimator = SequenceTagger if corpus in TAGGING.values() else TextClassifier
    began = time.perf_counter()
    model = estimator(corpus.template, language=corpus.language, **settings).fit(corpus.path("train"))
    took = time.perf_counter() - began
    model.save(folder / "model.tmx")
    scores = model.evaluate(corpus.path("test"))
    score = scores.get("span_f1", scores.get("micro_f1", scores["accuracy"]))
    return {
        "score": 100 * score,
        "ece": scores["ece"],
        "MB": (folder / "model.tmx").stat().st_size / 1e6,
        "s": took,
    }


def details(result: dict[str, Any]) -> list[str]:
    return [f"{result['ece']:.3f}", f"{result['MB']:.1f}", f"{result['s']:.1f}"]


def classifiers(names: list[str], folder: Path) -> None:
    rows, scores = [], []
    for name in (name for name in CLASSIFYING if name in names):
        corpus = CLASSIFYING[name]
        train, test, result = corpus.read("train"), corpus.read("test"), ours(corpus, folder)
        answers = (
            peers.svm(name, train).predict(test.inputs["text"]),
            peers.fasttext_labels(name, train, test, folder),
        )
        scores.append(
            [result["score"], *(100 * np.mean(np.array(given) == test.labels) for given in answers)]
        )
        rows.append([name, *(f"{score:.2f}" for score in scores[-1]), *details(result)])
    if len(scores) > 1:
        rows.append(["mean", *(f"{score:.2f}" for score in np.mean(scores, axis=0)), "", "", ""])
    if "goemotions" in names:
        result = ours(GOEMOTIONS, folder)
        peer = 100 * peers.multi_label_svm_f1(*map(GOEMOTIONS.read, ("train", "dev", "test")))
        rows.append(["goemotions (micro F1)", f"{result['score']:.2f}", f"{peer:.2f}", "", *details(result)])
    if "ppattach" in names:
        model = TextClassifier(ROOT / "ppattach.yaml").fit(corpora_folder() / "ppattach/train.csv")
        rows.append(
            ["ppattach (dev)", f"{100 * model.score(corpora_folder() / 'ppattach/dev.csv'):.2f}", *[""] * 5]
        )
    print_table(
        ["Corpus", "textmaxent", "TF-IDF + SVM", "fastText", "Our ECE", "Model, MB", "Training, s"], rows
    )


def pairs(names: list[str], folder: Path) -> None:
    rows = []
    if "sick" in names:
        result, peer = ours(SICK, folder), 100 * peers.pair_accuracy(SICK.read("train"), SICK.read("test"))
        rows.append(["sick", f"{result['score']:.2f}", f"{peer:.2f}", *details(result)])
    print_table(
        ["Corpus", "textmaxent", "Comparing features + LR", "Our ECE", "Model, MB", "Training, s"], rows
    )


def taggers(names: list[str], folder: Path) -> None:
    rows = []
    for name in (name for name in TAGGING if name in names):
        corpus = TAGGING[name]
        result, test = ours(corpus, folder), corpus.read("test")
        peers.train_crf(corpus.read("train"), folder / "crf")
        tags = peers.crf_tags(peers.open_crf(folder / "crf"), test)
        peer = (
            np.mean(np.concatenate(tags) == np.concatenate(test.labels))
            if name == "ewt"
            else span_f1(test.labels, tags)
        )
        metric = "accuracy" if name == "ewt" else "span F1"
        rows.append([f"{name} ({metric})", f"{result['score']:.2f}", f"{100 * peer:.2f}", *details(result)])
    print_table(["Corpus", "textmaxent", "CRFsuite", "Our ECE", "Model, MB", "Training, s"], rows)


def unpruned(names: list[str], folder: Path) -> None:
    results = {
        name: ours((CLASSIFYING | TAGGING)[name], folder, prune=0)
        for name in _PRUNING_CHECKED
        if name in names
    }
    rows = [[name, f"{result['score']:.2f}", f"{result['MB']:.1f}"] for name, result in results.items()]
    print_table(["With --prune 0", "textmaxent", "Model, MB"], rows)


def run(names: list[str] | None = None) -> None:
    known = [*CLASSIFYING, "goemotions", "ppattach", "sick", *TAGGING]
    if unknown := set(names or ()) - set(known):
        raise SystemExit(f"Unknown corpus {', '.join(unknown)}. Choose from {', '.join(known)}.")
    TextClassifier().fit("demo")  # Compiles the kernels.
    with tempfile.TemporaryDirectory() as folder:
        for table in (classifiers, pairs, taggers, unpruned):
            table(names or known, Path(folder))


if __name__ == "__main__":
    run(sys.argv[1:])
