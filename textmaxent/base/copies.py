"""Which examples are copies of each other. Folds, held-out data, audits and warnings all ask here.

Two texts are copies if they differ only in case, spaces, typography or sentence punctuation, so
"Where's my card?" is a copy of "wheres my  card" and of the tokens ["Where", "'s", "my", "card"]. Brackets,
symbols and emoji count, since they tell ":)" from ":(" and "C++" from "C#". So does a mark between two
digits, as in "1.5", and a sign or point that opens a number, as in "-3". Spaces around a mark between digits
make no difference, since a tokeniser may add them.
"""

import hashlib
import re
from collections.abc import Hashable, Sequence
from typing import Any

from textmaxent.base.examples import Examples, is_doc
from textmaxent.base.typography import fold

_SENTENCE_PUNCTUATION = re.compile(
    r"""[-.,:;!?'"`…–—¡¿。、「」『』،؛؟۔।॥]
    (?! (?: (?<=\d.) | (?<=\d[ ].) ) [ ]? \d )  # It is not between two digits,
    (?! (?<=[-.]) (?<![-.\w].) \d )             # and does not open a number.
    """,
    re.VERBOSE,
)
# Python counts this control character as a space, so no cell's key holds it.
_BETWEEN_COLUMNS = "\x1f"


def copy_keys(examples: Examples) -> list[str]:
    """A string for each example. Two are equal exactly if the examples are copies in every input column."""
    if not examples.inputs:
        return list(map(str, range(len(examples))))
    columns = (map(copy_key, column) for column in examples.inputs.values())
    return list(map(_BETWEEN_COLUMNS.join, zip(*columns, strict=True)))


def first_copies(examples: Examples) -> list[int]:
    """For each example, the row of its first copy. That is its own row if no copy comes before it."""
    firsts: dict[str, int] = {}
    return [firsts.setdefault(key, row) for row, key in enumerate(copy_keys(examples))]


def text_digests(sentences: Sequence[Any], origins: Sequence[Hashable]) -> list[str]:
    """For each sentence, a digest of all those with its origin. It is the same for copies of that text."""
    digests = {origin: hashlib.blake2b(digest_size=16) for origin in origins}
    for sentence, origin in zip(sentences, origins, strict=True):
        digests[origin].update(copy_key(sentence).encode(errors="replace"))
    return [digests[origin].hexdigest() for origin in origins]


def copy_key(cell: Any) -> str:
    """What a text, a token or a field has in common with its copies. Mere punctuation stays as it is."""
    spaced = " ".join(fold(as_text(cell)).casefold().split())
    return _SENTENCE_PUNCTUATION.sub("", spaced).replace(" ", "") or spaced.replace(" ", "")


def as_text(cell: Any) -> str:
    """A string, a list of tokens, a spaCy Doc or a field's value, as one string."""
    if isinstance(cell, str):
        return cell
    if is_doc(cell):
        return str(cell.text)
    if not isinstance(cell, list | tuple):
        return repr(cell)
    try:
        return " ".join(cell)
    except TypeError:
        return " ".join(map(as_text, cell))
