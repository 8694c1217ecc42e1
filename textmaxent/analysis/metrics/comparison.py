"""Compares two models on the same examples: their scores, each label's F1, and single answers.

An answer is an example's label, a token's tag, or the type of a span. It is broken if the other model has it
right and this one has it wrong. The reverse is a fixed answer, which the results list under "mended".
A multi-label example can be both, since each of its labels counts.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from textmaxent.analysis.metrics.predictions import Evaluated, Predictions, sentence_spans
from textmaxent.analysis.metrics.primary import primary_metric
from textmaxent.analysis.metrics.scores import label_scores, span_type_scores
from textmaxent.analysis.metrics.significance import LEVEL, difference
from textmaxent.base.errors import TextmaxentError, flag, warn
from textmaxent.model.model import Model
from textmaxent.sequence.spans import UNNAMED, Span

_CONTEXT_TOKENS = 8

_Answer = str | list[str] | None
"""A label, the labels of a multi-label example, or None for no span."""


class _Disagreement(NamedTuple):
    """An answer that one model has wrong and the other has right."""

    event: int
    n_tokens: int
    gold: _Answer
    worse: _Answer
    better: _Answer
    """It equals `gold`, except that a multi-label answer may be wrong in other labels."""
    confidence: float
    """How sure the worse model was."""


def check_comparable(model: Model, other: Model) -> None:
    def kind(one: Model) -> str:
        if one.schema.task == "tag":
            return "a tagger"
        return "a multi-label classifier" if one.multi_label else "a classifier"

    for one in (model, other):
        one.schema.require_tags("A comparison")
    if model.schema.lemma_column:
        warn("The models are compared by their tags, and not by their lemmas.")
    if kind(model) != kind(other):
        raise TextmaxentError(f"Cannot compare {kind(model)} with {kind(other)}.")


def compare_scores(
    ours: Predictions, theirs: Predictions, metric: str | None, strict: bool
) -> dict[str, Any]:
    """Return both models' primary scores, and whether they differ by more than chance."""
    if _gold_labels(ours) != _gold_labels(theirs):
        raise TextmaxentError(
            "The two models read different label columns of this data, so their scores cannot be compared. "
            f"Name one column for both, with {flag('label-column')}."
        )
    has_spans = sentence_spans(ours) is not None
    if has_spans != (sentence_spans(theirs) is not None):
        raise TextmaxentError("Only one of the two models tags spans, so their scores cannot be compared.")
    own, other = primary_metric(ours, metric, strict), primary_metric(theirs, metric, strict)
    scores = {"metric": own.name, "level": LEVEL, "score": own.score, "other_score": other.score}
    return scores | difference(own, other) | {"tags_spans": has_spans}


def compare_answers(evaluated: Evaluated, theirs: Predictions, strict: bool) -> dict[str, Any]:
    """Return each label's change in F1, greatest loss first, and the changed answers, surest error first."""
    ours, schema, inputs = evaluated.predictions, evaluated.model.schema, evaluated.examples.inputs
    tokens_of = lru_cache(maxsize=1)(evaluated.tokens)

    def describe(found: _Disagreement, predicted: _Answer, other_predicted: _Answer) -> dict[str, Any]:
        row, token = ours.position(found.event)
        if token is None:
            cells = (inputs[name][row] for name in schema.inputs)
            texts = (cell if isinstance(cell, str) else " ".join(map(str, cell)) for cell in cells)
            quoted: dict[str, Any] = {"text": " | ".join(texts)}
        else:
            quoted = _quote_in_context(tokens_of(row), token, token + found.n_tokens)
        answers = {"label": found.gold, "predicted": predicted, "other_predicted": other_predicted}
        return {"row": row, "place": evaluated.where(row, token), **quoted, **answers}

    def surest_first(rows: Iterator[tuple[float, dict[str, Any]]]) -> list[dict[str, Any]]:
        return [row for _, row in sorted(rows, key=lambda pair: -pair[0])]

    broken, fixed = _disagreements(ours, theirs, strict), _disagreements(theirs, ours, strict)
    return {
        "label_changes": _label_changes(ours, theirs, strict),
        "broken": surest_first((one.confidence, describe(one, one.worse, one.better)) for one in broken),
        "mended": surest_first((one.confidence, describe(one, one.better, one.worse)) for one in fixed),
    }


