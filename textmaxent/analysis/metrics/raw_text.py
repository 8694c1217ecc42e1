"""Scores a tagger from a treebank's raw text, as the CoNLL 2018 shared task did.

Each score is F1 = 2 · matches / (gold items + predicted items). Positions count characters without spaces.
A token or a sentence matches if both its ends do. So does a word, except where either side has a multiword
token: there the words are aligned by the longest common subsequence of their spellings. A tag matches if its
word does and the tags are equal.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from textmaxent.base.examples import Examples
from textmaxent.data.names import MORPHOLOGY, fold
from textmaxent.data.written import WrittenToken, written_paragraphs
from textmaxent.model.model import Model
from textmaxent.model.raw_text import TaggedSentence, tag_inputs
from textmaxent.model.tagging import Search
from textmaxent.sequence.joint import by_column

# The shared task scores only these attributes of FEATS.
_UNIVERSAL_FEATURES = re.compile(
    r"(PronType|NumType|Poss|Reflex|Foreign|Abbr|Gender|Animacy|Number|Case|Definite|Degree|VerbForm|Mood|Tense"
    r"|Aspect|Voice|Evident|Polarity|Person|Polite)="
)


class _Word(NamedTuple):
    start: int
    end: int
    """These two are those of its token."""
    form: str
    is_part: bool
    """Whether it is part of a multiword token."""


def raw_text_scores(model: Model, examples: Examples, beam: int | None = None) -> dict[str, float] | None:
    """Return F1 for tokens, sentences, words and each column. Return None if the data has no raw text."""
    schema, paragraphs = model.schema, written_paragraphs(examples)
    if not paragraphs or schema.inputs != schema.texts or model.scheme:
        return None
    texts = Examples({schema.texts[0]: [paragraph.text for paragraph in paragraphs]})
    has_lemmas = any(map(any, examples.lemmas or ()))
    columns = [name for name in schema.output_columns if name != schema.lemma_column or has_lemmas]
    totals = {name: [0, 0] for name in ("tokens", "sentences", "words", *columns)}

    def add(name: str, n_matches: int, n_items: int) -> None:
        totals[name][0] += 2 * n_matches
        totals[name][1] += n_items

    for (text, rows, gold), tagged in zip(
        paragraphs, tag_inputs(model, texts, Search(beam=beam)), strict=True
    ):
        positions = list(accumulate((not character.isspace() for character in text), initial=0))
        sides = [_words(side, positions) for side in (gold, list(map(_tokens, tagged)))]
        gold_words, words = ([word for own in side for word in own] for side in sides)
        for name, (first, second) in {
            "tokens": [{word[:2] for word in side} for side in (gold_words, words)],
            "sentences": [{(own[0].start, own[-1].end) for own in side} for side in sides],
        }.items():
            add(name, len(first & second), len(first) + len(second))
        pairs, n_words = list(_aligned(gold_words, words)), len(gold_words) + len(words)
        add("words", len(pairs), n_words)
        tags = by_column([tag for one in tagged for tag in one.tags], len(schema.output_columns))
        predicted, given = (
            dict(zip(schema.output_columns, tags, strict=True)),
            _gold_columns(model, examples, rows),
        )
        for name in columns:
            compared = _universal if fold(name) in MORPHOLOGY else str
            right, own = given[name], predicted[name]
            add(
                name,
                sum(right[a] is None or compared(right[a]) == compared(own[b]) for a, b in pairs),
                n_words,
            )
    return {name: twice_matches / max(n_items, 1) for name, (twice_matches, n_items) in totals.items()}


def _gold_columns(model: Model, examples: Examples, rows: range) -> dict[str, list[Any]]:
    """Return each column's values for the words of these sentences. An unknown one is None."""
    schema, labels = model.schema, [tag for row in rows for tag in (examples.labels or ())[row]]
    parts = by_column([tag or "_" for tag in labels], len(schema.tag_columns))
    columns = {
        name: [None if tag is None else part for tag, part in zip(labels, own, strict=True)]
        for name, own in zip(schema.tag_columns, parts, strict=True)
    }
    if schema.lemma_column and examples.lemmas:
        columns[schema.lemma_column] = [lemma for row in rows for lemma in examples.lemmas[row]]
    return columns


@cache
def _universal(feats: str) -> frozenset[str]:
    return frozenset(filter(_UNIVERSAL_FEATURES.match, feats.split("|")))


def _tokens(sentence: TaggedSentence) -> list[WrittenToken]:
    ranges, tokens, at = {own.start: own for own in sentence.multiwords}, [], 0
    while at < len(sentence.tokens):
        stop = ranges[at].stop if at in ranges else at + 1
        tokens.append(
            WrittenToken(sentence.offsets[at][0], sentence.offsets[stop - 1][1], sentence.tokens[at:stop])
        )
        at = stop
    return tokens


def _words(sentences: Sequence[Sequence[WrittenToken]], positions: list[int]) -> list[list[_Word]]:
    return [
        [
            _Word(positions[start], positions[end], "".join(word.lower().split()), len(words) > 1)
            for start, end, words in tokens
            for word in words
        ]
        for tokens in sentences
    ]


def _aligned(gold: list[_Word], predicted: list[_Word]) -> Iterator[tuple[int, int]]:
    """Yield the positions of each pair of matching words."""
    a = b = 0
    while a < len(gold) and b < len(predicted):
        first, second = gold[a], predicted[b]
        if not (first.is_part or second.is_part):
            if first[:2] == second[:2]:
                yield a, b
            a, b = (
                a + (first.start <= second.start),
                b + (first[:2] == second[:2] or first.start > second.start),
            )
            continue
        # The region starts at the multiword token, and grows while a multiword token reaches beyond it.
        end = first.end if first.is_part else second.end
        a += not first.is_part and first.start < second.start
        b += not second.is_part and second.start < first.start
        from_a, from_b = a, b
        while _is_within(gold, a, end) or _is_within(predicted, b, end):
            takes_gold = a < len(gold) and (b == len(predicted) or gold[a].start <= predicted[b].start)
            word = gold[a] if takes_gold else predicted[b]
            a, b, end = a + takes_gold, b + (not takes_gold), max(end, word.end * word.is_part)
        for at, other in _common_subsequence(gold[from_a:a], predicted[from_b:b]):
            yield from_a + at, from_b + other


def _is_within(words: list[_Word], at: int, end: int) -> bool:
    return at < len(words) and (words[at].start < end if words[at].is_part else words[at].end <= end)


def _common_subsequence(gold: list[_Word], predicted: list[_Word]) -> list[tuple[int, int]]:
    # best[a][b] is the longest alignment of the words from a and from b onwards.
    best = [[list[tuple[int, int]]()] * (len(predicted) + 1) for _ in range(len(gold) + 1)]
    for a in reversed(range(len(gold))):
        for b in reversed(range(len(predicted))):
            is_same = gold[a].form == predicted[b].form
            best[a][b] = (
                [(a, b), *best[a + 1][b + 1]] if is_same else max(best[a + 1][b], best[a][b + 1], key=len)
            )
    return best[0][0]
