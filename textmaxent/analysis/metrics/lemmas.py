"""Scores a tagger's lemmas on gold tokens. The lemmatiser reads the tags that were predicted."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.metrics.predictions import Evaluated
from textmaxent.analysis.metrics.primary import PrimaryMetric
from textmaxent.analysis.metrics.significance import interval
from textmaxent.base.arrays import running_total
from textmaxent.model.treebank import lemmatise

_SCORES_OF_TAGS = ("macro_f1", "weighted_f1", "log_loss", "ece")


def with_lemma_scores(evaluated: Evaluated, scores: Mapping[str, Any]) -> dict[str, Any]:
    """Add the lemmas' scores to those of the tags, or put them in their place if there are only lemmas."""
    model, predictions, examples = (
        evaluated.model,
        evaluated.predictions,
        evaluated.examples.without_weightless(),
    )
    schema = model.schema
    words = list(map(model.table_maker.tokens, examples.inputs[schema.texts[0]]))
    found = lemmatise(model, words, predictions.sentences(predictions.predicted))
    gold = np.array(list(chain.from_iterable(examples.lemmas or ())), object)
    is_right, is_given = gold == list(chain.from_iterable(found)), np.not_equal(gold, np.array(None))

    def accuracy(chosen: NDArray[np.bool_]) -> float | None:
        return float(is_right[chosen].mean()) if chosen.any() else None

    own = {
        "accuracy": accuracy(is_given),
        "known_accuracy": accuracy(is_given & ~predictions.is_unknown_word),
        "unknown_accuracy": accuracy(is_given & predictions.is_unknown_word),
    }
    if len(schema.outputs) > 1:
        of_tags = scores.get("per_column") or {schema.label: {key: scores[key] for key in own}}
        return {**scores, "per_column": of_tags | {schema.lemma_column: own}}
    counts = np.column_stack(
        [np.diff(running_total(one)[predictions.bounds]) for one in (is_right, is_given)]
    )
    return {
        **{key: value for key, value in scores.items() if key not in _SCORES_OF_TAGS},
        **own,
        "sentence_accuracy": float((counts[:, 0] == counts[:, 1]).mean()),
        "interval": interval(PrimaryMetric("accuracy", counts)),
        "per_label": {},
        "confusions": [],
    }
