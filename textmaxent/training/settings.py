"""Filling in the defaults that depend on the task, and refusing settings that cannot take effect."""

from collections.abc import Sequence

from textmaxent.base.errors import TextmaxentError, flag, suggest
from textmaxent.features.rules import Plan
from textmaxent.model.labels import Label, label_numbers
from textmaxent.sequence.spans import OUTSIDE, scheme_of
from textmaxent.solvers.solve import check_options
from textmaxent.templates.template import Training

_TAGGING_ONLY = ("beam", "tag_dictionary", "recall_bias")
# Up to either size, training every pair is as quick as choosing among them.
_MAX_DENSE_LABELS = 128
_MAX_DENSE_WEIGHTS = 5_000_000


def complete_settings(settings: Training, plan: Plan, *, has_dev: bool) -> Training:
    """Fill in the defaults, and check the settings. The default variance is left open: it needs the data."""
    is_classifier = plan.task == "classify"
    is_default_prior = settings.prior is None
    # A tagger's many rare predicates make the informed prior overconfident: it lost on every dev set tried.
    prior = settings.prior or ("informed" if is_classifier else "flat")
    defaults = {
        "prior": prior,
        "pairs": "seen" if prior == "none" else "auto",
        "length_scaling": is_classifier and prior == "informed",
        "calibrate": is_classifier and prior == "informed",
    }
    settings = settings.model_copy(
        update={name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )
    for name in _TAGGING_ONLY:
        if is_classifier and getattr(settings, name) is not None:
            raise TextmaxentError(f"{name} applies only to a tagger, and this is a classifier.")
    encoded = {rule.entry for rule in plan.rules if rule.encoded}
    for entry, feature in plan.template.features.items():
        if feature.idf and entry in encoded:
            raise plan.template.fault(("features", entry), f"in {entry!r}, idf does not apply to an encoder.")
        needs_informed_prior = (feature.emphasis != 1 and entry not in encoded) or feature.idf
        if needs_informed_prior and is_default_prior and prior != "informed":
            message = (
                f"in {entry!r}, emphasis and idf need 'prior: informed', and a tagger's default is flat."
            )
            raise plan.template.fault(("features", entry), message)
    if settings.encoder_emphasis is not None and (not encoded or prior == "none"):
        raise TextmaxentError("encoder_emphasis has no effect without both an encoder and a prior.")
    if settings.length_scaling and not is_classifier:
        raise TextmaxentError("length_scaling applies only to a classifier, and this is a tagger.")
    if prior == "none" and settings.variance is not None:
        raise TextmaxentError("A variance has no effect with no prior. Leave out one or the other.")
    if settings.patience is not None and not has_dev:
        raise TextmaxentError(
            f"patience stops training by the score on dev data, and none was given ({flag('dev')})."
        )
    check_options(
        settings.solver,
        prior=prior != "none",
        l1=settings.l1 > 0,
        warm_start=False,
    )
    return settings


def is_sparse(settings: Training, n_predicates: int, n_labels: int) -> bool:
    """Return whether the fit gives a weight only to the pairs of predicate and label that matter."""
    is_large = n_labels > _MAX_DENSE_LABELS and n_predicates * n_labels > _MAX_DENSE_WEIGHTS
    return is_large and settings.solver == "iis" and settings.pairs != "all"


def check_against_labels(settings: Training, plan: Plan, labels: Sequence[Label], multi_label: bool) -> None:
    """Raise an error if the template or the settings do not suit the labels that the data has."""
    names = list(map(str, labels))
    for entry, feature in plan.template.features.items():
        for name in _unknown_names(labels, feature.labels or ()):
            message = f"in {entry!r}, the data has no label {name!r}. {suggest(name, names)}"
            raise plan.template.fault(("features", entry, "labels"), message)
    for name in _unknown_names(
        labels, list(settings.class_weight) if isinstance(settings.class_weight, dict) else ()
    ):
        raise TextmaxentError(f"class_weight names {name!r}, which is not a label. {suggest(name, names)}")
    if settings.recall_bias and not (scheme_of(labels) and OUTSIDE in labels):
        raise TextmaxentError(
            "recall_bias needs span tags, such as B-PER, I-PER and O. Set it to 0 for these or, if only the "
            "spans are tagged, tag the other tokens O."
        )
    if settings.min_precision is not None and plan.task == "tag" and not scheme_of(labels):
        raise TextmaxentError(
            "min_precision needs a classifier, or span tags such as B-PER and I-PER: with these tags, every "
            "token must get one. Each tag's probability is still available, as its marginal."
        )
    if multi_label and settings.patience is not None:
        raise TextmaxentError("patience does not apply to multi-label data, whose labels are trained apart.")


def _unknown_names(labels: Sequence[Label], names: Sequence[str]) -> list[str]:
    return [name for name, number in zip(names, label_numbers(labels, names), strict=True) if number < 0]
