"""A banking77 model in production, beside TF-IDF + SVM and fastText: python -m benchmarks.shipping [REPEATS]

Each system runs in new processes. One gives only a first answer, for the time to start and the peak memory.
Another times 308 test texts, one at a time, after one short text has warmed it.
"""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.corpora import CLASSIFYING
from benchmarks.measuring import print_table
from benchmarks.pipeline import duration, process
from textmaxent import TextClassifier

_SMALL = 200_000
_FASTTEXT = (
    "import fasttext, re; model = fasttext.load_model({!r});"
    f"predict = lambda texts: model.predict([' '.join(re.findall({peers.TOKEN!r}, texts[0].lower()))])"
)
_TIME_EACH = """
import sys, time
texts = sys.stdin.read().split("\\0")
began = time.perf_counter()
for text in texts:
    predict([text])
print((time.perf_counter() - began) / len(texts))
"""


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.glob("*")) if file.is_file())


def run(repeats: int = 7) -> None:
    warnings.simplefilter("ignore")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    train, test = (CLASSIFYING["banking77"].read(split) for split in ("train", "test"))
    texts, gold = test.inputs["text"], np.array(test.labels)
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        full, small = (
            TextClassifier(max_features=n).fit(train.inputs["text"], train.labels) for n in (None, _SMALL)
        )
        full.save("full.tmx")
        for model, name in ((full, "exported"), (small, "small")):
            model.export(name, check=texts)
        svm = peers.svm("banking77", train)
        Path("svm.pickle").write_bytes(pickle.dumps(svm))
        peer, labels_by = peers.train_fasttext("banking77", train, Path())
        peer.save_model("fasttext.bin")
        fasttext_labels = labels_by(texts)
        peer.quantize(input="fasttext.txt", cutoff=20_000, retrain=True, qnorm=True, verbose=0)
        peer.save_model("fasttext.ftz")
        systems = {
            "textmaxent": (
                "full.tmx",
                full.predict(texts),
                "import textmaxent; predict = textmaxent.load({!r}).predict",
            ),
            "Exported": ("exported", full.predict(texts), "from {} import predict"),
            f"Exported, `--max-features {_SMALL}`": ("small", small.predict(texts), "from {} import predict"),
            "TF-IDF + SVM": (
                "svm.pickle",
                svm.predict(texts),
                "import pickle; predict = pickle.load(open({!r}, 'rb')).predict",
            ),
            "fastText": ("fasttext.bin", fasttext_labels, _FASTTEXT),
            "fastText, quantised": ("fasttext.ftz", labels_by(texts), _FASTTEXT),
        }
        rows = []
        for name, (path, labels, loading) in systems.items():
            program = f'{loading.format(path)}; predict(["Hi, it\'s me"])'
            start, peak = process(sys.executable, "-c", program, repeats=repeats)
            timing = [sys.executable, "-c", program + _TIME_EACH]
            each = [
                float(subprocess.check_output(timing, input="\0".join(texts[::10]), text=True))
                for _ in range(repeats)
            ]
            accuracy, megabytes = 100 * np.mean(gold == labels), size(Path(path)) / 1e6
            rows.append(
                [
                    name,
                    f"{accuracy:.2f}",
                    f"{megabytes:.2f}",
                    duration(start),
                    f"{peak:.0f}",
                    duration(statistics.median(each)),
                ]
            )
        start, peak = process(sys.executable, "-c", "import numpy", repeats=repeats)
        rows.append(["`import numpy`", "", "", duration(start), f"{peak:.0f}", ""])
    print_table(["", "Accuracy", "Size, MB", "Start to first answer", "Peak memory, MB", "One text"], rows)


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]))
