"""Summaries of a run: as plain data for `--json`, and as named rows for the terminal and the report."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from textmaxent.base.errors import listing

if TYPE_CHECKING:
    from textmaxent.model.model import Model

_SCORES = {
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
    "covered_accuracy": "accuracy where covered",
    "out_of_scope": "examples out of scope",
    "out_of_scope_rejected": "share of those rejected",
    "accuracy_with_rejection": "accuracy, crediting rejection",
    "kept_precision": "precision at {threshold}",
    "kept_recall": "recall at {threshold}",
    "kept_f1": "F1 at {threshold}",
    "kept_span_precision": "span precision at {threshold}",
    "kept_span_recall": "span recall at {threshold}",
    "kept_span_f1": "span F1 at {threshold}",
}
_COLUMNS = {
    "text_columns": "text column",
    "other_columns": "other column",
    "label_column": "target column",
    "weight_column": "weight column",
}
_UNNAMED = "unnamed, kept in the model"
_ENDINGS = {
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
_LONGEST_TEXT = 200


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def setup_summary(
    template: str | None, origin: Mapping[str, Any] | None, unread: Sequence[str] | None = None
) -> dict[str, Any]:
    """`origin` is the reader's; plain lists have none. Training data also has its `unread` texts."""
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
    """The object that `train --json` prints."""
    record, source = model.record, model.extractor.source
    return {
        "template": record.template,
        "encoder": source
        and {
            **source.record.model_dump(include={"name", "revision", "checksum"}),
            "emphasis": record.settings.encoder_emphasis or 1.0,
        },
        "task": model.layout.task,
        "examples": record.examples,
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
    } | ({"recall_bias": model.decision.recall_bias} if model.decision.recall_bias else {})


def _label_thresholds(model: "Model") -> dict[str, float] | None:
    """What `min_precision` chose for each label, or for each type of span."""
    from textmaxent.training.precision import answer_kinds

    if model.decision.min_probability is None:
        return None
    names, kinds = answer_kinds(model.labels, are_tags=model.layout.task == "tag")
    by_kind = dict(zip(kinds.tolist(), model.decision.label_thresholds(len(kinds)).tolist(), strict=True))
    return {name: by_kind[number] for number, name in enumerate(names)}


def score_name(key: str) -> str:
    return _SCORES.get(key, key)


