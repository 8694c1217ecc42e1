"""Which texts are most worth labelling: those that together resemble most of what the model is unsure of.

    coverage(picks) = Σ_j u_j · max_{i ∈ picks} cos(x_i, x_j)

u_j is 1 less the margin between text j's two likeliest labels. x_j has the idf of each predicate that fires
in it, whether the model knows that predicate or not. Each pick is the text with the largest gain in coverage
times its own √u. The cosines are M × M, for a sample of the pool that is drawn by u and bounded in size.

A share of the picks is drawn at random instead. Once labelled, those show how a model does on ordinary texts.
"""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.audit import check_count
from textmaxent.base.copies import as_text, first_copies
from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples, Place
from textmaxent.base.keys import Floats, Keys, hash_strings, running_total
from textmaxent.base.progress import counting
from textmaxent.features.extraction import FeatureKeys
from textmaxent.model.classifying import as_probabilities, chosen_labels, class_probabilities
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences
from textmaxent.model.tagging import best_tags, tag_marginals
from textmaxent.text.sentences import Sentence

_MOST_COMPARED = 8000
_MOST_LABELLED_COMPARED = 2000
_MOST_PICKS_A_SAMPLE = 2000
_MOST_KEYS = 1000
_AT_ONCE = 2000
_ROWS_AT_ONCE = 500
# Predicates that fire in more than this share of the texts are multiplied faster as dense columns.
_DENSE_SHARE = 0.02
_LEAST_UNCERTAINTY = 1e-9
_LEAST_SHARED_WORDS = 0.5
_LEAST_RELATIVE_KNOWN = 0.5
_WORD = re.compile(r"\w+|[\u2600-\u27bf\U0001f000-\U0001faff]")

Cosines = NDArray[np.float32]


class Pick(NamedTuple):
    example: int
    sentence: Sentence | None
    """A tagger's, since raw text may have several."""
    suggested: Any
    """The model's label, labels or tags."""
    uncertainty: float
    picked_by: str | None
    """None if no share of the picks was to be random."""


def suggest(
    model: Model, pool: Examples, n: int, random_share: float, labelled: Collection[Place] = ()
) -> list[Pick]:
    """At most `n`: the best first, with the random ones spread evenly among them.

    Rows that are `labelled` already count as picked.
    """
    check_count(n)
    if isinstance(random_share, bool) or not isinstance(random_share, Real) or not 0 <= random_share <= 1:
        raise TextmaxentError(f"The share of random picks should be from 0 to 1, not {random_share!r:.60}.")
    rows, sentences = list(range(len(pool))), None
    is_done = [place in labelled for place in pool.places] if pool.places else [False] * len(pool)
    if model.layout.task == "tag":
        pool, by_row = as_sentences(model, pool)
        rows = [row for row, own in enumerate(by_row) for _ in own]
        sentences, is_done = list(chain.from_iterable(by_row)), [is_done[row] for row in rows]
    if is_done and all(is_done):
        warn("Every row of the pool has a label already, so the picks are made as if none had.")
        is_done = [False] * len(pool)

    candidates, has_rare_words = _distinct(model, pool, is_done)
    uncertainty, known = np.zeros((2, len(pool)))
    with counting("scoring", len(candidates)) as report:
        for start in range(0, len(candidates), _AT_ONCE):
            part = candidates[start : start + _AT_ONCE]
            uncertainty[part], known[part] = _scored(model, pool.take(part))
            report(start + len(part))
    if len(candidates):
        # Gibberish is strange to the pool and to the model alike. A new subject is strange only to the model.
        is_strange = known[candidates] < _LEAST_RELATIVE_KNOWN * np.quantile(known[candidates], 0.9)
        candidates = candidates[~(has_rare_words & is_strange)]
    if len(candidates) < n:
        warn(
            f"Only {len(candidates):,} of the pool's {len(pool):,} examples can be picked, not {n:,}. Any "
            "others are labelled already, copies, empty or gibberish."
        )
    is_random = np.diff(np.floor(np.arange(min(n, len(candidates)) + 1) * random_share + 0.5)) > 0
    # A later model draws other rows, even from a pool that still holds the earlier picks.
    drawn = np.random.RandomState(model.record.examples % 2**32).permutation(candidates)[: is_random.sum()]
    done, others = [*np.flatnonzero(is_done).tolist(), *drawn.tolist()], np.setdiff1d(candidates, drawn)
    picked = np.empty(len(is_random), np.int64)
    picked[is_random] = drawn
    picked[~is_random] = _picked(model, pool, others, uncertainty, done, len(picked) - len(drawn))
    answers = _answers(model, pool.take(picked.tolist())) if len(picked) else []
    marks = [(AT_RANDOM if own else BY_MODEL) if random_share else None for own in is_random]
    return [
        Pick(rows[at], sentences[at] if sentences else None, answer, float(uncertainty[at]), mark)
        for at, answer, mark in zip(picked.tolist(), answers, marks, strict=True)
    ]


