"""Explains one decision as the exact sum of its parts.

    score(y) = Σ_{p fires} w_py · a  +  c_y

The factor a and the offset c come from the model's `Decision`, so the weights that are shown are the ones
that produced the probability. All the encoder's predicates make one contribution, which `occlusion` shares
among the words. A tagger's score is that of one token, given the tags that the search chose before it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.explaining.inspection import label_number
from textmaxent.analysis.explaining.occlusion import summing_to, token_losses
from textmaxent.analysis.explaining.rendering import render
from textmaxent.base.arrays import Floats, row_slices
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import hash_strings
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.names import Predicate, list_predicates
from textmaxent.features.rules import BIAS
from textmaxent.features.table import TokenTable
from textmaxent.model.classifying import as_probabilities, best_of
from textmaxent.model.decision import Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences
from textmaxent.model.tagging import Search, best_tags, tag_marginals

_MAX_CONTRIBUTIONS_IN_REPR = 8
_ENCODER = "encoder"
_MAX_NEIGHBOURHOODS_NAMED = 2
# The encoder's contribution lists the words that did at least this share of what the strongest word did.
_MIN_SHARE_OF_STRONGEST = 0.25


@dataclass(frozen=True)
class Contribution:
    """What one predicate adds to the scores in an `Explanation`.

    Attributes
    ----------
    template : str
        The name of the template entry that fired, or "bias" or "encoder".
    value : str
        The value that it fired with, such as the word.
    weight : float
        What it adds to the score of the explained label.
    runner_up_weight : float
        What it adds to the score of the runner-up, or 0 if there is none.
    lead : float
        `weight` minus `runner_up_weight`. It is positive if the predicate favours the explained label.
    expression : str
        The entry's expression, such as "suffix(3)".
    words : tuple of str
        The words that it read.
    tokens : tuple of int
        The positions of those words in `Explanation.tokens`.
    """

    template: str
    value: str
    weight: float
    runner_up_weight: float
    expression: str
    words: tuple[str, ...] = ()
    tokens: tuple[int, ...] = ()

    @property
    def lead(self) -> float:
        return self.weight - self.runner_up_weight


@dataclass(frozen=True)
class Token:
    """One token of the text in an `Explanation`.

    Attributes
    ----------
    text : str
        The token, spelt as it was given.
    column : str
        The text column that it is in.
    lead : float
        Its share of the explained label's lead over the runner-up. Each contribution is split evenly among
        its words, except the encoder's, which is split by taking each word out in turn.
    tag : str, int or None
        The tag that a tagger gave it.
    """

    text: str
    column: str
    lead: float = 0.0
    tag: Label | None = None


@dataclass(frozen=True)
class RunnerUp:
    """The label that the explained label is compared with.

    Attributes
    ----------
    label : str or int
        The model's second choice, or the label that was given as `against`.
    probability : float
        Its probability.
    score : float
        Its score, which is the sum of every contribution's `runner_up_weight`.
    """

    label: Label
    probability: float
    score: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a model gave one label or tag. The `explain` method of a classifier or a tagger returns this.

    Printing it lists the strongest contributions. In a notebook it displays as highlighted text.

    Attributes
    ----------
    label : str or int
        The label that is explained.
    probability : float
        Its probability. For a tagger, this takes the earlier tags in `history` as given.
    score : float
        Its score, which is exactly the sum of the contributions' weights.
    runner_up : RunnerUp or None
        The label that it is compared with. A multi-label model has none, unless one was asked for.
    contributions : tuple of Contribution
        The strongest come first, whether they favour the label or the runner-up.
    tokens : tuple of Token
        The tokens of the text, each with its share of the lead.
    unweighted : int
        How many other predicates fired, but have no weight for either label.
    threshold : float or None
        The probability that the label must reach to be predicted, if the model has such a threshold.
    token : int or None
        For a tagger, the position in `tokens` of the token that is explained.
    history : tuple or None
        For a tagger, the earlier tags that the decision read.
    marginal : float or None
        For a tagger, the tag's probability over all sequences of tags.

    Examples
    --------
    >>> from textmaxent import TextClassifier
    >>> model = TextClassifier("words").fit("demo")
    >>> why = model.explain("I was charged twice")
    >>> why.label
    'billing'
    >>> abs(sum(part.weight for part in why.contributions) - why.score) < 1e-6
    True
    """

    label: Label
    probability: float
    score: float
    runner_up: RunnerUp | None
    contributions: tuple[Contribution, ...]
    tokens: tuple[Token, ...]
    unweighted: int
    threshold: float | None = None
    token: int | None = None
    history: tuple[Label, ...] | None = None
    marginal: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as plain data.

        Returns
        -------
        dict
            The object that ``textmaxent explain --json`` prints.
        """

        def plain(items: list[tuple[str, Any]]) -> dict[str, Any]:
            present = ((name, value) for name, value in items if value is not None or name == "runner_up")
            return {name: list(value) if isinstance(value, tuple) else value for name, value in present}

        return asdict(self, dict_factory=plain)

    def __repr__(self) -> str:
        rival = self.runner_up
        against = "" if rival is None else f" against {rival.label!r} ({rival.probability:.4f})"
        at = "" if self.token is None else f"{self.tokens[self.token].text!r}: "
        lines = [f"{at}{self.label!r} ({self.probability:.4f}){against}"]
        lines += [
            f"  {part.lead:+.4f}  {repr(part.template)[1:-1]}  {part.value!r}"
            for part in self.contributions[:_MAX_CONTRIBUTIONS_IN_REPR]
        ]
        if rest := self.contributions[_MAX_CONTRIBUTIONS_IN_REPR:]:
            lines.append(f"  {sum(part.lead for part in rest):+.4f}  {len(rest):,} more")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return render("notebook.html", explanation=self)


class _Event(NamedTuple):
    """The example, or the token of a sentence, that is being explained."""

    table: TokenTable
    """The tokens of that one example or sentence."""
    texts: list[Any]
    """Its texts, as they were given."""
    tags: Sequence[str] = ()
    token: int | None = None


def explain(
    model: Model,
    example: Examples,
    *,
    token: int | None = None,
    label: Label | None = None,
    against: Label | None = None,
    beam: int | None = None,
) -> Explanation:
    """Explain `label` against another: by default the model's two best, at a tagger's least sure token."""
    model.schema.require_tags("An explanation")
    wanted, rival = (None if given is None else label_number(model, given) for given in (label, against))
    if model.schema.task == "tag":
        return _explain_token(model, example, token, wanted, rival, Search(beam=beam))
    for name, given in (("token", token), ("beam", beam)):
        if given is not None:
            raise TextmaxentError(f"{name} applies only to a tagger, and this is a classifier.")
    table = model.table_maker.table(example)
    starts = table.starts.tolist()
    tokens = [
        Token(text, column)
        for column in model.schema.texts
        for text in model.table_maker.tokens_as_given(example.inputs[column][0])
    ]
    event = _Event(table, [example.inputs[column][0] for column in model.schema.texts])
    return _explain_event(model, event, tokens, starts, wanted, rival)


def _explain_token(
    model: Model, example: Examples, token: int | None, wanted: int | None, rival: int | None, search: Search
) -> Explanation:
    column = model.schema.texts[0]
    sentences = as_sentences(model, example)[0] if isinstance(example.inputs[column][0], str) else example
    words = [model.table_maker.tokens(sentence) for sentence in sentences.inputs[column]]
    if not any(words):
        raise TextmaxentError("The text has no tokens to explain.")
    tags = best_tags(model, sentences, search)
    marginals = np.concatenate(list(tag_marginals(model, sentences, search)))
    chosen = label_numbers(model.labels, chain.from_iterable(tags))
    if token is None:
        token = int(marginals[np.arange(len(chosen)), chosen].argmin())
    if isinstance(token, bool) or not isinstance(token, Integral) or not 0 <= token < len(chosen):
        raise TextmaxentError(f"There is no token {token!r}: the tokens run from 0 to {len(chosen) - 1}.")

    starts = [0, *accumulate(map(len, words))]
    sentence = int(np.searchsorted(starts, token, side="right")) - 1
    place = token - starts[sentence]
    table = model.table_maker.table(sentences.take([sentence]))
    event = _Event(table, [words[sentence]], list(map(str, tags[sentence])), place)
    tokens = [Token(text, column, tag=tag) for text, tag in zip(chain(*words), chain(*tags), strict=True)]
    wanted = int(chosen[token]) if wanted is None else wanted
    found = _explain_event(model, event, tokens, [starts[sentence]], wanted, rival, marginals[token])
    return replace(
        found,
        token=int(token),
        history=tuple(tags[sentence][max(place - model.plan.order, 0) : place]),
        marginal=float(marginals[token, wanted]),
    )


def _explain_event(
    model: Model,
    event: _Event,
    tokens: list[Token],
    starts: Sequence[int],
    wanted: int | None,
    rival: int | None,
    marginals: Floats | None = None,
) -> Explanation:
    """Explain the score of label number `wanted` against that of `rival`. None stands for the default.

    `starts` says where each text column begins among the `tokens`. `marginals` are a tagger's.
    """
    (fired,) = list_predicates(model.extractor, event.table, event.tags, event.token or 0)
    keys = np.array([predicate.key for predicate in fired], np.uint64)
    counts = np.array([predicate.count for predicate in fired], np.int32)
    extracted = FeatureKeys(np.array([0, len(keys)]), keys, np.empty((0, 3), np.int32), counts)
    evidence, (predicates, chances) = model.evidence(extracted), model.look_up(extracted)
    decision = model.decision
    (scores,) = decision.scores(evidence)
    factor, trust = np.ravel(decision.factors_and_trust(evidence)).tolist()
    factors = factor * trust * (chances.astype(np.float64) if len(chances) else 1)
    probabilities = as_probabilities(model, scores[None])[0]
    # A tagger's labels are ranked by their marginals, since the second-best score may be a forbidden tag's.
    ranked = np.lexsort((-scores,) if marginals is None else (-scores, -marginals)).tolist()
    best = int(best_of(model, probabilities[None])[0]) if model.decision.cutoffs else ranked[0]
    wanted = best if wanted is None else wanted
    if rival == wanted:
        raise TextmaxentError(
            f"{model.labels[wanted]!r} is the label being explained, so it cannot also be the one to "
            "compare with. Give another label as `against`."
        )
    if rival is None and not model.multi_label:
        rival = next(number for number in ranked if number != wanted)

    sides = (wanted,) if rival is None else (wanted, rival)
    weights = _weights_of(model, predicates, sides).astype(np.float64)
    own = weights[:, 0] * factors
    other = np.zeros_like(own) if rival is None else weights[:, 1] * factors
    has_weight, is_encoded = (own != 0) | (other != 0), model.plan.is_encoded(keys)
    parts = [
        _predicate_part(model, fired[at], float(own[at]), float(other[at]), tokens, starts)
        for at in np.flatnonzero(has_weight & ~is_encoded).tolist()
    ]
    parts += _offset_parts(decision, trust, wanted, rival)

    leads = [0.0] * len(tokens)
    for part in parts:
        for token in part.tokens:
            leads[token] += part.lead / len(part.tokens)
    if len(encoded := np.flatnonzero(has_weight & is_encoded)):
        part = _encoder_part(model, [fired[at] for at in encoded], own[encoded], other[encoded])
        shares = _encoder_shares(model, event, sides, float((own - other)[encoded].sum()))
        for token, share in enumerate(shares.tolist(), starts[0]):
            leads[token] += share
        read = tuple(starts[0] + at for at in _strongest_tokens(shares * np.sign(part.lead)))
        parts.append(replace(part, words=tuple(tokens[token].text for token in read), tokens=read))

    runner_up = None
    if rival is not None:
        runner_up = RunnerUp(model.labels[rival], float(probabilities[rival]), float(scores[rival]))
    return Explanation(
        label=model.labels[wanted],
        probability=float(probabilities[wanted]),
        score=float(scores[wanted]),
        runner_up=runner_up,
        contributions=tuple(sorted(parts, key=lambda part: -abs(part.lead))),
        tokens=tuple(replace(token, lead=lead) for token, lead in zip(tokens, leads, strict=True)),
        unweighted=int((~has_weight).sum()),
        threshold=_threshold(model, wanted, best),
    )


def _predicate_part(
    model: Model, predicate: Predicate, own: float, other: float, tokens: list[Token], starts: Sequence[int]
) -> Contribution:
    rule = model.plan.rules[predicate.rule]
    read = tuple(starts[rule.source] + token for token in predicate.tokens)
    words = tuple(tokens[token].text for token in read)
    expression = model.plan.expression(predicate.rule)
    return Contribution(rule.entry, predicate.value, own, other, expression, words, read)


def _offset_parts(decision: Decision, trust: float, wanted: int, rival: int | None) -> list[Contribution]:
    """Return the parts of c: a multi-label model's offset, and label frequencies if evidence is scarce."""
    parts = []
    if offset := decision.offset * trust:
        parts.append(Contribution(BIAS, "calibration", offset, 0.0 if rival is None else offset, BIAS))
    if trust < 1:
        base = [(1 - trust) * score for score in decision.base_scores]
        of_rival = 0.0 if rival is None else base[rival]
        parts.append(Contribution(BIAS, "label frequencies", base[wanted], of_rival, BIAS))
    return parts


