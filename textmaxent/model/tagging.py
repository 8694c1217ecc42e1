"""A tagger's predictions: the best tags, the n best sequences, and each tag's marginal probability.

All three build a `Lattice` for each batch of sentences, and search it with a function of `sequence/`. The
lattice holds the summed weights of the predicates that read no label, and the labels allowed at each token.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Examples
from textmaxent.base.machine import stream_threads
from textmaxent.features.table import TokenTable
from textmaxent.model.labels import Label, label_hashes, label_numbers
from textmaxent.model.model import Model
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.lattice import Lattice, remove_dead_ends, widened
from textmaxent.sequence.marginals import log_totals, marginals
from textmaxent.sequence.spans import OUTSIDE, Scheme, valid_transitions
from textmaxent.sequence.viterbi import best_paths

# Search is exact up to these sizes. Beyond them it keeps a beam.
MAX_EXACT_STATES = 1024
_MAX_EXACT_LABELS = 128
DEFAULT_BEAM = 32
# The default beam also drops states with less than this share of the best state's probability. On dev data,
# tags began to differ from those of exact search at 0.1, and at 0.001 with a span scheme. A scheme needs the
# lower value because it can forbid the best state to continue with the label that the next token needs.
_FLOOR, _FLOOR_WITH_SCHEME = 0.01, 0.0001
_MAX_SEQUENCES = 1000
_MAX_BEAM = 4096
# The limit on tokens × labels in one lattice, which is 32 MB of scores.
_MAX_SCORES = 4_000_000

Fixed = Mapping[int, Any] | Sequence[Any] | None
"""The labels that the user has fixed in one sentence: `{0: "DET"}`, or `["DET", None, None]`.

For a joint tagger, a label may be a mapping from some of its columns to their tags: `{"upos": "DET"}`.
"""
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Search:
    """The user's options for a search: the fixed labels of each sentence, and the width of the beam."""

    fixed: Sequence[Fixed] | None = None
    beam: int | None = None


def best_tags(model: Model, examples: Examples, search: Search | None = None) -> list[list[Label]]:
    """Return each sentence's likeliest valid sequence of tags."""
    return list(map_lattices(model, examples, search, lambda lattice: decode(model, lattice)))


def decode(model: Model, lattice: Lattice) -> list[list[Label]]:
    """Return the likeliest valid sequence of tags for each sentence of a lattice."""
    tags = np.array(model.labels, object)[best_paths(lattice)[0][0]].tolist()
    return [tags[start:end] for start, end in pairwise(lattice.starts.tolist())]


def n_best_tags(
    model: Model, examples: Examples, n: int, search: Search | None = None
) -> list[list[tuple[list[Label], float]]]:
    """Return each sentence's `n` likeliest valid sequences, with their probabilities."""
    model.schema.require_tags("Listing the best sequences")
    if not 1 <= n <= _MAX_SEQUENCES:
        raise TextmaxentError(f"The number of sequences should be from 1 to {_MAX_SEQUENCES:,}, not {n}.")

    def rank(lattice: Lattice) -> list[list[tuple[list[Label], float]]]:
        # Only the default beam has a floor. It is widened to hold n sequences, and a given beam is not.
        paths, totals = best_paths(widened(lattice, n) if lattice.floor else lattice, n)
        # With a beam the total is an estimate, which must be at least the sum of the sequences found.
        log_normalisers = np.maximum(log_totals(lattice), np.logaddexp.reduce(totals, axis=1))
        probabilities, tags = np.exp(totals - log_normalisers[:, None]), np.array(model.labels, object)[paths]
        return [
            [
                (tags[at, start:end].tolist(), float(probabilities[sentence, at]))
                for at in np.flatnonzero(totals[sentence] > -np.inf)
            ]
            for sentence, (start, end) in enumerate(pairwise(lattice.starts))
        ]

    return list(map_lattices(model, examples, search, rank))


def tag_marginals(model: Model, examples: Examples, search: Search | None = None) -> Iterator[Floats]:
    """Yield each sentence's probabilities, tokens × labels. Those of a whole corpus may not fit in memory."""

    def split(lattice: Lattice) -> list[Floats]:
        probabilities = marginals(lattice)
        return [probabilities[start:end] for start, end in pairwise(lattice.starts)]

    return map_lattices(model, examples, search, split)


