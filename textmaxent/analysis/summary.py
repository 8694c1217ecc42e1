"""A model's training record, and what a run read, as plain data."""

from collections.abc import Mapping
from typing import Any

from textmaxent.model.bundle import Model


def setup_summary(template: str | None, origin: Mapping[str, Any] | None) -> dict[str, Any]:
    """`origin` is the reader's. Plain lists have none."""
    no_table: dict[str, Any] = {
        "split": None,
        "text_columns": [],
        "other_columns": [],
        "label_column": None,
        "weight_column": None,
    }
    return {"template": template, **(origin or no_table)}


def training_summary(model: Model) -> dict[str, Any]:
    """The object that `train --json` prints."""
    record = model.record
    return {
        "template": record.template,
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
        "held_out": record.held_out and record.held_out.model_dump(mode="json"),
    } | ({"recall_bias": model.decision.recall_bias} if model.decision.recall_bias else {})
