"""Picks the texts that are most worth labelling: those that together resemble most of the uncertain texts.

    coverage(picks) = Σ_j u_j · max_{i ∈ picks} cos(x_i, x_j)

The uncertainty u_j is 1 minus the margin between the two likeliest labels of text j. The vector x_j holds the
idf of each predicate that fires in the text, whether or not the model knows it. Each pick is the text with
the largest gain in coverage times its own √u. The cosines are M × M, for a sample of M texts drawn by u.

A share of the picks is drawn at random instead. Once labelled, those show how a model does on ordinary texts.
"""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.labelling.audit import check_row_count
from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.copies import as_text, first_copies
from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples, Place
from textmaxent.base.keys import Keys, hash_strings
from textmaxent.base.progress import count_progress
from textmaxent.features.extraction import FeatureKeys
from textmaxent.model.classifying import as_probabilities, chosen_labels, class_probabilities
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences, tag_inputs, text_spans
from textmaxent.model.scored_spans import finds_spans
from textmaxent.model.tagging import Search, best_tags, tag_marginals
from textmaxent.text.sentences import Sentence

# The cosines take quadratic time and memory, so a large pool is sampled, and sampled again for more picks.
_MAX_SAMPLE = 8000
_MAX_EARLIER_PICKS = 2000
_MAX_PICKS_PER_SAMPLE = 2000
_MAX_KEYS_PER_TEXT = 1000
_BATCH_SIZE = 2000
_ROWS_PER_BLOCK = 500
# Predicates that fire in more than this share of the texts are multiplied faster as dense columns.
_DENSE_SHARE = 0.02
_MIN_UNCERTAINTY = 1e-9
# A text is gibberish if under this share of its letters are in words that other texts of the pool have too,
_MIN_SHARED_WORDS = 0.5
# and the model knows under this share of what it knows of the pool's best-known texts.
_MIN_RELATIVE_KNOWN = 0.5
_WORD = re.compile(r"\w+|[\u2600-\u27bf\U0001f000-\U0001faff]")

Cosines = NDArray[np.float32]


class Pick(NamedTuple):
    """A text that should be labelled."""

    example: int
    """Its row in the pool."""
    sentence: Sentence | None
    """For a tagger, the sentence that was picked. It is None if the whole text was."""
    suggested: Any
    """The model's label, labels, tags or spans."""
    uncertainty: float
    picked_by: str | None
    """`AT_RANDOM` or `BY_MODEL`. It is None if no random picks were asked for."""


def suggest(
    model: Model,
    pool: Examples,
    n: int,
    random_share: float,
    labelled: Collection[Place] = (),
    *,
    by_sentence: bool = False,
) -> list[Pick]:
    """Return at most `n` picks. The best come first, and the random ones are spread evenly among them.

    The rows that are already `labelled` count as earlier picks, so texts like them are passed over. A
    tagger picks sentences, but a model of spans picks whole raw texts unless it must go `by_sentence`.
    """
    check_row_count(n)
    model.schema.require_tags("Suggesting")
    if isinstance(random_share, bool) or not isinstance(random_share, Real) or not 0 <= random_share <= 1:
        raise TextmaxentError(f"The share of random picks should be from 0 to 1, not {random_share!r:.60}.")
    rows, sentences = list(range(len(pool))), None
    is_labelled = [place in labelled for place in pool.places] if pool.places else [False] * len(pool)
    whole_texts = None
    if (
        finds_spans(model)
        and not by_sentence
        and all(isinstance(one, str) for one in pool.inputs.get(model.schema.texts[0], ()))
    ):
        by_row = as_sentences(model, pool)[1] if len(pool) else []
        tokens = [[token for sentence in own for token in sentence.tokens] for own in by_row]
        whole_texts, pool = pool, replace(pool, inputs={**pool.inputs, model.schema.texts[0]: tokens})
    elif model.schema.task == "tag":
        pool, by_row = as_sentences(model, pool)
        rows = [row for row, own in enumerate(by_row) for _ in own]
        sentences, is_labelled = list(chain.from_iterable(by_row)), [is_labelled[row] for row in rows]
    if is_labelled and all(is_labelled):
        warn("Every row of the pool has a label already, so the picks are made as if none had.")
        is_labelled = [False] * len(pool)

    candidates, has_rare_words = _candidate_rows(model, pool, is_labelled)
    uncertainty, known = np.zeros((2, len(pool)))
    with count_progress("scoring", len(candidates)) as report:
        for start in range(0, len(candidates), _BATCH_SIZE):
            part = candidates[start : start + _BATCH_SIZE]
            uncertainty[part], known[part] = _score_examples(model, pool.take(part))
            report(start + len(part))
    if len(candidates):
        # Gibberish is unlike both the pool and the training data. A new subject is unlike only the latter.
        is_unfamiliar = known[candidates] < _MIN_RELATIVE_KNOWN * np.quantile(known[candidates], 0.9)
        candidates = candidates[~(has_rare_words & is_unfamiliar)]
    if len(candidates) < n:
        warn(
            f"Only {len(candidates):,} of the pool's {len(pool):,} examples can be picked, not {n:,}. Texts "
            "that have a label, copies, empty texts and gibberish are never picked."
        )
    is_random = np.diff(np.floor(np.arange(min(n, len(candidates)) + 1) * random_share + 0.5)) > 0
    # The seed depends on the model, so a later model draws other rows from the same pool.
    drawn = np.random.RandomState(model.record.examples % 2**32).permutation(candidates)[: is_random.sum()]
    done, others = [*np.flatnonzero(is_labelled).tolist(), *drawn.tolist()], np.setdiff1d(candidates, drawn)
    picked = np.empty(len(is_random), np.int64)
    picked[is_random] = drawn
    picked[~is_random] = _pick_rows(model, pool, others, uncertainty, done, len(picked) - len(drawn))
    find_answers = _best_spans if whole_texts else _best_answers
    answers = find_answers(model, (whole_texts or pool).take(picked.tolist())) if len(picked) else []
    marks = [(AT_RANDOM if own else BY_MODEL) if random_share else None for own in is_random]
    return [
        Pick(rows[at], sentences[at] if sentences else None, answer, float(uncertainty[at]), mark)
        for at, answer, mark in zip(picked.tolist(), answers, marks, strict=True)
    ]


