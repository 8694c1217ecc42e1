"""Beyond memory and on Dask: `python -m benchmarks.scale [synthetic] [titles] [agreement] [forecasts]`.

Peak memory is each process's high-water mark, as Linux reports it.
"""

import json
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, product
from pathlib import Path

import numpy as np
import psutil

from benchmarks.many_labels import write_data
from benchmarks.measuring import corpora_folder, print_table
from textmaxent.data.inputs import Input
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import Scale, open_job, train_model
from textmaxent.training.streaming.cluster import local_client

TOKENS = 50_000_000
LIMITS = ("2GB", "1GB")
_WORDS, _LABELS, _TOKENS_A_TEXT, _TEXTS_A_FILE = 100_000, 4, 50, 50_000
_SHARE_OF_TOPIC_WORDS = 0.1
_SYNTHETIC_OPTIONS = ("-t", "words", "--min-count", 5, "--no-calibrate")
_TITLE_LIMITS = {"titles-1000": "600MB", "titles-3000": "4GB"}

# Training data, test data and options.
CORPORA = {
    "banking77": ("banking77/train.csv", "banking77/test.csv", ()),
    "EWT": ("ud_english_ewt", "ud_english_ewt", ()),
    "trec": ("trec/train.csv", None, ()),
    "sst2": ("hub/sst2", None, ()),
    "waimai": ("waimai/train.csv", None, ("--language", "zh")),
    "20newsgroups": ("hub/20newsgroups", None, ("-t", "topic")),
    "goemotions": ("hub/goemotions", None, ()),
    "conll2000": ("conll2000/train.txt", None, ("-t", "chunk")),
    "wnut17": ("wnut17", None, ("-t", "ner")),
    "sms_spam": ("sms_spam/SMSSpamCollection", None, ("--columns", "label,text")),
    "ppattach": ("ppattach/train.csv", None, ("-t", Path(__file__).with_name("ppattach.yaml"))),
}


@dataclass(frozen=True)
class Measured:
    summary: dict
    seconds: float
    peak: int
    worker_peak: int
    file_size: int


def train(data: object, *options: object) -> Measured:
    """`textmaxent train`, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        model, output, log = (Path(folder, name) for name in ("model.tmx", "output", "log"))
        command = [sys.executable, "-m", "textmaxent", "train", data, "-o", model, "--json", *options]
        peaks: dict[int, int] = {}
        began = time.perf_counter()
        with output.open("w") as stdout, log.open("w") as stderr:
            process = psutil.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
            while process.poll() is None:
                with suppress(OSError, psutil.Error):
                    for one in [process, *process.children()]:
                        for kilobytes in re.findall(
                            r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text()
                        ):
                            peaks[one.pid] = int(kilobytes) * 1024
                time.sleep(0.1)
        if process.returncode:
            raise SystemExit(log.read_text())
        return Measured(
            json.loads(output.read_text()),
            time.perf_counter() - began,
            peaks.pop(process.pid),
            max(peaks.values(), default=0),
            model.stat().st_size if model.exists() else 0,
        )


def write_synthetic(folder: Path, n_tokens: int, seed: int) -> Path:
    """Words are drawn by Zipf's law. For a tenth of them, each label ranks the vocabulary its own way."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    syllables = ["".join(letters) for letters in product("bdfghjklmnprstvz", "aeiou")]
    words = np.array(list(map("".join, islice(product(syllables, repeat=3), _WORDS))), object)
    numbers = np.arange(_WORDS)
    rankings = np.array([np.argsort(np.log1p(numbers) + fixed.normal(0, 2, _WORDS)) for _ in range(_LABELS)])
    cumulative = np.cumsum(1 / (numbers + 1))
    folder.mkdir()
    n_texts = n_tokens // _TOKENS_A_TEXT
    for first in range(0, n_texts, _TEXTS_A_FILE):
        shape = (min(_TEXTS_A_FILE, n_texts - first), _TOKENS_A_TEXT)
        labels = random.integers(_LABELS, size=shape[0])
        ranks = np.searchsorted(cumulative, random.random(shape) * cumulative[-1])
        chosen = np.where(
            random.random(shape) < _SHARE_OF_TOPIC_WORDS, rankings[labels[:, None], ranks], ranks
        )
        lines = (
            f"{' '.join(text)},topic{label}\n"
            for text, label in zip(words[chosen].tolist(), labels, strict=True)
        )
        (folder / f"part-{first // _TEXTS_A_FILE:04}.csv").write_text("text,label\n" + "".join(lines))
    return folder


def synthetic(n_tokens: int = TOKENS) -> None:
    print(f"{n_tokens:,} tokens of synthetic text, trained with {' '.join(map(str, _SYNTHETIC_OPTIONS))}\n")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        test = write_synthetic(Path(scratch, "test"), 250_000, seed=1)
        data = write_synthetic(Path(scratch, "train"), n_tokens, seed=2)
        for limit in LIMITS:
            run = train(data, *_SYNTHETIC_OPTIONS, "--memory-limit", limit, "--test", test)
            found = run.summary
            rows.append(
                (
                    limit,
                    f"{found['predicates']:,}",
                    f"{found['iterations']}, {found['stop_reason']}",
                    f"{run.seconds:.0f}",
                    _megabytes(run.peak),
                    f"{100 * found['test']['accuracy']:.2f}",
                )
            )
    print_table(("limit", "predicates", "iterations", "seconds", "peak MB", "test accuracy"), rows)


