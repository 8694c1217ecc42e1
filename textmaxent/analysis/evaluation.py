"""All that `evaluate` does, for the command line and for Python."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from textmaxent.analysis.abstaining import Thresholds
from textmaxent.analysis.comparison import compare_answers, compare_scores
from textmaxent.analysis.data_checks import check_scorable
from textmaxent.analysis.metrics import compute_metrics
from textmaxent.analysis.predictions import Evaluated, predict_labelled
from textmaxent.analysis.report import Page, write_report
from textmaxent.analysis.summary import setup_summary
from textmaxent.base.examples import Examples
from textmaxent.base.files import check_writable
from textmaxent.base.progress import counting
from textmaxent.model.model import Model


class Rival(NamedTuple):
    """A model to compare with."""

    name: str
    model: Model
    examples: Examples
    """The same ones, under its own columns."""


def evaluate(
    model: Model,
    examples: Examples,
    *,
    origin: Mapping[str, Any] | None = None,
    name: str = "this model",
    rivals: Sequence[Rival] = (),
    page: Page | None = None,
    beam: int | None = None,
    strict: bool = False,
    top_k: int | None = None,
    min_probability: float | None = None,
) -> dict[str, Any]:
    """`origin` is that of the examples' reader, if they had one."""
    if page is not None:
        check_writable(page.path)
    has_threshold = model.decision.threshold(min_probability) is not None
    abstains = has_threshold and model.decision.label_thresholds(len(model.labels), min_probability).any()
    if not abstains or model.layout.task == "tag":  # Else other labels are there to be rejected.
        check_scorable(model.labels, examples)
    predictions = predict_labelled(model, examples, beam, spans=True)
    evaluated = Evaluated(model, examples.placed(), predictions)
    scores = setup_summary(model.record.template, origin)
    scores |= compute_metrics(
        predictions,
        top_k=top_k,
        thresholds=Thresholds.of(
            [(model.labels, model.decision, len(predictions.gold))], predictions, min_probability
        ),
        strict=strict,
        parts=model.layout.label_parts,
    )
    with counting("comparing models", len(rivals)) as report:
        for done, rival in enumerate(rivals):
            report(done)
            theirs = predict_labelled(rival.model, rival.examples, beam)
            found = compare_scores(predictions, theirs, strict) | {
                "other_template": rival.model.record.template
            }
            scores.setdefault("comparison", found)
            names = {"name": name, "other_name": rival.name}
            scores.setdefault("comparisons", []).append(
                names | found | compare_answers(evaluated, theirs, strict)
            )
    if page is not None:
        write_report(page, scores, evaluated, beam=beam)
    return scores
