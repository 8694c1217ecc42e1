"""`audit` and `suggest`: which labels to check, and which texts to label next."""

from typing import Any

from textmaxent.analysis import audit as auditing
from textmaxent.analysis import suggestion
from textmaxent.analysis.data_checks import warn_of_data_faults
from textmaxent.analysis.worklists import audit_entries, labelled_places, pick_entries
from textmaxent.base.examples import Examples
from textmaxent.data.source import Rows, Source
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.experiments import check_estimator


def audit(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    n: int | None = None,
    folds: int = 5,
) -> dict[str, Any]:
    """Find the labels that are most likely wrong, and return what `textmaxent audit --json` prints.

    Its "rows" are the doubtful ones, or the first `n`, the most doubtful first. Each has its `index` in X,
    counted from 0, unless X is a path. The estimator gives the template and settings, and is left unchanged.
    """
    check_estimator(estimator)
    data = estimator._training_input(X, y, sample_weight)
    extractor, examples = data.extractor, data.read_all()
    settings = extractor.template.training.overridden(estimator._overrides())
    warn_of_data_faults(extractor, examples)
    found = auditing.audit(extractor, settings, examples, n, folds)
    entries = audit_entries(found, extractor.layout, examples, data.source or _as_source(examples))
    return {**found.summary(), "rows": [entry.record() for entry in entries]}


def suggest(model: TemplateEstimator, pool: Any, n: int = 20, *, random_share: float = 0.2) -> dict[str, Any]:
    """Pick the `n` texts most worth labelling, and return what `textmaxent suggest --json` prints.

    `pool` is whatever the trained `model` can predict; for a tagger, raw texts too. Each of the "rows" has
    its `index` in the pool, counted from 0, unless that is a path. A table's labelled rows are not picked.

    The `random_share` of the rows is drawn at random, and has "picked_by": "random". Keep that column when
    you train on them: scores and calibration then rest on those rows, and not on the model's hard picks.
    """
    check_estimator(model)
    data, columns = model._input(pool, labelled=False), model._columns()
    examples = data.read_all().placed()
    source = data.source or _as_source(examples)
    labelled = labelled_places(model._model, source, columns) if data.origin else set()
    picks = suggestion.suggest(model._model, examples, n, random_share, labelled)
    entries = pick_entries(picks, model._model.layout, examples, [source], columns.label)
    return {"pool": len(examples), "labelled": len(labelled), "rows": [entry.record() for entry in entries]}


def _as_source(examples: Examples) -> Source:
    """A plain list's texts, as a table."""
    places, columns = examples.places or (), {name: list(cells) for name, cells in examples.inputs.items()}
    if examples.texts:
        columns = {}  # Texts with spans have become sentences, which would each pass for the whole.
    rows = Rows(columns, "the data", [place.number for place in places], "row")
    return Source(rows.origin, tuple(columns), lambda: iter([rows]), "python", in_memory=True)
