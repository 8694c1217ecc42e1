"""The systems that users would otherwise choose, set up as they usually are."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.base.examples import Examples

TOKEN = r"\w+|[^\w\s]"


def tfidf(corpus: str) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    if corpus == "waimai":
        return TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    words = TfidfVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), sublinear_tf=True)
    if corpus == "20newsgroups":
        return words.set_params(min_df=2)
    return make_union(words, TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))


def svm(corpus: str, train: Examples) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(tfidf(corpus), LinearSVC(C=1, random_state=0)).fit(
        train.inputs["text"], train.labels
    )


def logistic_regression(corpus: str, train: Examples, strength: float) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(tfidf(corpus), LogisticRegression(C=strength, solver="newton-cg"))
    return model.fit(train.inputs["text"], train.labels)


def multi_label_svm_f1(train: Examples, dev: Examples, test: Examples) -> float:
    """One SVM a label, and one threshold chosen on the dev data."""
    from sklearn.metrics import f1_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    binariser = MultiLabelBinarizer().fit(train.labels)
    model = make_pipeline(tfidf("goemotions"), OneVsRestClassifier(LinearSVC(C=0.3, random_state=0)))
    model.fit(train.inputs["text"], binariser.transform(train.labels))
    scores, wanted = model.decision_function(dev.inputs["text"]), binariser.transform(dev.labels)
    threshold = max(np.linspace(-1, 0.5, 31), key=lambda at: f1_score(wanted, scores > at, average="micro"))
    given = model.decision_function(test.inputs["text"]) > threshold
    return f1_score(binariser.transform(test.labels), given, average="micro")


def pair_features(first: str, second: str) -> dict[str, float]:
    """The kinds of comparison that `pair` makes, with its overlaps as real numbers too."""
    words = [re.findall(TOKEN, text.lower()) for text in (first, second)]
    units = {
        "word": [set(own) for own in words],
        "bigram": [set(map(" ".join, pairwise(["<s>", *own]))) for own in words],
        "piece": [{f"<{word}>"[at : at + 3] for word in own for at in range(len(word))} for own in words],
    }
    features: dict[str, float] = {}
    for (unit, sets), side in product(units.items(), (0, 1)):
        own = sets[side] - sets[1 - side]
        overlap = 1 - len(own) / max(len(sets[side]), 1)
        features[f"{unit} overlap {side}"] = overlap
        features[f"{unit} overlap {side} = {int(5 * overlap)}"] = 1
        features[f"{unit} differing {side} = {min(len(own), 6)}"] = 1
        if unit != "piece":
            features |= {f"{unit} own {side} = {value}": 1 if unit == "word" else 0.5 for value in own}
        if unit == "word":
            features |= {f"own {side} = {value} of {min(len(own), 6)}": 1 for value in own}
    left, right = units["word"]
    features |= {f"shared = {word}": 0.3 for word in left & right}
    features[f"differing = {min(len(left - right), 6)} {min(len(right - left), 6)}"] = 1
    if max(len(left - right), len(right - left)) <= 5:
        features |= {f"crossed = {one} {two}": 1 for one, two in product(left - right, right - left)}
    return features


def pair_accuracy(
    train: Examples, test: Examples, encode: Callable[[Any], np.ndarray] | None = None
) -> float:
    """Logistic regression, with C by cross-validation. An encoder adds the cosine, |u − v| and u ∘ v."""
    from scipy.sparse import csr_matrix, hstack
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    vectorizer = DictVectorizer().fit(map(pair_features, *train.inputs.values()))

    def matrix(examples: Examples) -> Any:
        parts = [vectorizer.transform(map(pair_features, *examples.inputs.values()))]
        if encode:
            u, v = map(encode, examples.inputs.values())
            # The cosine is scaled to about unit variance, or the penalty would hold it back.
            parts.append(csr_matrix(np.column_stack([4 * (u * v).sum(axis=1), abs(u - v), u * v])))
        return hstack(parts, format="csr")

    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(solver="newton-cg"), {"C": [0.1, 0.3, 1, 3]}, cv=folds)
    return search.fit(matrix(train), train.labels).score(matrix(test), test.labels)


def fasttext_labels(corpus: str, train: Examples, test: Examples, folder: Path) -> list[str]:
    return fasttext_classifier(corpus, train, folder)(test.inputs["text"])


def fasttext_classifier(corpus: str, train: Examples, folder: Path) -> Callable[[Sequence[str]], list[str]]:
    return train_fasttext(corpus, train, folder)[1]


def train_fasttext(
    corpus: str, train: Examples, folder: Path
) -> tuple[Any, Callable[[Sequence[str]], list[str]]]:
    """Return the model, and a function that labels texts with it."""
    import fasttext

    def line(text: str) -> str:
        return " ".join(re.findall(r"\S" if corpus == "waimai" else TOKEN, text.lower()))

    names = sorted(set(train.labels))
    numbers = {name: number for number, name in enumerate(names)}
    rows = [
        f"__label__{numbers[label]} {line(text)}\n"
        for text, label in zip(train.inputs["text"], train.labels, strict=True)
    ]
    # fastText reads its file in order, and some corpora are sorted by label.
    np.random.default_rng(0).shuffle(rows)
    (folder / "fasttext.txt").write_text("".join(rows), encoding="utf-8")
    model = fasttext.train_supervised(
        str(folder / "fasttext.txt"), epoch=25, lr=1.0, wordNgrams=2, thread=2, verbose=0
    )
    return model, lambda texts: [
        names[int(best[0].removeprefix("__label__"))] for best in model.predict(list(map(line, texts)))[0]
    ]


def crf_features(words: Sequence[str], pos: Sequence[str] | None = None) -> list[list[str]]:
    lower = ["<s>", "<s>", *map(str.lower, words), "</s>", "</s>"]
    tags = pos and ["<s>", "<s>", *pos, "</s>", "</s>"]
    sentence = []
    for at, word in enumerate(words):
        far_before, before, this, after, far_after = lower[at : at + 5]
        classes = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
        features = [
            *("bias", "form=" + word, "shape=" + "".join(key for key, _ in groupby(classes))),
            *("w-2=" + far_before, "w-1=" + before, "w=" + this, "w1=" + after, "w2=" + far_after),
            *("p1=" + this[:1], "p2=" + this[:2], "p3=" + this[:3], "p4=" + this[:4]),
            *("s1=" + this[-1:], "s2=" + this[-2:], "s3=" + this[-3:], "s4=" + this[-4:]),
            *("s-1=" + before[-3:], "s+1=" + after[-3:], f"b-1={before} {this}", f"b1={this} {after}"),
        ]
        if tags:
            window = tags[at : at + 5]
            features += [
                f"t{start}={' '.join(window[start : start + n])}" for n in (1, 2, 3) for start in range(6 - n)
            ]
        sentence.append(features)
    return sentence


def _crf_sentences(examples: Examples) -> Iterator[list[list[str]]]:
    return map(crf_features, examples.inputs["text"], examples.inputs.get("pos") or [None] * len(examples))


def train_crf(train: Examples, path: Path) -> None:
    import pycrfsuite

    trainer = pycrfsuite.Trainer("lbfgs", {"c2": 0.1, "max_iterations": 100}, verbose=False)
    for features, tags in zip(_crf_sentences(train), train.labels, strict=True):
        trainer.append(features, tags)
    trainer.train(str(path))


def open_crf(path: Path) -> Any:
    import pycrfsuite

    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger


def crf_tags(tagger: Any, examples: Examples) -> list[list[str]]:
    return [tagger.tag(features) for features in _crf_sentences(examples)]
