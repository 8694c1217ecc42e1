"""A tagger's best sequences and marginals."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.base.machine import stream_threads
from textmaxent.features.table import TokenTable
from textmaxent.model.labels import Label, label_hashes, label_numbers
from textmaxent.model.model import Model
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.lattice import Lattice, remove_dead_ends, widened
from textmaxent.sequence.marginals import log_totals, marginals
from textmaxent.sequence.spans import OUTSIDE, Scheme, valid_transitions
from textmaxent.sequence.viterbi import best_paths

MOST_EXACT_STATES = 1024
_MOST_EXACT_LABELS = 128
DEFAULT_BEAM = 32
# On dev data, tags began to differ from exact search's at floors of 0.1 and 0.001. A span scheme needs the
# lower one, because it can bar the leading state from the label that the next token wants.
_FLOOR, _FLOOR_WITH_SCHEME = 0.01, 0.0001
MOST_SEQUENCES = 1000
_WIDEST_BEAM = 4096
# Tokens × labels in one lattice: 32 MB.
_MOST_SCORES = 4_000_000

Fixed = Mapping[int, Any] | Sequence[Any] | None
"""A sentence's fixed labels: by token position, or one a token with None where it is free.

For a joint tagger, a label may be a mapping from some of its columns to their tags.
"""
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Search:
    fixed: Sequence[Fixed] | None = None
    beam: int | None = None


def best_tags(model: Model, examples: Examples, search: Search | None = None) -> list[list[Label]]:
    return list(each_sentence(model, examples, search, lambda lattice: decode(model, lattice)))


def decode(model: Model, lattice: Lattice) -> list[list[Label]]:
    tags = np.array(model.labels, object)[best_paths(lattice)[0][0]].tolist()
    return [tags[start:end] for start, end in pairwise(lattice.starts.tolist())]


def n_best_tags(
    model: Model, examples: Examples, n: int, search: Search | None = None
) -> list[list[tuple[list[Label], float]]]:
    """Each sentence's `n` likeliest valid sequences, each with its share of the probability of all."""
    if not 1 <= n <= MOST_SEQUENCES:
        raise TextmaxentError(f"The number of sequences should be from 1 to {MOST_SEQUENCES:,}, not {n}.")

    def rank(lattice: Lattice) -> list[list[tuple[list[Label], float]]]:
        # A beam that was asked for is kept to. The default one has room for n sequences of one token.
        paths, totals = best_paths(widened(lattice, n) if lattice.floor else lattice, n)
        # A pruned sum is an estimate, but it cannot be less than that of the sequences found.
        wholes = np.maximum(log_totals(lattice), np.logaddexp.reduce(totals, axis=1))
        shares, tags = np.exp(totals - wholes[:, None]), np.array(model.labels, object)[paths]
        return [
            [
                (tags[at, start:end].tolist(), float(shares[sentence, at]))
                for at in np.flatnonzero(totals[sentence] > -np.inf)
            ]
            for sentence, (start, end) in enumerate(pairwise(lattice.starts))
        ]

    return list(each_sentence(model, examples, search, rank))


def tag_marginals(model: Model, examples: Examples, search: Search | None = None) -> Iterator[Floats]:
    """For each sentence in turn, tokens × labels. A whole corpus's may not fit in memory."""

    def split(lattice: Lattice) -> list[Floats]:
        probabilities = marginals(lattice)
        return [probabilities[start:end] for start, end in pairwise(lattice.starts)]

    return each_sentence(model, examples, search, split)


def _pruning(model: Model, beam: int | None) -> tuple[int, float]:
    """A lattice's width and floor."""
    if beam is not None and not 1 <= beam <= _WIDEST_BEAM:
        raise TextmaxentError(f"The beam should be from 1 to {_WIDEST_BEAM:,} wide, not {beam}.")
    states = len(model.labels) ** max(model.plan.order, 1)
    if states >= 2**62:
        raise TextmaxentError(
            f"{len(model.labels):,} labels are too many for a history of {model.plan.order}."
        )
    if beam := beam or model.record.settings.beam:
        return min(int(beam), states), 0.0
    if states <= MOST_EXACT_STATES and len(model.labels) <= _MOST_EXACT_LABELS:
        return states, 0.0
    return DEFAULT_BEAM, _FLOOR_WITH_SCHEME if model.scheme else _FLOOR


