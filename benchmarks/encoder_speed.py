"""What an encoder costs: python -m benchmarks.encoder_speed

No vector is remembered from one timing to the next.
"""

import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.encoders import CORPORA, MINILM, vectors
from benchmarks.few_shot import MINILM_FOR_TORCH
from benchmarks.measuring import print_table, seconds
from benchmarks.pipeline import COMMAND, duration, process
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.encoders.source import EncoderSource

_STATIC_WIDTH = 300


def afresh(name: str, work: Callable[[], object]) -> float:
    EncoderSource.find(name).open().forget()
    return seconds(work)


def fitting(corpus: str, name: str, kind: Any) -> tuple[list[str], Any]:
    train, model = CORPORA[corpus].read("train"), kind(encoder=name)
    texts = train.inputs["text"]
    encoding = afresh(name, lambda: vectors(EncoderSource.find(name).open(), texts))
    fit = afresh(name, lambda: model.fit(texts, train.labels))
    return [f"{corpus}, {name}", duration(fit), duration(encoding), f"{fit / encoding:.2f}×"], model


def random_word_vectors(texts: list[str], path: Path) -> str:
    """Only their time is measured, which does not depend on what they mean."""
    words, random = (
        sorted({word for text in texts for word in text.lower().split()}),
        np.random.default_rng(0),
    )
    path.write_text(
        "".join(
            f"{word} {' '.join(map(str, random.normal(size=_STATIC_WIDTH).round(4)))}\n" for word in words
        )
    )
    return str(path)


def predicting(model: TextClassifier, folder: Path) -> None:
    from sentence_transformers import SentenceTransformer

    peer, train = SentenceTransformer(MINILM_FOR_TORCH, device="cpu"), CORPORA["banking77"].read("train")
    texts = CORPORA["banking77"].read("test").inputs["text"]
    singles = texts[::20]
    static = random_word_vectors(train.inputs["text"], folder / "vectors.txt")
    ways = {
        "MiniLM through ONNX": model.predict,
        "sentence-transformers, encoding alone": peer.encode,
        "Static vectors": TextClassifier(encoder=static).fit(train.inputs["text"], train.labels).predict,
        "No encoder": TextClassifier().fit(train.inputs["text"], train.labels).predict,
    }
    batches: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(3):  # In turn, so that a busy spell falls on all of them.
        for name, work in ways.items():
            work(["Hi"])
            batches[name].append(afresh(MINILM, lambda work=work: work(texts)))
    rows = [
        [
            name,
            f"{len(texts) / statistics.median(batches[name]):,.0f}",
            duration(afresh(MINILM, lambda work=work: [work([text]) for text in singles]) / len(singles)),
        ]
        for name, work in ways.items()
    ]
    print_table(["banking77", "Texts a second in a batch", "One text"], rows)


def run() -> None:
    warnings.simplefilter("ignore")
    TextClassifier(encoder=MINILM).fit("demo")  # Compiles the kernels.
    SequenceTagger(encoder=MINILM).fit("demo-pos")
    TextClassifier(encoder=MINILM_FOR_TORCH).fit("demo")
    fits = [
        fitting("banking77", MINILM, TextClassifier),
        fitting("banking77", MINILM_FOR_TORCH, TextClassifier),
        fitting("sst2", MINILM, TextClassifier),
        fitting("ewt", MINILM, SequenceTagger),
    ]
    print_table(["Data and encoder", "Fit", "One encoding", "Ratio"], [row for row, _ in fits])
    with tempfile.TemporaryDirectory() as folder:
        predicting(fits[0][1], Path(folder))
        command = ("train", CORPORA["ewt"].path("train"), "--encoder", MINILM, "-o", Path(folder, "ewt.tmx"))
        took, peak = process(*COMMAND, *command)
    print(f"Training on EWT, file to saved model: {duration(took)}, with a peak of {peak:,.0f} MB.")


if __name__ == "__main__":
    run()