def titles(share: float = 1) -> None:
    print("Product titles with many labels: with no limit, and with one\n")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, limit in _TITLE_LIMITS.items():
            data, test = write_data(name, Path(scratch), share)
            for options in ((), ("--memory-limit", limit)):
                forecast = train(data, *options, "--dry-run").summary
                run = train(data, *options, "--test", test)
                rows.append(
                    (
                        name,
                        limit if options else "none",
                        f"{run.seconds:.0f}",
                        f"{_megabytes(forecast['memory_bytes'])} / {_megabytes(run.peak)}",
                        f"{100 * run.summary['test']['accuracy']:.2f}",
                    )
                )
    print_table(("data", "limit", "seconds", "forecast / peak MB", "test accuracy"), rows)


def agreement(names: tuple[str, ...] = ("banking77", "EWT")) -> None:
    print("Two workers against one process in memory, and the cost model against what was measured\n")
    results, costs = [], []
    for name in names:
        data, test = (corpora_folder() / str(path) for path in CORPORA[name][:2])
        local, spread = (train(data, "--test", test, *options) for options in ((), ("--workers", 2)))
        with local_client(2) as client:
            sent = _bytes_per_pass(data, client)
            difference = _classic_difference(data, client)
        results.append(
            (
                name,
                *(f"{run.summary['objective']:,.1f}" for run in (local, spread)),
                *(f"{100 * run.summary['test']['accuracy']:.2f}" for run in (local, spread)),
                *(f"{run.summary['iterations']} in {run.seconds:.0f} s" for run in (local, spread)),
                f"{difference:.0e}",
            )
        )
        forecast = train(data, "--workers", 2, "--dry-run").summary
        pairs = {
            "bytes_per_pass": sent,
            "memory_bytes": spread.peak,
            "worker_memory_bytes": spread.worker_peak,
        }
        costs.append(
            (name, *(f"{_megabytes(forecast[key])} / {_megabytes(real)}" for key, real in pairs.items()))
        )
    both = [
        f"{what}, {where}" for what in ("objective", "accuracy", "iterations") for where in ("local", "Dask")
    ]
    print_table(("corpus", *both, "iis-classic, largest difference"), results)
    print_table(("forecast / measured", "MB a pass", "driver MB", "worker MB"), costs)


def _fit(data: Path, client: object, observe: object, **settings: object) -> None:
    spec = ModelSpec(overrides={"tol": 0, "calibrate": False, "prior": "flat", **settings})
    scale = Scale(connect=client and (lambda: client))
    train_model(open_job(Input(data), spec, streaming=scale.streams), scale, observe)


def _bytes_per_pass(data: Path, client: object) -> float:
    """All that crosses the loopback interface in the cheapest iteration, one with no step taken back."""
    counts = []

    def observe(stage: str, progress: object) -> None:
        if progress is not None:
            counts.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

    _fit(data, client, observe, max_iter=12)
    return min(later - earlier for earlier, later in pairwise(counts))


def _classic_difference(data: Path, client: object) -> float:
    """Over every weight after each of the first updates."""
    updates: list[list[np.ndarray]] = [[], []]
    for kept, where in zip(updates, (None, client), strict=True):
        _fit(
            data,
            where,
            lambda _, progress, kept=kept: progress and kept.append(progress.weights()),
            solver="iis-classic",
            max_iter=3,
        )
    return max(np.abs(ours - theirs).max() for ours, theirs in zip(*updates, strict=True))


def forecasts(names: tuple[str, ...] = tuple(CORPORA)) -> None:
    print("The dry run's forecast / what training in memory then took\n")
    rows = []
    for name in names:
        data, _, options = CORPORA[name]
        forecast = train(corpora_folder() / data, *options, "--dry-run").summary
        real = train(corpora_folder() / data, *options)
        rows.append(
            (
                name,
                f"{forecast['sampled_examples'] / forecast['examples']:.0%}",
                f"{forecast['predicates']:,} / {real.summary['predicates']:,}",
                f"{_megabytes(forecast['memory_bytes'])} / {_megabytes(real.peak)}",
                f"{forecast['model_bytes'] / 1e6:.1f} / {real.file_size / 1e6:.1f}",
            )
        )
    print_table(("corpus", "sampled", "predicates", "memory MB", "model MB"), rows)


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f}"


PARTS = {"synthetic": synthetic, "titles": titles, "agreement": agreement, "forecasts": forecasts}


def run(parts: tuple[str, ...] = tuple(PARTS)) -> None:
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= PARTS.keys():
        raise SystemExit(f"Choose from: {', '.join(PARTS)}.")
    run(tuple(sys.argv[1:] or PARTS))
