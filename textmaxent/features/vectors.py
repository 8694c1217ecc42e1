"""Turns an encoder's vectors into binary predicates.

    z_d = (v_d − mean_d) / deviation_d
    tails(t)    "d+" where z_d > t, and "d-" where z_d < −t
    near(k)     the k neighbourhoods whose centres have the largest cosine with z

v is N × D. The mean, the deviations and the K × D centres are fitted to a sample of the training vectors,
the centres by spherical k-means. Updates leave them as they are, because the weights refer to them.

Directions are rounded to whole numbers, small enough that float32 adds their products exactly. So a cosine
does not depend on how a matrix product was split, and a text's neighbourhoods do not depend on its batch.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import cached_property, delay_forks
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Keys, extend
from textmaxent.encoders.encoder import Float32s, Vectors
from textmaxent.features.table import Choices, Level, TokenTable, Values

_MAX_SAMPLE_SIZE = 10_000
_MAX_NEIGHBOURHOODS = 512
_VECTORS_PER_NEIGHBOURHOOD = 5
# A saved mean or centre averages at least this many distinct vectors, so that it is no single text's vector.
_MIN_MEMBERS = 3
_K_MEANS_STEPS = 4
_DIRECTION_LENGTH = 4000
_ROWS_AT_ONCE = 4096
_WORDS_PER_TEXT = 60
_WORDS_PER_NAME = 3
_MAX_WORD_LENGTH = 24
# Kernels cannot read float16, so they look its bits up here.
_AS_FLOAT32 = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample of distinct training vectors.

    It keeps those with the lowest hashes, so it is the same however the data was divided into tables.
    """

    hashes: Keys
    vectors: Vectors
    words: list[str]
    """For each vector, its token or the first words of its text. Neighbourhoods are named after them."""

    def lowest(self, rows: NDArray[np.intp]) -> "Sample":
        """Return the sample of these rows."""
        rows = rows[np.unique(self.hashes[rows], return_index=True)[1][:_MAX_SAMPLE_SIZE]]
        return Sample(self.hashes[rows], self.vectors[rows], [self.words[row] for row in rows.tolist()])

    def plus(self, other: "Sample") -> "Sample":
        """Return the sample of both samples together."""
        hashes = np.concatenate([self.hashes, other.hashes])
        both = Sample(hashes, np.concatenate([self.vectors, other.vectors]), self.words + other.words)
        return both.lowest(np.arange(len(hashes)))


@dataclass(frozen=True, eq=False)
class Scales:
    """The `State` of `tails`. Its parts are `Sample`s. Once it is fitted, more data does not change it."""

    mean: Float32s
    deviations: Float32s

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Sample:
        level = table.levels[column]
        vectors, spellings = (
            table.vectors[table.vector_keys[column]],
            np.array(table.values.pick(np.arange(table.n_words)), object),
        )
        spellings[table.private[table.private < table.n_words]] = (
            ""  # Private words must not be used in names.
        )
        words = spellings[table.word_ids].tolist()
        if level == Level.TEXT:
            spans = pairwise(table.starts.tolist())
            words = [
                " ".join(words[start : min(end, start + _WORDS_PER_TEXT)]).lower() for start, end in spans
            ]
        sample = Sample(_hash_rows(vectors.view(np.uint16)), vectors, words)
        return sample.lowest(np.flatnonzero(sample.hashes))

    @classmethod
    def total(cls, parts: Iterable[Any]) -> Any:
        whole = None
        for part in parts:
            if isinstance(part, cls):
                return part
            whole = part if whole is None else whole.plus(part) if part else whole
        return whole

    @classmethod
    def fitted(cls, total: Any, min_count: int) -> Any:
        return cls._from_sample(total, min_count) if isinstance(total, Sample) else total

    @classmethod
    def _from_sample(cls, sample: Sample, min_count: int) -> "Scales":
        vectors, width = sample.vectors.astype(np.float32), sample.vectors.shape[1]
        if len(vectors) < _MIN_MEMBERS:  # Use the mean and deviations of a random unit vector.
            return Scales(np.zeros(width, np.float32), np.full(width, width**-0.5, np.float32))
        deviations = np.maximum(vectors.std(axis=0, dtype=np.float64), 1e-6)
        return Scales(
            vectors.mean(axis=0, dtype=np.float64).astype(np.float32), deviations.astype(np.float32)
        )

    def at_least(self, min_count: int) -> Self:
        return self

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"mean": self.mean, "deviations": self.deviations}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Scales":
        mean, deviations = arrays["mean"], arrays["deviations"]
        is_valid = (mean.dtype, deviations.dtype, len(mean)) == (np.float32, np.float32, len(deviations))
        if not (is_valid and len(mean) and (np.abs(mean) <= 1).all() and (deviations >= 1e-7).all()):
            raise ValueError
        return Scales(mean, deviations)

    def standardised(self, vectors: Vectors) -> Float32s:
        """Return z. A vector of zeros, for which the encoder could read nothing, stays zeros."""
        if vectors.shape[1] != len(self.mean):
            raise TextmaxentError("The model is damaged: its thresholds do not fit its encoder's vectors.")
        return _standardise(vectors.view(np.uint16), _AS_FLOAT32, self.mean, self.deviations)

    def tails(self, vectors: Vectors, thresholds: Sequence[float]) -> list[Choices]:
        """Return the column of `tails` for each threshold."""
        scores = self.standardised(vectors)
        return [Choices(self._tail_names, *_find_tails(scores, np.float32(one))) for one in thresholds]

    @cached_property
    def _tail_names(self) -> Values:
        return Values.of([f"{dimension}{sign}" for dimension in range(len(self.mean)) for sign in "+-"])