def short_runs(model: Model, examples: Examples) -> Iterator[Examples]:
    """The sentences, cut into runs whose scores take little memory however many labels there are."""
    sizes = [len(one) if isinstance(one, Sized) else 0 for one in examples.inputs[model.layout.texts[0]]]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) * len(model.labels) // _MOST_SCORES)) + 1
    if not len(cuts):
        return iter([examples])
    return (examples.take(range(*ends)) for ends in pairwise([0, *cuts.tolist(), len(sizes)]))


def each_sentence(
    model: Model, examples: Examples, search: Search | None, work: Callable[[Lattice], list[_Result]]
) -> Iterator[_Result]:
    """`work` gives a result for each sentence of a lattice."""
    search = search or Search()
    _pruning(model, search.beam)  # Refuses a bad beam, even with no sentences.
    if isinstance(search.fixed, Mapping | str) or not all(
        isinstance(item, Iterable | None) for item in search.fixed or ()
    ):
        raise TextmaxentError(
            'The fixed labels should be a list with an item for each sentence, as in [{0: "NOUN"}].'
        )
    if search.fixed is not None and len(search.fixed) != len(examples):
        raise TextmaxentError(
            f"There are {len(examples):,} sentences but fixed labels for {len(search.fixed):,}."
        )

    def batches() -> Iterator[tuple[TokenTable, Sequence[Fixed]]]:
        done = 0
        for table in chain.from_iterable(map(model.tables, short_runs(model, examples))):
            yield table, () if search.fixed is None else search.fixed[done : done + table.n_examples]
            done += table.n_examples

    parts = stream_threads(lambda batch: work(build_lattice(model, *batch, search.beam)), batches())
    return chain.from_iterable(parts)


def build_lattice(
    model: Model, table: TokenTable, fixed: Sequence[Fixed] = (), beam: int | None = None
) -> Lattice:
    width, floor = _pruning(model, beam)
    model.extractor.check(table)
    of_words, of_contexts, partial_keys = model.extractor.extract_for_search(table)
    scores = model.sums(of_contexts, model.sums(of_words).take(table.word_ids, axis=0))
    follows = _follows(model.labels, model.scheme)
    return Lattice(
        table.starts,
        scores,
        partial_keys.indptr,
        partial_keys.keys,
        model.extractor.history_bits,
        *model.extractor.vocabulary,
        *model.weights,
        label_hashes(model.labels),
        len(model.labels) ** np.arange(max(model.plan.order, 1)),
        1 / model.decision.temperature,
        label_biases(model.labels, model.decision.recall_bias),
        _allowed(model, table, fixed, follows),
        follows,
        width,
        floor,
    )


def label_biases(labels: Sequence[Label], recall_bias: float) -> Floats:
    bias = np.array([-recall_bias * (label == OUTSIDE) for label in labels])
    return bias - bias.max()


@lru_cache(maxsize=16)
def _follows(labels: tuple[Label, ...], scheme: Scheme | None) -> NDArray[np.bool_]:
    return valid_transitions(labels, scheme)