def _weights_of(model: Model, predicates: NDArray[np.int32], labels: tuple[int, ...]) -> NDArray[np.float32]:
    """Return the stored weights, predicates × labels."""
    n_labels = len(model.labels)
    parts = row_slices(len(predicates), n_labels)
    return np.concatenate([model.weights.dense(predicates[rows], n_labels)[:, labels] for rows in parts])


def _encoder_part(model: Model, fired: list[Predicate], own: Floats, other: Floats) -> Contribution:
    """Sum the encoder's predicates into one contribution.

    Its value names the finest similarity of a pair of texts, and the neighbourhoods that added most to it.
    """
    plan, leads = model.plan, (own - other) * np.sign((own - other).sum())
    by_name: Counter[str] = Counter()
    similarities = []
    for predicate, lead in zip(fired, leads.tolist(), strict=True):
        rule = plan.rules[predicate.rule]
        if buckets := [found.number for found in rule.encoded if found.kind.is_symmetric]:
            # The best name is that of the rule with the fewest terms, and then the most buckets.
            similarities.append((-len(rule.atoms), buckets, f"similarity {predicate.value}"))
        elif not rule.reads_dimensions:
            by_name[predicate.value] += lead
    names = [name for name, lead in by_name.most_common(_MAX_NEIGHBOURHOODS_NAMED) if lead > 0]
    phrases = [max(similarities)[-1]] if similarities else []
    phrases += [f"near {'; '.join(names)}"] if names else []
    value = ", ".join(phrases) or "its vector"
    read = (found.name for predicate in fired for found in plan.rules[predicate.rule].encoded)
    expression = ", ".join(dict.fromkeys(read))
    return Contribution(_ENCODER, value, float(own.sum()), float(other.sum()), expression)


