"""Splits a batch of texts into tokens, and numbers its distinct words in order of first appearance.

A text is a string, a list of tokens or a spaCy Doc. `TextReader` gives all three the same tokens, and the
resulting `TokenBatch` is what attributes compute their columns from.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cache, partial
from itertools import accumulate, chain, count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, Schema, is_doc
from textmaxent.base.forking import cached_property
from textmaxent.base.jit import kernel
from textmaxent.base.keys import code_points_and_lengths, hash_span
from textmaxent.base.typography import Normaliser, fold
from textmaxent.encoders.encoder import OWN_VIEW, Encoder, Passage, Vectors, View
from textmaxent.features.chained import chained_tags
from textmaxent.features.lexicons import Lexicon
from textmaxent.features.spacy_docs import Annotations, annotate_tokens
from textmaxent.features.table import Column, Level
from textmaxent.templates.patterns import Pattern
from textmaxent.templates.template import Template
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.tokeniser import Tokeniser
from textmaxent.text.zero_width import KnownWords

_Integers = NDArray[np.int64]
# For fewer texts than this, splitting each in Python is faster than calling the kernels.
_MIN_TEXTS_FOR_KERNELS = 20
_LAST_SPACE = 0x3000
SPACE_IN_UNSPACED = re.compile("(?<={0}) (?={0})".format(UNSPACED.pattern.removesuffix("+")))


class NumberedTokens(NamedTuple):
    words: list[str]
    """The distinct words."""
    word_ids: NDArray[np.int32]
    """For each token, its position in `words`."""
    starts: NDArray[np.int64]
    """The first token of each segment, then the number of tokens."""
    segments: Sequence[Sequence[str]] = ()
    """Each segment's tokens as strings. Empty if numbering did not need them."""


class TextReader:
    """A template's tokeniser, lexicons and patterns. Threads can share it, and it keeps no batch."""

    def __init__(
        self, template: Template, schema: Schema, patterns: Mapping[str, Pattern], annotations: Annotations
    ) -> None:
        self.template, self.schema = template, schema
        self.patterns, self.annotations = patterns, annotations
        self.tokeniser = Tokeniser(template)
        self.lexicon = cache(partial(_build_lexicon, template, self.tokeniser))
        # Tags and token columns must line up with the given tokens, so then no token may be dropped.
        is_aligned = schema.task == "tag" or bool(schema.token_columns)
        self._drops_invisible = self.tokeniser.folds and not is_aligned

    def with_known_words(self, known: KnownWords | None) -> Self:
        """Return a copy whose tokeniser uses a model's words to interpret zero-width spaces."""
        reader = copy(self)
        reader.tokeniser = self.tokeniser.with_known_words(known)
        return reader

    def read(self, examples: Examples) -> "TokenBatch":
        """Tokenise every text column of the examples. With no text column, each example has no tokens."""
        columns = [examples.inputs[name] for name in self.schema.texts] or [[""] * len(examples)]
        texts = columns[0] if len(columns) == 1 else list(chain.from_iterable(zip(*columns, strict=True)))
        if len(texts) >= _MIN_TEXTS_FOR_KERNELS and self.tokeniser.splits_by_chunk(texts):
            numbered = number_raw_texts(texts, self.tokeniser)
        else:
            numbered = number_tokens(list(map(self._all_tokens, texts)), self.tokeniser.form)
        # Invisible tokens are rare, so they are looked for only once one has been folded to "".
        if self._drops_invisible and "" in numbered.words:
            numbered = number_tokens(list(map(self.tokens, texts)), self.tokeniser.form)
        return TokenBatch(self, examples, texts, numbered)

    def tokens(self, text: Any) -> Sequence[str]:
        """Return the tokens that the model reads in one text."""
        tokens = self._all_tokens(text)
        return [token for token in tokens if not _is_invisible(token)] if self._drops_invisible else tokens

    def tokens_as_given(self, text: Any) -> Sequence[str]:
        """Return the same tokens as the text spells them, for example with its curly quotes."""
        tokens = self.tokens(text)
        if not isinstance(text, str):
            return tokens
        spans = self.tokeniser.locate(text, tokens)
        return [text[start:end] or token for token, (start, end) in zip(tokens, spans, strict=True)]

    def doc_tokens(self, doc: Any) -> list[Any]:
        """Return the spaCy Token for each of a Doc's `tokens`."""
        if self.schema.task == "tag":
            return list(doc)
        drops = self._drops_invisible
        return [token for token in doc if not (token.is_space or (drops and _is_invisible(token.text)))]

    def passage(self, text: Any, tokens: Sequence[str]) -> Passage:
        """Return what an encoder reads: the text with its typography folded and single spaces."""
        if isinstance(text, list | tuple):
            return Passage(" ".join(tokens), tokens)
        written = self.tokeniser.respaced(text if isinstance(text, str) else text.text)
        return Passage(" ".join(self.tokeniser.form(written).split()), tokens)

    def _all_tokens(self, text: Any) -> Sequence[str]:
        if isinstance(text, str):
            return self.tokeniser.split(text)
        if isinstance(text, list | tuple):
            return text
        if is_doc(text):
            # A tagger keeps whitespace tokens, because its answers must line up with the Doc.
            return [token.text for token in text if self.schema.task == "tag" or not token.is_space]
        raise TextmaxentError(
            f"A text should be a string, a list of tokens or a spaCy Doc, but one is {text!r:.60}, "
            f"of type {type(text).__name__}."
        )


