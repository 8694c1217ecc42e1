"""`load`: from a model file to its estimator."""

import os

from textmaxent.estimators.classifier import TextClassifier
from textmaxent.estimators.tagger import SequenceTagger
from textmaxent.model.storage import load_model


def load(
    path: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | None = None
) -> TextClassifier | SequenceTagger:
    """Open a saved model. The file is checked, and nothing in it is run.

    Parameters
    ----------
    path : path or str
        A model file, or "hf:OWNER/NAME" for one on the Hugging Face hub.
    encoder : path, optional
        The folder or file of the model's encoder, if that should not come from the hub.

    Returns
    -------
    TextClassifier or SequenceTagger

    Examples
    --------
    >>> from textmaxent import TextClassifier, load
    >>> TextClassifier().fit("demo").save("support.tmx")
    >>> load("support.tmx").predict(["I was charged twice"]).tolist()
    ['billing']
    """
    model = load_model(path, encoder)
    return (SequenceTagger if model.schema.task == "tag" else TextClassifier)._from_model(model)
