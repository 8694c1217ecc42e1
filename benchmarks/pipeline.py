"""From raw text to label, against the peers in one run: python -m benchmarks.pipeline [REPEATS]

Kernels are already compiled. Every timed prediction uses a freshly loaded model, so that no cache of ours
has seen the test texts.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.corpora import CLASSIFYING, TAGGING
from benchmarks.measuring import print_table, seconds
from textmaxent import load

COMMAND = (sys.executable, "-m", "textmaxent")
# Started from a small process: a child's peak starts at the size of the process that forked it.
_REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
# spaCy imports PyTorch where that is installed, which would flatter us.
_IMPORT_SPACY = "import sys; sys.modules['torch'] = None; import spacy"
_TRAIN_CRF = (
    "import sys; from benchmarks import corpora, peers;"
    "peers.train_crf(corpora.TAGGING['ewt'].read('train'), sys.argv[1])"
)


def process(*command: object, repeats: int = 1) -> tuple[float, float]:
    """Median seconds, and peak megabytes."""
    times, peaks = [], []
    for _ in range(repeats):
        began = time.perf_counter()
        peak = subprocess.run(
            [sys.executable, "-S", "-c", _REPORT_PEAK, *map(str, command)], check=True, stdout=subprocess.PIPE
        )
        times.append(time.perf_counter() - began)
        peaks.append(int(peak.stdout) / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
    return statistics.median(times), max(peaks)


def in_turn(
    path: Path, warm_up: Any, work: Callable[[Any], object], peer: Callable[[], object], repeats: int
) -> list[float]:
    """Our median time on freshly loaded models, and the peer's. They alternate, so noise hits both alike."""

    def once() -> tuple[float, float]:
        model = load(path)
        model.predict([warm_up])
        return seconds(lambda: work(model)), seconds(peer)

    return np.median([once() for _ in range(repeats)], axis=0).tolist()


def tagging(folder: Path, repeats: int) -> tuple[list[list[Any]], list[list[Any]]]:
    corpus, model = TAGGING["ewt"], folder / "ewt.tmx"
    command = (*COMMAND, "train", corpus.path("train"), "-o", model)
    with_segmenter, segmenter_peak = process(*command, repeats=repeats)
    # CRFsuite learns only the tags.
    ours, our_peak = process(*command, "--segmentation", "spacy", repeats=repeats)
    theirs, their_peak = process(sys.executable, "-c", _TRAIN_CRF, folder / "crf", repeats=repeats)
    test, crf = corpus.read("test"), peers.open_crf(folder / "crf")
    sentences, gold = test.inputs["text"], np.concatenate(test.labels)
    scores = [
        100 * np.mean(np.concatenate(tags) == gold)
        for tags in (load(model).predict(sentences), peers.crf_tags(crf, test))
    ]
    our_tagging, their_tagging = in_turn(
        model,
        ["Hi"],
        lambda tagger: tagger.predict(sentences),
        lambda: peers.crf_tags(crf, test),
        5 * repeats,
    )
    times = [
        [f"Train on EWT, file to model ({scores[0]:.2f} against {scores[1]:.2f})", "CRFsuite", ours, theirs],
        ["The same, and learn segmentation too", "CRFsuite", with_segmenter, theirs],
        [f"Tag EWT's {len(gold):,} test tokens", "CRFsuite", our_tagging, their_tagging],
    ]
    peaks = {"Train on EWT": our_peak, "With segmentation": segmenter_peak, "CRFsuite on EWT": their_peak}
    return times, list(map(list, peaks.items()))


def classifying(folder: Path, repeats: int) -> list[list[Any]]:
    corpus, model = CLASSIFYING["banking77"], folder / "banking77.tmx"
    process(*COMMAND, "train", corpus.path("train"), "-o", model)
    svm, texts = peers.svm("banking77", corpus.read("train")), corpus.read("test").inputs["text"]
    singles = texts[::10]
    works = {
        f"Classify banking77's {len(texts):,} test texts at once": (lambda model: model.predict(texts), 1),
        "Classify one text": (lambda model: [model.predict([text]) for text in singles], len(singles)),
    }
    rows = [
        [
            name,
            "TF-IDF + SVM",
            *np.divide(in_turn(model, "Hi, it's me", work, partial(work, svm), 5 * repeats), count),
        ]
        for name, (work, count) in works.items()
    ]
    commands = {
        "`textmaxent --help`": ["--help"],
        "`textmaxent predict` of one text": ["predict", model, "--text", texts[0]],
    }
    for name, words in commands.items():
        pair = ((*COMMAND, *words), (sys.executable, "-c", _IMPORT_SPACY))
        times = [[process(*command)[0] for command in pair] for _ in range(3 * repeats)]
        rows.append([name, "`import spacy`", *np.median(times, axis=0)])
    return rows


def duration(time: float) -> str:
    return f"{time:.2f} s" if time >= 0.5 else f"{1000 * time:.3g} ms"


def run(repeats: int = 3) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for demo in ("demo", "demo-pos"):
            process(*COMMAND, "train", demo, "--test", demo, "-o", folder / "demo.tmx")
        times, peaks = tagging(folder, repeats)
        times += classifying(folder, repeats)
        news = CLASSIFYING["20newsgroups"]
        peaks.append(
            [
                "Train on 20newsgroups",
                process(
                    *COMMAND, "train", news.path("train"), "-t", news.template, "-o", folder / "news.tmx"
                )[1],
            ]
        )
    rows = [
        [work, peer, duration(ours), duration(theirs), f"{theirs / ours:.2f}×"]
        for work, peer, ours, theirs in times
    ]
    print_table(["Work", "Peer", "textmaxent", "The peer", "Peer's time ÷ ours"], rows)
    print_table(["Whole process", "Peak memory, MB"], [[work, f"{peak:,.0f}"] for work, peak in peaks])


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]))
