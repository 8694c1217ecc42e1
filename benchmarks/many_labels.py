"""Thousands of labels, from file to model: python -m benchmarks.many_labels [ROW ...] [--share X]

A row is named as the table names it, such as titles-1000/svm, or by either half of that name. Times and peaks
are the whole process's, with kernels already compiled. Ours include saving the model, and the peers' do not.
"""

import argparse
import csv
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.corpora import TAGGING
from benchmarks.measuring import print_table
from benchmarks.pipeline import COMMAND, on_fresh_models, process
from benchmarks.products import product_titles
from textmaxent.base.examples import Examples

TITLES = {"titles-1000": (20_000, 1000), "titles-3000": (50_000, 3000)}
TAGS = {"feats": "feats", "upos+feats": "upos,feats"}
OURS = {"default": (), "all-pairs": ("--pairs", "all")}
PEERS = ("fasttext", "svm")
_TEST_TITLES = 10_000
_MOST_GIGABYTES = 20
_MOST_SECONDS = 1800
# liblinear's weights, and scikit-learn's copy of them.
_SVM_BYTES_A_WEIGHT = 16
_RUN_PEER = "import sys; from benchmarks.many_labels import run_peer; run_peer(*sys.argv[1:])"


def write_data(name: str, folder: Path, share: float) -> tuple[Path, Path]:
    """The training and the test file."""
    train, test = (folder / f"{split}.{'csv' if name in TITLES else 'conllu'}" for split in ("train", "test"))
    if name in TAGS:
        for path in (train, test):
            sentences = TAGGING["ewt"].path(path.stem).read_text(encoding="utf-8").strip().split("\n\n")
            path.write_text(
                "\n\n".join(sentences[: round(share * len(sentences))]) + "\n\n", encoding="utf-8"
            )
        return train, test
    n_titles, n_labels = TITLES[name]
    for seed, (path, count) in enumerate([(train, n_titles), (test, _TEST_TITLES)]):
        titles, labels = product_titles(round(share * count), round(share * n_labels), seed)
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(titles, labels, strict=True)])
    return train, test


def read_titles(path: Path | str) -> Examples:
    with open(path, encoding="utf-8", newline="") as file:
        titles, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return Examples({"text": list(titles)}, list(labels))


def ours(name: str, system: str, train: Path, test: Path) -> list[str]:
    model, column = train.with_name("model.tmx"), ("--label-column", TAGS[name]) if name in TAGS else ()
    command = [*COMMAND, "train", train, "-o", model, *column, *OURS[system]]
    try:
        seconds, peak = process(*command)
    except subprocess.CalledProcessError:
        said = subprocess.run(command, capture_output=True, text=True).stderr
        if not (refusal := re.search(r"Training (needs about [\d,.]+ \w+)", said)):
            raise SystemExit(said) from None
        return [f"refused: it {refusal[1]}"]
    scores = subprocess.run([*COMMAND, "evaluate", model, test, "--json"], check=True, stdout=subprocess.PIPE)
    cells = figures(seconds, peak, json.loads(scores.stdout)["accuracy"])
    if name in TAGS:
        blocks = test.read_text(encoding="utf-8").strip().split("\n\n")
        sentences = [re.findall(r"^\d+\t([^\t]*)", block, re.MULTILINE) for block in blocks]
        tagging = on_fresh_models(model, ["Hi"], lambda tagger: tagger.predict(sentences), 3)
        cells.append(f"{sum(map(len, sentences)) / tagging:,.0f}")
    return cells


def theirs(system: str, train: Path, test: Path, most_seconds: int) -> list[str]:
    if system == "svm":
        examples = read_titles(train)
        n_weights = peers.tfidf("titles").fit_transform(examples.inputs["text"]).shape[1] * len(
            set(examples.labels)
        )
        if (gigabytes := _SVM_BYTES_A_WEIGHT * n_weights / 1e9) > _MOST_GIGABYTES:
            return [f"not run: its weights need {gigabytes:.0f} GB, over {_MOST_GIGABYTES}"]
    began, result = time.perf_counter(), train.with_name("peer.json")
    try:
        seconds, _ = process(sys.executable, "-c", _RUN_PEER, system, train, test, result, most_seconds)
    except subprocess.CalledProcessError:
        if time.perf_counter() - began < most_seconds:
            raise
        return [f"stopped after {most_seconds:,} s"]
    testing, peak, accuracy = json.loads(result.read_text())
    return figures(seconds - testing, peak, accuracy)


def run_peer(system: str, train: str, test: str, result: str, most_seconds: str) -> None:
    """In a process of its own. It writes the seconds that testing took, the peak before it, and the score."""
    signal.alarm(int(most_seconds))
    if system == "svm":
        predict = peers.svm("titles", read_titles(train)).predict
    else:
        predict = peers.fasttext_classifier("titles", read_titles(train), Path(train).parent)
    signal.alarm(0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
    began, examples = time.perf_counter(), read_titles(test)
    accuracy = np.mean(np.array(predict(examples.inputs["text"])) == examples.labels)
    Path(result).write_text(json.dumps([time.perf_counter() - began, peak, accuracy]))


def figures(seconds: float, peak: float, accuracy: float) -> list[str]:
    return [f"{seconds:,.1f}", f"{peak:,.0f}", f"{100 * accuracy:.2f}"]


def compile_kernels(name: str, folder: Path) -> None:
    """On a part that is still large enough to be trained sparsely."""
    column = ("--label-column", TAGS[name]) if name in TAGS else ()
    train, test = write_data(name, folder, 0.15 if name in TAGS else 4000 / TITLES[name][0])
    for options in OURS.values():
        arguments = ("-o", folder / "model.tmx", "--test", test, "--max-iter", 3, *column, *options)
        process(*COMMAND, "train", train, *arguments)


def run() -> None:
    names = [f"{data}/{system}" for data in (*TITLES, *TAGS) for system in (*OURS, *PEERS * (data in TITLES))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(names))
    parser.add_argument("--share", type=float, default=1, help="of the examples, and of the titles' labels")
    parser.add_argument("--most-seconds", type=int, default=_MOST_SECONDS, help="for a peer's training")
    parser.add_argument("--compiled", action="store_true", help="skip the runs that compile the kernels")
    asked = parser.parse_args()
    spellings = {name: {name, *name.split("/")} for name in names}
    if unknown := set(asked.rows).difference(*spellings.values()):
        parser.error(f"no row is named {', '.join(sorted(unknown))}")
    chosen = [name.split("/") for name in names if not asked.rows or spellings[name] & set(asked.rows)]

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    header, rows = ["Row", "Training, s", "Peak memory, MB", "Accuracy, %", "Tokens tagged a second"], []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for kind in () if asked.compiled else (TITLES, TAGS):
            if used := [data for data, system in chosen if data in kind and system in OURS]:
                compile_kernels(used[0], folder)
        for data, system in chosen:
            files = write_data(data, folder, asked.share)
            cells = (
                ours(data, system, *files) if system in OURS else theirs(system, *files, asked.most_seconds)
            )
            rows.append([f"{data}/{system}", *cells, *[""] * (len(header) - 1 - len(cells))])
            print(*rows[-1], file=sys.stderr)
    print_table(header, rows)


if __name__ == "__main__":
    run()
