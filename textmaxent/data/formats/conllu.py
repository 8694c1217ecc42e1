"""CoNLL-U, and CoNLL-U Plus, which names its columns on its first line.

A key of FEATS or MISC, such as `Case`, becomes a column too if the user asks for it or if it holds span tags.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.data.formats.lines import DataFile, Line, is_fence
from textmaxent.data.formats.sentences import Parsed, sentence_batches
from textmaxent.data.names import tag_stem, unique_names
from textmaxent.data.source import ReadOptions, Rows, Source

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
KEYED_COLUMNS = ("feats", "misc")

_DECLARATION = re.compile(r"#\s*global\.columns\s*=\s*(\S.*)")
_USUAL_COMMENT = re.compile(r"# (sent_id\b|new(doc|par)( id\b|\s*$)|text =)")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
_SPAN_KEY = re.compile(r"[\t|]([\w:]+)=(?:O\s*(?:\||$)|[BIUS]-\w)")
_FIRST_WORD = re.compile(r"(1|1-\d+|0\.1)((\t[^\t]+){9}|( +\S+){9})\s*")


def is_conllu(file: DataFile, options: ReadOptions) -> bool:
    """Whether the file declares its columns, or its first word has CoNLL-U's ten."""
    lines = file.filled_head()
    if options.columns:
        return False
    if file.interactive and _USUAL_COMMENT.match(lines[0]):  # Only the first line is there to judge.
        return True
    for line in lines:
        if _DECLARATION.match(line):
            return True
        if not line.startswith("#"):
            return bool(_FIRST_WORD.fullmatch(line))
    return False


def open_conllu(file: DataFile, options: ReadOptions) -> Source:
    head = file.head(until=str.isspace)
    declared = _DECLARATION.match(head[0][1]) if head else None
    names = unique_names(declared[1].lower().split()) if declared else COLUMNS
    width, numbered = len(names), names[0] == "id"

    def parse_block(start: int, lines: list[str]) -> Parsed:
        positions, words = [], []
        for position, line in enumerate(lines):
            if line.count("\t") != width - 1 or not line.partition("\t")[0].isdecimal():
                cells = parse(start + position, line)
                if cells is None:
                    continue
                line = "\t".join(cells)
            positions.append(position)
            words.append(line)
        if (
            numbered
            and words
            and not (words[0].startswith("1\t") and words[-1].startswith(f"{len(words)}\t"))
        ):
            raise TextmaxentError(
                f"{file.name}, line {start + positions[0]}: the words of this sentence are not numbered 1 "
                f"to {len(words)}. A blank line must follow each sentence, and none may stand inside one."
            )
        return positions, words

    def parse(number: int, line: str) -> list[str] | None:
        if line.lstrip().startswith("#") or is_fence(line):
            return None
        cells = word_cells(line, width)
        if len(cells) != width:
            raise TextmaxentError(
                f"{file.name}, line {number} has {len(cells)} column(s), but CoNLL-U has {width}, with tabs "
                f"between them. For a file of other columns, use {flag('input-format', 'conll')}."
            )
        if not numbered or cells[0].isdecimal():
            return cells
        if _NOT_A_WORD.fullmatch(cells[0]):
            return None
        raise TextmaxentError(
            f"{file.name}, line {number} starts with {cells[0][:40]!r}, where CoNLL-U has an ID such as 3, "
            f"3-4 or 3.1. For a file of other columns, use {flag('input-format', 'conll')}."
        )

    keys = _key_columns(file, head, names, options)
    lookups = [(key_pattern(key), absent) for key, absent in keys.items()]

    def column(words: list[str], at: int) -> list[str]:
        if at < width:
            return [line.split("\t", at + 1)[at] for line in words]
        pattern, absent = lookups[at - width]
        return [_key_value(pattern, line.split("\t"), names) or absent for line in words]

    def read() -> Iterator[Rows]:
        for rows in sentence_batches(file, options, "conllu", (*names, *keys), parse_block, column):
            yield replace(rows, raw_columns=names)

    return Source(
        file.name,
        (*names, *keys),
        read,
        "conllu",
        "tag",
        label_column="upos" if "upos" in names else None,
        token_columns=(*names, *keys),
        aliases={"pos": "upos"} if names == COLUMNS and _lacks_xpos(head) else {},
        states_layout=True,
        once=file.once,
    )


def key_pattern(name: str) -> re.Pattern[str]:
    """A pattern for `Key=value` in FEATS or MISC. For `ner_tags` it finds `Ner`, which `tag` writes."""
    key = "[\\W_]?".join(re.findall(r"[^\W_]+", tag_stem(name)))
    return re.compile(rf"(?<![^\s|])({key}\]?(?:[_-]tags?)?)=([^\t|]*)", re.IGNORECASE)


def _key_columns(
    file: DataFile, head: Sequence[Line], names: tuple[str, ...], options: ReadOptions
) -> dict[str, str]:
    """The keys of FEATS and MISC that become columns, each with the value for a word that lacks the key."""
    schema = options.schema
    asked = (*options.names, *((schema.label, *schema.token_columns) if schema else ()))
    spanned = (key for _, line in head for key in _SPAN_KEY.findall(line))
    keys, stems = {}, set(map(tag_stem, names))
    for key in dict.fromkeys([*asked, *spanned]):
        if tag_stem(key) in stems or "," in key:
            continue
        stems.add(tag_stem(key))
        pattern = key_pattern(key)
        lines = (line.rstrip("\r\n") for _, line in (head if file.once else file.lines()) if "=" in line)
        found = (
            _key_value(pattern, word_cells(line, len(names)), names) for line in filter(pattern.search, lines)
        )
        if value := next(filter(None, found), None):
            keys[key] = "O" if _SPAN_KEY.match(f"|key={value}") else "_"
    return keys


def _key_value(pattern: re.Pattern[str], cells: Sequence[str], names: tuple[str, ...]) -> str | None:
    keyed = (cell for name, cell in zip(names, cells, strict=False) if name in KEYED_COLUMNS)
    return next((found[2] for found in map(pattern.search, keyed) if found), None)


def word_cells(line: str, width: int) -> list[str]:
    """Split a word's line. An editor may have turned its tabs into spaces, or left some at either end."""
    cells = line.strip(" \t").split("\t")
    return line.split() if len(cells) != width and len(line.split()) == width else cells


def _lacks_xpos(head: Sequence[Line]) -> bool:
    words = [cells for _, line in head if len(cells := line.split("\t")) == len(COLUMNS)]
    return bool(words) and all(cells[COLUMNS.index("xpos")] == "_" for cells in words)
