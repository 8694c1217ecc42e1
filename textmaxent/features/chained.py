"""A token column from another model: texts → the sentences that it is given → its tags."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

from textmaxent.base.examples import is_doc
from textmaxent.templates.schema import ColumnTagger


def chained_tags(
    tagger: ColumnTagger,
    texts: Sequence[Any],
    tokens: Sequence[Sequence[str]],
    read: Callable[[Any], list[Any]],
    are_sentences: bool,
) -> list[str]:
    """One for each token of all the texts. `read` picks those tokens from a given Doc."""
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
            # A Span keeps the Doc's annotations, but cannot skip the whitespace that a classifier does.
            places = [token.i for token in read(text)]
            gaps = (at for at in range(1, len(places)) if places[at] > places[at - 1] + 1)
            bounds = pairwise(sorted({*cuts, *gaps}))
            sentences += [text.doc[places[start] : places[end - 1] + 1] for start, end in bounds]
        else:
            sentences += [words[start:end] for start, end in pairwise(cuts)]
    return list(chain.from_iterable(tagger.tags(sentences))) if sentences else []


def _sentence_starts(words: Sequence[str]) -> Iterator[int]:
    """After the first. They depend on the tokens alone, so raw and pre-split text agree."""
    stops, has_ended = _stops(), False
    for at, word in enumerate(words):
        if word in stops:
            has_ended = True
        elif has_ended and any(map(str.isalnum, word)):
            has_ended = False
            yield at


@cache
def _stops() -> frozenset[str]:
    from spacy.pipeline import Sentencizer

    return frozenset(Sentencizer.default_punct_chars)
