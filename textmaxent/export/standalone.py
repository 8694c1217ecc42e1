"""A maximum-entropy model that was trained with textmaxent. It needs only NumPy.

    classes                 the labels
    predict(examples)       each example's label, or its labels, or a tag for each of its tokens
    predict_proba(examples) their probabilities, in the order of `classes`
    tag(text)               a tagger's sentences, of (text, tag, start, end)
    spans(texts)            a span tagger's (text, label, start, end, probability) in each text

An example is a string, a list of tokens, or a dict of the columns that the model reads. `python -m FOLDER`
answers each line of standard input with a line of JSON. Any number of threads can use the model.

This file is the same for every model, and all that is particular to one is in model.json and arrays.npz.
It follows the order of a prediction: text → tokens → attributes → keys of predicates → scores → labels.
"""

from __future__ import annotations

import json
import math
import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, chain, groupby, islice, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

Array = Any
Json = dict[str, Any]
Offsets = list[tuple[int, int]]
Slot = Sequence[Any]
"""An attribute's values at one token. A test has the value "" where it holds, and none elsewhere."""
_Result = TypeVar("_Result")

MAX_CHARACTERS = 10_000_000


def cached(function: Callable[[str], _Result], size: int) -> Callable[[str], _Result]:
    """Remember the function's latest results for short strings, so that its memory is bounded."""
    remembering = lru_cache(size)(function)
    return lambda text: remembering(text) if len(text) <= 64 else function(text)


# Keys. A predicate is known by a 64-bit hash of its rule and its values. The low 12 bits name the rule.

_MASK, _RULE_BITS, _MULTIPLIER_1, _MULTIPLIER_2 = 2**64 - 1, 2**12 - 1, 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


def mix(state: Any) -> Any:
    state = (state ^ state >> 32) * _MULTIPLIER_1 & _MASK
    state = (state ^ state >> 32) * _MULTIPLIER_2 & _MASK
    return state ^ state >> 32


def extend(key: Any, value_hash: Any) -> Any:
    """Hash one more value into a key. Both may be arrays."""
    return mix((key * _MULTIPLIER_1 + value_hash) & _MASK) & (_MASK - _RULE_BITS) | key & _RULE_BITS


def hash_text(text: str) -> int:
    state = _MULTIPLIER_2
    for code in map(ord, text):
        state = (state ^ state >> 32 ^ code) * _MULTIPLIER_1 & _MASK
    return mix(state)


_hash_short_text = lru_cache(30_000)(hash_text)


def hash_padding(distance: int) -> int:
    """Return the hash of the place so many tokens before a text (negative) or after it."""
    return mix(2**40 + 2**20 + distance)


def key_of(key: int, values: Iterable[str | int]) -> int:
    """Extend a rule's seed by its values. A number among them is a distance, for `hash_padding`."""
    for value in values:
        if isinstance(value, str):
            key = extend(key, _hash_short_text(value) if len(value) <= 64 else hash_text(value))
        else:
            key = extend(key, hash_padding(value))
    return key


def find(sorted_keys: Array, keys: Any) -> Array:
    """Return the rank of each key, or −1 if it is absent."""
    keys = np.asarray(keys, sorted_keys.dtype)
    if not len(sorted_keys):
        return np.full(keys.shape, -1)
    ranks = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[ranks] == keys, ranks, -1)


# Tokens


class Tokeniser:
    """Folds typography, and splits each chunk between spaces by spaCy's rules for the model's language."""

    def __init__(self, data: Json, is_known: Callable[[str], bool]) -> None:
        self.data, self.is_known = data, is_known
        self.special_cases: dict[str, list[str]] = data.get("special_cases", {})
        self.plain_forms = str.maketrans(data["plain_forms"])
        # Some of the expressions are slow to compile, so each waits until it is needed.
        self.regex: Any = cache(lambda name: re.compile(*data["regexes"].get(name, ["(?!)"])))
        self.split_chunk = cached(self._split_chunk, 30_000)

    def fold(self, text: str) -> str:
        """Give one spelling to quotes, spaces, wide forms and accents, and remove invisible characters."""
        return text if text.isascii() else self._composed(self._plain(text))

    def _plain(self, text: str) -> str:
        return self.regex("invisible").sub("", text).translate(self.plain_forms)

    def _composed(self, text: str) -> str:
        return unicodedata.normalize("NFC", re.sub("[\ud800-\udfff]", "\ufffd", text))

    def split(self, text: str) -> list[str]:
        """Return the folded tokens of a text that `respaced` has been applied to."""
        text = self.fold(text)
        if "token" in self.data["regexes"]:  # This is a script without spaces.
            return self.regex("token").findall(text)
        # A special case such as "EE. UU." has a space in it, which must not end its chunk.
        chunks = self.regex("inner_space").sub("\ud800", text).split()
        return [token for chunk in chunks for token in self.split_chunk(chunk.replace("\ud800", " "))]

    def _split_chunk(self, chunk: str) -> list[str]:
        if len(chunk) > 64:  # The rules take quadratic time on long chunks and long runs of symbols.
            runs = re.split(r"([\W_]{32})", chunk)
            parts = [run[start : start + 500] for run in runs for start in range(0, len(run), 500)]
            if len(parts) > 1:
                return [token for part in parts for token in self.split_chunk(part)]
        recased = self._recased(chunk)
        tokens = [token for part in recased.split() for token in self._split_affixes(part)]
        return [chunk[start:end] for start, end in self._join_special_cases(recased, tokens)]

    def _split_affixes(self, rest: str) -> list[str]:
        """Take prefixes and suffixes off until a special case or a bare word is left, and split that."""
        before, after = list[str](), list[str]()
        while rest and rest not in self.special_cases and not self.regex("token_match").match(rest):
            prefix = found[0] if (found := self.regex("prefix_search").search(rest)) else ""
            suffix = found[0] if (found := self.regex("suffix_search").search(rest[len(prefix) :])) else ""
            if prefix and rest[len(prefix) :] in self.special_cases:
                suffix = ""
            elif suffix and rest[: -len(suffix)] in self.special_cases:
                prefix = ""
            elif not (prefix or suffix):
                break
            before.append(rest[: len(prefix)])
            after.insert(0, rest[len(rest) - len(suffix) :])
            rest = rest[len(prefix) : len(rest) - len(suffix)]
        middle = self.special_cases.get(rest) or self._split_infixes(rest)
        return list(filter(None, before + middle + after))

    def _split_infixes(self, word: str) -> list[str]:
        cuts = [at for one in self.regex("infix_finditer").finditer(word) if one.start() for at in one.span()]
        if cuts and (self.regex("token_match").match(word) or self.regex("url_match").match(word)):
            return [word]
        return [word[start:end] for start, end in pairwise([0, *cuts, len(word)])]

    def _join_special_cases(self, chunk: str, tokens: list[str]) -> Offsets:
        """Return the tokens' offsets, after restoring special cases such as ":-)" that were split up."""
        offsets, taken, matches = locate(chunk, tokens), set[int](), []
        for first, token in enumerate(tokens):
            splits = self.data["split_cases"].get(token, ())
            matches += [
                (first, first + len(one)) for one in splits if one == tokens[first : first + len(one)]
            ]
        by_token = [[span] for span in offsets]
        for first, end in sorted(matches, key=lambda match: (match[0] - match[1], match[0])):
            start, stop = offsets[first][0], offsets[end - 1][1]
            if not taken & {first, end - 1} and (pieces := self.special_cases.get(chunk[start:stop])):
                by_token[first:end] = [locate(chunk, pieces, start), *[[]] * (end - first - 1)]
            taken.update(range(first, end))
        return list(chain.from_iterable(by_token))

    def _recased(self, chunk: str) -> str:
        """Put contractions such as CAN'T into the case in which the special cases have them."""
        if " " in chunk or (chunk.islower() and "'" not in chunk):
            return chunk

        def known_spelling(word: str) -> str | None:
            first, last = len(word) - len(word.lstrip("'")), len(word.rstrip("'"))  # These may be quotes.
            for start, end in product((max(first - 1, 0), first), (last + 1, last)):
                if known := self.data["contractions"].get(word[start:end].lower()):
                    return word[:start] + known + word[end:]
            return None

        def recase(found: re.Match[str]) -> str:
            word, (start, end) = found[0], found.span()
            if re.search(r"[^\W_]\.\Z", chunk[:start]) or re.match(r"\.[^\W_]", chunk[end:]):
                return word  # It is part of an address.
            parts = [word] if word in self.special_cases else word.split("-")
            return known_spelling(word) or "-".join(known_spelling(part) or part for part in parts)

        recased = re.sub(r"(?:[^\W\d_]|['-])+", recase, chunk)
        recased = re.sub(r"(?<=[^\W_]')[^\W\d_](?=\.(?![^\W_]))", lambda found: found[0].lower(), recased)
        return recased if len(recased) == len(chunk) else chunk

    def respaced(self, text: str) -> str:
        """Put a space in place of each zero-width space that separates two words.

        With | for that character, "my|card" should be two words and "work|ing" one. So a chunk is read both
        ways, and the reading with fewer and better-known words wins.
        """
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"A text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
        if "\u200b" not in text:
            return text
        has_spaces = len(self.fold(text).split()) > 1

        def cost(words: list[str]) -> float:
            return len(words) + sum(0.5 + 0.35 * len(word) for word in words if not self.is_known(word))

        def choose(found: re.Match[str]) -> str:
            chunk, pieces = found[0], found[0].split("\u200b")
            parts, before = pieces[:1], self.fold(pieces[0])
            for piece, after in zip(pieces[1:], map(self.fold, pieces[1:]), strict=True):
                is_gap = before and after and not self.regex("unspaced").search(before[-1] + after[0])
                parts += [" " if is_gap else "\u200b", piece]
                before = after or before
            spaced = "".join(parts)
            if spaced == chunk or all(len(piece) == 1 for piece in self.fold(spaced).split()):
                return chunk
            joined, apart = self.split(chunk), self.split(spaced)
            if all(map(self.is_known, joined)):
                return chunk
            words = list(filter(str.isalpha, apart))
            is_broken_word = len(words) <= 2 and any(
                len(one) <= 3 and not self.is_known(one) for one in words
            )
            return spaced if not has_spaces or (not is_broken_word and cost(apart) < cost(joined)) else chunk

        return re.sub(r"\S+", choose, text)

    def as_typed(self, text: str, offsets: Offsets) -> Offsets:
        """Convert offsets in `fold(text)` to offsets in `text`."""
        if self.fold(text) == text:
            return offsets
        hidden = {found.start() for found in self.regex("invisible").finditer(text)}
        visible, plain = [at for at in range(len(text)) if at not in hidden], self._plain(text)
        origins, start = list[int](), 0
        for end in range(1, len(plain) + 1):  # Find the clusters of characters that are composed together.
            following = plain[end : end + 1]
            if following and unicodedata.combining(following):
                continue
            cluster = self._composed(plain[start:end])
            if self._composed(plain[start : end + 1]) == cluster + self._composed(following):
                origins += [min(start + step, end) for step in range(len(cluster))]
                start = end
        origins.append(len(plain))
        ends = (self.regex("modifiers").match(text, visible[origins[end] - 1] + 1) for _, end in offsets)
        return [(visible[origins[start]], end.end()) for (start, _), end in zip(offsets, ends, strict=True)]


