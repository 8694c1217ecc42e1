"""A sentence on one line with its spans marked, as in `We met [Ada Lovelace | PER 0.97] there`."""

from collections.abc import Iterator
from typing import TextIO
from zlib import crc32

from textmaxent.cli.terminal import console, visible
from textmaxent.model.raw_text import TaggedSentence

_COLOURS = ("cyan", "green", "magenta", "yellow", "bright_blue", "red")


def write_highlighted(stream: TextIO, sentence: TaggedSentence, *, on_screen: bool) -> None:
    pieces = list(_pieces(sentence))
    if not on_screen:
        stream.write("".join(piece for piece, _ in pieces) + "\n")
        return
    from rich.text import Text

    # The stream would show our own colour codes as escapes.
    console().print(Text.assemble(*pieces), soft_wrap=True)


def _pieces(sentence: TaggedSentence) -> Iterator[tuple[str, str]]:
    """Each with its style."""
    tokens, offsets = sentence.tokens, sentence.offsets

    def gap(at: int) -> str:
        touches = bool(offsets) and at < len(tokens) and offsets[at - 1][1] == offsets[at][0]
        return "" if touches or at in (0, len(tokens)) else " "

    def words(start: int, end: int) -> str:
        return visible("".join(gap(at) * (at > start) + tokens[at] for at in range(start, end)))

    done = 0
    for label, start, end, probability in sentence.spans or ():
        if done < start:
            yield gap(done) + words(done, start), ""
        yield gap(start), ""
        colour = _COLOURS[crc32(ascii(label).encode()) % len(_COLOURS)]
        yield f"[{words(start, end)} | {visible(label)} {probability:.2f}]", f"bold {colour}"
        done = end
    yield gap(done) + words(done, len(tokens)), ""