@dataclass(frozen=True, eq=False)
class Neighbourhoods(Scales):
    """The `State` of `near`."""

    centres: NDArray[np.int16]
    names: Sequence[str]
    """For each neighbourhood, its typical words and its number, such as "refund money back #12"."""

    @classmethod
    def _from_sample(cls, sample: Sample, min_count: int) -> Self:
        scales = Scales._from_sample(sample, min_count)
        centres, owners = _k_means(_directions(scales.standardised(sample.vectors)))
        return cls(
            scales.mean,
            scales.deviations,
            centres.astype(np.int16),
            _name_neighbourhoods(sample.words, owners, min_count),
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        names = np.frombuffer(json.dumps(list(self.names)).encode(), np.uint8)
        return super().to_arrays() | {"centres": self.centres.ravel(), "names": names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        scales, names = Scales.from_arrays(arrays), json.loads(arrays["names"].tobytes())
        if not (
            isinstance(names, list) and {*map(type, names)} <= {str} and arrays["centres"].dtype == np.int16
        ):
            raise ValueError
        return cls(
            scales.mean, scales.deviations, arrays["centres"].reshape(len(names), len(scales.mean)), names
        )

    def near(self, vectors: Vectors, counts: Sequence[int]) -> list[Choices]:
        """Return the column of `near` for each count."""
        directions = _directions(self.standardised(vectors))
        has_vector = directions.any(axis=1)
        ranked = _nearest(directions[has_vector], self._centre_columns, min(max(counts), len(self.names)))
        nearest = (ranked[:, :count] for count in counts)
        return [
            Choices(self._names, codes.ravel(), np.where(has_vector, codes.shape[1], 0)) for codes in nearest
        ]

    @cached_property
    def _centre_columns(self) -> Float32s:
        return np.ascontiguousarray(self.centres.T, np.float32)

    @cached_property
    def _names(self) -> Values:
        return Values.of(self.names)


@kernel()
def _directions(vectors: Float32s) -> Float32s:
    """Scale each vector to a fixed length, and cut its numbers to whole ones."""
    directions = np.empty_like(vectors)
    for row in range(len(vectors)):
        squares = np.float32(1e-30)
        for value in vectors[row]:
            squares += value * value
        scale = np.float32(_DIRECTION_LENGTH) / np.sqrt(squares)
        for column in range(vectors.shape[1]):
            directions[row, column] = np.trunc(vectors[row, column] * scale)
    return directions


def _nearest(directions: Float32s, centre_columns: Float32s, count: int) -> NDArray[np.int32]:
    """Return the `count` nearest centres of each direction, nearest first."""
    codes = np.empty((len(directions), count), np.int32)
    for first in range(0, len(codes) if count else 0, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        with delay_forks():
            products = directions[rows] @ centre_columns
        _find_largest(products, codes[rows])
    return codes


def _k_means(directions: Float32s) -> tuple[Float32s, NDArray[np.intp]]:
    """Return the centres, and each direction's centre, or −1 if that had too few members and was dropped.

    The sample is in the order of its hashes, so its first rows are random starting centres.
    """
    centres = directions[: min(max(len(directions) // _VECTORS_PER_NEIGHBOURHOOD, 1), _MAX_NEIGHBOURHOODS)]
    owners = np.full(len(directions), -1)
    for _ in range(_K_MEANS_STEPS):
        if not len(centres):
            break
        owners = _nearest(directions, np.ascontiguousarray(centres.T), 1)[:, 0].astype(np.intp)
        sizes = np.bincount(owners, minlength=len(centres))
        firsts = (np.cumsum(sizes) - sizes)[sizes > 0]
        sums = np.add.reduceat(directions[np.argsort(owners, kind="stable")], firsts, dtype=np.float64)
        is_kept = sizes >= _MIN_MEMBERS
        centres = _directions(sums[is_kept[sizes > 0]].astype(np.float32))
        owners = np.where(is_kept, np.cumsum(is_kept) - 1, -1)[owners]
    return centres, owners


def _name_neighbourhoods(texts: Sequence[str], owners: NDArray[np.intp], min_count: int) -> list[str]:
    """Name each after words that many of its members have and few other texts do. Punctuation ranks last."""
    words = [dict.fromkeys(word for word in text.split() if len(word) <= _MAX_WORD_LENGTH) for text in texts]
    overall = Counter(chain.from_iterable(words))
    counts = [Counter[str]() for _ in range(owners.max(initial=-1) + 2)]
    for owner, own in zip(owners.tolist(), words, strict=True):
        counts[owner].update(word for word in own if overall[word] >= min_count)

    def typical(own: Counter[str]) -> list[str]:
        def rank(word: str) -> tuple[bool, float]:
            return not word[0].isalnum(), -(own[word] ** 2) / (overall[word] + _MIN_MEMBERS)

        return sorted(own, key=rank)[:_WORDS_PER_NAME]

    return [" ".join([*typical(own), f"#{number}"]) for number, own in enumerate(counts[:-1])]


@kernel()
def _hash_rows(bits: NDArray[np.uint16]) -> Keys:
    """Return a hash of each row, or 0 for a row of zeros."""
    hashes = np.zeros(len(bits), np.uint64)
    for row in range(len(bits)):
        folded = np.uint64(0)
        for value in bits[row]:
            folded = folded * np.uint64(0x100000001B3) + np.uint64(value)
        hashes[row] = extend(np.uint64(1), folded) if folded else folded
    return hashes


@kernel()
def _standardise(
    bits: NDArray[np.uint16], as_float: Float32s, mean: Float32s, deviations: Float32s
) -> Float32s:
    scores = np.zeros(bits.shape, np.float32)
    for row in range(len(bits)):
        for column in range(bits.shape[1] if bits[row].any() else 0):
            scores[row, column] = (as_float[bits[row, column]] - mean[column]) / deviations[column]
    return scores


@kernel()
def _find_tails(scores: Float32s, threshold: np.float32) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the code 2d for each dimension d above the threshold and 2d + 1 below, and each row's count."""
    codes, counts, total = np.empty(scores.size + 1, np.int32), np.empty(len(scores), np.int64), 0
    for row in range(len(scores)):
        before = total
        for column in range(scores.shape[1]):
            # The code is always written, and kept only if it counts. A branch here would be slow.
            codes[total] = 2 * column + (scores[row, column] < 0)
            total += abs(scores[row, column]) > threshold
        counts[row] = total - before
    return codes[:total], counts


@kernel()
def _find_largest(values: Float32s, places: NDArray[np.int32]) -> None:
    """Fill each row of `places` with the columns of that row's largest values. The first wins a tie."""
    count = places.shape[1]
    best = np.empty(count, np.float32)
    for row in range(len(values)):
        best[:], places[row] = -np.inf, 0
        for column in range(values.shape[1]):
            value, at = values[row, column], count - 1
            if value > best[at]:
                while at and value > best[at - 1]:
                    best[at], places[row, at] = best[at - 1], places[row, at - 1]
                    at -= 1
                best[at], places[row, at] = value, column
