"""Prints scores and training summaries as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from textmaxent.analysis.summary import (
    Table,
    assurance_table,
    changed_answer_table,
    comparison_rows,
    kept_table,
    label_change_table,
    precision_table,
    score_name,
    score_rows,
    setup_rows,
    summary_rows,
    unseen_label_effect,
)
from textmaxent.base.errors import listing, warn
from textmaxent.cli.terminal import print_table, say

_MAX_CHANGED_ANSWERS = 10
_VERDICTS = {
    "rising": "More labels should help",
    "flat": "More labels of this kind will help little, so work on the features or the labels' quality",
    "unclear": "There are too few scored examples to tell whether more labels would help",
}


def format_interval(change: Mapping[str, Any]) -> str:
    """Return the confidence interval of a change in score, such as "-0.0012 to +0.0240"."""
    return f"{change['low']:+.4f} to {change['high']:+.4f}"


def word_columns(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys and the headings of the further columns that a tagger's row has."""
    return (
        {"known_accuracy": "known words", "unknown_accuracy": "unknown words"}
        if "known_accuracy" in row
        else {}
    )


def print_scores(scores: Mapping[str, Any], *, in_full: bool = True) -> None:
    """Print the main scores and, if `in_full`, the tables by label, confusions and comparisons."""
    print_table((), setup_rows(scores) + score_rows(scores))
    _print_titled("Precision at the thresholds", kept_table(scores))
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
    if scores.get("precision_coverage"):
        say()
        say("Precision against coverage")
        print_table(*precision_table(scores["precision_coverage"]))
    for comparison in scores.get("comparisons", ()):
        _print_comparison(comparison)
    if len(scores.get("comparisons", ())) > 1:
        _print_all_models(scores["comparisons"])


def print_assurance(summary: Mapping[str, Any]) -> None:
    """Print the held-out precision of each label, for a model trained with --min-precision."""
    _print_titled("Held-out precision at the thresholds", assurance_table(summary))


def _print_titled(heading: str, table: Table) -> None:
    if table.rows:
        say()
        say(heading)
        print_table(*table)


def _print_comparison(comparison: Mapping[str, Any]) -> None:
    say()
    say(f"Against {comparison['other_name']}")
    print_table((), comparison_rows(comparison))
    header, rows = label_change_table(comparison)
    if changed := [row for row in rows if comparison["label_changes"][row[0]]["difference"]]:
        say()
        print_table(header, changed)
    for kind, meaning in (("broken", "wrong here, right in"), ("mended", "right here, wrong in")):
        if count := len(comparison[kind]):
            say()
            part = (
                f"{_MAX_CHANGED_ANSWERS} of {count:,}; --json lists all"
                if count > _MAX_CHANGED_ANSWERS
                else f"{count}"
            )
            say(f"{kind.capitalize()}: {meaning} {comparison['other_name']} ({part})")
            print_table(*changed_answer_table(comparison, kind, _MAX_CHANGED_ANSWERS))


def _print_all_models(comparisons: Sequence[Mapping[str, Any]]) -> None:
    first = comparisons[0]
    rows = [(first["name"], first["score"], None, None, None, None)] + [
        (
            one["other_name"],
            one["other_score"],
            one["difference"],
            one["p_value"],
            len(one["broken"]),
            len(one["mended"]),
        )
        for one in comparisons
    ]
    say()
    lead = f"{first['name']} minus it"
    print_table(("model", score_name(first["metric"]), lead, "p-value", "broken", "fixed"), rows)


def warn_of_unseen_labels(scores: Mapping[str, Any]) -> None:
    if unseen := scores["unseen_labels"]:
        counts = listing(f"{label!r} ({count:,})" for label, count in unseen.items())
        warn(f"Training never saw these labels, so {unseen_label_effect(scores)}: {counts}.")


def print_training(summary: Mapping[str, Any], test_name: str | None) -> None:
    """Print the parts that the summary has: the trained model, cross-validation, learning curve and test."""
    print_table((), setup_rows(summary) + (summary_rows(summary) if "objective" in summary else []))
    print_assurance(summary)
    if validation := summary.get("cross_validation"):
        say()
        say(f"Cross-validation in {validation['folds']} folds")
        by_fold = " ".join(f"{score:.4f}" for score in validation["fold_scores"])
        print_table(
            (),
            [*score_rows(validation), (f"{score_name(validation['interval']['metric'])} by fold", by_fold)],
        )
        _print_titled("Precision at the thresholds", kept_table(validation))
    if "learning_curve" in summary:
        _print_curve(summary["learning_curve"])
    if "test" in summary:
        say()
        say(f"Test: {test_name}")
        print_scores(summary["test"], in_full=False)


def _print_curve(curve: Mapping[str, Any]) -> None:
    name, level, gain = score_name(curve["metric"]), f"{curve['level']:.0%} interval", curve["last_doubling"]
    say()
    say(f"Learning curve, scored on {curve['examples']:,} {'held-out' if curve['folds'] else 'dev'} examples")
    words = word_columns(curve["points"][0])
    print_table(
        ("trained on", name, level, *words.values()),
        [
            (one["examples"], one["score"], f"{one['low']:.4f} to {one['high']:.4f}", *map(one.get, words))
            for one in curve["points"]
        ],
    )
    say()
    say(f"The last doubling changed {name} by {gain['difference']:+.4f} ({level} {format_interval(gain)}).")
    say(f"{_VERDICTS[curve['verdict']]}.")
