"""Examples → the token table, where text becomes integers once.

A segment is one text column of one example. Each attribute has a slot for every distinct word, every token
or every example, by its level; slot i of attribute a holds the values `slots[base[a] + i]` up to
`slots[base[a] + i + 1]`.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, Layout
from textmaxent.base.keys import Keys, running_total
from textmaxent.base.threads import thread_count
from textmaxent.base.typography import Normaliser, fold
from textmaxent.templates.attributes import Attribute, Level
from textmaxent.templates.plan import Plan
from textmaxent.text.annotations import doc_columns, is_doc, needs_doc
from textmaxent.text.lexicons import Lexicon
from textmaxent.text.tokeniser import Tokeniser
from textmaxent.text.values import SLICE_KINDS, Values, lay_out
from textmaxent.text.words import Column, WordAttributes, sliced_form
from textmaxent.text.zero_width import KnownWords

# Large enough that words repeat within a batch, small enough that its predicates stay in the CPU's cache.
_BATCH_CHARACTERS = 400_000
_FEWEST_SHARED_CHARACTERS = 20_000
_CHARACTERS_A_TOKEN = 6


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
    is_multi_valued: bool

    @property
    def word_hashes(self) -> Keys:
        return self.values.hashes[: self.n_words]

    def tokens(self, start: int, end: int) -> list[str]:
        return self.values.pick(self.word_ids[start:end])


class TableMaker:
    """Safe to share between threads; it keeps nothing of a batch but the tokeniser's bounded cache."""

    def __init__(self, plan: Plan, layout: Layout) -> None:
        self.plan = plan
        self.layout = layout
        self.tokeniser = Tokeniser(plan.template)
        self._words = WordAttributes(self.tokeniser.nlp, plan.patterns)
        self._needs_docs = any(map(needs_doc, plan.attributes))
        numbered = list(enumerate(plan.attributes))
        self._unsliced = [(at, found) for at, found in numbered if found.name not in SLICE_KINDS]
        self._sliced = [
            (at, SLICE_KINDS.index(found.name), found.number, sliced_form(found))
            for at, found in numbered
            if found.name in SLICE_KINDS
        ]
        self._sliced_forms = list(dict.fromkeys(form for *_, form in self._sliced))
        used = plan.subjects("in") + plan.subjects("after")
        self._lexicons = {name: Lexicon(plan.template.lexicons[name], self.tokeniser) for name in used}
        # Tags and token columns must line up with the tokens as they were given.
        self._drops_invisible = self.tokeniser.folds and plan.task == "classify" and not layout.token_columns

    def knowing(self, known: KnownWords | None) -> "TableMaker":
        maker = copy(self)
        maker.tokeniser = self.tokeniser.knowing(known)
        return maker

    def batches(self, examples: Examples, *, shared: bool = False) -> Iterator[Examples]:
        """Cut examples into runs of bounded size; if `shared`, into enough to give each thread one."""
        sizes = [_CHARACTERS_A_TOKEN] * len(examples)
        for name in self.layout.texts:
            sizes = [size + _size(text) for size, text in zip(sizes, examples.inputs[name], strict=True)]
        most = _BATCH_CHARACTERS
        if shared and sum(sizes) > 2 * _FEWEST_SHARED_CHARACTERS:
            most = min(most, max(sum(sizes) // thread_count() + 1, _FEWEST_SHARED_CHARACTERS))
        start = total = 0
        for end, size in enumerate(sizes, 1):
            total += size
            if total >= most and end < len(sizes):
                yield examples.take(range(start, end))
                start, total = end, 0
        yield examples.take(range(start, len(sizes))) if start else examples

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

    def _doc_tokens(self, doc: Any) -> list[Any]:
        if self.plan.task == "tag":
            return list(doc)
        drops = self._drops_invisible
        return [token for token in doc if not (token.is_space or (drops and _is_invisible(token.text)))]

    def table(self, examples: Examples) -> TokenTable:
        columns = [examples.inputs[name] for name in self.layout.texts] or [[""] * len(examples)]
        texts = columns[0] if len(columns) == 1 else list(chain.from_iterable(zip(*columns, strict=True)))
        segments = list(map(self._with_invisible, texts))
        form = self.tokeniser.form
        words, word_ids = _number_words(list(chain.from_iterable(segments)), form)
        if self._drops_invisible and "" in words:
            segments = [[token for token in tokens if not _is_invisible(token)] for tokens in segments]
            words, word_ids = _number_words(list(chain.from_iterable(segments)), form)
        starts = running_total(list(map(len, segments)))
        forms = self._words.forms(words)
        from_docs = (
            doc_columns(self.plan, self.tokeniser, texts, segments, self._doc_tokens)
            if self._needs_docs
            else {}
        )

        strings, counts = list(words), [1] * len(words)
        base = np.empty(len(self.plan.attributes), np.int64)
        for number, attribute in self._unsliced:
            if attribute.level == Level.WORD:
                column = self._words.column(attribute, forms)
            elif attribute.name == "field":
                column = _given(examples.inputs[attribute.subject], form)
            elif attribute.name == "column":
                column = _given(_token_cells(attribute.subject, examples, segments), form)
            elif attribute.name in ("in", "after"):
                column = self._lexicon_column(attribute, words, word_ids, starts.tolist())
            else:
                column = from_docs[attribute]
            base[number] = len(counts)
            strings += column.values
            counts += column.counts

        firsts: dict[str, int] = {}
        slicings: list[tuple[int, int, int]] = []
        for name in self._sliced_forms:
            firsts[name] = len(strings)
            strings += forms(name)
            counts += [1] * len(words)
        for number, kind, size, name in self._sliced:
            base[number] = len(counts) + len(slicings) * len(words)
            slicings.append((kind, size, firsts[name]))
        values, slots, is_multi_valued = lay_out(strings, counts, slicings, len(words))
        word_numbers = np.fromiter(word_ids, np.int32, len(word_ids))
        return TokenTable(
            len(examples), starts, word_numbers, len(words), values, slots, base, is_multi_valued
        )

    def _lexicon_column(
        self, attribute: Attribute, words: list[str], word_ids: list[int], starts: list[int]
    ) -> Column:
        lexicon = self._lexicons[attribute.subject]
        if attribute.name == "after":
            return Column.test(lexicon.scopes(words, word_ids, starts))
        classes = lexicon.classes(words, word_ids, starts)
        length = attribute.number or None
        return Column(
            [name[:length] for name in classes if name is not None], [name is not None for name in classes]
        )


def _size(text: Any) -> int:
    if isinstance(text, str):
        return len(text)
    return len(text) * _CHARACTERS_A_TOKEN if hasattr(text, "__len__") else 0


def _is_invisible(token: Any) -> bool:
    return isinstance(token, str) and not token.isascii() and not fold(token)


def _number_words(tokens: list[str], form: Normaliser) -> tuple[list[str], list[int]]:
    try:
        numbers = dict(zip(dict.fromkeys(tokens), count()))
        is_ascii = "".join(numbers).isascii()
    except TypeError:
        wrong = next(token for token in tokens if not isinstance(token, str))
        raise TextmaxentError(f"A token should be a string, but one is {wrong!r:.60}.") from None
    return list(numbers if is_ascii else map(form, numbers)), list(map(numbers.__getitem__, tokens))


def _given(cells: Sequence[Any], form: Normaliser) -> Column:
    """A cell holds one value, several or, if it is empty, none."""
    if all(type(cell) is str and cell.isascii() and cell for cell in cells):
        return Column.single(cells)
    slots = (cell if isinstance(cell, list | tuple) else [cell] for cell in cells)
    texts = ([str(value) for value in slot if value is not None] for slot in slots)
    # An invisible character can have kept the reader from stripping a space.
    spelt = ([form(text).strip() if form is fold else form(text) for text in slot] for slot in texts)
    return Column.several([list(filter(None, slot)) for slot in spelt])


def _token_cells(name: str, examples: Examples, segments: list[Sequence[str]]) -> list[Any]:
    cells = examples.inputs[name]
    if len(segments) != len(cells):
        raise TextmaxentError(f"column({name}) needs the data to have exactly one column of tokens.")
    for tokens, cell in zip(segments, cells, strict=True):
        if not isinstance(cell, list | tuple) or len(cell) != len(tokens):
            raise TextmaxentError(
                f"column({name}) needs a list with one value a token, but the sentence "
                f"{' '.join(tokens[:12])!r} has {len(tokens)} tokens and {cell!r:.60}."
            )
    return list(chain.from_iterable(cells))