def _candidate_rows(
    model: Model, pool: Examples, is_labelled: list[bool]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the rows that may be picked, and whether each is mostly words that no other text has.

    They are the first copy of each text, unless the text is empty or has a labelled copy.
    """
    schema, originals = model.schema, first_copies(pool)
    firsts: dict[int, int] = {}
    word_counts, spellings = Counter[str](), {}
    for row in sorted(range(len(pool)), key=lambda row: not is_labelled[row]):
        words = _WORD.findall(as_text([pool.inputs[name][row] for name in schema.texts]).casefold())
        if (schema.fields or words) and firsts.setdefault(originals[row], row) == row:
            spellings[row] = " ".join(words)
            word_counts.update(set(words))

    def has_rare_words(row: int) -> bool:
        words = spellings[row].split()
        shared = sum(len(word) for word in words if word_counts[word] > 1)
        return shared < _MIN_SHARED_WORDS * sum(map(len, words))

    rows = [row for row in spellings if not is_labelled[row]]
    return np.array(rows, np.int64), np.array(list(map(has_rare_words, rows)), np.bool_)


def _score_examples(model: Model, examples: Examples) -> tuple[Floats, Floats]:
    """Return each example's uncertainty, and the share of its predicates (or words) that the model knows."""
    if model.schema.task == "tag":
        margins = map(_uncertainty, tag_marginals(model, examples))
        seen = model.extractor.word_counts.look_up
        tokens = (
            list(map(model.table_maker.tokeniser.form, model.table_maker.tokens(one)))
            for one in examples.inputs[model.schema.texts[0]]
        )
        # A long sentence teaches more but takes longer to label, and the square root is a compromise.
        return (
            np.array([own.sum() / np.sqrt(len(own)) for own in margins]),
            np.array([(seen(hash_strings(words)) > 0).mean() for words in tokens]),
        )
    parts = []
    for table in model.tables(examples):
        extracted = model.extract(table)
        probabilities = as_probabilities(model, model.decision.scores(model.evidence(extracted)))
        parts.append((probabilities, _known_shares(model, extracted)))
    probabilities, known = map(np.concatenate, zip(*parts, strict=True))
    if not model.multi_label:
        return _uncertainty(probabilities), known
    # The uncertainty is how near any label comes to its threshold.
    thresholds = np.clip(model.decision.thresholds, 1e-6, 1 - 1e-6)
    return np.minimum(probabilities / thresholds, (1 - probabilities) / (1 - thresholds)).max(axis=1), known


def _uncertainty(probabilities: Floats) -> Floats:
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return 1 - (best - second)


def _known_shares(model: Model, extracted: FeatureKeys) -> Floats:
    """Return the share of each text's predicates that the model knows, not counting an encoder's."""
    counts = ~model.plan.is_encoded(extracted.keys)
    is_known = counts & (model.extractor.vocabulary.find(extracted.keys) >= 0)
    known, fired = (np.diff(running_total(one)[extracted.indptr]) for one in (is_known, counts))
    return known / fired


def _pick_rows(
    model: Model, pool: Examples, candidates: NDArray[np.int64], uncertainty: Floats, done: list[int], n: int
) -> list[int]:
    """Pick `n` of the candidate rows, greedily by coverage. The rows in `done` count as earlier picks."""
    # NumPy promises that this older generator's stream never changes.
    random, picked = np.random.RandomState(0), list[int]()
    done = random.permutation(done).tolist()
    uncertainty, n = np.maximum(uncertainty, _MIN_UNCERTAINTY), min(n, len(candidates))
    with count_progress("picking", n) as report:
        while len(picked) < n:
            # Priority sampling: a text that was unlikely to be drawn gets more weight, to stand for the rest.
            priorities = uncertainty[candidates] / (1 - random.random_sample(len(candidates)))
            order = np.argsort(-priorities, kind="stable")
            sample = np.sort(candidates[order[:_MAX_SAMPLE]])
            weights = np.maximum(uncertainty[sample], priorities[order[_MAX_SAMPLE:]].max(initial=0))
            earlier = (done + picked)[-_MAX_EARLIER_PICKS:]
            cosines = _cosines(_predicate_keys(model, pool.take([*sample, *earlier])), len(sample))
            covered = cosines[len(sample) :].max(axis=0, initial=0)
            picks = _greedy_cover(cosines[: len(sample)], weights, np.sqrt(uncertainty[sample]), covered)
            for at in islice(picks, min(n - len(picked), _MAX_PICKS_PER_SAMPLE)):
                picked.append(int(sample[at]))
                report(len(picked))
            candidates = np.setdiff1d(candidates, picked)
    return picked


def _predicate_keys(model: Model, examples: Examples) -> list[Keys]:
    """Return each example's predicates. A long text keeps only its lowest keys, as in MinHash."""
    found = []
    for table in model.tables(examples):
        extracted = model.extractor.extract_without_history(table)
        bounds = extracted.indptr[table.starts] if model.schema.task == "tag" else extracted.indptr
        found += [
            np.unique(extracted.keys[start:end])[:_MAX_KEYS_PER_TEXT].copy()
            for start, end in pairwise(bounds)
        ]
    return found


def _cosines(keys: Sequence[Keys], n_columns: int) -> Cosines:
    """Return the cosine of every text with each of the first `n_columns` texts."""
    from scipy.sparse import csr_array

    bounds = running_total(list(map(len, keys)))
    _, columns, counts = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    idf = np.log((len(keys) + 1) / counts)[columns]
    lengths = np.sqrt(np.add.reduceat(idf**2, bounds[:-1]))  # Every text has the bias, so none is empty.
    values = (idf / np.repeat(lengths, np.diff(bounds))).astype(np.float32)
    vectors = csr_array((values, columns, bounds)).tocsc()
    is_dense = counts > _DENSE_SHARE * len(keys)
    sparse, dense = vectors[:, ~is_dense].tocsr(), vectors[:, is_dense].tocsr()
    cosines, blocks = np.empty((len(keys), n_columns), np.float32), range(0, len(keys), _ROWS_PER_BLOCK)
    others = sparse[:n_columns].T.tocsr()
    for row in blocks:
        cosines[row : row + _ROWS_PER_BLOCK] = (sparse[row : row + _ROWS_PER_BLOCK] @ others).toarray()
    for start in range(0, dense.shape[1], _BATCH_SIZE):
        part = dense[:, start : start + _BATCH_SIZE].toarray()
        for row in blocks:
            cosines[row : row + _ROWS_PER_BLOCK] += part[row : row + _ROWS_PER_BLOCK] @ part[:n_columns].T
    return cosines


def _greedy_cover(cosines: Cosines, weights: Floats, merits: Floats, covered: Cosines) -> Iterator[int]:
    """Yield the texts in greedy order. `covered` has each text's highest cosine with an earlier pick.

    A gain can only fall as others are picked, so a text that still leads after an update is the best.
    """

    def entry(text: int) -> tuple[float, int]:
        return -float(merits[text] * (np.maximum(cosines[text] - covered, 0) @ weights)), text

    heap = sorted(map(entry, range(len(cosines))))
    while heap:
        updated = entry(heapq.heappop(heap)[1])
        if heap and updated > heap[0]:
            heapq.heappush(heap, updated)
        else:
            covered = np.maximum(covered, cosines[updated[1]])
            yield updated[1]


def _best_spans(model: Model, examples: Examples) -> list[Any]:
    """Return each raw text's spans, with no threshold applied."""
    tagged = tag_inputs(model, examples, Search(), spans=True, min_probability=0.0)
    found = map(text_spans, examples.inputs[model.schema.texts[0]], tagged)
    return [[span._asdict() for span in spans] for spans in found]


def _best_answers(model: Model, examples: Examples) -> list[Any]:
    """Return the model's best answers. A single-label classifier does not abstain here."""
    if model.schema.task == "tag":
        return best_tags(model, examples)
    chosen = chosen_labels(model, class_probabilities(model, examples), None if model.multi_label else 0.0)
    answers = [[model.labels[at] for at in np.flatnonzero(row)] for row in chosen]
    return answers if model.multi_label else [label for (label,) in answers]