class TokenBatch:
    """A tokenised batch. What only some attributes need is computed when they first ask for it."""

    def __init__(
        self, reader: TextReader, examples: Examples, texts: Sequence[Any], numbered: NumberedTokens
    ) -> None:
        """`texts` has the text of each segment."""
        self.reader, self.examples, self.texts = reader, examples, texts
        self.numbered, self.words = numbered, numbered.words
        self._word_forms: dict[Callable[[TokenBatch], list[str]], list[str]] = {}

    @cached_property
    def word_ids(self) -> list[int]:
        return self.numbered.word_ids.tolist()

    @cached_property
    def starts(self) -> list[int]:
        return self.numbered.starts.tolist()

    @cached_property
    def segments(self) -> Sequence[Sequence[str]]:
        return self.numbered.segments or list(map(self.reader.tokens, self.texts))

    @cached_property
    def spacy_tokens(self) -> list[Any]:
        """Every token as a spaCy Token, with the annotations that the template reads."""
        reader = self.reader
        return annotate_tokens(
            reader.tokeniser, self.texts, self.segments, reader.doc_tokens, reader.annotations
        )

    @cached_property
    def lines(self) -> list[str]:
        """Each segment as the one line that `text_matches` reads, with folded typography and single spaces.

        A tagger reads its tokens with a space between them, so that raw and pre-split text agree.
        """
        reader, is_tagger = self.reader, self.reader.schema.task == "tag"
        return [
            _join_tokens(self.segment_words(at))
            if is_tagger or isinstance(text, list | tuple)
            else reader.passage(text, ()).text
            for at, text in enumerate(self.texts)
        ]

    def segment_words(self, segment: int) -> list[str]:
        """Return one segment's tokens, with folded typography."""
        return [self.words[word] for word in self.word_ids[self.starts[segment] : self.starts[segment + 1]]]

    def word_forms(self, form: Callable[["TokenBatch"], list[str]]) -> list[str]:
        """Return a form of each distinct word, such as lower case. Each form is computed only once."""
        if form not in self._word_forms:
            self._word_forms[form] = form(self)
        return self._word_forms[form]

    def encode(self, encoder: Encoder, keys: Sequence[Level | View]) -> dict[Level | View, Vectors]:
        """Return `TokenTable.vectors` for these keys.

        A token's vector depends only on its segment's tokens, so that raw and pre-split text agree.
        """
        segments = list(map(self.segment_words, range(len(self.texts))))
        vectors: dict[Level | View, Vectors] = {}
        if views := text_views(keys):
            passages = list(map(self.reader.passage, self.texts, segments))
            vectors.update(zip(views, encoder.view_vectors(passages, list(views.values())), strict=True))
        if Level.TOKEN in keys:
            vectors[Level.TOKEN] = encoder.token_vectors(segments)
        return vectors

    def field(self, name: str) -> Column:
        """Return the values of `field(name)`."""
        return self._column_of_cells(self.examples.inputs[name])

    def token_column(self, name: str) -> Column:
        """Return the values of `column(name)`, from the template's tagger for it or else from the data."""
        reader = self.reader
        if tagger := reader.template.taggers.get(name):
            are_sentences = reader.schema.task == "tag"
            tags = chained_tags(tagger, self.texts, self.segments, reader.doc_tokens, are_sentences)
            return self._column_of_cells(tags)
        cells = self.examples.inputs[name]
        if len(self.segments) != len(cells):
            raise TextmaxentError(f"column({name}) needs the data to have exactly one column of tokens.")
        for tokens, cell in zip(self.segments, cells, strict=True):
            if not isinstance(cell, list | tuple) or len(cell) != len(tokens):
                raise TextmaxentError(
                    f"column({name}) needs a list with one value a token, but the sentence "
                    f"{' '.join(tokens[:12])!r} has {len(tokens)} tokens and {cell!r:.60}."
                )
        return self._column_of_cells(list(chain.from_iterable(cells)))

    def _column_of_cells(self, cells: Sequence[Any]) -> Column:
        """A cell holds one value or a list of values. None and empty strings are not values."""
        tokeniser = self.reader.tokeniser

        def values_in(cell: Any) -> list[str]:
            items = cell if isinstance(cell, list | tuple) else [cell]
            values = (tokeniser.form(str(item)) for item in items if item is not None)
            # Folding removes invisible characters, which can uncover a space at either end.
            return list(filter(None, map(str.strip, values) if tokeniser.folds else values))

        if set(map(type, cells)) != {str}:
            return Column.several(list(map(values_in, cells)))
        by_cell = {cell: values_in(cell) for cell in set(cells)}
        if all(values == [cell] for cell, values in by_cell.items()):
            return Column.single(cells)
        return Column.several(list(map(by_cell.__getitem__, cells)))