def _distinct(
    model: Model, pool: Examples, is_done: list[bool]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The first of each text that is not empty and has no labelled copy, and whether its words are rare."""
    layout, originals = model.layout, first_copies(pool)
    firsts: dict[int, int] = {}
    word_counts, spellings = Counter[str](), {}
    for row in sorted(range(len(pool)), key=lambda row: not is_done[row]):
        words = _WORD.findall(as_text([pool.inputs[name][row] for name in layout.texts]).casefold())
        if (layout.fields or words) and firsts.setdefault(originals[row], row) == row:
            spellings[row] = " ".join(words)
            word_counts.update(set(words))

    def has_rare_words(row: int) -> bool:
        words = spellings[row].split()
        shared = sum(len(word) for word in words if word_counts[word] > 1)
        return shared < _LEAST_SHARED_WORDS * sum(map(len, words))

    rows = [row for row in spellings if not is_done[row]]
    return np.array(rows, np.int64), np.array(list(map(has_rare_words, rows)), np.bool_)


def _scored(model: Model, examples: Examples) -> tuple[Floats, Floats]:
    """Each example's uncertainty, and the known share of its predicates or, for a tagger, of its words."""
    if model.layout.task == "tag":
        margins = map(_uncertainty, tag_marginals(model, examples))
        seen = model.extractor.word_counts.look_up
        tokens = (
            list(map(model.table_maker.tokeniser.form, model.table_maker.tokens(one)))
            for one in examples.inputs[model.layout.texts[0]]
        )
        # A long sentence teaches more, but takes longer to tag.
        return (
            np.array([own.sum() / np.sqrt(len(own)) for own in margins]),
            np.array([(seen(hash_strings(words)) > 0).mean() for words in tokens]),
        )
    parts = []
    for table in model.tables(examples):
        extracted = model.extract(table)
        shares = as_probabilities(model, model.decision.scores(model.evidence(extracted)))
        parts.append((shares, _known_shares(model, extracted)))
    shares, known = map(np.concatenate, zip(*parts, strict=True))
    if not model.multi_label:
        return _uncertainty(shares), known
    # How near any label comes to its threshold.
    thresholds = np.clip(model.decision.thresholds, 1e-6, 1 - 1e-6)
    return np.minimum(shares / thresholds, (1 - shares) / (1 - thresholds)).max(axis=1), known


def _uncertainty(probabilities: Floats) -> Floats:
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return 1 - (best - second)


def _known_shares(model: Model, extracted: FeatureKeys) -> Floats:
    """An encoder's predicates are known for any text, so they do not count."""
    counts = ~model.plan.is_encoded(extracted.keys)
    is_known = counts & (model.extractor.vocabulary.find(extracted.keys) >= 0)
    known, fired = (np.diff(running_total(one)[extracted.indptr]) for one in (is_known, counts))
    return known / fired


def _picked(
    model: Model, pool: Examples, candidates: NDArray[np.int64], uncertainty: Floats, done: list[int], n: int
) -> list[int]:
    # NumPy promises that this older generator's stream never changes.
    random, picked = np.random.RandomState(0), list[int]()
    done = random.permutation(done).tolist()
    uncertainty, n = np.maximum(uncertainty, _LEAST_UNCERTAINTY), min(n, len(candidates))
    with counting("picking", n) as report:
        while len(picked) < n:
            # Priority sampling: a text that had little chance stands for those that were not drawn.
            priorities = uncertainty[candidates] / (1 - random.random_sample(len(candidates)))
            order = np.argsort(-priorities, kind="stable")
            sample = np.sort(candidates[order[:_MOST_COMPARED]])
            weights = np.maximum(uncertainty[sample], priorities[order[_MOST_COMPARED:]].max(initial=0))
            earlier = (done + picked)[-_MOST_LABELLED_COMPARED:]
            cosines = _cosines(_keys(model, pool.take([*sample, *earlier])), len(sample))
            covered = cosines[len(sample) :].max(axis=0, initial=0)
            picks = _covering(cosines[: len(sample)], weights, np.sqrt(uncertainty[sample]), covered)
            for at in islice(picks, min(n - len(picked), _MOST_PICKS_A_SAMPLE)):
                picked.append(int(sample[at]))
                report(len(picked))
            candidates = np.setdiff1d(candidates, picked)
    return picked


def _keys(model: Model, examples: Examples) -> list[Keys]:
    """Each example's predicates. Of very many, the lowest keys are kept, which are the same in like texts."""
    found = []
    for table in model.tables(examples):
        extracted = model.extractor.extract_without_history(table)
        bounds = extracted.indptr[table.starts] if model.layout.task == "tag" else extracted.indptr
        found += [np.unique(extracted.keys[start:end])[:_MOST_KEYS].copy() for start, end in pairwise(bounds)]
    return found


def _cosines(keys: Sequence[Keys], n_columns: int) -> Cosines:
    """Of every text with each of the first `n_columns`."""
    from scipy.sparse import csr_array

    bounds = running_total(list(map(len, keys)))
    _, columns, counts = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    idf = np.log((len(keys) + 1) / counts)[columns]
    lengths = np.sqrt(np.add.reduceat(idf**2, bounds[:-1]))  # Every text has the bias, so none is empty.
    values = (idf / np.repeat(lengths, np.diff(bounds))).astype(np.float32)
    vectors = csr_array((values, columns, bounds)).tocsc()
    is_dense = counts > _DENSE_SHARE * len(keys)
    sparse, dense = vectors[:, ~is_dense].tocsr(), vectors[:, is_dense].tocsr()
    cosines, blocks = np.empty((len(keys), n_columns), np.float32), range(0, len(keys), _ROWS_AT_ONCE)
    others = sparse[:n_columns].T.tocsr()
    for row in blocks:
        cosines[row : row + _ROWS_AT_ONCE] = (sparse[row : row + _ROWS_AT_ONCE] @ others).toarray()
    for start in range(0, dense.shape[1], _AT_ONCE):
        part = dense[:, start : start + _AT_ONCE].toarray()
        for row in blocks:
            cosines[row : row + _ROWS_AT_ONCE] += part[row : row + _ROWS_AT_ONCE] @ part[:n_columns].T
    return cosines


def _covering(cosines: Cosines, weights: Floats, merits: Floats, covered: Cosines) -> Iterator[int]:
    """Greedy picks. A text's gain can only fall, so one that still leads once it is renewed is the best."""

    def entry(text: int) -> tuple[float, int]:
        return -float(merits[text] * (np.maximum(cosines[text] - covered, 0) @ weights)), text

    heap = sorted(map(entry, range(len(cosines))))
    while heap:
        renewed = entry(heapq.heappop(heap)[1])
        if heap and renewed > heap[0]:
            heapq.heappush(heap, renewed)
        else:
            covered = np.maximum(covered, cosines[renewed[1]])
            yield renewed[1]


def _answers(model: Model, examples: Examples) -> list[Any]:
    if model.layout.task == "tag":
        return best_tags(model, examples)
    chosen = chosen_labels(model, class_probabilities(model, examples), None if model.multi_label else 0.0)
    answers = [[model.labels[at] for at in np.flatnonzero(row)] for row in chosen]
    return answers if model.multi_label else [label for (label,) in answers]
