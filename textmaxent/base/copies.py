"""Finds the examples that are copies of each other, for folds, held-out data, audits and warnings.

Two texts are copies if they differ only in case, spaces, typography or sentence punctuation, so
"Where's my card?" is a copy of "wheres my  card" and of the tokens ["Where", "'s", "my", "card"]. Brackets,
symbols and emoji count, since they tell ":)" from ":(" and "C++" from "C#". So does a mark between two
digits, as in "1.5", and a sign or point that opens a number, as in "-3". Spaces around a mark between digits
make no difference, since a tokeniser may add them.
"""

import hashlib
import re
from collections.abc import Hashable, Sequence

from textmaxent.base.examples import Examples, is_doc
from textmaxent.base.typography import fold

_SENTENCE_PUNCTUATION = re.compile(
    r"""[-.,:;!?'"`…–—¡¿。、「」『』،؛؟۔।॥]
    (?! (?: (?<=\d.) | (?<=\d[ ].) ) [ ]? \d )  # It is not between two digits,
    (?! (?<=[-.]) (?<![-.\w].) \d )             # and does not open a number.
    """,
    re.VERBOSE,
)
# Python counts this control character as a space, so `copy_key` never returns it.
_COLUMN_SEPARATOR = "\x1f"


def copy_keys(examples: Examples) -> list[str]:
    """Return a key for each example. Two keys are equal if the examples are copies in every input column."""
    if not examples.inputs:
        return list(map(str, range(len(examples))))
    columns = (map(copy_key, column) for column in examples.inputs.values())
    return list(map(_COLUMN_SEPARATOR.join, zip(*columns, strict=True)))


def first_copies(examples: Examples) -> list[int]:
    """Return the row of each example's first copy: the texts "a", "b", "A" give [0, 1, 0]."""
    firsts: dict[str, int] = {}
    return [firsts.setdefault(key, row) for row, key in enumerate(copy_keys(examples))]


def text_digests(sentences: Sequence[object], origins: Sequence[Hashable]) -> list[str]:
    """Return, for each sentence, a digest of the whole text that it was cut from.

    Sentences with the same origin make up one text. Texts that are copies get the same digest.
    """
    digests = {origin: hashlib.blake2b(digest_size=16) for origin in origins}
    for sentence, origin in zip(sentences, origins, strict=True):
        digests[origin].update(copy_key(sentence).encode(errors="replace"))
    return [digests[origin].hexdigest() for origin in origins]


def copy_key(cell: object) -> str:
    """Return the form that a text, a token or a field shares with its copies: "Hi, Al!" gives "hial".

    A text of nothing but punctuation keeps it, so "?" is not a copy of "!".
    """
    spaced = " ".join(fold(as_text(cell)).casefold().split())
    return _SENTENCE_PUNCTUATION.sub("", spaced).replace(" ", "") or spaced.replace(" ", "")


def as_text(cell: object) -> str:
    """Return a string, a list of tokens, a spaCy Doc or a field's value as one string."""
    if isinstance(cell, str):
        return cell
    if is_doc(cell):
        return str(cell)
    if not isinstance(cell, list | tuple):
        return repr(cell)
    try:
        return " ".join(cell)
    except TypeError:
        return " ".join(map(as_text, cell))
