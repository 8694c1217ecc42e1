"""The manual's pictures: python -m benchmarks.pictures [explanation] [report] [labels]

They are written to docs/. The first two need Chromium, and `labels` needs banking77 and MiniLM.
`python -m benchmarks.solvers --plot docs/solvers.png` draws the fourth.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from textmaxent import TextClassifier

_DOCS = Path(__file__).parent.parent / "docs"
_SHOTS = (1, 3, 10, 30)
# Chromium reads only the local page, and may reach no host.
_CHROMIUM = (
    *("chromium", "--headless", "--hide-scrollbars", "--force-device-scale-factor=1.5"),
    *(
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ),
)


def screenshot(page: Path, name: str, size: str) -> None:
    flags = [
        f"--window-size={size}",
        f"--screenshot={_DOCS / name}",
        f"--user-data-dir={page.parent / 'profile'}",
    ]
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run([*_CHROMIUM, *flags, *as_root, page.as_uri()], check=True, capture_output=True)


def explanation(folder: Path) -> None:
    """This is what a notebook displays for the README's template."""
    model = TextClassifier({"extends": "words", "features": {"ending": "suffix(3, lower)"}}).fit("demo")
    shown = model.explain("I was charged twice for my parcel")._repr_html_()
    (page := folder / "explanation.html").write_text(f"<meta charset=utf-8>{shown}", encoding="utf-8")
    screenshot(page, "explanation.png", "600,372")


def report(folder: Path) -> None:
    TextClassifier().fit("demo").evaluate("demo", report=folder / "report.html")
    screenshot(folder / "report.html", "report.png", "1100,1230")


def labels(_: Path) -> None:
    """Test accuracy on banking77, from one draw of examples."""
    from matplotlib.figure import Figure
    from sklearn.linear_model import LogisticRegression

    from benchmarks.corpora import CLASSIFYING
    from benchmarks.encoders import MINILM, vectors
    from benchmarks.few_labels import draw, fit, score
    from textmaxent.encoders.source import EncoderSource

    train, test = map(CLASSIFYING["banking77"].read, ("train", "test"))
    encoder, scores = EncoderSource.find(MINILM).open(), []
    with encoder.cache_vectors():
        for labelled, pool in (draw(train, shots, 0) for shots in _SHOTS):
            known, tested = (vectors(encoder, part.inputs["text"]) for part in (labelled, test))
            peers = (LogisticRegression(C=one).fit(known, labelled.labels) for one in (10, 100))
            peer = max(100 * one.score(tested, test.labels) for one in peers)
            words = TextClassifier().fit(labelled.inputs["text"], labelled.labels)
            scores.append(
                [score(fit(labelled, pool), test), score(fit(labelled, None), test), peer, score(words, test)]
            )
    names = ("MiniLM and unlabelled text", "MiniLM", "Logistic regression on MiniLM's vectors", "Words alone")
    axes = (figure := Figure(figsize=(6.4, 4), layout="constrained")).subplots()
    for name, line, style in zip(names, np.transpose(scores), ("o-", "s-", "x--", "^-"), strict=True):
        axes.plot(_SHOTS, line, style, label=name)
    axes.set(
        xscale="log", xlabel="Labelled examples for each of banking77's 77 labels", ylabel="Test accuracy, %"
    )
    axes.set_xticks(_SHOTS, list(map(str, _SHOTS)))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(_DOCS / "labels.png", dpi=130)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for picture in (explanation, report, labels):
        if picture.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                picture(Path(name))
