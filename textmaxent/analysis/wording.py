"""What the terminal and the pages both show: scores and records as named rows, and highlights."""

from collections.abc import Mapping, Sequence
from typing import Any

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
    "span_mode": "span scoring",
    "span_scheme": "span scheme",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "ece": "calibration error",
    "top_k_accuracy": "top-{top_k} accuracy",
    "coverage": "coverage at {min_probability:g}",
    "covered_accuracy": "accuracy where covered",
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
    "early": "stopped early on the dev data",
    "interrupted": "interrupted, not converged",
}


def score_name(key: str) -> str:
    return _SCORES.get(key, key)


def with_shares(tokens: Sequence[Any]) -> list[tuple[Any, float]]:
    """Each token of an explanation with how strongly to highlight it, from −1 to 1."""
    strongest = max((abs(token.lead) for token in tokens), default=0) or 1
    return [(token, token.lead / strongest) for token in tokens]


def setup_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The template and, for data that came from a table, its columns and split."""
    rows = [("template", summary["template"] or _UNNAMED)]
    for key, name in _COLUMNS.items():
        if given := summary.get(key):
            names = [given] if isinstance(given, str) else given
            rows.append((name + "s" * (len(names) > 1), ", ".join(names)))
    if len(rows) > 1:
        rows.append(("split", summary["split"] or "none, so all the data"))
    splits = ((f"{role} split", summary.get(f"{role}_split")) for role in ("dev", "replay"))
    return rows + [(name, split) for name, split in splits if split]


def score_rows(scores: Mapping[str, Any]) -> list[tuple[str, Any]]:
    reach = scores["interval"]
    bounds = f"{reach['level']:.0%} interval {reach['low']:.4f} to {reach['high']:.4f}"
    shown = {**scores, reach["metric"]: f"{scores[reach['metric']]:.4f} ({bounds})"}
    return [(name.format_map(scores), shown[key]) for key, name in _SCORES.items() if key in scores]


def comparison_rows(comparison: Mapping[str, Any]) -> list[tuple[str, Any]]:
    name = score_name(comparison["metric"])
    bounds = f"{comparison['level']:.0%} interval {comparison['low']:+.4f} to {comparison['high']:+.4f}"
    is_clear = comparison["p_value"] < 1 - comparison["level"]
    better = f"{'this' if comparison['difference'] > 0 else 'the other'} model is better"
    return [
        ("template of the other", comparison["other_template"] or _UNNAMED),
        (f"{name} of this model", comparison["score"]),
        (f"{name} of the other", comparison["other_score"]),
        ("difference", f"{comparison['difference']:+.4f} ({bounds})"),
        ("p-value", f"{comparison['p_value']:.4f}: {better if is_clear else 'this could be chance'}"),
    ]


def summary_rows(summary: Mapping[str, Any]) -> list[tuple[str, Any]]:
    variance = "" if summary["variance"] is None else f", variance {summary['variance']:g}"
    rows = [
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
    return rows
