"""Recovers a treebank's raw text from its CoNLL-U lines: from `# text`, or else from `SpaceAfter=No`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textmaxent.base.examples import Examples

# A treebank that marks no paragraphs is read as if each had this many sentences.
_SENTENCES_IN_PARAGRAPH = 10
_MAX_SENTENCES_IN_PARAGRAPH = 200
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")
_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")
_RANGE = re.compile(r"(\d+)-(\d+)")


class WrittenToken(NamedTuple):
    start: int
    end: int
    words: list[str]
    """More than one, for a multiword token."""


class Paragraph(NamedTuple):
    text: str
    rows: range
    """The numbers of its sentences among the examples."""
    sentences: list[list[WrittenToken]]


class _Spelling(NamedTuple):
    form: str
    words: list[str]
    has_space: bool
    """Whether a space follows."""


def written_paragraphs(examples: Examples) -> list[Paragraph]:
    """Return the raw text of the examples. There is none if they only list words, with spaces between."""
    sentences = examples.conllu_lines or ()
    spelled = list(map(_spellings, sentences))
    everything = [one for own in spelled for one in own]
    has_text = any(_TEXT.match(line) for lines in sentences for line in lines)
    if not any(not one.has_space or (has_text and (one.words[1:] or " " in one.form)) for one in everything):
        return []
    paragraphs = []
    for rows in _paragraph_rows(sentences):
        parts, position, tokens = [], 0, list[list[WrittenToken]]()
        for row in rows:
            tokens.append([])
            for form, words, has_space in spelled[row]:
                tokens[-1].append(WrittenToken(position, position + len(form), words))
                parts.append(form + " " * has_space)
                position += len(form) + has_space
        paragraphs.append(Paragraph("".join(parts), rows, tokens))
    return paragraphs


def _paragraph_rows(sentences: Sequence[Sequence[str]]) -> Iterator[range]:
    marks = [{found[1] for line in lines if (found := _NEW_PARAGRAPH.match(line))} for lines in sentences]
    limit = _MAX_SENTENCES_IN_PARAGRAPH if any("par" in own for own in marks) else _SENTENCES_IN_PARAGRAPH
    start = 0
    for row in range(1, len(sentences) + 1):
        if row == len(sentences) or marks[row] or row - start == limit:
            yield range(start, row)
            start = row


def _spellings(lines: Sequence[str]) -> list[_Spelling]:
    """Return one sentence's tokens."""
    tokens, text, last_of_range = list[_Spelling](), "", 0
    for line in lines:
        if line.startswith("#"):
            text = found[1] if (found := _TEXT.match(line)) else text
            continue
        number, form, *_ = [*(line.strip().split("\t", 2) if "\t" in line else line.split()), "", ""]
        if number.isdecimal() and int(number) <= last_of_range:
            tokens[-1].words.append(form)
        elif number.isdecimal():
            tokens.append(_Spelling(form, [form], "SpaceAfter=No" not in line))
        elif found := _RANGE.fullmatch(number):
            tokens.append(_Spelling(form, [], "SpaceAfter=No" not in line))
            last_of_range = int(found[2])
    return _spaced_as(text.strip(), tokens) or tokens


def _spaced_as(text: str, tokens: list[_Spelling]) -> list[_Spelling] | None:
    """Take the spaces between the tokens from the text. Return None if the two do not agree."""
    spaced, position = [], 0
    for token in tokens:
        if not text.startswith(token.form, position):
            return None
        end = position = position + len(token.form)
        while text[position : position + 1].isspace():
            position += 1
        has_space = position > end if end < len(text) else token.has_space
        spaced.append(token if has_space == token.has_space else token._replace(has_space=has_space))
    return spaced