def beam_settings(model: Model, beam: int | None) -> tuple[int, float]:
    """Return the `width` and `floor` of the model's lattices. `beam` overrides the model's own setting."""
    if beam is not None and not 1 <= beam <= _MAX_BEAM:
        raise TextmaxentError(f"The beam should be from 1 to {_MAX_BEAM:,} wide, not {beam}.")
    states = len(model.labels) ** max(model.plan.order, 1)
    if states >= 2**62:
        raise TextmaxentError(
            f"{len(model.labels):,} labels are too many for a template that reads the label "
            f"{model.plan.order} tokens back. Use a template with a shorter history."
        )
    if beam := beam or model.record.settings.beam:
        return min(int(beam), states), 0.0
    if states <= MAX_EXACT_STATES and len(model.labels) <= _MAX_EXACT_LABELS:
        return states, 0.0
    return DEFAULT_BEAM, _FLOOR_WITH_SCHEME if model.scheme else _FLOOR


def split_by_size(model: Model, examples: Examples) -> Iterator[Examples]:
    """Split the sentences into consecutive groups whose scores, tokens × labels, fit in one lattice."""
    sizes = [len(one) if isinstance(one, Sized) else 0 for one in examples.inputs[model.schema.texts[0]]]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) * len(model.labels) // _MAX_SCORES)) + 1
    if not len(cuts):
        return iter([examples])
    return (examples.take(range(*ends)) for ends in pairwise([0, *cuts.tolist(), len(sizes)]))


def map_lattices(
    model: Model, examples: Examples, search: Search | None, work: Callable[[Lattice], list[_Result]]
) -> Iterator[_Result]:
    """Yield one result for each sentence. `work` turns a batch's lattice into its sentences' results."""
    search = search or Search()
    beam_settings(model, search.beam)  # This refuses a bad beam even if there are no sentences.
    if isinstance(search.fixed, Mapping | str) or not all(
        isinstance(item, Iterable | None) for item in search.fixed or ()
    ):
        raise TextmaxentError(
            'The fixed labels should be a list with an item for each sentence, as in [{0: "NOUN"}].'
        )
    if search.fixed is not None and len(search.fixed) != len(examples):
        raise TextmaxentError(
            f"There are {len(examples):,} sentences but fixed labels for {len(search.fixed):,}. "
            "Give one item for each sentence, with None where nothing is fixed."
        )

    def batches() -> Iterator[tuple[TokenTable, Sequence[Fixed]]]:
        done = 0
        for table in chain.from_iterable(map(model.tables, split_by_size(model, examples))):
            yield table, () if search.fixed is None else search.fixed[done : done + table.n_examples]
            done += table.n_examples

    parts = stream_threads(lambda batch: work(build_lattice(model, *batch, search.beam)), batches())
    return chain.from_iterable(parts)


def build_lattice(
    model: Model, table: TokenTable, fixed: Sequence[Fixed] = (), beam: int | None = None
) -> Lattice:
    """Score a batch of sentences, and gather all that a search over their labels needs."""
    width, floor = beam_settings(model, beam)
    model.extractor.check(table)
    of_words, of_contexts, partial_keys = model.extractor.extract_for_search(table)
    # Predicates that read only the word itself are summed once for each distinct word.
    scores = model.sums(of_contexts, model.sums(of_words).take(table.word_ids, axis=0))
    follows = _valid_transitions(model.labels, model.scheme)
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
        _allowed_labels(model, table, fixed, follows),
        follows,
        width,
        floor,
    )


def label_biases(labels: Sequence[Label], recall_bias: float) -> Floats:
    """Return what the search adds to each label's log probability. A recall bias lowers that of O."""
    bias = np.array([-recall_bias * (label == OUTSIDE) for label in labels])
    return bias - bias.max()


@lru_cache(maxsize=16)
def _valid_transitions(labels: tuple[Label, ...], scheme: Scheme | None) -> NDArray[np.bool_]:
    return valid_transitions(labels, scheme)


