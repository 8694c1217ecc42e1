"""A model file → its estimator."""

import os

from textmaxent.estimators.classifier import TextClassifier
from textmaxent.estimators.tagger import SequenceTagger
from textmaxent.model.storage import load_model


def load(
    path: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | None = None
) -> TextClassifier | SequenceTagger:
    """Open a saved model, or `hf:OWNER/NAME`. The file is checked, and nothing in it is run.

    `encoder` is the folder or file of the model's encoder, if that is not to come from the hub.
    """
    model = load_model(path, encoder)
    return SequenceTagger._around(model) if model.layout.task == "tag" else TextClassifier._around(model)