def _gold_labels(predictions: Predictions) -> list[str] | list[set[str]]:
    names = list(map(str, predictions.labels))
    if predictions.multi_label:
        return [{names[number] for number in row.nonzero()[0]} for row in predictions.gold]
    return [names[number] for number in predictions.scorable.gold.tolist()]


def _label_changes(ours: Predictions, theirs: Predictions, strict: bool) -> dict[str, dict[str, Any]]:
    """Compare the F1 of each label or, for span tags, of each type of span."""

    def by_label(predictions: Predictions) -> dict[str, dict[str, Any]]:
        sentences = sentence_spans(predictions, strict)
        return label_scores(predictions.scorable) if sentences is None else span_type_scores(sentences)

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


def _disagreements(worse: Predictions, better: Predictions, strict: bool) -> Iterator[_Disagreement]:
    """Yield the answers that `worse` has wrong and `better` has right, in the order of the data."""
    if worse.multi_label:
        yield from _label_set_disagreements(worse, better)
        return
    spans, better_spans = sentence_spans(worse, strict), sentence_spans(better, strict)
    if spans is None or better_spans is None:
        for event in np.flatnonzero(~worse.correct & better.correct).tolist():
            (gold,), (wrong,) = (worse.label_names(one, event) for one in (worse.gold, worse.predicted))
            yield _Disagreement(event, 1, gold, wrong, gold, float(worse.confidence[event]))
        return
    for first, own, (_, other) in zip(worse.bounds[:-1].tolist(), spans, better_spans, strict=True):
        gold_types, worse_types, better_types = map(_types_by_position, (*own, other))
        for position in sorted(gold_types | worse_types):
            gold_type, worse_type = gold_types.get(position), worse_types.get(position)
            if gold_type == better_types.get(position) != worse_type:
                start, end = first + position[0], first + position[1]
                confidence = float(worse.confidence[start:end].min())
                yield _Disagreement(start, end - start, gold_type, worse_type, gold_type, confidence)


def _label_set_disagreements(worse: Predictions, better: Predictions) -> Iterator[_Disagreement]:
    """Labels are matched by name, since the two models may number them differently."""
    numbers = {str(label): number for number, label in enumerate(worse.labels)}
    for event in np.flatnonzero(~worse.correct).tolist():
        gold, predicted = worse.label_names(worse.gold, event), worse.label_names(worse.predicted, event)
        other = better.label_names(better.predicted, event)
        if own_errors := (set(gold) ^ set(predicted)) - (set(gold) ^ set(other)):
            probabilities = np.pad(worse.probabilities[event], (0, len(numbers) - worse.n_model_labels))
            confidence = max(abs(probabilities[numbers[name]] - (name in gold)) for name in own_errors)
            yield _Disagreement(event, 1, gold, predicted, other, float(confidence))


def _types_by_position(spans: set[Span]) -> dict[tuple[int, int], str]:
    return {(span.start, span.end): span.kind or UNNAMED for span in spans}


def _quote_in_context(tokens: list[str], start: int, end: int) -> dict[str, Any]:
    """Return the words from `start` to `end`, and a text such as "… saw [New York] in …"."""
    words = " ".join(tokens[start:end])
    before, after = tokens[max(start - _CONTEXT_TOKENS, 0) : start], tokens[end : end + _CONTEXT_TOKENS]
    if len(before) < start:
        before.insert(0, "…")
    if end + len(after) < len(tokens):
        after.append("…")
    return {"start": start, "end": end, "words": words, "text": " ".join([*before, f"[{words}]", *after])}