def _allowed_labels(
    model: Model, table: TokenTable, fixed: Sequence[Fixed], follows: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return which labels each token may take, as tokens × labels.

    The user's fixed labels and the span scheme always hold. The tag dictionary narrows the choice further,
    except in a sentence where it would leave no valid sequence.
    """
    n_labels = len(model.labels)
    allowed = np.ones((len(table.word_ids), n_labels), np.bool_)
    tokens, labels = _fixed_labels(table, fixed)
    allowed[tokens] = _matching_labels(model, labels, lambda at: _describe_place(table, tokens[at]))
    if model.scheme:
        for sentence in np.flatnonzero(~remove_dead_ends(table.starts, allowed, follows)).tolist():
            raise TextmaxentError(
                f"No valid {model.scheme.upper()} sequence fits the fixed labels of "
                f"{_quote(table, sentence)}."
            )
    if not (min_word_count := model.record.settings.tag_dictionary):
        return allowed
    listed = model.extractor.word_counts.look_up(table.word_hashes) >= min_word_count
    by_word = np.ones((table.n_words, n_labels), np.bool_)
    rows = np.searchsorted(model.extractor.word_counts.keys, table.word_hashes[listed])
    by_word[listed] = np.unpackbits(model.word_tags[rows], axis=1, count=n_labels)
    narrowed = allowed & by_word[table.word_ids]
    narrowed[tokens] = allowed[tokens]
    possible = remove_dead_ends(table.starts, narrowed, follows)
    return np.where(np.repeat(possible, np.diff(table.starts))[:, None], narrowed, allowed)


def _fixed_labels(table: TokenTable, fixed: Sequence[Fixed]) -> tuple[list[int], list[Any]]:
    """Return the positions in the batch of the tokens that have a fixed label, and those labels."""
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
            raise TextmaxentError(
                f"The fixed labels {given!r:.80} do not fit the {end - start} tokens of "
                f"{_quote(table, sentence)}."
            )
        pairs = [(at, label) for at, label in pairs if not _is_free(label)]
        tokens += [start + at for at, _ in pairs]
        labels += [label for _, label in pairs]
    return tokens, labels


def _is_free(label: Any) -> bool:
    return all(part is None for part in label.values()) if isinstance(label, Mapping) else label is None


def _quote(table: TokenTable, sentence: int) -> str:
    """Return the start of a sentence in quotes, for an error message."""
    start, end = table.starts[sentence : sentence + 2].tolist()
    return repr(" ".join(table.tokens(start, end)[:12]))


def _describe_place(table: TokenTable, token: int) -> str:
    sentence = int(np.searchsorted(table.starts, token, "right")) - 1
    return f"fixed at token {token - table.starts[sentence] + 1} of {_quote(table, sentence)}"


def _matching_labels(
    model: Model, fixed: Sequence[Any], describe_place: Callable[[int], str]
) -> NDArray[np.bool_]:
    """Return which of the model's labels each fixed label stands for, as fixed labels × model labels.

    A whole label matches one. A part of a joint label, such as `{"upos": "NOUN"}`, matches all that have it.
    """
    # The fixed tags are grouped by column, where None stands for the whole label.
    asked: dict[str | None, dict[int, Any]] = defaultdict(dict)
    for at, label in enumerate(fixed):
        for column, tag in label.items() if isinstance(label, Mapping) else [(None, label)]:
            if tag is not None:
                asked[column][at] = tag
    matches, names = np.ones((len(fixed), len(model.labels)), np.bool_), model.schema.label_parts
    for column, tags in asked.items():
        if column not in (None, *names):
            parts = f"Its parts are {listing(names)}" if names else "It is not a joint tagger"
            raise TextmaxentError(f"The model has no part {column!r:.60} to fix. {parts}.")
        known = model.labels if column is None else by_column(model.labels, len(names))[names.index(column)]
        numbers, given = label_numbers(known, tags.values()), list(tags.values())
        for at in np.flatnonzero(numbers < 0).tolist():
            place, hint = (
                describe_place(list(tags)[at]),
                suggest(str(given[at]), dict.fromkeys(map(str, known))),
            )
            raise TextmaxentError(f"The model has no {column or 'label'} {given[at]!r}, {place}. {hint}")
        matches[list(tags)] &= label_numbers(known, known) == numbers[:, None]
    for at in np.flatnonzero(~matches.any(axis=1)).tolist():
        raise TextmaxentError(
            f"The model has no label that joins {fixed[at]}, {describe_place(at)}. Leave a part free."
        )
    return matches
