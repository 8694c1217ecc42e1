"""All that `evaluate` does, for the command line and for Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from textmaxent.analysis.data_checks import check_scorable
from textmaxent.analysis.metrics import compute_metrics
from textmaxent.analysis.predictions import Predictions, predict_labelled
from textmaxent.analysis.significance import LEVEL, PrimaryMetric, difference, primary_metric
from textmaxent.analysis.summary import setup_summary
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.files import check_writable
from textmaxent.model.model import Model


@dataclass(frozen=True)
class Page:
    path: str | os.PathLike[str]
    title: str


def evaluate(
    model: Model,
    examples: Examples,
    *,
    origin: Mapping[str, Any] | None = None,
    other: tuple[Model, Examples] | None = None,
    page: Page | None = None,
    beam: int | None = None,
    strict: bool = False,
    top_k: int | None = None,
    min_probability: float | None = None,
) -> dict[str, Any]:
    """`origin` is that of the examples' reader, if they had one.

    `other` is a model to compare with, and the same examples under its own columns.
    """
    if page is not None:
        check_writable(page.path)
    check_scorable(model.labels, examples)
    predictions = predict_labelled(model, examples, beam, spans=True)
    scores = setup_summary(model.record.template, origin)
    scores |= compute_metrics(predictions, top_k=top_k, min_probability=min_probability, strict=strict)
    if other is not None:
        theirs = predict_labelled(*other, beam)
        _check_same_gold(predictions, theirs)
        scores["comparison"] = _comparison(
            primary_metric(predictions, strict), primary_metric(theirs, strict)
        )
        scores["comparison"]["other_template"] = other[0].record.template
    if page is not None:
        from textmaxent.analysis.report import write_report

        write_report(page.path, page.title, model, examples, predictions, scores, beam)
    return scores


def check_comparable(model: Model, other: Model) -> None:
    def kind(one: Model) -> str:
        if one.layout.task == "tag":
            return "a tagger"
        return "a multi-label classifier" if one.multi_label else "a classifier"

    if kind(model) != kind(other):
        raise TextmaxentError(f"Cannot compare {kind(model)} with {kind(other)}.")


def _check_same_gold(ours: Predictions, theirs: Predictions) -> None:
    def gold_labels(predictions: Predictions) -> list[Any]:
        names = list(map(str, predictions.labels))
        if predictions.multi_label:
            return [{names[number] for number in row.nonzero()[0]} for row in predictions.gold]
        return [names[number] for number in predictions.scorable.gold.tolist()]

    if gold_labels(ours) != gold_labels(theirs):
        raise TextmaxentError(
            "The two models read different label columns of this data, so their scores cannot be compared. "
            "Name one column for both, with --label-column."
        )


def _comparison(ours: PrimaryMetric, theirs: PrimaryMetric) -> dict[str, Any]:
    if ours.name != theirs.name:
        raise TextmaxentError("Only one of the two models tags spans, so their scores cannot be compared.")
    scores = {"metric": ours.name, "level": LEVEL, "score": ours.score, "other_score": theirs.score}
    return scores | difference(ours, theirs)
