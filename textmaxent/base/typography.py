"""Gives one spelling to text that can be typed in several ways, such as curly and straight quotes.

Saved models depend on every table here.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

Normaliser = Callable[[str], str]


def _code_points(*ranges: tuple[int, int]) -> list[int]:
    return [code for first, last in ranges for code in range(first, last + 1)]


def _regex_ranges(ranges: Iterable[tuple[int, int]]) -> str:
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)


# Together these are Unicode's default-ignorable code points. A modifier changes the character before it:
# joiners, variation selectors and the tags of flags.
_MODIFIERS = (
    *((0x34F, 0x34F), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x200C, 0x200D)),
    *((0xFE00, 0xFE0F), (0xE0000, 0xE0FFF)),
)
_OTHER_INVISIBLES = (
    *((0xAD, 0xAD), (0x61C, 0x61C), (0x115F, 0x1160), (0x200B, 0x200B), (0x200E, 0x200F), (0x202A, 0x202E)),
    *((0x2060, 0x206F), (0x3164, 0x3164), (0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8)),
    *((0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A)),
)
INVISIBLE = re.compile(f"[{_regex_ranges(_MODIFIERS + _OTHER_INVISIBLES)}]")
MODIFIER_RUN = re.compile(f"[{_regex_ranges(_MODIFIERS)}]+")
_SURROGATE = re.compile("[\ud800-\udfff]")

_LOOK_ALIKES = {
    "'": "‘’‚‛‹›´ʹʻʼʽˊ′‵׳❛❜ꞌ\u1fbd\u1fbf\u1ffd\u0374",
    '"': "“”„‟«»ʺˮ″‶״❝❞⹂〝〞〟",
    "-": "\u2010\u2011",
    " ": "\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))),
}
_WIDTH_FORMS = _code_points((0xFE50, 0xFE6B), (0xFF01, 0xFF9F), (0xFFA1, 0xFFEE))
PLAIN_FORMS: dict[str, str] = {
    chr(code): chr(int(parts[1], 16))
    for code in _WIDTH_FORMS
    if len(parts := unicodedata.decomposition(chr(code)).split()) == 2
} | {typed: plain for plain, alike in _LOOK_ALIKES.items() for typed in alike}
"""Maps typographic quotes and spaces, and full-width and half-width forms, to their plain characters."""

_FOLDED = re.compile(f"[{''.join(PLAIN_FORMS)}{INVISIBLE.pattern[1:-1]}]")


def normalise(text: str) -> str:
    """Return the text with its accents composed (NFC), and with U+FFFD in place of any lone surrogate."""
    return text if text.isascii() else unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))


def fold(text: str) -> str:
    """Return the text normalised, with `PLAIN_FORMS` substituted and invisible characters removed."""
    return text if text.isascii() else normalise(_FOLDED.sub(_plain_form, text))


def _plain_form(found: re.Match[str]) -> str:
    return PLAIN_FORMS.get(found[0], "")


def original_spans(text: str, spans: Iterable[tuple[int, int]], form: Normaliser) -> list[tuple[int, int]]:
    """Convert character spans of `form(text)` to spans of `text`. `form` is `normalise` or `fold`."""
    if form(text) == text:
        return list(spans)
    if form is normalise:
        origins = _original_positions(text)
        return [(origins[start], origins[end]) for start, end in spans]
    hidden = {found.start() for found in INVISIBLE.finditer(text)}
    visible = [at for at in range(len(text) + 1) if at not in hidden]
    origins = _original_positions(_FOLDED.sub(_plain_form, text))

    def original_span(start: int, end: int) -> tuple[int, int]:
        if start == end:
            return visible[start], visible[start]
        end = visible[end - 1] + 1
        modifiers = MODIFIER_RUN.match(text, end)
        return visible[start], modifiers.end() if modifiers else end

    return [original_span(origins[start], origins[end]) for start, end in spans]


def _original_positions(text: str) -> Sequence[int]:
    """Return, for each position in `normalise(text)`, the matching position in `text`."""
    composed = normalise(text)
    if composed == text:
        return range(len(text) + 1)
    origins: list[int] = []
    start = 0
    for end in range(1, len(text) + 1):
        if end < len(text) and unicodedata.combining(text[end]):
            continue
        cluster = normalise(text[start:end])
        if end == len(text) or normalise(text[start : end + 1]) == cluster + normalise(text[end]):
            origins += [min(start + step, end) for step in range(len(cluster))]
            start = end
    return origins + [len(text)] * (len(composed) + 1 - len(origins))