def _encoder_shares(model: Model, event: _Event, sides: tuple[int, ...], total: float) -> Floats:
    """Share the encoder's `total` lead among the event's tokens. `sides` are the label and the runner-up."""
    history, place, signs = hash_strings(event.tags), event.token or 0, np.array([1.0, -1.0])[: len(sides)]

    def lead(table: TokenTable) -> float:
        extracted = model.extractor.extract(table, history)
        keys = extracted.keys[extracted.indptr[place] : extracted.indptr[place + 1]]
        predicates = model.extractor.vocabulary.find(keys[model.plan.is_encoded(keys)])
        return float((_weights_of(model, predicates, sides) @ signs).sum())

    return summing_to(total, token_losses(model.table_maker, event.table, event.texts, event.token, lead))


def _strongest_tokens(shares: Floats) -> list[int]:
    """Return the positions of the tokens with large shares, the largest first."""
    ranked = np.argsort(-shares, kind="stable")
    return ranked[shares[ranked] > _MIN_SHARE_OF_STRONGEST * shares.max(initial=0)].tolist()


def _threshold(model: Model, label: int, best: int) -> float | None:
    """Return the threshold that decides whether this label is predicted, if one does.

    A single-label classifier's applies only to its best label, and a tagger's only to whole spans.
    """
    if len(model.labels) == 2 and str(model.labels[label]) in model.decision.cutoffs:
        return model.decision.cutoffs[str(model.labels[label])]
    has_threshold = (
        model.schema.task == "classify" and label == best and model.decision.min_probability is not None
    )
    if model.multi_label or has_threshold:
        return float(model.decision.label_thresholds(len(model.labels))[label])
    return None