def _allowed(
    model: Model,
    table: TokenTable,
    fixed: Sequence[Fixed],
    follows: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """T × L. The user's fixed labels and the span scheme overrule the tag dictionary."""
    n_labels = len(model.labels)
    allowed = np.ones((len(table.word_ids), n_labels), np.bool_)
    tokens, labels = _fixed_labels(table, fixed)
    allowed[tokens] = _fitting(model, labels, lambda at: _place_of(table, tokens[at]))
    if model.scheme:
        for sentence in np.flatnonzero(~remove_dead_ends(table.starts, allowed, follows)):
            words = " ".join(table.tokens(*table.starts[sentence : sentence + 2])[:12])
            raise TextmaxentError(
                f"No valid {model.scheme.upper()} sequence fits the fixed labels of {words!r}."
            )
    if not (least := model.record.settings.tag_dictionary):
        return allowed
    listed = model.extractor.word_counts.look_up(table.word_hashes) >= least
    by_word = np.ones((table.n_words, n_labels), np.bool_)
    rows = np.searchsorted(model.extractor.word_counts.keys, table.word_hashes[listed])
    by_word[listed] = np.unpackbits(model.word_tags[rows], axis=1, count=n_labels)
    narrowed = allowed & by_word[table.word_ids]
    narrowed[tokens] = allowed[tokens]
    possible = remove_dead_ends(table.starts, narrowed, follows)
    return np.where(np.repeat(possible, np.diff(table.starts))[:, None], narrowed, allowed)


def _fixed_labels(table: TokenTable, fixed: Sequence[Fixed]) -> tuple[list[int], list[Any]]:
    tokens, labels = [], []
    for sentence, given in enumerate(fixed):
        start, end = table.starts[sentence : sentence + 2].tolist()
        if given is None:
            continue
        pairs = list(given.items() if isinstance(given, Mapping) else enumerate(given))
        fits = all(isinstance(at, int | np.integer) and 0 <= at < end - start for at, _ in pairs)
        if (
            not fits
            or isinstance(given, str)
            or (not isinstance(given, Mapping) and len(pairs) != end - start)
        ):
            words = " ".join(table.tokens(start, end)[:12])
            raise TextmaxentError(
                f"The fixed labels {given!r:.80} do not fit the {end - start} tokens of {words!r}."
            )
        pairs = [(at, label) for at, label in pairs if not _is_free(label)]
        tokens += [start + at for at, _ in pairs]
        labels += [label for _, label in pairs]
    return tokens, labels


def _is_free(label: Any) -> bool:
    return all(part is None for part in label.values()) if isinstance(label, Mapping) else label is None


def _place_of(table: TokenTable, token: int) -> str:
    sentence = np.searchsorted(table.starts, token, "right") - 1
    start, end = table.starts[sentence : sentence + 2].tolist()
    words = " ".join(table.tokens(start, end)[:12])
    return f"fixed at token {token - start + 1} of {words!r}"


def _fitting(model: Model, fixed: Sequence[Any], place_of: Callable[[int], str]) -> NDArray[np.bool_]:
    """Fixed × L: whether each of the model's labels is that one, or has those parts."""
    # None stands for the whole label.
    asked: dict[str | None, dict[int, Any]] = defaultdict(dict)
    for at, label in enumerate(fixed):
        for column, tag in label.items() if isinstance(label, Mapping) else [(None, label)]:
            if tag is not None:
                asked[column][at] = tag
    fitting, names = np.ones((len(fixed), len(model.labels)), np.bool_), model.layout.label_parts
    for column, tags in asked.items():
        if column not in (None, *names):
            parts = f"Its parts are {listing(names)}" if names else "It is not a joint tagger"
            raise TextmaxentError(f"The model has no part {column!r:.60} to fix. {parts}.")
        known = model.labels if column is None else by_column(model.labels, len(names))[names.index(column)]
        numbers, given = label_numbers(known, tags.values()), list(tags.values())
        for at in np.flatnonzero(numbers < 0).tolist():
            place, hint = place_of(list(tags)[at]), suggest(str(given[at]), dict.fromkeys(map(str, known)))
            raise TextmaxentError(f"The model has no {column or 'label'} {given[at]!r}, {place}. {hint}")
        fitting[list(tags)] &= label_numbers(known, known) == numbers[:, None]
    for at in np.flatnonzero(~fitting.any(axis=1)).tolist():
        raise TextmaxentError(
            f"The model has no label that joins {fixed[at]}, {place_of(at)}. Leave a part free."
        )
    return fitting