def locate(text: str, tokens: Iterable[str], end: int = 0) -> Offsets:
    """Return the start and end of each token in the text."""
    offsets = []
    for token in tokens:
        start = text.find(token, end)
        start, end = (start, start + len(token)) if start >= 0 else (end, end)
        offsets.append((start, end))
    return offsets


# Patterns and lexicons


class Pattern:
    """A regular expression as a finite automaton, so that no text can make it slow.

    A state is (characters, contexts, targets). It leads to its targets by reading one of a set of characters,
    or without reading if the bit for the kinds of character on either side is set. State 0 accepts.
    """

    def __init__(self, data: Json) -> None:
        self.data, self.advance = data, lru_cache(5_000)(self._advance)

    def _has(self, characters: int, character: str) -> bool:
        return bool(character) and bisect_right(self.data["sets"][characters], ord(character)) % 2 == 1

    def _kind(self, character: str) -> int:
        """The kinds are the text's edge, a line break, a character of a word (set 0), and any other."""
        return 0 if not character else 1 if character == "\n" else 2 if self._has(0, character) else 3

    def _advance(self, states: frozenset[int], before: str, character: str) -> tuple[bool, frozenset[int]]:
        """Return whether a match ends before the character, and the states after it."""
        context, reached, following = 4 * self._kind(before) + self._kind(character), set(), set[int]()
        waiting = list(states)
        while waiting:
            if (state := waiting.pop()) not in reached:
                reached.add(state)
                characters, contexts, targets = self.data["states"][state]
                waiting += targets if contexts >> context & 1 else ()
                following.update(
                    targets if characters is not None and self._has(characters, character) else ()
                )
        return 0 in reached, frozenset(following)

    def _ends(self, text: str, start: int, stop: int, entry: int) -> Iterator[int]:
        states = frozenset([entry])
        for at in range(start, stop + 1):
            is_match, states = self.advance(states, text[at - 1 : at], text[at : at + 1])
            if is_match:
                yield at
            if not states:
                return

    def occurs_in(self, text: str) -> bool:
        return any(True for _ in self._ends(text, 0, len(text), self.data["search"]))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the matches of up to 200 characters: the longest at each start, or the shortest if lazy."""
        start = 0 if self.occurs_in(text) else len(text)
        while start < len(text):
            ends = self._ends(text, start, min(start + 200, len(text)), self.data["match"])
            end = (min if self.data["is_lazy"] else max)((at for at in ends if at > start), default=0)
            if end:
                yield start, end
            start = end or start + 1


class Lexicon:
    """A token matches an entry as written or, failing that, in lower case. The longest phrase wins."""

    def __init__(self, data: Json) -> None:
        self.words, self.max_lengths, self.ignores_case = (
            data["words"],
            data["max_lengths"],
            data["ignores_case"],
        )
        self.phrases = {tuple(phrase): classes for phrase, classes in data["phrases"]}

    def find(self, words: list[str]) -> list[tuple[str, Slot]]:
        """Return each token's classes, after B if it opens its entry or I if it continues it."""
        words = list(map(str.casefold, words)) if self.ignores_case else words
        lowered, found = list(map(str.lower, words)), list[tuple[str, Slot]]()
        while (at := len(found)) < len(words):
            for end in range(min(at + self.max_lengths.get(lowered[at], 0), len(words)), at + 1, -1):
                if classes := self.phrases.get(tuple(words[at:end])) or self.phrases.get(
                    tuple(lowered[at:end])
                ):
                    found += [("B", classes), *[("I", classes)] * (end - at - 1)]
                    break
            else:
                found.append(("B", self.words.get(words[at]) or self.words.get(lowered[at], ())))
        return found


