"""Summaries of training and evaluation, which the terminal and the HTML report share.

A `*_summary` function returns plain data for `--json`. A `*_rows` or `*_table` function turns such data into
rows for people to read. Commands import this file at start-up, so its own imports must be light.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from textmaxent.base.errors import flag, listing

if TYPE_CHECKING:
    from textmaxent.model.model import Model

# The scores that are shown, in order, with their names.
_SCORE_NAMES = {
    "examples": "examples",
    "tokens": "tokens",
    "accuracy": "accuracy",
    "sentence_accuracy": "sentence accuracy",
    "known_accuracy": "known-word accuracy",
    "unknown_accuracy": "unknown-word accuracy",
    "span_precision": "span precision",
    "span_recall": "span recall",
    "span_f1": "span F1",
    "unscored_spans": "spans not scored",
    "span_mode": "span scoring",
    "span_scheme": "span scheme",
    "attribute_f1": "attribute F1",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "ece": "calibration error",
    "span_ece": "span calibration error",
    "top_k_accuracy": "top-{top_k} accuracy",
    "coverage": "coverage at {threshold}",
    "covered_accuracy": "accuracy when it answers",
    "out_of_scope": "examples out of scope",
    "out_of_scope_rejected": "share of those rejected",
    "accuracy_with_rejection": "accuracy with rejection",
    "kept_precision": "precision at {threshold}",
    "kept_recall": "recall at {threshold}",
    "kept_f1": "F1 at {threshold}",
    "kept_span_precision": "span precision at {threshold}",
    "kept_span_recall": "span recall at {threshold}",
    "kept_span_f1": "span F1 at {threshold}",
}
_COLUMN_NAMES = {
    "text_columns": "text column",
    "other_columns": "other column",
    "label_column": "target column",
    "weight_column": "weight column",
}
_UNNAMED = "unnamed, kept in the model"
_STOP_REASONS = {
    "converged": "converged",
    "max_iter": "ran out of iterations",
    "stalled": "stalled, not converged",
    "early": "stopped early on the dev data",
    "interrupted": "interrupted, not converged",
}
_JUDGED_ON = {
    "random": "the rows that suggest picked at random",
    "random_and_unmarked": "all rows but those that a model picked",
}
_EXTRAS = {"descriptions": "label descriptions", "guessed": "texts with guessed labels"}
_MAX_TEXT_LENGTH = 200


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def setup_summary(
    template: str | None, origin: Mapping[str, Any] | None, unread: Sequence[str] | None = None
) -> dict[str, Any]:
    """Return the template, and the split and the columns that were read.

    `origin` comes from the reader of a table, and is None for plain lists. `unread` names any text columns
    that training left out.
    """
    no_table: dict[str, Any] = {
        "split": None,
        "text_columns": [],
        "other_columns": [],
        "label_column": None,
        "weight_column": None,
    }
    return {
        "template": template,
        **(origin or no_table),
        **({} if unread is None else {"unread_text_columns": unread}),
    }


def training_summary(model: "Model") -> dict[str, Any]:
    """Return the object that `train --json` prints."""
    from textmaxent.features.rules import view_entries

    record, source = model.record, model.extractor.encoder
    return {
        "template": record.template,
        "encoder": source
        and {
            **source.record.model_dump(include={"name", "revision", "checksum"}),
            "emphasis": record.settings.encoder_emphasis or 1.0,
            "views": [name for name in view_entries(2) if name in model.plan.entries],
        },
        "task": model.schema.task,
        "tokeniser": _describe_tokeniser(model),
        "examples": record.examples,
        "descriptions": record.descriptions,
        "guessed": record.guessed,
        "events": record.events,
        "labels": len(model.labels),
        "predicates": sum(record.predicates.values()),
        "features": len(model.weights.values),
        "trained_features": record.trained_features,
        "pruned_below": record.pruned_below,
        "solver": record.settings.solver,
        "prior": record.settings.prior,
        "variance": record.settings.variance,
        "objective": record.objective_history[-1],
        "iterations": len(record.objective_history),
        "converged": record.converged,
        "stop_reason": record.stop_reason,
        "temperature": model.decision.temperature,
        "min_precision": record.settings.min_precision,
        "min_probability": model.decision.min_probability,
        "label_thresholds": _label_thresholds(model),
        "held_out": record.held_out and record.held_out.model_dump(mode="json"),
    } | {key: value for key in ("recall_bias", "cutoffs") if (value := getattr(model.decision, key))}


def _describe_tokeniser(model: "Model") -> str:
    template = model.plan.template
    if "segmenter" in model.helpers:
        return "learnt" + ", with multiword tokens" * ("expander" in model.helpers)
    return ", ".join(
        filter(None, ("spaCy", template.pipeline or template.language or "en", template.segmenter))
    )


def _label_thresholds(model: "Model") -> dict[str, float] | None:
    """Return the threshold that `min_precision` chose for each label, or for each type of span."""
    from textmaxent.training.precision import threshold_groups

    if model.decision.min_probability is None:
        return None
    names, kinds = threshold_groups(model.labels, are_tags=model.schema.task == "tag")
    by_kind = dict(zip(kinds.tolist(), model.decision.label_thresholds(len(kinds)).tolist(), strict=True))
    return {name: by_kind[number] for number, name in enumerate(names)}


def score_name(key: str) -> str:
    return f"F1 of {key.removeprefix('f1:')}" if key.startswith("f1:") else _SCORE_NAMES.get(key, key)


def setup_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Show the template and, for data that came from a table, its columns and its split."""
    rows = [("template", summary["template"] or _UNNAMED)]
    for key, name in _COLUMN_NAMES.items():
        if given := summary.get(key):
            names = [given] if isinstance(given, str) else given
            rows.append((name + "s" * (len(names) > 1), ", ".join(names)))
    if unread := summary.get("unread_text_columns"):
        rows.append(
            ("text not read", f"{', '.join(unread)}; {unread_advice(summary['text_columns'], unread)}")
        )
    if len(rows) > 1:
        rows.append(("split", summary["split"] or "none, so all the data"))
    splits = ((f"{role} split", summary.get(f"{role}_split")) for role in ("dev", "replay"))
    return rows + [(name, split) for name, split in splits if split]


