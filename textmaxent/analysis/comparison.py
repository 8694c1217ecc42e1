"""What changed from another model to this one: the score, each label's, and the answers themselves.

An answer is broken if the other model had it right and this one has it wrong, and mended the other way round.
It is an example's label, a token's tag, or the span type (or none) of a stretch of tokens.
A multi-label example is broken or mended by any one of its labels, so it can be both.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from textmaxent.analysis.metrics import label_scores, type_scores
from textmaxent.analysis.predictions import Evaluated, Predictions, sentence_spans
from textmaxent.analysis.significance import LEVEL, difference, primary_metric
from textmaxent.base.errors import TextmaxentError
from textmaxent.model.model import Model
from textmaxent.sequence.spans import UNNAMED, Span

_TOKENS_AROUND = 8


class _Change(NamedTuple):
    event: int
    length: int
    """In tokens, for a tagger."""
    label: Any
    wrong: Any
    right: Any
    """Of the model that did better. Only a multi-label one's can differ from `label`."""
    sureness: float
    """Of the model that erred."""


def check_comparable(model: Model, other: Model) -> None:
    def kind(one: Model) -> str:
        if one.layout.task == "tag":
            return "a tagger"
        return "a multi-label classifier" if one.multi_label else "a classifier"

    if kind(model) != kind(other):
        raise TextmaxentError(f"Cannot compare {kind(model)} with {kind(other)}.")


def compare_scores(ours: Predictions, theirs: Predictions, strict: bool) -> dict[str, Any]:
    if _gold_labels(ours) != _gold_labels(theirs):
        raise TextmaxentError(
            "The two models read different label columns of this data, so their scores cannot be compared. "
            "Name one column for both, with --label-column."
        )
    own, other = primary_metric(ours, strict), primary_metric(theirs, strict)
    if own.name != other.name:
        raise TextmaxentError("Only one of the two models tags spans, so their scores cannot be compared.")
    scores = {"metric": own.name, "level": LEVEL, "score": own.score, "other_score": other.score}
    return scores | difference(own, other)


def compare_answers(evaluated: Evaluated, theirs: Predictions, strict: bool) -> dict[str, Any]:
    """The labels that lost most come first, and so do the errors of which their model was surest."""
    ours, model, examples = evaluated.predictions, evaluated.model, evaluated.examples

    @lru_cache(maxsize=1)
    def tokens(row: int) -> list[str]:
        return list(model.table_maker.tokens_as_given(examples.inputs[model.layout.texts[0]][row]))

    def described(change: _Change, predicted: Any, other_predicted: Any) -> dict[str, Any]:
        row, token = ours.position(change.event)
        if token is None:
            cells = (examples.inputs[name][row] for name in model.layout.inputs)
            texts = (cell if isinstance(cell, str) else " ".join(map(str, cell)) for cell in cells)
            shown: dict[str, Any] = {"text": " | ".join(texts)}
        else:
            shown = _in_context(tokens(row), token, token + change.length)
        answers = {"label": change.label, "predicted": predicted, "other_predicted": other_predicted}
        return {"row": row, "place": evaluated.where(row, token), **shown, **answers}

    def ranked(found: Iterator[tuple[float, dict[str, Any]]]) -> list[dict[str, Any]]:
        return [row for _, row in sorted(found, key=lambda pair: -pair[0])]

    broken, mended = _worse_answers(ours, theirs, strict), _worse_answers(theirs, ours, strict)
    return {
        "label_changes": _label_changes(ours, theirs, strict),
        "broken": ranked((one.sureness, described(one, one.wrong, one.right)) for one in broken),
        "mended": ranked((one.sureness, described(one, one.right, one.wrong)) for one in mended),
    }


def _gold_labels(predictions: Predictions) -> list[Any]:
    names = list(map(str, predictions.labels))
    if predictions.multi_label:
        return [{names[number] for number in row.nonzero()[0]} for row in predictions.gold]
    return [names[number] for number in predictions.scorable.gold.tolist()]


def _label_changes(ours: Predictions, theirs: Predictions, strict: bool) -> dict[str, dict[str, Any]]:
    """For span tags, those of the spans' types."""

    def by_label(predictions: Predictions) -> dict[str, dict[str, Any]]:
        sentences = sentence_spans(predictions, strict)
        return label_scores(predictions.scorable) if sentences is None else type_scores(sentences)

    own, other, absent = by_label(ours), by_label(theirs), {"f1": 0.0, "support": 0}
    changes = {}
    for label in sorted(own | other):
        now, before = own.get(label, absent), other.get(label, absent)
        changes[label] = {
            "f1": now["f1"],
            "other_f1": before["f1"],
            "difference": now["f1"] - before["f1"],
            "support": now["support"],
        }
    return dict(sorted(changes.items(), key=lambda item: item[1]["difference"]))


def _worse_answers(worse: Predictions, better: Predictions, strict: bool) -> Iterator[_Change]:
    """Those that the first has wrong and the second right, in the data's order."""
    if worse.multi_label:
        yield from _worse_label_sets(worse, better)
        return
    confidence = worse.confidence
    spans, other_spans = sentence_spans(worse, strict), sentence_spans(better, strict)
    if spans is None or other_spans is None:
        for event in np.flatnonzero(~worse.correct & better.correct).tolist():
            (label,), (wrong,) = worse.names(worse.gold, event), worse.names(worse.predicted, event)
            yield _Change(event, 1, label, wrong, label, float(confidence[event]))
        return
    for first, (gold, found), (_, other) in zip(worse.bounds[:-1].tolist(), spans, other_spans, strict=True):
        wanted, given, rival = map(_types_by_stretch, (gold, found, other))
        for start, end in sorted(wanted | given):
            if (kind := wanted.get((start, end))) == rival.get((start, end)) != given.get((start, end)):
                sureness = float(confidence[first + start : first + end].min())
                yield _Change(first + start, end - start, kind, given.get((start, end)), kind, sureness)


def _worse_label_sets(worse: Predictions, better: Predictions) -> Iterator[_Change]:
    """The two may have different labels, so these go by name."""
    numbers = {str(label): number for number, label in enumerate(worse.labels)}
    for event in np.flatnonzero(~worse.correct).tolist():
        gold, given = worse.names(worse.gold, event), worse.names(worse.predicted, event)
        rival = better.names(better.predicted, event)
        if at_fault := (set(gold) ^ set(given)) - (set(gold) ^ set(rival)):
            shares = np.pad(worse.probabilities[event], (0, len(numbers) - worse.probabilities.shape[1]))
            sureness = max(abs(shares[numbers[name]] - (name in gold)) for name in at_fault)
            yield _Change(event, 1, gold, given, rival, float(sureness))


def _types_by_stretch(spans: set[Span]) -> dict[tuple[int, int], str]:
    return {(span.start, span.end): span.kind or UNNAMED for span in spans}


def _in_context(tokens: list[str], start: int, end: int) -> dict[str, Any]:
    words = " ".join(tokens[start:end])
    before, after = tokens[max(start - _TOKENS_AROUND, 0) : start], tokens[end : end + _TOKENS_AROUND]
    before, after = ["…"] * (len(before) < start) + before, after + ["…"] * (end + len(after) < len(tokens))
    return {"start": start, "end": end, "words": words, "text": " ".join([*before, f"[{words}]", *after])}