# Attributes and rules


class Attribute(NamedTuple):
    """Such as `suffix(3, lower)`. Its `level` is "word", "token" (in context) or "whole" (text or row)."""

    name: str
    level: str
    subject: str
    number: int
    options: list[str]
    operand: list[Atom]
    data: Any
    """What else it needs, such as stop words, or the names of its buckets."""


Atom = tuple[int, int, str]
"""An attribute's number, an offset in tokens, and a role: "value", "require" or "forbid"."""


def holds(is_true: object) -> Slot:
    return ("",) if is_true else ()


def all_in_category(category: str, word: str) -> bool:
    return all(unicodedata.category(character).startswith(category) for character in word)


@lru_cache(10_000)
def shape(word: str, max_run: int) -> str:
    """Return Xxxxx for Hello and dd for 42."""
    kinds = (("X" if c.isupper() else "x") if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return "".join(kind * min(len(list(run)), max_run) for kind, run in groupby(kinds))


def like_num(word: str, data: Json) -> bool:
    word = re.sub(r"^[-+±~]|[,.]", "", word)
    is_ordinal = word.lower().endswith(tuple(data["endings"])) and word.lower()[:-2].isdigit()
    is_digits = word.count("/") <= 1 and all(map(str.isdigit, word.split("/")))
    return is_digits or is_ordinal or word.lower() in data["words"]


def like_url(word: str, data: Json) -> bool:
    if word.startswith(("http://", "https://")) or (word.startswith("www.") and len(word) > 4):
        return True
    if "." not in word or "." in (word[0], word[-1]) or "@" in word:
        return False
    domain = word.rsplit(".", 1)[1].split(":")[0]
    return domain.endswith("/") or domain in data["domains"] or bool(re.match(data["regex"], word))


WORD_TESTS: dict[str, Callable[[str, Any], object]] = {
    "is_alpha": lambda word, _: word.isalpha(),
    "is_ascii": lambda word, _: word.isascii(),
    "is_digit": lambda word, _: word.isdigit(),
    "is_lower": lambda word, _: word.islower(),
    "is_title": lambda word, _: word.istitle(),
    "is_upper": lambda word, _: word.isupper(),
    "is_punct": lambda word, _: all_in_category("P", word),
    "is_currency": lambda word, _: all_in_category("Sc", word),
    "is_stop": lambda word, stop_words: word.lower() in stop_words,
    "like_email": lambda word, _: re.match(r"[-+.\w]+@[-a-zA-Z0-9]+\.[-.a-zA-Z0-9]", word, re.ASCII),
    "like_num": like_num,
    "like_url": like_url,
} | dict.fromkeys(
    ("is_bracket", "is_quote", "is_left_punct", "is_right_punct"), lambda word, marks: word in marks
)


def as_text(cell: Any) -> str:
    """Return a cell as a person would type it. A missing value gives an empty string."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, Iterable) and not isinstance(cell, str):
        raise ValueError(f"A cell holds {cell!r:.60}, where a text or a number belongs.")
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def as_number(column: str, cell: Any) -> float:
    text = as_text(cell).strip().lower().replace("−", "-")
    if text in ("", "-", "?", "na", "n/a", "#n/a", "null", "none"):
        return math.nan
    try:
        return float(
            text.replace(",", ".") if re.fullmatch(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))", text) else text
        )
    except ValueError:
        raise ValueError(
            f"{column!r} needs a number with no unit or thousands separator, not {cell!r:.60}."
        ) from None


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def spell(values: Sequence[str | int]) -> str:
    """Return an expression's values as the one value of an attribute that contains it."""
    parts = (
        one if isinstance(one, str) else f"<start{one}>" if one < 0 else f"<end+{one}>" for one in values
    )
    return " ".join(parts) if values else "true"


def shifted(slots: list[Slot], offset: int, is_padded: bool) -> list[Slot]:
    """Return the slot `offset` tokens from each token. Padding is the distance beyond the text, as an int."""
    places, last = range(offset, offset + len(slots)), len(slots) - 1
    return [
        slots[at] if 0 <= at <= last else [at if at < 0 else at - last] if is_padded else [] for at in places
    ]


class Text:
    """One text of an example, as tokens. It works out each attribute when a rule first asks for it."""

    def __init__(self, model: Model, given: Any, row: Mapping[str, Any]) -> None:
        self.model, self.row, self.other, self._columns = model, row, self, dict[int, Any]()
        tokeniser = model.tokeniser
        if isinstance(given, str):
            self.raw: str | None = tokeniser.respaced(given)
            self.words = tokeniser.split(self.raw)
        elif is_list(given) and all(isinstance(token, str) for token in given):
            folded = ((token, tokeniser.fold(token)) for token in given)
            keeps_all = model.is_tagger or model.data["token_columns"]
            self.raw, self.words = None, [word for token, word in folded if word or not token or keeps_all]
        else:
            raise ValueError(f"A text should be a string or a list of strings, but one is {given!r:.60}.")

    def firings(self, atoms: Sequence[Atom]) -> list[list[tuple[Any, ...]]]:
        """Return, for each token, every combination of the atoms' values. A failed test leaves none.

        In a classifier, atoms that read no token fire once for the whole text.
        """
        attributes = self.model.attributes
        slides = self.model.is_tagger or any(attributes[number].level != "whole" for number, _, _ in atoms)
        n_places, values, tests = len(self.words) if slides else 1, [], []
        for number, offset, role in atoms:
            if number not in self._columns:
                self._columns[number] = self._column(attributes[number])
            slots = self._columns[number]
            slots = [slots] * n_places if attributes[number].level == "whole" else slots
            slots = shifted(slots, offset, is_padded=role == "value") if offset else slots
            if role == "value":
                values.append(slots)
            else:
                tests.append([bool(slot) == (role == "require") for slot in slots])
        found = (
            [list(product(*slots)) for slots in zip(*values, strict=True)] if values else [[()]] * n_places
        )
        for passes in tests:
            found = [own if is_passed else [] for own, is_passed in zip(found, passes, strict=True)]
        return found

    def _column(self, attribute: Attribute) -> Any:
        """Return the attribute's slot at each token, or its one slot if it belongs to the whole."""
        name, level, subject, number, options, operand, data = attribute
        model, words = self.model, self.words
        if level == "word":
            return [model.word_slot(attribute, word) for word in words]
        if operand:
            return self._column_from_operand(attribute)
        match name:
            case "first" | "last":
                return [holds(at == (0 if name == "first" else len(words) - 1)) for at in range(len(words))]
            case "field":
                return self._cell_slot(self.row[subject])
            case "column":
                if not is_list(cells := self.row[subject]) or len(cells) != len(words):
                    raise ValueError(
                        f"{subject!r} needs a list with one value for each of {len(words)} tokens."
                    )
                by_token = list(map(self._cell_slot, cells))
                given = [value for slot in by_token for value in slot or [""]]
                if data and len(given) >= 3 and sum(value not in data for value in given) > 0.8 * len(given):
                    raise ValueError(f"Training saw hardly any of the values {given[:5]} in {subject!r}.")
                return by_token
            case "bins":
                if math.isnan(value := as_number(subject, self.row[subject])):
                    return ["empty"]
                return data["reached"][: bisect_right(data["thresholds"], value)] or [data["below"]]
            case "in":
                return [
                    [
                        "-".join(filter(None, (mark if "bio" in options else "", prefix)))
                        for prefix in dict.fromkeys(one[: number or None] for one in classes)
                    ]
                    for mark, classes in model.lexicons[data].find(words)
                ]
            case "after":
                slots, is_open = [], False
                for word, (_, classes) in zip(words, model.lexicons[data].find(words), strict=True):
                    is_open = is_open and not re.fullmatch(r"[.,;:!?…()。，；：！？、]+", word)
                    slots.append(holds(is_open))
                    is_open = is_open or bool(classes)
                return slots
            case "text_matches":
                return self._text_matches(model.patterns[subject], level, options)

    def _cell_slot(self, cell: Any) -> Slot:
        values = (
            self.model.tokeniser.fold(as_text(one)).strip()
            for one in (cell if is_list(cell) or isinstance(cell, set | frozenset) else [cell])
        )
        return list(filter(None, values))

    def _text_matches(self, pattern: Pattern, level: str, options: list[str]) -> Any:
        tokeniser = self.model.tokeniser
        line = " ".join((" ".join(self.words) if self.raw is None else tokeniser.fold(self.raw)).split())
        line = tokeniser.regex("space_in_unspaced").sub("", line) if self.raw is None else line
        if level == "whole":
            return holds(pattern.occurs_in(line))
        marks, tokens = [""] * len(self.words), locate(line, self.words)
        for start, end in pattern.spans(line):
            first = bisect_right(tokens, start, key=lambda token: token[1])
            for at in range(first, bisect_left(tokens, end, key=lambda token: token[0])):
                marks[at] = "B" if at == first else "I"
        if "bio" in options:
            return [[mark] if mark else [] for mark in marks]
        return [holds(mark == "B" if "start" in options else mark) for mark in marks]

    def _column_from_operand(self, attribute: Attribute) -> Any:
        name, level, _, number, _, operand, data = attribute
        if name in ("&", "|"):
            groups = [operand] if name == "&" else [[atom] for atom in operand]
            by_group = [self.firings(atoms) for atoms in groups]
            if level == "whole":
                return holds(any(map(any, by_group)))
            padded = (own * len(self.words) if len(own) == 1 else own for own in by_group)
            return [holds(any(found)) for found in zip(*padded, strict=False)]
        by_token = self.firings(operand)
        own = dict.fromkeys(chain.from_iterable(by_token))
        if name == "anywhere" and level == "whole":
            return list(map(spell, own))
        if name == "anywhere":
            windows = (
                by_token[max(at + data[0], 0) : max(at + data[1] + 1, 0)] for at in range(len(by_token))
            )
            return [list(map(spell, dict.fromkeys(chain.from_iterable(window)))) for window in windows]
        if name == "count":
            return [data["names"][bisect_right(data["bounds"], sum(map(bool, by_token))) - 1]]
        # The remaining attributes compare the two texts of a pair.
        other = dict.fromkeys(chain.from_iterable(self.other.firings(operand)))
        only_own, only_other = own.keys() - other, other.keys() - own
        match name:
            case "shared":
                return [holds(any(values in other for values in found)) for found in by_token]
            case "crossed":
                swapped = only_other if max(len(only_own), len(only_other)) <= number else ()
                return [
                    [f"{spell(one)} → {spell(two)}" for one in found if one in only_own for two in swapped]
                    for found in by_token
                ]
            case "overlap":
                n_shared = len(own) - len(only_own)
                return [data[n_shared * number // len(own) + 1 if n_shared else 0]] if own else []
            case "differing":
                return [data["names"][bisect_right(data["bounds"], len(only_own)) - 1]]
            case "other":
                return list(map(spell, other)) if len(other) <= number else []

    def keys(self, rule: Json) -> list[list[int]]:
        """Return the keys of the predicates that a rule gives at each token."""
        seed = rule["seed"]
        return [[key_of(seed, values) for values in found] for found in self.firings(rule["atoms"])]


# Scores


def ramp(value: float, full: float) -> float:
    """Rise from 0 to 1 as `value` rises from 0 to `full`."""
    return min(max(value, 0.0) / full, 1.0) if full else 1.0


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class Model:
    """What classifiers and taggers share: rules that turn a text into predicates, and their weights."""

    def __init__(self, data: Json, arrays: Mapping[str, Array]) -> None:
        self.data, self.arrays = data, {name: arrays[data["prefix"] + name] for name in data["arrays"]}
        self.labels, self.is_tagger, self.decision = data["labels"], data["task"] == "tag", data["decision"]
        self.tokeniser = Tokeniser(data["tokeniser"], self._is_known)
        self.attributes = [Attribute(**one) for one in data["attributes"]]
        self.patterns = {name: Pattern(one) for name, one in data["patterns"].items()}
        self.lexicons = {name: Lexicon(one) for name, one in data["lexicons"].items()}
        # The weights are a sparse matrix of predicates × labels. Its last row, −1, is empty.
        self.row_sizes = np.append(self.arrays["weight_counts"], 0)
        self.row_ends, self.weights = self.row_sizes.cumsum(), self.arrays["weights"]
        self.word_keys = cached(self._word_keys, 10_000)

    def read(self, example: Any) -> list[Text]:
        """Return an example's texts, one for each text column."""
        names, columns = self.data["texts"], self.data["columns"]
        if isinstance(example, Mapping):
            cells = {name: example[name] for name in names if name in example}
            example = {
                **example,
                **{name: as_text(cell) for name, cell in cells.items() if not is_list(cell)},
            }
        elif is_list(example) and self.data["takes_rows"] and (len(names) > 1 or len(example) == 1):
            if len(example) != len(names):
                raise ValueError(f"The model reads {len(names)} texts, but an example is {example!r:.60}.")
            return self.read(dict(zip(names, example, strict=True)))
        else:
            example = dict.fromkeys(names[:1], example)
        if missing := [name for name in columns if name not in example]:
            raise ValueError(
                f"An example lacks {missing[0]!r}. Give each as a dict of the columns {columns}."
            )
        texts = [Text(self, example[name], example) for name in names] or [Text(self, "", example)]
        texts[0].other, texts[-1].other = texts[-1], texts[0]
        return texts

    def sums(self, predicates: Array, presences: Array | None = None) -> Array:
        """Return the summed weights, events × labels, for an array of events × predicates."""
        sizes, n_labels = self.row_sizes[predicates].ravel(), len(self.labels)
        # List the position of each weight of each predicate, and the cell of the result that it adds to.
        entries = (self.row_ends[predicates].ravel() - sizes.cumsum()).repeat(sizes)
        entries += np.arange(len(entries))
        cells, weights = self.arrays["weight_labels"].take(entries), self.weights.take(entries)
        if len(predicates) > 1:
            cells = cells + (np.arange(predicates.size) // max(predicates.shape[1], 1) * n_labels).repeat(
                sizes
            )
        weights = weights if presences is None else weights * presences.repeat(sizes)
        return np.bincount(cells, weights, len(predicates) * n_labels).reshape(-1, n_labels)

    def word_slot(self, attribute: Attribute, word: str) -> Slot:
        name, size = attribute.name, attribute.number
        match name:
            case "text" | "lower" | "norm":
                return (self._form(name, word),)
            case "prefix":
                return (self._form(attribute.subject, word)[:size],)
            case "suffix":
                return (self._form(attribute.subject, word)[-size:],)
            case "chars":
                framed = f"‹{self._form(attribute.subject, word)}›"
                return [framed[start : start + size] for start in range(len(framed) - size + 1)]
            case "short_shape":
                return (shape(word[:100], 1),)
            case "shape":
                return (shape(word, 4) if len(word) < 100 else "LONG",)
            case "length":
                return (str(len(word)),)
            case "rare":
                return holds(self.count(word) < size)
            case "matches":
                return holds(self.patterns[attribute.subject].occurs_in(word))
        return holds(word and WORD_TESTS[name](word[:500], attribute.data))

    def _form(self, name: str, word: str) -> str:
        if name == "norm":
            by_lower, as_written = self.data["norms"]
            return by_lower.get(word.lower()) or as_written.get(word, word.lower())
        return word.lower() if name == "lower" else word

    def _word_keys(self, word: str) -> list[list[int]]:
        """Return, for each text column, the keys of the rules that read nothing but the word."""
        text, keys = Text(self, [], {}), [list[int]() for _ in self.data["texts"]]
        text.words = [word]
        for rule in self.data["word_rules"]:
            keys[rule["source"]] += text.keys(rule)[0]
        return keys

    def count(self, word: str) -> int:
        """Return how often training saw the word, if the model counts its words."""
        rank = find(self.arrays["word_hashes"], hash_text(word))
        return int(self.arrays["word_counts"][rank]) if rank >= 0 else 0

    def _is_known(self, word: str) -> bool:
        seeds = self.data["whole_word_seeds"]
        keys = [extend(seed, hash_text(word if name == "text" else word.lower())) for name, seed in seeds]
        return bool(
            self.count(word) or self.count(word.lower()) or (find(self.arrays["keys"], keys) >= 0).any()
        )


class Classifier(Model):
    """score_y = trust · (factor · Σ_p x_p w_py + offset) + (1 − trust) · base score_y

    The sum is over the text's predicates p, and x_p is 1 unless the text is very long. `factor` makes up for
    the text's length, and calibrates. `trust` falls to 0 if next to nothing in the text is known.
    """

    def __init__(self, data: Json, arrays: Mapping[str, Array]) -> None:
        super().__init__(data, arrays)
        # The pairs that training saw, each as label · number of rows + predicate.
        self.seen_pairs = self.arrays["seen_pair_gaps"].cumsum(dtype=np.int64)

    def scores(self, example: Any) -> Array:
        decision, (predicates, presences) = self.decision, self._predicates(self.read(example))
        sums = self.sums(predicates[None], presences if presences.min() < 1 else None)[0]
        factor, trust = self._factor_and_trust(predicates, presences, sums.argmax())
        # Overlapping predicates count the same evidence many times, so a large lead is flattened.
        if decision["flattening"]:
            *others, highest = np.sort(sums * factor).tolist()
            lead = highest - others[-1] - math.log(np.exp(np.subtract(others, others[-1])).mean())
            spread, floor = (lead, 0.2) if decision["flattened_by"] == "lead" else (sums.std() * factor, 0.1)
            factor *= max(spread / decision["typical_spread"], floor) ** -decision["flattening"]
        scores = sums * (factor / decision["temperature"]) + decision["offset"]
        return scores if trust == 1 else trust * scores + (1 - trust) * np.array(decision["base_scores"])

    def _factor_and_trust(self, predicates: Array, presences: Array, best: int) -> tuple[float, float]:
        """A text's mass, the summed prior variance of its known predicates, measures how much it says."""
        decision, is_known, trust = self.decision, predicates >= 0, 1.0
        average_mass, least_mass = decision["reference_mass"], decision["least_mass"]
        if average_mass is None:
            return 1.0, 1.0
        n_fired, n_known = presences.sum(), presences[is_known].sum()
        mass = presences[is_known] @ self.arrays["variances"][predicates[is_known]]
        factor = math.sqrt(average_mass / max(mass, average_mass / 9))  # It is at most 3.
        mass -= decision["bias_mass"]
        # Trust needs a little mass, and then either a usual share of known predicates or much more mass.
        if decision["base_scores"]:
            coverage, needed = 1 - (n_fired - n_known) / max(n_fired - 1, 1), decision["least_coverage"]
            support = max(ramp(2 * coverage - needed, needed), ramp(mass, average_mass / 4) ** 2)
            trust = ramp(mass, least_mass / 8) * support
        # A text on another subject has few predicates that training saw with its best label.
        if usual_shares := decision["usual_familiarity"]:
            is_familiar = find(self.seen_pairs, best * len(self.row_sizes) + predicates) >= 0
            familiarity = ramp(presences[is_familiar].sum() / n_fired, usual_shares[best])
            factor *= familiarity ** decision["familiarity_power"] * ramp(mass, least_mass) ** 2
        return factor, trust

    def _predicates(self, texts: list[Text]) -> tuple[Array, Array]:
        """Return the predicates that fire, with −1 for those that are unknown, and x for each."""
        # Keys are counted for each text column, and last for the rules that fire only once.
        counts = [Counter[int]() for _ in range(len(texts) + 1)]
        for source, text in enumerate(texts):
            counts[source].update(chain.from_iterable(self.word_keys(word)[source] for word in text.words))
        for rule in self.data["context_rules"]:
            keys = chain.from_iterable(texts[rule["source"]].keys(rule))
            counts[rule["source"] if rule["slides"] else -1].update(keys)
        predicates = find(self.arrays["keys"], np.fromiter(chain.from_iterable(counts), np.uint64))
        presences, most = np.ones(len(predicates)), self.decision["most_predicates"]
        if most is None or len(predicates) <= most:
            return predicates, presences
        # The longest column is scored as its average excerpt, in which x = 1 − exp(−rate · count).
        sources, is_known = np.arange(len(counts)).repeat(list(map(len, counts))), predicates >= 0
        sizes = np.bincount(sources[is_known], minlength=len(counts))[:-1]
        size = max(most - (is_known.sum() - sizes.max()), most / 2)
        if sizes.max() > size:
            is_cut, rate = sources == sizes.argmax(), 0.0
            times = np.fromiter(counts[sizes.argmax()].values(), np.float64)
            known_times = times[is_known[is_cut]]
            while (shortfall := size + np.expm1(-rate * known_times).sum()) >= 0.01:  # Newton's method
                rate += shortfall / (np.exp(-rate * known_times) @ known_times)
            presences[is_cut] = -np.expm1(-rate * times).astype(np.float32)
        return predicates, presences

    def predict_proba(self, examples: Iterable[Any]) -> Array:
        scores = np.array(list(map(self.scores, examples))).reshape(-1, len(self.labels))
        return np.exp(-np.logaddexp(0, -scores) if self.data["multi_label"] else log_softmax(scores))

    def predict(self, examples: Iterable[Any], min_probability: float | None) -> list[Any]:
        return [self.choose(self.predict_proba([example])[0], min_probability) for example in examples]

    def choose(self, probabilities: Array, min_probability: float | None = None) -> Any:
        is_given = probabilities >= (
            self.arrays["thresholds"] if min_probability is None else min_probability
        )
        if self.data["multi_label"]:
            return [self.labels[label] for label in np.flatnonzero(is_given)]
        best = (probabilities * self.arrays["cutoff_odds"]).argmax()
        return self.labels[best] if is_given[best] else None


# Tagging


class Lattice:
    """One sentence's sequences of tags, scored by Σ_t ln P(y_t | sentence, earlier tags) + bias[y_t].

    With L labels, a state is the last few labels as the digits of a number in base L. The rules that read
    earlier labels leave partial keys at each token, which a state's labels complete.
    """

    def __init__(self, model: Tagger, text: Text) -> None:
        self.model, self.n_labels, self.modulus = model, len(model.labels), model.data["modulus"]
        self.width, self.floor = model.data["beam"]
        self.bias, self.follows = model.arrays["bias"], model.arrays["follows"]
        by_rule = [text.keys(rule) for rule in model.data["context_rules"]]
        self.sums = np.zeros((len(text.words), self.n_labels))
        for at, word in enumerate(text.words):
            keys = {*model.word_keys(word)[0], *chain.from_iterable(own[at] for own in by_rule)}
            self.sums[at] = model.sums(find(model.arrays["keys"], [sorted(keys)]))
        by_rule = [text.keys(rule) for rule in model.data["history_rules"]]
        self.partial_keys = [
            np.array(sorted({key for own in by_rule for key in own[at]}), np.uint64)
            for at in range(len(self.sums))
        ]
        # The tag dictionary narrows the choice, unless it would leave no valid sequence.
        self.allowed = self._without_dead_ends(np.array(list(map(model.listed_tags, text.words))))
        if len(self.sums) and not (self.allowed[0] & self.follows[-1, :-1]).any():
            self.allowed = self._without_dead_ends(np.ones(self.sums.shape, np.bool_))

    def _without_dead_ends(self, allowed: Array) -> Array:
        ahead = self.follows[:-1, -1]  # The last row and column of `follows` are the sentence's edge.
        for row in allowed[::-1]:
            row &= ahead
            ahead = self.follows[:-1, :-1][:, row].any(axis=1)
        return allowed

    def steps(self, at: int, states: Array, share_of_bias: float = 1.0) -> tuple[Array, Array]:
        """Return each label's score after each state, or −∞ if it is barred, and the state it leads to."""
        model, n_labels = self.model, self.n_labels
        keys = np.tile(self.partial_keys[at], (len(states), 1))
        history = model.arrays["history_bits"][self.partial_keys[at] & _RULE_BITS]
        for distance in range(model.data["order"], 0, -1):
            hashes = model.arrays["label_hashes"][states // n_labels ** (distance - 1) % n_labels, None]
            extended = extend(keys, hashes if distance <= at else np.uint64(hash_padding(at - distance)))
            keys = np.where(history >> distance & 1, extended, keys)
        sums = self.sums[at] + model.sums(find(model.arrays["keys"], keys))
        scores = log_softmax(sums / model.decision["temperature"]).clip(-300) + share_of_bias * self.bias
        is_valid = self.allowed[at] & self.follows[self.previous(at, states), :-1]
        return np.where(is_valid, scores, -np.inf), states[:, None] % self.modulus * n_labels + np.arange(
            n_labels
        )

    def previous(self, at: int, states: Array) -> Array:
        return states % self.n_labels if at else np.full(1, self.n_labels)

    def best_path(self) -> list[int]:
        """Viterbi, or beam search. An exact search over many states first finds a score to beat."""
        is_large_and_exact = self.width == self.modulus * self.n_labels > 64
        lower_bound = self._search(1, 0, -np.inf)[1] - 1e-6 if is_large_and_exact else -np.inf
        return self._search(self.width, self.floor, lower_bound)[0]

    def _search(self, width: int, floor: float, lower_bound: float) -> tuple[list[int], float]:
        states, scores, trail = np.zeros(1, np.int64), np.zeros(1), []
        for at in range(len(self.sums)):
            steps, reached = self.steps(at, states)
            totals = (scores[:, None] + steps).ravel()
            order = np.argsort(-totals, kind="stable")
            states, firsts = np.unique(reached.ravel()[order], return_index=True)
            cells = order[firsts]  # The best way into each state
            lowest = max(lower_bound, totals.max() + math.log(floor) if floor else -np.inf)
            kept = self._beam(totals[cells], lowest, width)
            states, scores = states[kept], totals[cells[kept]]
            trail.append(cells[kept])
        node, path = int(scores.argmax()), []
        for cells in reversed(trail):
            node, label = divmod(int(cells[node]), self.n_labels)
            path.append(label)
        return path[::-1], scores.max()

    def _beam(self, values: Array, lowest: float, width: int) -> Array:
        best = np.sort(np.argsort(-values, kind="stable")[:width])
        return best[values[best] > lowest]

    def _forward(
        self, width: int, floor: float, share_of_bias: float
    ) -> tuple[list[tuple[Array, Array]], Array]:
        """Return the kept states and their α at each gap between tokens, and the α that was pruned."""
        layers: list[tuple[Array, Array]] = [(np.zeros(1, np.int64), np.ones(1))]
        pruned = np.zeros(self.sums.shape)
        for at in range(len(self.sums)):
            states, alpha = layers[-1]
            steps, reached = self.steps(at, states, share_of_bias)
            states, cells = np.unique(reached.ravel(), return_inverse=True)
            alpha = np.bincount(cells, (alpha[:, None] * np.exp(steps)).ravel())
            kept, total = self._beam(alpha, floor * alpha.max(), width), alpha.sum()
            layers.append((states[kept], alpha[kept] / alpha[kept].sum()))
            alpha[kept] = 0
            pruned[at] = np.bincount(states % self.n_labels, alpha / total)
        return layers, pruned

    def marginals(self) -> Array:
        """Forward–backward. β is scaled to a mean of 1, which a pruned state takes as its own."""
        layers, marginals = self._forward(self.width, self.floor, 1.0)
        beta = np.ones(len(layers[-1][0]))
        for at in reversed(range(len(self.sums))):
            (states, alpha), (later, later_alpha) = layers[at : at + 2]
            kept = np.bincount(later % self.n_labels, later_alpha * beta, self.n_labels)
            marginals[at] += (1 - marginals[at].sum()) * kept
            steps, reached = self.steps(at, states)
            beta = (np.exp(steps) * np.append(beta, 1)[find(later, reached)]).sum(axis=1)
            beta /= alpha @ beta
        return marginals

    def spans(self, path: list[int]) -> list[tuple[int, int, float]]:
        """Return each span of the path, with the share of all sequences that have it.

        Going backward, β sums the ways to finish the sentence from each state. γ sums only those that go on
        with the span in hand and then close it.
        """
        kinds, continues = self.model.arrays["kinds"], self.model.arrays["continues"]
        if (kinds[path] < 0).all():
            return []
        # A narrow beam would make every span seem certain, and so would the whole recall bias.
        layers, _ = self._forward(max(self.width, 32), 1e-5, 0.5)
        beta = gamma = np.ones(len(layers[-1][0]))
        found, end = [], len(path)
        for at in reversed(range(len(path))):
            (states, alpha), (later, _) = layers[at : at + 2]
            steps, reached = self.steps(at, states, 0.5)
            by_beta, by_gamma = (
                np.exp(steps) * np.append(one, 0)[find(later, reached)] for one in (beta, gamma)
            )
            goes_on, total = continues[self.previous(at, states)], alpha @ by_beta.sum(axis=1)
            beta = by_beta.sum(axis=1) / total
            if at and continues[path[at - 1], path[at]]:
                gamma = (by_gamma * goes_on).sum(axis=1) / total
                continue
            if kinds[path[at]] >= 0:
                opened = alpha @ (by_gamma * ~goes_on * (kinds == kinds[path[at]])).sum(axis=1)
                found.append((at, end, min(float(opened / total), 1.0)))
            gamma, end = (by_beta * ~goes_on).sum(axis=1) / total, at
        return found[::-1]


class TaggedToken(NamedTuple):
    text: str
    tag: Any
    start: int
    end: int


class TextSpan(NamedTuple):
    text: str
    label: str
    start: int
    end: int
    probability: float


class Tagger(Model):
    """It may hold three helpers from a treebank: a segmenter, an expander of tokens, and a lemmatiser."""

    def __init__(self, data: Json, arrays: Mapping[str, Array]) -> None:
        super().__init__(data, arrays)
        self.helpers = {name: build(helper, arrays) for name, helper in data["helpers"].items()}
        self.splitter = Tokeniser(data["splitter"], self._is_known) if data["splitter"] else self.tokeniser

    def listed_tags(self, word: str) -> Array:
        """Return the tags that the tag dictionary allows a word, which are all unless the word is common."""
        if not 0 < self.data["tag_dictionary"] <= self.count(word):
            return np.ones(len(self.labels), np.bool_)
        bits = self.arrays["word_tags"][find(self.arrays["word_hashes"], hash_text(word))]
        return np.unpackbits(bits, count=len(self.labels)) > 0

    def lattice(self, sentence: Any) -> Lattice:
        if isinstance(self.tokens(sentence), str):
            raise ValueError(
                f"A sentence should be a list of tokens, not {sentence!r:.60}. For raw text, use tag."
            )
        return Lattice(self, self.read(sentence)[0])

    def tokens(self, sentence: Any) -> Any:
        return sentence.get(self.data["texts"][0]) if isinstance(sentence, Mapping) else sentence

    def predict_proba(self, sentences: Iterable[Any]) -> list[Array]:
        return [self.lattice(sentence).marginals() for sentence in sentences]

    def predict(self, sentences: Iterable[Any], min_probability: float | None) -> list[list[Any]]:
        if min_probability is not None:
            self.check_spans()
        return [self.decode(sentence, min_probability)[0] for sentence in sentences]

    def check_spans(self) -> None:
        if not self.data["span_labels"]:
            raise ValueError("This applies only to a model of span tags, such as B-PER and I-PER.")

    def decode(
        self, sentence: Any, min_probability: float | None = None, needs_spans: bool = False
    ) -> tuple[list[Any], list[tuple[str, int, int, float]]]:
        """Return a sentence's tags, with O for any span that is below its threshold, and the other spans."""
        lattice, spans = self.lattice(sentence), []
        path = lattice.best_path()
        tags = [self.labels[label] for label in path]
        thresholds = (
            self.arrays["thresholds"] if min_probability is None else [min_probability] * len(self.labels)
        )
        for start, end, probability in lattice.spans(path) if needs_spans or any(thresholds) else ():
            if probability >= thresholds[path[start]]:
                spans.append((self.data["span_labels"][path[start]], start, end, probability))
            else:
                tags[start:end] = ["O"] * (end - start)
        if "lemmatiser" in self.helpers:
            tags = list(map(self._with_lemma, self.tokens(sentence), path))
        return tags, spans

    def _with_lemma(self, word: str, label: int) -> str:
        lemmatiser, (row, parts) = self.helpers["lemmatiser"], self.data["lemma_inputs"][label]
        lemma = edited(lemmatiser, lemmatiser.scores({"word": [word], **row}), word) or "_"
        parts = [lemma if part is None else part for part in parts]
        return "+".join(re.sub(r"[+\\]", r"\\\g<0>", part) for part in parts) if parts[1:] else lemma

    def tag(self, text: str) -> list[list[TaggedToken]]:
        return [
            [
                TaggedToken(word, tag, *span)
                for word, span, tag in zip(words, spans, self.decode(words)[0], strict=True)
            ]
            for words, spans in self.sentences(text)
        ]

    def spans(self, example: Any, min_probability: float | None) -> list[TextSpan]:
        if isinstance(text := self.tokens(example), str):
            row, found = example if isinstance(example, Mapping) else {}, []
            for words, offsets in self.sentences(text):
                sentence = {**row, self.data["texts"][0]: words}
                for label, first, end, probability in self.decode(sentence, min_probability, True)[1]:
                    start, stop = offsets[first][0], offsets[end - 1][1]
                    found.append(TextSpan(text[start:stop], label, start, stop, probability))
            return found
        (tags, spans), found = self.decode(example, min_probability, True), []
        for label, start, end, probability in spans:
            words = [text[at] for at in range(start, end) if tags[at] != "_"]
            gap = "" if all(map(self.tokeniser.regex("unspaced").fullmatch, words)) else " "
            found.append(TextSpan(gap.join(words), label, start, end, probability))
        return found

    # Raw text

    def sentences(self, text: str) -> Iterator[tuple[list[str], Offsets]]:
        """Yield the words of each sentence, and their offsets."""
        if not isinstance(text, str):
            raise ValueError(f"tag reads one string, not {text!r:.60}. For lists of tokens, use predict.")
        if reason := self.data["needs_tokens"]:
            raise ValueError(f"This tagger {reason}. Give it lists of tokens, not raw text.")
        if "segmenter" in self.helpers:
            return map(partial(self._expanded, text), self._learnt_sentences(text))
        return (([text[start:end] for start, end in own], own) for own in self._rule_based_sentences(text))

    def _rule_based_sentences(self, text: str) -> Iterator[Offsets]:
        """Split after final punctuation and at blank lines. Marks that open a sentence stay with it."""
        spaced = self.splitter.respaced(text)
        words, plain = self.splitter.split(spaced), self.splitter.fold(spaced)
        spans, starts, has_ended = locate(plain, words), {0, len(words)}, False
        offsets = self.splitter.as_typed(spaced, spans)
        for at, word in enumerate(words):
            opens = has_ended and not all_in_category("P", word) and word not in self.data["sentence_ends"]
            has_ended = not opens and (has_ended or word in self.data["sentence_ends"])
            opens = opens and not self.splitter.regex("inner_point").match(plain, spans[at][0])
            if opens or (at and plain.count("\n", spans[at - 1][1], spans[at][0]) > 1):
                start = at
                for mark in range(at - 1, max(at - 9, 0), -1):
                    is_quote = words[mark] in tuple("\"'`") and spans[mark][1] == spans[mark + 1][0]
                    is_quote = is_quote or bool(set("«‹„") & set(text[slice(*offsets[mark])]))
                    if not (is_quote or re.fullmatch(r"[#@([{¿¡•]|[-–—]+", words[mark])):
                        break
                    start = mark if spans[mark - 1][1] < spans[mark][0] else start
                starts.add(start)
        return (offsets[start:end] for start, end in pairwise(sorted(starts)))

    def _learnt_sentences(self, text: str) -> Iterator[Offsets]:
        """The segmenter tags each piece of a paragraph as opening a sentence, opening a token, or neither."""
        segmenter = self.helpers["segmenter"]
        text = segmenter.tokeniser.respaced(text)
        breaks = [found.end() for found in re.finditer(r"\n[^\S\n]*\n\s*|\u2029", text)]
        for first, last in pairwise([0, *breaks, len(text)]):
            chunks = re.compile(r"\S+").finditer(text, first, last)
            pieces = [
                piece for found in chunks for piece in cut(segmenter.tokeniser, found[0], found.start())
            ]
            if not pieces:
                continue
            offsets, *columns = zip(*pieces, strict=True)
            row = dict(zip(("tokens", "space", "spacy", "before", "after"), columns, strict=True))
            sentence = [offsets[0]]
            for (start, end), label in islice(zip(offsets, segmenter.decode(row)[0], strict=True), 1, None):
                if label == "sentence":
                    yield sentence
                    sentence = []
                sentence.append((sentence.pop()[0] if label == "inside" else start, end))
            yield sentence

    def _expanded(self, text: str, offsets: Offsets) -> tuple[list[str], Offsets]:
        """Replace each multiword token, such as "au" or "don't", by its words."""
        tokens = [" ".join(text[start:end].split()) for start, end in offsets]
        if (expander := self.helpers.get("expander")) is None:
            return tokens, offsets
        words, places = list[str](), list[tuple[int, int]]()
        for token, (start, end), scores in zip(tokens, offsets, expander.lattice(tokens).sums, strict=True):
            own = edited(expander, scores, folded := self.tokeniser.fold(token)).split("\x1f")
            cuts = list(pairwise(accumulate(map(len, own), initial=0)))
            if len(own) == 1:
                own = [token]
            elif "".join(own) == folded.lower() and len(token) == cuts[-1][1]:
                own = [token[first:last] for first, last in cuts]
            elif token.isupper() and len(token) > 1:
                own = list(map(str.upper, own))
            elif token[0].isupper():
                own[0] = own[0].capitalize()
            divides = len(own) > 1 and "".join(own) == token and len(token) == end - start
            words += own
            places += locate(text, own, start) if divides else [(start, end)] * len(own)
        return words, places


def cut(tokeniser: Tokeniser, typed: str, position: int) -> Iterator[tuple[Any, ...]]:
    """Yield a chunk's pieces for the segmenter: runs of letters, runs of digits, and other characters."""
    chunk, starts, last_kind = tokeniser.fold(typed), [], None
    for at, category in enumerate(map(unicodedata.category, chunk)):
        if category[0] != "M" and category != "Cf":
            kind = (
                category[0]
                if category[0] in "LN" and not tokeniser.regex("unspaced").match(chunk[at])
                else ""
            )
            starts += [at] * (not kind or kind != last_kind)
            last_kind = kind
    spans = list(pairwise([0, *starts[1:], len(chunk)])) if chunk else []
    token_starts = {0, *accumulate(map(len, tokeniser.split(chunk)))}
    for (start, end), (first, last) in zip(spans, tokeniser.as_typed(typed, spans), strict=True):
        space, by_rules = "no" if start else "yes", "token" if start in token_starts else "inside"
        before, after = chunk[max(start - 12, 0) : start].lower() or "|", chunk[start : start + 12].lower()
        yield (position + first, position + last), chunk[start:end], space, by_rules, before, after


def edited(model: Model, scores: Array, word: str) -> str:
    """Apply the best edit script that fits. A script recases the word, and cuts and adds at each end."""
    casings: Json = {"lower": str.lower, "keep": str, "title": str.capitalize, "upper": str.upper}
    for label in np.argsort(-scores, kind="stable"):
        casing, cut_start, add_start, cut_end, add_end = model.labels[label].split("\x1e")[:5]
        for form in (word, model.tokeniser.fold(word)):
            if casing not in casings:  # It replaces one whole word.
                if form.lower() == cut_start and add_start:
                    return add_start
                continue
            form = casings[casing](form)
            stem = form[len(cut_start) : max(len(form) - len(cut_end), 0)]
            if stem and form.startswith(cut_start) and form.endswith(cut_end):
                return add_start + stem + add_end
    return word


# The model in this folder


def build(data: Json, arrays: Mapping[str, Array]) -> Any:
    return (Tagger if data["task"] == "tag" else Classifier)(data, arrays)


def load(folder: Path) -> Any:
    with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
        return build(json.loads((folder / "model.json").read_bytes()), arrays)


@cache
def _model() -> Any:
    return load(Path(__file__).parent)


def __getattr__(name: str) -> Any:
    if name == "classes":
        return list(_model().data["matrix_columns"] or _model().labels)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _checked(examples: Iterable[Any], min_probability: float | None = None) -> Iterable[Any]:
    if isinstance(examples, str | bytes | Mapping) or hasattr(examples, "columns"):
        raise ValueError("Give a list of examples, such as ['one text'] or frame.to_dict('records').")
    if min_probability is not None and not 0 <= min_probability <= 1:
        raise ValueError(f"min_probability should be from 0 to 1, not {min_probability}.")
    return examples


def _tagger() -> Tagger:
    if not _model().is_tagger:
        raise ValueError("This model is a classifier. Use predict or predict_proba.")
    return _model()


def predict(examples: Iterable[Any], min_probability: float | None = None) -> list[Any]:
    """Return each example's label, or None where it is below its threshold.

    A multi-label model gives a list of labels for each example, and a tagger a list of tags for each list of
    tokens. A model that was trained on a matrix of 0s and 1s gives rows of those. `min_probability` replaces
    the thresholds that the model was saved with.
    """
    answers = _model().predict(_checked(examples, min_probability), min_probability)
    if not (columns := _model().data["matrix_columns"]):
        return answers
    lists = (one if isinstance(one, list) else [one] for one in answers)
    return [[int(label in own) for label in columns] for own in lists]


def predict_proba(examples: Iterable[Any]) -> Any:
    """Return an array of examples × classes. A tagger gives one of tokens × classes for each sentence."""
    probabilities, labels = _model().predict_proba(_checked(examples)), _model().labels
    if not (columns := _model().data["matrix_columns"]):
        return probabilities
    padded = np.pad(probabilities, ((0, 0), (0, 1)))  # A column that held no 1 is not among the labels.
    return padded[:, [labels.index(label) if label in labels else -1 for label in columns]]


def tag(text: str) -> list[list[TaggedToken]]:
    """Split raw text into sentences and tokens, and tag them."""
    return _tagger().tag(text)


def spans(examples: Iterable[Any], min_probability: float | None = None) -> list[list[TextSpan]]:
    """Return each example's spans. They count the characters of a string, or the tokens of a list."""
    _tagger().check_spans()
    return [_tagger().spans(example, min_probability) for example in _checked(examples, min_probability)]


def _answer(example: Any) -> Json:
    model = _model()
    if not model.is_tagger:
        chosen = model.choose(probabilities := model.predict_proba([example])[0])
        if model.data["multi_label"]:
            return {
                "labels": chosen,
                "probabilities": [probabilities[model.labels.index(one)] for one in chosen],
            }
        probability = probabilities.max() if chosen is None else probabilities[model.labels.index(chosen)]
        return {"label": chosen, "probability": probability}
    if isinstance(example, str):
        answer: Json = {"sentences": [[token._asdict() for token in sentence] for sentence in tag(example)]}
    else:
        answer = {"tags": predict([example])[0]}
    return answer | (
        {"spans": [span._asdict() for span in spans([example])[0]]} if model.data["span_labels"] else {}
    )


def main() -> None:
    """Answer each line of standard input. It is a text, or JSON if the model reads more than one text."""
    data = _model().data
    takes_json = data["columns"] != data["texts"][:1] or data.get("needs_tokens")
    example = f"a JSON object of the columns {data['columns']}" if takes_json else "a text"
    usage = f"Give {example} on each line of standard input."
    if sys.argv[1:]:
        sys.stdout.write(f"{usage} There are no options.\n")
        sys.exit(0 if sys.argv[1] in ("-h", "--help") else 2)
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            text = line.decode("utf-8-sig").rstrip("\r\n")
            sys.stdout.write(json.dumps(_answer(json.loads(text) if takes_json else text)) + "\n")
            sys.stdout.flush()
        except json.JSONDecodeError:
            sys.exit(f"Error in line {number}: {usage}")
        except ValueError as error:
            sys.exit(f"Error in line {number}: {error}")
        except BrokenPipeError:
            return
