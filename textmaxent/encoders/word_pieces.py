"""The one adapter for the `tokenizers` library, which splits text into a transformer's word pieces.

It gives the same results with tokenizers 0.x, which transformers requires, and with 1.x. The later version
must be compiled before use, and no longer says which characters a piece came from.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

_SAMPLE_WORD = "a"


class WordPieces:
    def __init__(self, description: Mapping[str, Any]) -> None:
        """`description` is the content of tokenizer.json. Its padding and truncation are ignored."""
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_str(json.dumps({**description, "truncation": None, "padding": None}))
        # With encode_special_tokens, "[SEP]" in a text is read as ordinary text.
        self._encode: Callable[..., Any]
        if hasattr(tokenizer, "compile"):
            tokenizer = tokenizer.compile()
            self._encode = partial(tokenizer.encode, encode_special_tokens=True)
        else:
            tokenizer.encode_special_tokens = True
            self._encode = tokenizer.encode
        model = description["model"]
        self.unknown: int | None = model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))
        self._trims_spaces = '"trim_offsets": true' in json.dumps(description.get("post_processor"))
        self.sample = self.of_text(_SAMPLE_WORD)
        """The pieces of one short word."""
        framed, length = self._encode(_SAMPLE_WORD).ids, len(self.sample)
        start = next(at for at in range(len(framed)) if framed[at : at + length] == self.sample)
        self.opening: list[int] = framed[:start]
        """The special pieces before a text, such as [CLS]."""
        self.closing: list[int] = framed[start + length :]

    def of_text(self, text: str) -> list[int]:
        """Return the ids of a text's pieces, without special pieces."""
        return self._encode(text, add_special_tokens=False).ids

    def of_words(self, words: Sequence[str]) -> tuple[list[int], Ids]:
        """Return the ids of a sentence's pieces, and the position of each piece's word."""
        # Some models spell a word differently after a space, so the first word gets a space too.
        pieces = self.of_text("".join(f" {word}" for word in words))
        after_sample = {word: self.of_text(f"{_SAMPLE_WORD} {word}") for word in set(words)}
        by_word = [after_sample[word][len(self.sample) :] for word in words]
        lengths = np.array([len(own) for own in by_word], np.int64)
        owners = np.repeat(np.arange(len(words)), lengths)
        if self._trims_spaces:
            # RoBERTa makes a piece of the space that an empty word leaves. It counts for the next word.
            ends_in_space = np.array([word[-1:] in ("", " ") for word in words[:-1]], bool)
            owners[np.cumsum(lengths[:-1])[ends_in_space & (lengths[:-1] > 0)] - 1] += 1
        separate = list(chain.from_iterable(by_word))
        return pieces, owners if separate == pieces else _realigned(owners, separate, pieces)


def _realigned(owners: Ids, separate: list[int], pieces: list[int]) -> Ids:
    """Return the word of each of `pieces`, given the words of the pieces that were made word by word.

    The two differ where a piece depends on the next word, as when the spaces around an empty word are merged.
    """
    aligned = np.zeros(len(pieces), np.int64)
    for _, first, last, start, end in SequenceMatcher(None, separate, pieces).get_opcodes():
        places = np.minimum(first + np.arange(end - start), max(first, last - 1))
        aligned[start:end] = owners.take(places, mode="clip") if len(owners) else 0
    return aligned