def unread_advice(read: Sequence[str], unread: Sequence[str]) -> str:
    return f"to read it too, give {flag('text-column', *read, *unread)}"


def score_rows(scores: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Show the overall scores of `evaluate` or of cross-validation."""
    interval = scores["interval"]
    bounds = f"{interval['level']:.0%} interval {interval['low']:.4f} to {interval['high']:.4f}"
    metric = interval["metric"]
    shown = {**scores, metric: f"{cell_text(scores[metric])} ({bounds})"}
    if "min_probability" in scores:
        own = [row["threshold"] for row in scores.get("kept_per_label", {}).values()]
        shown["threshold"] = _threshold_range(own or [scores["min_probability"]])
    rows = [("judged on", _JUDGED_ON[scores["judged_on"]])] if scores.get("judged_on") in _JUDGED_ON else []
    for key in filter(scores.__contains__, _SCORE_NAMES):
        rows.append((_SCORE_NAMES[key].format_map(shown), shown[key]))
        # A joint tagger also has some scores for each of its columns.
        columns = scores.get("per_column", {}).items()
        rows += [(f"  of {column}", own[key]) for column, own in columns if key in own]
    rows += [] if metric in _SCORE_NAMES else [(score_name(metric), shown[metric])]
    if "raw_text" not in scores:
        return rows
    from_raw_text = [(f"  {name}", score) for name, score in scores["raw_text"].items()]
    return [("scored on", "gold tokens"), *rows, ("scored from raw text", "CoNLL 2018 F1"), *from_raw_text]


def comparison_rows(comparison: Mapping[str, Any]) -> list[tuple[str, Any]]:
    name = score_name(comparison["metric"])
    bounds = f"{comparison['level']:.0%} interval {comparison['low']:+.4f} to {comparison['high']:+.4f}"
    is_clear = comparison["p_value"] < 1 - comparison["level"]
    is_better = (comparison["difference"] > 0) != (comparison["metric"] == "log_loss")
    better = f"{'this' if is_better else 'the other'} model is better"
    return [
        ("this model", comparison["name"]),
        ("the other", comparison["other_name"]),
        ("template of the other", comparison["other_template"] or _UNNAMED),
        (f"{name} of this model", comparison["score"]),
        (f"{name} of the other", comparison["other_score"]),
        ("difference", f"{comparison['difference']:+.4f} ({bounds})"),
        ("p-value", f"{comparison['p_value']:.4f}: {better if is_clear else 'this could be chance'}"),
        ("answers", f"{len(comparison['broken']):,} broken, {len(comparison['mended']):,} fixed"),
    ]


def label_change_table(comparison: Mapping[str, Any]) -> Table:
    heading = "span type" if comparison["tags_spans"] else "label"
    rows = [(label, *change.values()) for label, change in comparison["label_changes"].items()]
    return Table((heading, "F1", "F1 of the other", "difference", "support"), rows)


def changed_answer_table(comparison: Mapping[str, Any], kind: str, max_rows: int) -> Table:
    """Show the answers that differ between two models. `kind` is their key, "broken" or "mended"."""
    rows = [
        (
            row["place"],
            *(answer_text(row[key]) for key in ("label", "predicted", "other_predicted")),
            shortened(row["text"]),
        )
        for row in comparison[kind][:max_rows]
    ]
    return Table(("place", "label", "this model", "the other", "text"), rows)


def precision_table(curve: Sequence[Mapping[str, float]]) -> Table:
    return Table(("threshold", "precision", "coverage", "recall"), [tuple(row.values()) for row in curve])


def kept_table(scores: Mapping[str, Any]) -> Table:
    """Show each label's precision at its threshold, on the data that was evaluated."""
    rows = [
        (name, str(own["threshold"]), own["answers"], own["precision"])
        for name, own in scores.get("kept_per_label", {}).items()
    ]
    return Table(
        ("span type" if "per_type" in scores else "label", "threshold", "answers", "precision"), rows
    )


def assurance_table(summary: Mapping[str, Any]) -> Table:
    """Show each label's precision at its threshold, on the held-out data that chose the thresholds."""
    found = (summary.get("held_out") or {}).get("at_threshold") or {"per_label": {}}
    rows = [
        (
            name,
            str(summary["label_thresholds"][name]),
            own["answers"],
            own["precision"],
            own["assured_precision"],
            own["reached"],
        )
        for name, own in found["per_label"].items()
    ]
    kind = "span type" if summary.get("task") == "tag" else "label"
    return Table((kind, "threshold", "answers", "precision", "at least", "assured"), rows)


def _threshold_range(thresholds: Collection[float]) -> str:
    low, high = min(thresholds), max(thresholds)
    return f"{low:.15g}" if low == high else f"{low:.15g} to {high:.15g} by label"


def answer_text(answer: str | Sequence[str] | None) -> str:
    """Show a label, a list of labels, or None, which stands for no span."""
    if answer is None:
        return "no span"
    return answer if isinstance(answer, str) else ", ".join(answer) or "no label"


def shortened(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…"


def unseen_label_effect(scores: Mapping[str, Any]) -> str:
    """Return the end of the sentence "Training never saw these labels, so …"."""
    if "out_of_scope" in scores:
        return "their examples are out of scope, and are right only if the model abstains"
    return "they count as errors"


def summary_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Show a `training_summary`."""
    variance = "" if summary["variance"] is None else f", variance {summary['variance']:g}"
    stop_reason = _STOP_REASONS[summary["stop_reason"]]
    rows: list[tuple[str, Any]] = []
    if encoder := summary["encoder"]:
        name = f"{encoder['name']} {encoder['revision'][:12]}".strip()
        rows.append(("encoder", f"{name}, emphasis {encoder['emphasis']:g}"))
        if encoder["views"]:
            rows.append(("added views", ", ".join(encoder["views"])))
    rows += [
        ("tokeniser", summary["tokeniser"]),
        ("examples", summary["examples"]),
        *((name, summary[key]) for key, name in _EXTRAS.items() if summary[key]),
        ("labels", summary["labels"]),
        ("predicates", summary["predicates"]),
        ("features", f"{summary['features']:,} kept of {summary['trained_features']:,}"),
        ("prior", f"{summary['prior']}{variance}"),
        ("solver", f"{summary['solver']}, {summary['iterations']} iterations, {stop_reason}"),
        ("objective", summary["objective"]),
    ]
    if "recall_bias" in summary:
        rows.append(("recall bias", f"{summary['recall_bias']:g}"))
    if held := summary["held_out"]:
        origin = "dev" if held["source"] == "dev" else "held-out"
        score = f"{held['score']:.4f} on {held['examples']:,} examples"
        rows.append((f"{origin} {score_name(held['metric'])}", score))
        if summary["descriptions"] > summary["labels"] and held["source"] != "dev":
            rows.append(("held out", "only real examples, so labels that have none are not scored"))
        if picks := held.get("random_picks"):
            why = f"{picks:,} random picks of suggest, which are preferred to the other rows"
            rows.append(("held out", why))
    elif (summary["guessed"] or not summary["examples"]) and not summary.keys() & {
        "test",
        "cross_validation",
    }:
        rows.append(
            ("accuracy", f"unknown: {'too few' if summary['examples'] else 'no'} real labels to hold out")
        )
    if cutoffs := summary.get("cutoffs"):
        rows.append(("threshold", ", ".join(f"{value:g} for {label}" for label, value in cutoffs.items())))
    return rows + threshold_rows(summary)


def threshold_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    if summary["min_probability"] is None:
        return []
    threshold = _threshold_range(summary["label_thresholds"].values())
    wanted = f"a precision of {summary['min_precision']}"
    found = (summary["held_out"] or {}).get("at_threshold")
    if not found:
        return [("threshold", f"{threshold}, chosen for {wanted} before an update, and not assured since")]
    unassured = [name for name, own in found["per_label"].items() if not own["reached"]]
    return [
        ("threshold", f"{threshold}, for {wanted}{'' if found['reached'] else ', which it does not assure'}"),
        (
            "held out at threshold",
            f"precision {cell_text(found['precision'])}, coverage {found['coverage']:.4f}",
        ),
        *([("not assured for", listing(unassured, 10))] if unassured else []),
    ]


def cell_text(cell: object) -> str:
    """Format a value for a table."""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:,.4f}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
