"""What the cells of a column suggest, where its name says nothing: the readings that a refusal offers."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.source import Source

# In a script with no spaces, two characters are taken for a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]+(?![^\s,.!?:;])")
_OTHER_TEXTS = (("subject", "summary", "abstract", "passage", "context"),)
_CELLS_JUDGED = 200


def text_columns(source: Source, taken: Collection[str | None] = ()) -> list[str]:
    def holds_texts(column: str) -> bool:
        cells = [
            cell[:200] for cell in source.cells(column)[:_CELLS_JUDGED] if isinstance(cell, str) and cell
        ]
        least = 1 if names.is_usual(column, names.TEXTS + _OTHER_TEXTS) else 2.5
        return sum(len(_WORD.findall(cell)) for cell in cells) >= least * max(len(cells), 1)

    return [column for column in source.columns if column not in taken and holds_texts(column)]


def has_more_than_texts(source: Source) -> bool:
    """Whether some column may hold labels."""
    others = (
        names.fold(one) for one in source.columns if not names.is_usual(one, names.TEXTS + names.TOKENS)
    )
    return any(one != "file" and not names.OTHER_ID.fullmatch(one) for one in others)


def verdict_column(source: Source, taken: Collection[str | None]) -> str | None:
    """Prodigy's, which says whether the annotator accepted each row."""
    for column in names.matching("answer", [column for column in source.columns if column not in taken]):
        answers = {values.tried(values.name, cell, "?") for cell in source.cells(column)} - {""}
        if answers and answers <= {"accept", "reject", "ignore"}:
            return column
    return None


def unknown_role(
    source: Source, role: str, found: Sequence[str], taken: Collection[str | None], remembered: str = ""
) -> TextmaxentError:
    """`role` is texts, tokens, labels or tags. Several columns were `found` for it by name, or none."""
    is_label = role in ("labels", "tags")
    option = "label-column" if is_label else "text-column"
    if source.format == "lines":
        return doubt(
            source,
            f"{source.name} was read as plain lines of text, which have no {role}. If each line is a label, "
            "a space and a text, give --input-format label-text",
        )
    choices = [[column] for column in found] or (_labels if is_label else _texts)(source, taken)
    if found and role == "texts" and not remembered:
        choices.append(list(found))
    readings = [flag(option, *columns) for columns in choices]
    if role == "labels" and not any(taken) and not names.usual(names.TEXTS + names.TOKENS, source.columns):
        texts = text_columns(source)
        readings = [f"{flag('text-column', *texts)} {one}" for one in readings] if texts else readings
    give = f"Give {either(readings)}" if readings else f"Name it with --{option}"
    if found:
        return doubt(source, f"The {role} of {source.name} could be in any of {quoted(found)}. {give}")
    known = f" The model was trained on {remembered!r}." if remembered else ""
    plain = " For plain text, give --input-format lines." if remembered and not is_label else ""
    return doubt(
        source,
        f"Cannot tell which column of {source.name} holds the {role}.{known} The columns are: "
        f"{quoted(source.columns)}.{header_advice(source)}{plain} {give}",
    )


def header_advice(source: Source) -> str:
    if source.format == "lines":
        return " It was read as plain lines of text; name another format with --input-format."
    if source.format == "conll":
        return " Name the columns of a column file, in order, with --columns."
    if source.format == "conllu":
        return " A key of its FEATS or MISC serves too."
    if not source.has_header:
        return " The file has no header: name its columns, in order, with --columns."
    if source.format in ("csv", "tsv", "excel") and not names.USUAL & set(map(names.fold, source.columns)):
        return " If those are no names but its first example, name its columns, in order, with --columns."
    return ""


def quoted(columns: Sequence[str]) -> str:
    return listing(repr(column if len(column) <= 60 else column[:57] + "...") for column in columns)


def _texts(source: Source, taken: Collection[str | None]) -> list[list[str]]:
    texts = text_columns(source, taken)
    return [[column] for column in texts] + [texts] * (len(texts) > 1)


def _labels(source: Source, taken: Collection[str | None]) -> list[list[str]]:
    """Each column whose values come again, and together all those that hold 0s and 1s."""
    texts = [*text_columns(source), *names.usual(names.TEXTS, source.columns)]
    others = (*taken, *texts, *names.added_by_suggest(source.columns))
    free = [column for column in source.token_columns or source.columns if column not in others]
    cells = {column: list(map(str, source.cells(column))) for column in free}
    repeating = [
        column for column in free if source.token_columns or len(set(cells[column])) < len(cells[column])
    ]
    marks = []
    for column in repeating:
        with suppress(values.BadCell):
            if any(list(map(values.score, source.cells(column)))):
                marks.append(column)
    return [marks] * (len(marks) > 1) + [[column] for column in repeating or free]