def text_views(keys: Iterable[Level | View]) -> dict[Level | View, View]:
    """Return the view for each key of `TokenTable.vectors` that stands for whole texts."""
    return {key: key if isinstance(key, View) else OWN_VIEW for key in keys if key != Level.TOKEN}


def _build_lexicon(template: Template, tokeniser: Tokeniser, name: str, ignores_case: bool) -> Lexicon:
    return Lexicon(template.lexicons[name], tokeniser, ignores_case)


def _join_tokens(tokens: Sequence[str]) -> str:
    """Join tokens with spaces, except within scripts that are written without them, such as Chinese."""
    return SPACE_IN_UNSPACED.sub("", " ".join(" ".join(tokens).split()))


def _is_invisible(token: object) -> bool:
    return isinstance(token, str) and not token.isascii() and not fold(token)


def number_tokens(segments: Sequence[Sequence[str]], form: Normaliser) -> NumberedTokens:
    """Number the words of texts that are already split, and put each word into `form`."""
    starts = np.fromiter(accumulate(map(len, segments), initial=0), np.int64, len(segments) + 1)
    numbers: dict[str, int] = defaultdict(count().__next__)
    try:
        word_ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(segments)), np.int32, starts[-1])
        is_ascii = "".join(numbers).isascii()
    except TypeError:
        wrong = next(token for token in chain.from_iterable(segments) if not isinstance(token, str))
        raise TextmaxentError(f"A token should be a string, but one is {wrong!r:.60}.") from None
    words = list(numbers) if is_ascii else [word if word.isascii() else form(word) for word in numbers]
    return NumberedTokens(words, word_ids, starts, segments)


def number_raw_texts(texts: Sequence[str], tokeniser: Tokeniser) -> NumberedTokens:
    """Split and number texts for which `tokeniser.splits_by_chunk` holds, faster than one at a time.

    Kernels find the distinct chunks between whitespace, so Python tokenises each of them only once.
    """
    joined, code_points, lengths = code_points_and_lengths(texts)
    starts, ends, first_chunks = _find_chunks(code_points, lengths, _spaces())
    chunk_ids, firsts = _number_chunks(code_points, starts, ends)
    chunks = [
        joined[start:end] for start, end in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
    ]
    words, word_ids, bounds, _ = number_tokens(list(tokeniser.split_chunks(chunks)), tokeniser.form)
    # Copy each distinct chunk's word ids to every place where the chunk occurs.
    sizes = np.diff(bounds)[chunk_ids]
    first_tokens = running_total(sizes)
    places = np.repeat(bounds[chunk_ids] - first_tokens[:-1], sizes) + np.arange(first_tokens[-1])
    return NumberedTokens(words, word_ids[places], first_tokens[first_chunks])


@cache
def _spaces() -> NDArray[np.bool_]:
    """Return, for each code point, whether `str.split` splits there."""
    return np.array([chr(code).isspace() for code in range(_LAST_SPACE + 1)])


@kernel()
def _find_chunks(
    code_points: NDArray[np.uint32], lengths: _Integers, spaces: NDArray[np.bool_]
) -> tuple[_Integers, _Integers, _Integers]:
    """Return the start and end of each chunk, and the bounds of each text's chunks."""
    most = (len(code_points) + len(lengths)) // 2 + 1
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    first_chunks, at, found = np.zeros(len(lengths) + 1, np.int64), 0, 0
    for text, length in enumerate(lengths):
        start, end = at, at + length
        for position in range(at, end + 1):
            if position == end or (code_points[position] < len(spaces) and spaces[code_points[position]]):
                starts[found], ends[found] = start, position
                found += position > start
                start = position + 1
        at, first_chunks[text + 1] = end, found
    return starts[:found], ends[:found], first_chunks


@kernel()
def _number_chunks(
    code_points: NDArray[np.uint32], starts: _Integers, ends: _Integers
) -> tuple[_Integers, _Integers]:
    """Give chunks with equal hashes the same number. Return the numbers, and the first chunk of each."""
    size = 4
    while size < 2 * len(starts):
        size *= 2
    # A hash table with linear probing, whose entries are chunk numbers.
    table, hashes = np.full(size, -1, np.int32), np.empty(len(starts), np.uint64)
    numbers, firsts, distinct = np.empty_like(starts), np.empty_like(starts), 0
    for chunk in range(len(starts)):
        own = hash_span(code_points, starts[chunk], ends[chunk])
        entry = np.int64(own) & (size - 1)
        while table[entry] >= 0 and hashes[table[entry]] != own:
            entry = (entry + 1) & (size - 1)
        if table[entry] < 0:
            table[entry], hashes[distinct], firsts[distinct] = distinct, own, chunk
            distinct += 1
        numbers[chunk] = table[entry]
    return numbers, firsts[:distinct]