def setup_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The template and, for data that came from a table, its columns and split."""
    rows = [("template", summary["template"] or _UNNAMED)]
    for key, name in _COLUMNS.items():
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
    return f"to read it too, give --text-column {shlex.quote(','.join([*read, *unread]))}"


def score_rows(scores: Mapping[str, Any]) -> list[tuple[str, Any]]:
    interval = scores["interval"]
    bounds = f"{interval['level']:.0%} interval {interval['low']:.4f} to {interval['high']:.4f}"
    shown = {**scores, interval["metric"]: f"{scores[interval['metric']]:.4f} ({bounds})"}
    if "min_probability" in scores:
        own = [row["threshold"] for row in scores.get("kept_per_label", {}).values()]
        shown["threshold"] = _threshold_range(own or [scores["min_probability"]])
    rows = [("judged on", _JUDGED_ON[scores["judged_on"]])] if scores.get("judged_on") in _JUDGED_ON else []
    for key in filter(scores.__contains__, _SCORES):
        rows.append((_SCORES[key].format_map(shown), shown[key]))
        # A joint tagger's columns stand under each score that they have too.
        columns = scores.get("per_column", {}).items()
        rows += [(f"  of {column}", own[key]) for column, own in columns if key in own]
    return rows


def comparison_rows(comparison: Mapping[str, Any]) -> list[tuple[str, Any]]:
    name = score_name(comparison["metric"])
    bounds = f"{comparison['level']:.0%} interval {comparison['low']:+.4f} to {comparison['high']:+.4f}"
    is_clear = comparison["p_value"] < 1 - comparison["level"]
    better = f"{'this' if comparison['difference'] > 0 else 'the other'} model is better"
    return [
        ("this model", comparison["name"]),
        ("the other", comparison["other_name"]),
        ("template of the other", comparison["other_template"] or _UNNAMED),
        (f"{name} of this model", comparison["score"]),
        (f"{name} of the other", comparison["other_score"]),
        ("difference", f"{comparison['difference']:+.4f} ({bounds})"),
        ("p-value", f"{comparison['p_value']:.4f}: {better if is_clear else 'this could be chance'}"),
        ("answers", f"{len(comparison['broken']):,} broken, {len(comparison['mended']):,} mended"),
    ]


def label_change_table(comparison: Mapping[str, Any]) -> Table:
    heading = "span type" if comparison["metric"] == "span_f1" else "label"
    rows = [(label, *change.values()) for label, change in comparison["label_changes"].items()]
    return Table((heading, "F1", "F1 of the other", "difference", "support"), rows)


def changed_answer_table(comparison: Mapping[str, Any], kind: str, most: int) -> Table:
    """`kind` is "broken" or "mended"."""
    rows = [
        (
            row["place"],
            *(answer_text(row[key]) for key in ("label", "predicted", "other_predicted")),
            shortened(row["text"]),
        )
        for row in comparison[kind][:most]
    ]
    return Table(("place", "label", "this model", "the other", "text"), rows)


def precision_table(curve: Sequence[Mapping[str, float]]) -> Table:
    return Table(("threshold", "precision", "coverage", "recall"), [tuple(row.values()) for row in curve])


def kept_table(scores: Mapping[str, Any]) -> Table:
    """Each label's precision at its threshold, on the data that was scored."""
    rows = [
        (name, str(own["threshold"]), own["answers"], own["precision"])
        for name, own in scores.get("kept_per_label", {}).items()
    ]
    return Table(
        ("span type" if "per_type" in scores else "label", "threshold", "answers", "precision"), rows
    )


def assurance_table(summary: Mapping[str, Any]) -> Table:
    """Each label's precision at its threshold, on the data that the thresholds were chosen on."""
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
    """A label, a list of them, or None where there is no span."""
    if answer is None:
        return "no span"
    return answer if isinstance(answer, str) else ", ".join(answer) or "no label"


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def unseen_fate(scores: Mapping[str, Any]) -> str:
    if "out_of_scope" in scores:
        return "their examples are out of scope, and right only where rejected"
    return "they count as errors"


def summary_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    variance = "" if summary["variance"] is None else f", variance {summary['variance']:g}"
    rows: list[tuple[str, Any]] = []
    if encoder := summary["encoder"]:
        name = f"{encoder['name']} {encoder['revision'][:12]}".strip()
        rows.append(("encoder", f"{name}, emphasis {encoder['emphasis']:g}"))
    rows += [
        ("examples", summary["examples"]),
        ("labels", summary["labels"]),
        ("predicates", summary["predicates"]),
        ("features", f"{summary['features']:,} kept of {summary['trained_features']:,}"),
        ("prior", f"{summary['prior']}{variance}"),
        (
            "solver",
            f"{summary['solver']}, {summary['iterations']} iterations, {_ENDINGS[summary['stop_reason']]}",
        ),
        ("objective", summary["objective"]),
    ]
    if "recall_bias" in summary:
        rows.append(("recall bias", f"{summary['recall_bias']:g}"))
    if held := summary["held_out"]:
        origin = "dev" if held["source"] == "dev" else "held-out"
        rows.append(
            (
                f"{origin} {score_name(held['metric'])}",
                f"{held['score']:.4f} on {held['examples']:,} examples",
            )
        )
        if picks := held.get("random_picks"):
            why = f"{picks:,} random picks of suggest, which are preferred to the other rows"
            rows.append(("held out", why))
    return rows + _threshold_rows(summary)


def _threshold_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    if summary["min_probability"] is None:
        return []
    threshold = _threshold_range(summary["label_thresholds"].values())
    wanted, found = (
        f"a precision of {summary['min_precision']}",
        (summary["held_out"] or {}).get("at_threshold"),
    )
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
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:,.4f}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
