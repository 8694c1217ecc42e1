"""Outcomes → scores. All but log loss run from 0 to 1."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.outcomes import Outcomes, sentence_spans
from textmaxent.analysis.significance import headline, interval
from textmaxent.base.errors import TextmaxentError
from textmaxent.decoding.scores import Floats

CALIBRATION_BINS = 15
_MOST_CONFUSIONS = 10


def summarise(
    outcomes: Outcomes,
    *,
    top_k: int | None = None,
    min_probability: float | None = None,
    strict: bool = False,
) -> dict[str, Any]:
    """The object that `evaluate --json` prints."""
    n_known = outcomes.probabilities.shape[1]
    right, given, wanted = label_tallies(outcomes)
    per_label = {
        str(label): precision_recall_f1(right[at], given[at], wanted[at])
        for at, label in enumerate(outcomes.labels)
        if given[at] or wanted[at]
    }
    known = ~np.isnan(outcomes.losses)
    scores: dict[str, Any] = {
        "examples": len(outcomes.bounds) - 1,
        "accuracy": _mean(outcomes.correct),
        "macro_f1": _mean(np.array([row["f1"] for row in per_label.values()])),
        "log_loss": _mean(outcomes.losses[known]),
        "ece": calibration_error(*calibration_pairs(outcomes)),
    }
    if outcomes.multi_label:
        scores["micro_f1"] = precision_recall_f1(right.sum(), given.sum(), wanted.sum())["f1"]
    if outcomes.is_tagged:
        scores |= _tagging_scores(outcomes)
    scores |= _span_scores(outcomes, strict)
    scores["interval"] = interval(headline(outcomes, strict))
    if top_k is not None:
        scores |= _top_k_scores(outcomes, top_k)
    if min_probability is not None:
        scores |= _abstaining_scores(outcomes, min_probability)
    unseen = {
        str(label): int(count)
        for label, count in zip(outcomes.labels[n_known:], wanted[n_known:], strict=True)
    }
    return scores | {"per_label": per_label, "confusions": _confusions(outcomes), "unseen_labels": unseen}


def label_tallies(outcomes: Outcomes) -> tuple[NDArray[np.int64], ...]:
    """For each label, how often it was rightly given, given, and wanted."""
    gold, predicted = outcomes.gold, outcomes.predicted
    if outcomes.multi_label:
        return (gold & predicted).sum(axis=0), predicted.sum(axis=0), gold.sum(axis=0)
    return tuple(
        np.bincount(numbers, minlength=len(outcomes.labels))
        for numbers in (gold[gold == predicted], predicted, gold)
    )


def precision_recall_f1(right: int, given: int, wanted: int) -> dict[str, Any]:
    return {
        "precision": float(right / max(given, 1)),
        "recall": float(right / max(wanted, 1)),
        "f1": float(2 * right / max(given + wanted, 1)),
        "support": int(wanted),
    }


def calibration_pairs(outcomes: Outcomes) -> tuple[Floats, NDArray[np.bool_]]:
    """The predicted label's probabilities (every label's, if multi-label), and whether each came true."""
    if outcomes.multi_label:
        return outcomes.probabilities.ravel(), outcomes.gold[:, : outcomes.probabilities.shape[1]].ravel()
    return outcomes.confidence, outcomes.correct


def reliability(
    probabilities: Floats, came_true: NDArray[np.bool_]
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """For each occupied bin: its mean probability, its share that came true, and its size."""
    bins = np.clip(np.ceil(probabilities * CALIBRATION_BINS).astype(np.int64) - 1, 0, CALIBRATION_BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        np.bincount(bins, probabilities)[used] / sizes[used],
        np.bincount(bins, came_true)[used] / sizes[used],
        sizes[used],
    )


def calibration_error(probabilities: Floats, came_true: NDArray[np.bool_]) -> float:
    promised, kept, sizes = reliability(probabilities, came_true)
    return float(np.average(np.abs(promised - kept), weights=sizes))


def _mean(values: Any) -> float | None:
    return float(values.mean()) if len(values) else None


def _tagging_scores(outcomes: Outcomes) -> dict[str, Any]:
    correct, is_new = outcomes.correct, outcomes.is_new_word
    errors_before = np.concatenate([[0], np.cumsum(~correct)])[outcomes.bounds]
    return {
        "tokens": len(correct),
        "sentence_accuracy": _mean(np.diff(errors_before)[np.diff(outcomes.bounds) > 0] == 0),
        "known_accuracy": _mean(correct[~is_new]),
        "unknown_accuracy": _mean(correct[is_new]),
        "unknown_tokens": int(is_new.sum()),
    }


def _span_scores(outcomes: Outcomes, strict: bool) -> dict[str, Any]:
    sentences = sentence_spans(outcomes, strict)
    if sentences is None:
        if strict:
            raise TextmaxentError("Strict scoring applies only to span tags, such as B-NP and I-NP.")
        return {}
    wanted = Counter(span.kind for gold, _ in sentences for span in gold)
    given = Counter(span.kind for _, predicted in sentences for span in predicted)
    right = Counter(span.kind for gold, predicted in sentences for span in gold & predicted)
    overall = precision_recall_f1(right.total(), given.total(), wanted.total())
    return {
        "span_precision": overall["precision"],
        "span_recall": overall["recall"],
        "span_f1": overall["f1"],
        "span_mode": "strict" if strict else "conlleval",
        **({"span_scheme": outcomes.scheme} if strict else {}),
        "per_type": {
            kind: precision_recall_f1(right[kind], given[kind], wanted[kind])
            for kind in sorted(wanted | given)
        },
    }


def _top_k_scores(outcomes: Outcomes, k: int) -> dict[str, Any]:
    if k < 1:
        raise TextmaxentError(f"top_k should be 1 or more, not {k}.")
    best = np.argsort(-outcomes.probabilities, axis=1, kind="stable")[:, :k]
    hits = (
        np.take_along_axis(outcomes.gold, best, 1) if outcomes.multi_label else best == outcomes.gold[:, None]
    )
    return {"top_k": k, "top_k_accuracy": _mean(hits.any(axis=1))}


def _abstaining_scores(outcomes: Outcomes, least: float) -> dict[str, Any]:
    if not 0 <= least <= 1:
        raise TextmaxentError(f"The minimum probability should be from 0 to 1, not {least}.")
    if outcomes.multi_label:
        given = np.zeros_like(outcomes.gold)
        given[:, : outcomes.probabilities.shape[1]] = outcomes.probabilities >= least
        answered, correct = given.any(axis=1), (given == outcomes.gold).all(axis=1)
    else:
        answered, correct = outcomes.confidence >= least, outcomes.correct
    return {
        "min_probability": least,
        "coverage": _mean(answered),
        "covered_accuracy": _mean(correct[answered]),
    }


def confusion_counts(outcomes: Outcomes) -> Counter[tuple[int, int]]:
    """Errors by right and given label. For multi-label data: one missed, with one wrongly given beside it."""
    gold, predicted = outcomes.gold, outcomes.predicted
    if outcomes.multi_label:
        matrix = (gold & ~predicted).T.astype(np.float64) @ (predicted & ~gold)
        return Counter(
            {(row, column): int(matrix[row, column]) for row, column in np.argwhere(matrix).tolist()}
        )
    wrong = gold != predicted
    return Counter(zip(gold[wrong].tolist(), predicted[wrong].tolist(), strict=True))


def _confusions(outcomes: Outcomes) -> list[dict[str, Any]]:
    ranked = sorted(confusion_counts(outcomes).items(), key=lambda item: (-item[1], item[0]))
    return [
        {"label": str(outcomes.labels[wanted]), "predicted": str(outcomes.labels[given]), "count": count}
        for (wanted, given), count in ranked[:_MOST_CONFUSIONS]
    ]
