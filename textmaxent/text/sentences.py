"""Raw text → sentences of tokens with character offsets."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from itertools import pairwise
from typing import NamedTuple

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.machine import readable_size
from textmaxent.base.typography import spans_as_given
from textmaxent.text.tokeniser import Tokeniser, find_tokens

# Where each character is a token, the point of 3.5 or of a.com is one too.
_INNER_POINT = re.compile(r"(?<=[A-Za-z0-9]\.)[a-z0-9]")
_CHARACTERS_A_PART = 100_000
# The peak, as measured, while a text is split and its spans are aligned with its tokens.
_BYTES_A_TOKEN = 500

spare_memory: ContextVar[Callable[[], int] | None] = ContextVar("spare_memory", default=None)
"""Under a memory limit, it gives the bytes that splitting one text may take."""


class Sentence(NamedTuple):
    tokens: list[str]
    offsets: list[tuple[int, int]]


Splitter = Callable[[str, list[str] | None], list[Sentence]]
"""From a text, and its words if they are given."""


def split_sentences(
    text: str, tokeniser: Tokeniser, split: Callable[[str], list[str]] | None = None
) -> list[Sentence]:
    """spaCy's sentencizer ends a sentence at its punctuation, and a blank line ends one too."""
    from spacy.pipeline import Sentencizer
    from spacy.tokens import Doc

    _check_memory(text, split or tokeniser.split)
    words = (split or tokeniser.split)(text)
    if not words:
        return []
    spaced = tokeniser.respaced(text)
    plain = tokeniser.form(spaced)
    spans = find_tokens(plain, words)
    with tokeniser.spacy() as nlp:
        opens = Sentencizer().predict([Doc(nlp.vocab, words=words)])[0]
    starts = [
        at
        for at in range(1, len(words))
        if (opens[at] and not (tokeniser.folds and _INNER_POINT.match(plain, spans[at][0])))
        or plain.count("\n", spans[at - 1][1], spans[at][0]) > 1
    ]
    # The sentencizer leaves an opening quote or bracket with the sentence before it.
    for number, at in enumerate(starts):
        while at > 1 and not words[at - 1].isalnum() and spans[at - 1][1] == spans[at][0]:
            at -= 1
            if spans[at - 1][1] < spans[at][0]:
                if words[at] in "\"'“‘«([{¿¡":
                    starts[number] = at
                break
    offsets = spans_as_given(spaced, spans, tokeniser.form)
    tokens = [text[start:end] or word for word, (start, end) in zip(words, offsets, strict=True)]
    bounds = sorted({0, *starts, len(words)})
    return [Sentence(tokens[start:end], offsets[start:end]) for start, end in pairwise(bounds)]


def _check_memory(text: str, split: Callable[[str], list[str]]) -> None:
    """A long text's tokens are counted in parts, which take little memory."""
    if (spare := spare_memory.get()) is None or len(text) <= _CHARACTERS_A_PART:
        return
    parts = (text[at : at + _CHARACTERS_A_PART] for at in range(0, len(text), _CHARACTERS_A_PART))
    if (needed := _BYTES_A_TOKEN * sum(len(split(part)) for part in parts)) > (left := spare()):
        raise TextmaxentError(
            f"The text is so long that splitting it into sentences needs about {readable_size(needed)}, and "
            f"the memory limit leaves {readable_size(max(left, 0))}. Split it up, or raise the limit."
        )
