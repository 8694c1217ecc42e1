"""One decision as the exact sum of its parts.

    score(y) = Σ_{p fires} w_py · a  +  c_y

a and c come from the model's decision, so the weights shown are those that made the probability.
The encoder's predicates are one contribution, which `occlusion` shares out among the words.
A tagger's score is that of one token, given the tags that the search chose before it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.inspection import label_number
from textmaxent.analysis.occlusion import summing_to, token_losses
from textmaxent.analysis.rendering import render
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats, hash_strings
from textmaxent.base.slices import row_slices
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.names import Predicate, list_predicates
from textmaxent.features.rules import BIAS
from textmaxent.features.table import TokenTable
from textmaxent.model.classifying import as_probabilities
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences
from textmaxent.model.tagging import Search, best_tags, tag_marginals

_MOST_IN_REPR = 8
_ENCODER = "encoder"
_MOST_NEIGHBOURHOODS_NAMED = 2
_SHARE_OF_MAIN_CAUSE = 0.25


@dataclass(frozen=True)
class Contribution:
    template: str
    value: str
    weight: float
    runner_up_weight: float
    expression: str
    words: tuple[str, ...] = ()
    tokens: tuple[int, ...] = ()
    """Where its words are in `Explanation.tokens`."""

    @property
    def lead(self) -> float:
        return self.weight - self.runner_up_weight


@dataclass(frozen=True)
class Token:
    text: str
    column: str
    lead: float = 0.0
    """Its share of the label's lead. Each contribution but the encoder's is split evenly."""
    tag: Label | None = None


@dataclass(frozen=True)
class RunnerUp:
    label: Label
    probability: float
    score: float


@dataclass(frozen=True, repr=False)
class Explanation:
    label: Label
    probability: float
    score: float
    runner_up: RunnerUp | None
    """None for a multi-label model, where a label competes only with its threshold."""
    contributions: tuple[Contribution, ...]
    """Largest lead first, whichever side it favours."""
    tokens: tuple[Token, ...]
    unweighted: int
    """How many more predicates fired, which have no weight for either label."""
    threshold: float | None = None
    token: int | None = None
    history: tuple[Label, ...] | None = None
    """The earlier tags that the decision read."""
    marginal: float | None = None
    """The tag's probability over all sequences, where `probability` takes the history as given."""

    def to_dict(self) -> dict[str, Any]:
        """The object that `explain --json` prints."""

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
            for part in self.contributions[:_MOST_IN_REPR]
        ]
        if rest := self.contributions[_MOST_IN_REPR:]:
            lines.append(f"  {sum(part.lead for part in rest):+.4f}  {len(rest):,} more")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return render("notebook.html", explanation=self)


class _Event(NamedTuple):
    table: TokenTable
    """Of its one example."""
    texts: list[Any]
    tags: Sequence[str] = ()
    token: int | None = None


def explain(
    model: Model,
    example: Examples,
    *,
    token: int | None = None,
    label: Any = None,
    against: Any = None,
    beam: int | None = None,
) -> Explanation:
    """By default: the model's answer against its second choice and, for a tagger, its least sure token."""
    wanted, rival = (None if given is None else label_number(model, given) for given in (label, against))
    if model.layout.task == "tag":
        return _explain_token(model, example, token, wanted, rival, Search(beam=beam))
    for name, given in (("token", token), ("beam", beam)):
        if given is not None:
            raise TextmaxentError(f"{name} applies only to a tagger, and this is a classifier.")
    table = model.table_maker.table(example)
    starts = table.starts.tolist()
    tokens = [
        Token(text, column)
        for column in model.layout.texts
        for text in model.table_maker.tokens_as_given(example.inputs[column][0])
    ]
    event = _Event(table, [example.inputs[column][0] for column in model.layout.texts])
    return _account(model, event, tokens, starts, wanted, rival)


def _explain_token(
    model: Model, example: Examples, token: int | None, wanted: int | None, rival: int | None, search: Search
) -> Explanation:
    column = model.layout.texts[0]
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
    found = _account(model, event, tokens, [starts[sentence]], wanted, rival, marginals[token])
    return replace(
        found,
        token=int(token),
        history=tuple(tags[sentence][max(place - model.plan.order, 0) : place]),
        marginal=float(marginals[token, wanted]),
    )


