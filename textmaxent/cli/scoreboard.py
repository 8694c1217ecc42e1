"""Scores and training summaries, as a person reads them."""

from collections.abc import Mapping
from typing import Any

from textmaxent.analysis.summary import comparison_rows, score_name, score_rows, setup_rows, summary_rows
from textmaxent.base.errors import listing, warn
from textmaxent.cli.terminal import print_table, say


def print_scores(scores: Mapping[str, Any], *, in_full: bool = True) -> None:
    print_table((), setup_rows(scores) + score_rows(scores))
    if "comparison" in scores:
        say()
        print_table((), comparison_rows(scores["comparison"]))
    if not in_full:
        return
    if "span_errors" in scores:
        say()
        counts = scores["span_errors"].items()
        print_table(("span error", "count"), [(name.replace("_", " "), count) for name, count in counts])
    for key, heading in (("per_type", "span type"), ("per_attribute", "attribute"), ("per_label", "label")):
        if scores.get(key):
            say()
            rows = [(name, *row.values()) for name, row in scores[key].items()]
            print_table((heading, "precision", "recall", "F1", "support"), rows)
    if scores["confusions"]:
        say()
        say("Commonest confusions")
        print_table(("label", "predicted", "count"), [tuple(row.values()) for row in scores["confusions"]])


def warn_of_unseen_labels(scores: Mapping[str, Any]) -> None:
    if unseen := scores["unseen_labels"]:
        counts = listing(f"{label!r} ({count:,})" for label, count in unseen.items())
        warn(f"Training never saw these labels, so they count as errors: {counts}.")


def print_training(summary: Mapping[str, Any], test_name: str | None) -> None:
    """Whichever of these the summary holds: a trained model, cross-validation, a test."""
    print_table((), setup_rows(summary) + (summary_rows(summary) if "objective" in summary else []))
    if folded := summary.get("cross_validation"):
        say()
        say(f"Cross-validation in {folded['folds']} folds")
        by_fold = " ".join(f"{score:.4f}" for score in folded["fold_scores"])
        print_table(
            (), [*score_rows(folded), (f"{score_name(folded['interval']['metric'])} by fold", by_fold)]
        )
    if "test" in summary:
        say()
        say(f"Test: {test_name}")
        print_scores(summary["test"], in_full=False)
