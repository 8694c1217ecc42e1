"""Fills a token column with the tags of another model, as a template's `columns` asks."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

from textmaxent.base.examples import is_doc
from textmaxent.templates.template import ColumnTagger


def chained_tags(
    tagger: ColumnTagger,
    texts: Sequence[Any],
    tokens: Sequence[Sequence[str]],
    doc_tokens: Callable[[Any], list[Any]],
    are_sentences: bool,
) -> list[str]:
    """Return one tag for each token of all the texts.

    Unless the texts `are_sentences`, they are split into sentences first. `doc_tokens` picks the same tokens
    from a text that is a spaCy Doc.
    """
    sentences: list[Any] = []
    needs_docs = tagger.needs_docs
    for text, words in zip(texts, tokens, strict=True):
        if not words:
            continue
        keeps_doc = needs_docs and is_doc(text)
        if are_sentences:
            sentences.append(text if keeps_doc else words)
            continue
        cuts = [0, *_sentence_starts(words), len(words)]
        if keeps_doc:
            # A Span keeps the Doc's annotations. It cannot skip whitespace tokens, so it is cut at them.
            places = [token.i for token in doc_tokens(text)]
            gaps = (at for at in range(1, len(places)) if places[at] > places[at - 1] + 1)
            bounds = pairwise(sorted({*cuts, *gaps}))
            sentences += [text.doc[places[start] : places[end - 1] + 1] for start, end in bounds]
        else:
            sentences += [words[start:end] for start, end in pairwise(cuts)]
    return list(chain.from_iterable(tagger.tags(sentences))) if sentences else []


def _sentence_starts(words: Sequence[str]) -> Iterator[int]:
    """Yield where each sentence but the first starts. Only tokens count, so raw and pre-split text agree."""
    ends, has_ended = _sentence_ends(), False
    for at, word in enumerate(words):
        if word in ends:
            has_ended = True
        elif has_ended and any(map(str.isalnum, word)):
            has_ended = False
            yield at


@cache
def _sentence_ends() -> frozenset[str]:
    from spacy.pipeline import Sentencizer

    return frozenset(Sentencizer.default_punct_chars)
