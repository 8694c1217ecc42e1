"""`audit` and `suggest`: which labels to check, and which texts to label next."""

from typing import Any

from textmaxent.analysis.labelling import audit as auditing
from textmaxent.analysis.labelling.worklists import AuditList, suggest_from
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
    """Find the labels that are most likely wrong, using models that were trained without them.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the settings. It need not be fitted, and is left unchanged.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    n : int, optional
        How many labels to list. By default, all the doubtful ones.
    folds : int, default 5
        The number of models to train.

    Returns
    -------
    dict
        What `textmaxent audit --json` prints. Its "rows" start with the most doubtful. Unless X is a path,
        each has its "index" in X, counted from 0.

    Examples
    --------
    >>> from textmaxent import TextClassifier, audit
    >>> len(audit(TextClassifier("words"), "demo", n=3, folds=2)["rows"])
    3
    """
    check_estimator(estimator)
    job = estimator._open_job(X, y, sample_weight)
    examples = job.splits.train
    found = auditing.audit(job.extractor, job.settings, examples, n, folds)
    entries = AuditList(found, job.extractor.schema, examples, job.readers).doubts()
    return {**found.summary(), "rows": [entry.record() for entry in entries]}


def suggest(model: TemplateEstimator, pool: Any, n: int = 20, *, random_share: float = 0.2) -> dict[str, Any]:
    """Pick the texts that are most worth labelling: the model is unsure of them, and they are not alike.

    Parameters
    ----------
    model : TextClassifier or SequenceTagger
        A trained model.
    pool : list, table or path
        Whatever the model can predict; for a tagger, raw texts too. Rows that have a label are not picked.
    n : int, default 20
        How many to pick.
    random_share : float, default 0.2
        The share of the picks that is drawn at random, and marked "picked_by": "random". Keep that column
        when you train on them: scores and calibration then rest on those rows, and not on the hard ones.

    Returns
    -------
    dict
        What `textmaxent suggest --json` prints. Unless the pool is a path, each of the "rows" has its
        "index" in the pool, counted from 0.

    Examples
    --------
    >>> from textmaxent import TextClassifier, suggest
    >>> model = TextClassifier().fit("demo")
    >>> suggest(model, ["I was charged twice", "hello"], 1, random_share=0)["rows"][0]["text"]
    'hello'
    """
    check_estimator(model)
    found = suggest_from(model._model, [model._input(pool, labelled=False)], n, random_share)
    return {**found.summary, "rows": [entry.record() for entry in found.entries]}
