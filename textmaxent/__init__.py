"""Maximum-entropy text classification and tagging from YAML feature templates.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textmaxent._version import __version__
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning

if TYPE_CHECKING:
    from textmaxent.data.inputs import Data
    from textmaxent.estimators.classifier import TextClassifier
    from textmaxent.estimators.distilling import distil
    from textmaxent.estimators.experiments import (
        ablate,
        cross_validate,
        describe_features,
        induce,
        learning_curve,
        tune,
    )
    from textmaxent.estimators.labelling import audit, suggest
    from textmaxent.estimators.loading import load
    from textmaxent.estimators.maxent import MaxEnt
    from textmaxent.estimators.tagger import SequenceTagger
    from textmaxent.estimators.vectorizer import TemplateVectorizer

__all__ = [
    "Data",
    "MaxEnt",
    "SequenceTagger",
    "TemplateVectorizer",
    "TextClassifier",
    "TextmaxentError",
    "TextmaxentWarning",
    "__version__",
    "ablate",
    "audit",
    "cross_validate",
    "describe_features",
    "distil",
    "induce",
    "learning_curve",
    "load",
    "suggest",
    "tune",
]

# Imported on first use: scikit-learn alone takes longer to import than most commands take to run.
_MODULES = {
    "Data": "data.inputs",
    "MaxEnt": "estimators.maxent",
    "SequenceTagger": "estimators.tagger",
    "TemplateVectorizer": "estimators.vectorizer",
    "TextClassifier": "estimators.classifier",
    "ablate": "estimators.experiments",
    "audit": "estimators.labelling",
    "cross_validate": "estimators.experiments",
    "describe_features": "estimators.experiments",
    "distil": "estimators.distilling",
    "induce": "estimators.experiments",
    "learning_curve": "estimators.experiments",
    "load": "estimators.loading",
    "suggest": "estimators.labelling",
    "tune": "estimators.experiments",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
