"""Examples → the token table, where text becomes integers once.

A segment is one text column of one example. Each attribute has a column, with a slot for every distinct word,
token, example or segment, by its level. Slot i of column a holds the values `slots[base[a] + i]` up to
`slots[base[a] + i + 1]`. A value is a span of one long string, so no string is built for a slice of a word.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, Layout, is_doc
from textmaxent.base.forking import cached_property
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Keys, code_points_and_lengths, hash_span, running_total
from textmaxent.base.machine import thread_count
from textmaxent.base.progress import counting
from textmaxent.base.typography import fold
from textmaxent.encoders.encoder import ENCODING, Passage, Vectors
from textmaxent.features.chained import chained_tags
from textmaxent.features.docs import annotated_tokens
from textmaxent.features.lexicons import Lexicon
from textmaxent.features.words import Numbered, number_raw_texts, number_tokens
from textmaxent.text.tokeniser import Tokeniser
from textmaxent.text.zero_width import KnownWords

if TYPE_CHECKING:
    from textmaxent.encoders.source import EncoderSource
    from textmaxent.features.rules import Plan

PREFIX, SUFFIX, CHARS = range(3)
# Large enough that words repeat within a batch, small enough that its predicates stay in the CPU's cache.
_BATCH_CHARACTERS = 400_000
# With an encoder, a token or a text has hundreds of predicates, and more with a wider one than this.
_ENCODED_BATCH_CHARACTERS, _USUAL_WIDTH = 60_000, 384
_FEWEST_SHARED_CHARACTERS = 20_000
_FEWEST_SPLIT_TOGETHER = 20
_CHARACTERS_A_TOKEN = 6
# So many take the memory of one character's keys.
_SCORES_A_CHARACTER = 5


class Level(IntEnum):
    """What an attribute's value depends on, and so how often it is computed."""

    WORD = 0
    TOKEN = 1
    ROW = 2
    TEXT = 3

    @property
    def has_place(self) -> bool:
        """Whether its values belong to a token."""
        return self < Level.ROW


class Column(NamedTuple):
    """Slot i holds `counts[i]` consecutive `values`. A test holds one empty value where it is true."""

    values: Sequence[str]
    counts: Sequence[int] | None
    """None if each slot holds one."""

    @staticmethod
    def single(values: Sequence[str]) -> "Column":
        return Column(values, None)

    @staticmethod
    def test(holds: Sequence[bool]) -> "Column":
        return Column([""] * sum(holds), holds)

    @staticmethod
    def several(slots: Sequence[Sequence[str]]) -> "Column":
        return Column([value for slot in slots for value in slot], list(map(len, slots)))


class Slices(NamedTuple):
    """A column of each word's prefix, suffix or character n-grams."""

    way: int
    size: int
    words: list[str]


class Values(NamedTuple):
    joined: str
    spans: NDArray[np.int32]
    hashes: Keys

    @staticmethod
    def of(strings: Sequence[str]) -> "Values":
        return _lay_out(list(strings), {}, 0)[0]

    def pick(self, numbers: NDArray[np.integer]) -> list[str]:
        starts, ends = self.spans[numbers].T.tolist()
        return [self.joined[start:end] for start, end in zip(starts, ends, strict=True)]


class Choices(NamedTuple):
    """A column of many values from a short list. Slot i holds `counts[i]` consecutive `codes`."""

    values: Values
    codes: NDArray[np.int32]
    counts: NDArray[np.int64]

    @staticmethod
    def test(holds: NDArray[np.bool_], value: str = "") -> "Choices":
        return Choices(Values.of([value]), np.zeros(holds.sum(), np.int32), holds.astype(np.int64))


@dataclass(frozen=True, eq=False)
class TokenTable:
    n_examples: int
    starts: NDArray[np.int64]
    """The first token of each segment, then the number of tokens."""
    word_ids: NDArray[np.int32]
    n_words: int
    values: Values
    """The distinct words come first."""
    slots: NDArray[np.int64]
    base: NDArray[np.int64]
    levels: tuple[Level, ...]
    is_multi_valued: bool
    vectors: Mapping[Level, Vectors]
    """An encoder's, for each token or each segment, if some attribute reads them."""
    private: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """In training, the words and given values that only one text holds, by their numbers in `values`."""
    hidden: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """In training, the values that no predicate may spell. `training/privacy.py` marks both."""

    @property
    def word_hashes(self) -> Keys:
        return self.values.hashes[: self.n_words]

    def tokens(self, start: int, end: int) -> list[str]:
        return self.values.pick(self.word_ids[start:end])

    def with_columns(self, columns: Mapping[int, Choices]) -> "TokenTable":
        """With those columns filled in that had to wait for a fitted state."""
        joined, spans, hashes = self.values.joined, [self.values.spans], [self.values.hashes]
        counts, base = [np.diff(self.slots)], self.base.copy()
        for at, (values, codes, own_counts) in columns.items():
            base[at] = sum(map(len, counts))
            spans.append((values.spans + np.int32(len(joined))).take(codes, axis=0))
            hashes.append(values.hashes.take(codes))
            counts.append(own_counts)
            joined += values.joined
        return replace(
            self,
            values=Values(joined, np.concatenate(spans), np.concatenate(hashes)),
            slots=running_total(np.concatenate(counts)),
            base=base,
            is_multi_valued=self.is_multi_valued or any(one.max(initial=0) > 1 for one in counts[1:]),
        )