def _account(
    model: Model,
    event: _Event,
    tokens: list[Token],
    starts: Sequence[int],
    wanted: int | None,
    rival: int | None,
    marginals: Floats | None = None,
) -> Explanation:
    """`starts` says where each text column begins among the `tokens`."""
    (fired,) = list_predicates(model.extractor, event.table, event.tags, event.token or 0)
    keys = np.array([predicate.key for predicate in fired], np.uint64)
    counts = np.array([predicate.count for predicate in fired], np.int32)
    extracted = FeatureKeys(np.array([0, len(keys)]), keys, np.empty((0, 3), np.int32), counts)
    evidence, (predicates, chances) = model.evidence(extracted), model.look_up(extracted)
    decision = model.decision
    (scores,), (factor, trust) = (
        decision.scores(evidence),
        np.ravel(decision.factors_and_trust(evidence)).tolist(),
    )
    factors = factor * trust * (chances.astype(np.float64) if len(chances) else 1)
    probabilities = as_probabilities(model, scores[None])[0]
    # A tagger's real rival is found by marginals: the search may not be allowed the second-best score.
    ranked = np.lexsort((-scores,) if marginals is None else (-scores, -marginals)).tolist()
    wanted = ranked[0] if wanted is None else wanted
    if rival == wanted:
        raise TextmaxentError(
            f"{model.labels[wanted]!r} is the label being explained. Set another against it."
        )
    if rival is None and not model.multi_label:
        rival = next(number for number in ranked if number != wanted)

    sides = (wanted,) if rival is None else (wanted, rival)
    weights = _weights_of(model, predicates, sides).astype(np.float64)
    own = weights[:, 0] * factors
    other = np.zeros_like(own) if rival is None else weights[:, 1] * factors
    parts, has_weight, is_encoded = [], (own != 0) | (other != 0), model.plan.is_encoded(keys)
    for at in np.flatnonzero(has_weight & ~is_encoded).tolist():
        predicate, rule = fired[at], model.plan.rules[fired[at].rule]
        read = tuple(starts[rule.source] + token for token in predicate.tokens)
        words = tuple(tokens[token].text for token in read)
        expression = model.plan.expression(predicate.rule)
        parts.append(
            Contribution(
                rule.entry, predicate.value, float(own[at]), float(other[at]), expression, words, read
            )
        )
    if offset := decision.offset * trust:
        parts.append(Contribution(BIAS, "calibration", offset, 0.0 if rival is None else offset, BIAS))
    if trust < 1:
        base = [(1 - trust) * score for score in decision.base_scores]
        other_base = 0.0 if rival is None else base[rival]
        parts.append(Contribution(BIAS, "label frequencies", base[wanted], other_base, BIAS))

    leads = [0.0] * len(tokens)
    for part in parts:
        for token in part.tokens:
            leads[token] += part.lead / len(part.tokens)
    if len(encoded := np.flatnonzero(has_weight & is_encoded)):
        shares = _encoder_shares(model, event, sides, float((own - other)[encoded].sum()))
        for token, share in enumerate(shares.tolist(), starts[0]):
            leads[token] += share
        own_part = _encoder_part(model, [fired[at] for at in encoded], own[encoded], other[encoded])
        read = tuple(starts[0] + at for at in _main_causes(shares * np.sign(own_part.lead)))
        parts.append(replace(own_part, words=tuple(tokens[token].text for token in read), tokens=read))
    return Explanation(
        model.labels[wanted],
        float(probabilities[wanted]),
        float(scores[wanted]),
        None
        if rival is None
        else RunnerUp(model.labels[rival], float(probabilities[rival]), float(scores[rival])),
        tuple(sorted(parts, key=lambda part: -abs(part.lead))),
        tuple(replace(token, lead=lead) for token, lead in zip(tokens, leads, strict=True)),
        int((~has_weight).sum()),
        _threshold(model, wanted, ranked[0]),
    )


def _weights_of(model: Model, predicates: NDArray[np.int32], labels: tuple[int, ...]) -> NDArray[np.float32]:
    n_labels = len(model.labels)
    parts = row_slices(len(predicates), n_labels)
    return np.concatenate([model.weights.dense(predicates[rows], n_labels)[:, labels] for rows in parts])


def _encoder_part(model: Model, fired: list[Predicate], own: Floats, other: Floats) -> Contribution:
    """It is named by a pair's finest similarity, and the neighbourhoods that did most for its side."""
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
    names = [name for name, lead in by_name.most_common(_MOST_NEIGHBOURHOODS_NAMED) if lead > 0]
    told = [max(similarities)[-1]] if similarities else []
    told += [f"near {'; '.join(names)}"] if names else []
    value = ", ".join(told) or "its vector"
    read = (found.name for predicate in fired for found in plan.rules[predicate.rule].encoded)
    expression = ", ".join(dict.fromkeys(read))
    return Contribution(_ENCODER, value, float(own.sum()), float(other.sum()), expression)


def _encoder_shares(model: Model, event: _Event, sides: tuple[int, ...], total: float) -> Floats:
    """For each token of the event's table. `sides` are the label and its rival."""
    history, place, signs = hash_strings(event.tags), event.token or 0, np.array([1.0, -1.0])[: len(sides)]

    def lead(table: TokenTable) -> float:
        extracted = model.extractor.extract(table, history)
        keys = extracted.keys[extracted.indptr[place] : extracted.indptr[place + 1]]
        predicates = model.extractor.vocabulary.find(keys[model.plan.is_encoded(keys)])
        return float((_weights_of(model, predicates, sides) @ signs).sum())

    return summing_to(total, token_losses(model.table_maker, event.table, event.texts, event.token, lead))


def _main_causes(shares: Floats) -> list[int]:
    """Largest first."""
    ranked = np.argsort(-shares, kind="stable")
    return ranked[shares[ranked] > _SHARE_OF_MAIN_CAUSE * shares.max(initial=0)].tolist()


def _threshold(model: Model, label: int, best: int) -> float | None:
    """A classifier's decides only whether its best label is given. A tagger's is for whole spans."""
    has_one = model.layout.task == "classify" and label == best and model.decision.min_probability is not None
    if model.multi_label or has_one:
        return float(model.decision.label_thresholds(len(model.labels))[label])
    return None