@dataclass(frozen=True, eq=False)
class Tokens:
    """A tokenised batch, from which attributes compute their columns."""

    maker: "TableMaker"
    examples: Examples
    texts: Sequence[Any]
    _numbered: Numbered
    _made: dict[Any, list[str]]

    @property
    def words(self) -> list[str]:
        """The distinct ones."""
        return self._numbered.words

    @cached_property
    def word_ids(self) -> list[int]:
        return self._numbered.word_ids.tolist()

    @cached_property
    def starts(self) -> list[int]:
        return self._numbered.starts.tolist()

    @cached_property
    def segments(self) -> Sequence[Sequence[str]]:
        return self._numbered.segments or list(map(self.maker.tokens, self.texts))

    def once(self, form: Callable[["Tokens"], list[str]]) -> list[str]:
        """A form of all the words, made once however many attributes read it."""
        if form not in self._made:
            self._made[form] = form(self)
        return self._made[form]

    @cached_property
    def annotated(self) -> list[Any]:
        """Every token as spaCy's."""
        maker = self.maker
        return annotated_tokens(
            maker.tokeniser, self.texts, self.segments, maker.doc_tokens, maker.plan.annotations
        )

    def vectors(self, level: Level) -> Vectors:
        """A token's depends on its segment's tokens alone, so raw and pre-split text agree."""
        assert self.maker.source is not None
        words = list(map(self.words.__getitem__, self.word_ids))
        segments = [words[start:end] for start, end in pairwise(self.starts)]
        if level == Level.TOKEN:
            return self.maker.source.open().token_vectors(segments)
        return self.maker.source.open().text_vectors(list(map(self.maker.passage, self.texts, segments)))

    def field(self, name: str) -> Column:
        return self._given(self.examples.inputs[name])

    def token_column(self, name: str) -> Column:
        if tagger := self.maker.plan.taggers.get(name):
            maker, is_whole = self.maker, self.maker.plan.task == "tag"
            return self._given(chained_tags(tagger, self.texts, self.segments, maker.doc_tokens, is_whole))
        cells = self.examples.inputs[name]
        if len(self.segments) != len(cells):
            raise TextmaxentError(f"column({name}) needs the data to have exactly one column of tokens.")
        for tokens, cell in zip(self.segments, cells, strict=True):
            if not isinstance(cell, list | tuple) or len(cell) != len(tokens):
                raise TextmaxentError(
                    f"column({name}) needs a list with one value a token, but the sentence "
                    f"{' '.join(tokens[:12])!r} has {len(tokens)} tokens and {cell!r:.60}."
                )
        return self._given(list(chain.from_iterable(cells)))

    def _given(self, cells: Sequence[Any]) -> Column:
        """A cell holds one value, several or, if it is empty, none."""
        if all(type(cell) is str and cell.isascii() and cell for cell in cells):
            return Column.single(cells)
        form = self.maker.tokeniser.form
        slots = (cell if isinstance(cell, list | tuple) else [cell] for cell in cells)
        texts = ([str(value) for value in slot if value is not None] for slot in slots)
        # An invisible character can have kept the reader from stripping a space.
        spelt = ([form(text).strip() if form is fold else form(text) for text in slot] for slot in texts)
        return Column.several([list(filter(None, slot)) for slot in spelt])


class TableMaker:
    """Safe to share between threads; it keeps nothing of a batch but the tokeniser's bounded cache."""

    def __init__(self, plan: "Plan", layout: Layout, source: "EncoderSource | None") -> None:
        from spacy.attrs import IDS, NORM, ORTH

        self.plan, self.layout, self.patterns, self.source = plan, layout, plan.patterns, source
        self.tokeniser = Tokeniser(plan.template)
        nlp = self.tokeniser.nlp
        self.lexical_getters = {name.lower(): nlp.vocab.lex_attr_getters.get(at) for name, at in IDS.items()}
        # A special case such as n't → not holds for the word anywhere, so that raw and pre-split text agree.
        # Those for plain letters (the "am" of "10am") hold only in their own context.
        pieces = (piece for case in (getattr(nlp.tokenizer, "rules", None) or {}).values() for piece in case)
        pairs = {(piece[ORTH], piece[NORM]) for piece in pieces if NORM in piece and ORTH in piece}
        self.special_norms = {word: norm for word, norm in sorted(pairs, reverse=True) if not word.isalpha()}
        self._levels = tuple(attribute.kind.level for attribute in plan.attributes)
        self._computed = [
            (at, one, one.kind.values) for at, one in enumerate(plan.attributes) if one.kind.values
        ]
        self._encoded_levels = {found.kind.level for found in plan.attributes if found.is_encoded}
        self.lexicon = cache(partial(_lexicon, plan.template.lexicons, self.tokeniser))
        # Tags and token columns must line up with the tokens as they were given.
        self._drops_invisible = self.tokeniser.folds and plan.task == "classify" and not layout.token_columns

    def knowing(self, known: KnownWords | None) -> "TableMaker":
        maker = copy(self)
        maker.tokeniser = self.tokeniser.knowing(known)
        return maker

    def batches(self, examples: Examples, *, shared: bool = False, n_scores: int = 0) -> Iterator[Examples]:
        """Cut examples into runs of bounded size; if `shared`, into enough to give each thread one.

        `n_scores` is how many numbers the caller will hold for each example.
        """
        sizes = [_CHARACTERS_A_TOKEN + n_scores // _SCORES_A_CHARACTER] * len(examples)
        for name in self.layout.texts:
            sizes = [size + _size(text) for size, text in zip(sizes, examples.inputs[name], strict=True)]
        most = _BATCH_CHARACTERS
        if self.source is not None:
            most = _ENCODED_BATCH_CHARACTERS * _USUAL_WIDTH // max(self.source.open().width, _USUAL_WIDTH)
        if shared and sum(sizes) > 2 * _FEWEST_SHARED_CHARACTERS:
            most = min(most, max(sum(sizes) // thread_count() + 1, _FEWEST_SHARED_CHARACTERS))
        cuts, total = [0], 0
        for end, size in enumerate(sizes, 1):
            total += size
            if total >= most and end < len(sizes):
                cuts.append(end)
                total = 0
        if len(cuts) == 1:
            yield examples
            return
        with counting(ENCODING, len(sizes)) if self.source else nullcontext(int) as report:
            for start, end in pairwise([*cuts, len(sizes)]):
                yield examples.take(range(start, end))
                report(end)

    def passage(self, text: Any, tokens: Sequence[str]) -> Passage:
        """What an encoder reads: the text as it was written, with plain forms and plain spaces."""
        if isinstance(text, list | tuple):
            return Passage(" ".join(tokens), tokens)
        written = self.tokeniser.respaced(text if isinstance(text, str) else text.text)
        return Passage(" ".join(self.tokeniser.form(written).split()), tokens)

    def tokens(self, text: Any) -> Sequence[str]:
        tokens = self._with_invisible(text)
        return [token for token in tokens if not _is_invisible(token)] if self._drops_invisible else tokens

    def _with_invisible(self, text: Any) -> Sequence[str]:
        if isinstance(text, str):
            return self.tokeniser.split(text)
        if isinstance(text, list | tuple):
            return text
        if is_doc(text):
            # A tagger's answers must line up with the Doc.
            return [token.text for token in text if self.plan.task == "tag" or not token.is_space]
        raise TextmaxentError(
            f"A text should be a string, a list of tokens or a spaCy Doc, but one is {text!r:.60}, "
            f"of type {type(text).__name__}."
        )

    def tokens_as_given(self, text: Any) -> Sequence[str]:
        """The same tokens, spelt as the text spells them."""
        tokens = self.tokens(text)
        if not isinstance(text, str):
            return tokens
        spans = self.tokeniser.locate(text, tokens)
        return [text[start:end] or token for token, (start, end) in zip(tokens, spans, strict=True)]

    def doc_tokens(self, doc: Any) -> list[Any]:
        if self.plan.task == "tag":
            return list(doc)
        drops = self._drops_invisible
        return [token for token in doc if not (token.is_space or (drops and _is_invisible(token.text)))]

    def table(self, examples: Examples) -> TokenTable:
        inputs = [examples.inputs[name] for name in self.layout.texts] or [[""] * len(examples)]
        texts = inputs[0] if len(inputs) == 1 else list(chain.from_iterable(zip(*inputs, strict=True)))
        if len(texts) >= _FEWEST_SPLIT_TOGETHER and self.tokeniser.splits_by_chunk(texts):
            numbered = number_raw_texts(texts, self.tokeniser)
        else:
            numbered = number_tokens(list(map(self._with_invisible, texts)), self.tokeniser.form)
        if self._drops_invisible and "" in numbered.words:
            numbered = number_tokens(list(map(self.tokens, texts)), self.tokeniser.form)
        words, tokens = numbered.words, Tokens(self, examples, texts, numbered, {})
        columns = {at: compute(attribute, tokens) for at, attribute, compute in self._computed}
        values, slots, base, is_multi_valued = _lay_out(words, columns, len(self._levels))
        return TokenTable(
            len(examples),
            numbered.starts,
            numbered.word_ids,
            len(words),
            values,
            slots,
            base,
            self._levels,
            is_multi_valued,
            {level: tokens.vectors(level) for level in self._encoded_levels},
        )


def _lexicon(lexicons: Mapping[str, Any], tokeniser: Tokeniser, name: str, ignores_case: bool) -> Lexicon:
    return Lexicon(lexicons[name], tokeniser, ignores_case)


def _size(text: Any) -> int:
    if isinstance(text, str):
        return len(text)
    return len(text) * _CHARACTERS_A_TOKEN if hasattr(text, "__len__") else 0


def _is_invisible(token: Any) -> bool:
    return isinstance(token, str) and not token.isascii() and not fold(token)


def _lay_out(
    words: list[str], columns: Mapping[int, Column | Slices], n_columns: int
) -> tuple[Values, NDArray[np.int64], NDArray[np.int64], bool]:
    """The values, the bounds of their slots, each column's first slot, and whether any slot holds several."""
    strings, counts, base = list[str](), list[NDArray[np.int64]](), [-1] * n_columns
    firsts: dict[tuple[int, bool], tuple[int, int]] = {}

    def add(values: Sequence[str], sizes: NDArray[np.int64]) -> tuple[int, int]:
        """Their first slot and first string."""
        first = (sum(map(len, counts)), len(strings))
        strings.extend(values)
        counts.append(sizes)
        return first

    def add_once(values: Sequence[str], is_framed: bool = False) -> tuple[int, int]:
        """A form of the words is laid out once for all the columns that read it."""
        if (form := (id(values), is_framed)) not in firsts:
            # N-grams are of the word between ‹ and ›, so that those at its edges differ from those inside.
            spelt = [f"‹{word}›" for word in values] if is_framed else values
            firsts[form] = add(spelt, np.ones(len(values), np.int64))
        return firsts[form]

    add_once(words)
    slicings: dict[int, tuple[int, int, int]] = {}
    for at, column in columns.items():
        if isinstance(column, Slices):
            slicings[at] = (column.way, column.size, add_once(column.words, column.way == CHARS)[1])
        elif column.counts is None:
            base[at] = add_once(column.values)[0]
        else:
            base[at] = add(column.values, np.fromiter(column.counts, np.int64))[0]
    sizes = np.concatenate(counts)
    for number, at in enumerate(slicings):
        base[at] = len(sizes) + number * len(words)
    joined, code_points, lengths = code_points_and_lengths(strings)
    spans, hashes, slots, fullest = _slice_and_hash(
        code_points,
        lengths,
        sizes,
        np.array(list(slicings.values()) or np.empty((0, 3)), np.int64),
        len(words),
    )
    return Values(joined, spans, hashes), slots, np.array(base, np.int64), fullest > 1


@kernel()
def _slice_and_hash(
    code_points: NDArray[np.uint32],
    lengths: NDArray[np.int64],
    counts: NDArray[np.int64],
    slicings: NDArray[np.int64],
    n_words: int,
) -> tuple[NDArray[np.int32], Keys, NDArray[np.int64], int]:
    """`counts` deals the strings into slots. Each slicing (way, size, first string) adds a slot a word."""
    slots = np.zeros(len(counts) + len(slicings) * n_words + 1, np.int64)
    fullest = 0
    for slot in range(len(slots) - 1):
        if slot < len(counts):
            count = counts[slot]
        else:
            slicing, word = divmod(slot - len(counts), n_words)
            room = lengths[slicings[slicing, 2] + word] - slicings[slicing, 1] + 1
            count = max(room, 0) if slicings[slicing, 0] == CHARS else 1
        slots[slot + 1] = slots[slot] + count
        fullest = max(fullest, count)

    spans = np.empty((slots[-1], 2), np.int32)
    position = 0
    for string in range(len(lengths)):
        spans[string, 0], spans[string, 1] = position, position + lengths[string]
        position += lengths[string]
    for slicing in range(len(slicings)):
        kind, size, first = slicings[slicing, 0], slicings[slicing, 1], slicings[slicing, 2]
        for word in range(n_words):
            slot = len(counts) + slicing * n_words + word
            start, end = spans[first + word, 0], spans[first + word, 1]
            start = max(start, end - size) if kind == SUFFIX else start
            for step in range(slots[slot + 1] - slots[slot]):
                spans[slots[slot] + step, 0] = start + step
                spans[slots[slot] + step, 1] = min(start + step + size, end)

    hashes = np.empty(len(spans), np.uint64)
    for value in range(len(spans)):
        hashes[value] = hash_span(code_points, spans[value, 0], spans[value, 1])
    return spans, hashes, slots, fullest
