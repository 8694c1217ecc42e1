"""The errors for data whose texts or labels cannot be found, with the flags that would find them."""

import re
from collections.abc import Sequence

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.data import names, values
from textmaxent.data.offsets import SPAN_SHAPES
from textmaxent.data.refusals import either, quoted, refusal
from textmaxent.data.schema.columns import Taken, header_advice, label_like_columns, text_columns
from textmaxent.data.source import Source

_LABEL_AND_TEXT = re.compile(r"\s*(\w(?:[\w.:-]*\w)?)\s+[^\s=:]")


def unclear_texts_error(
    source: Source, role: str, found: Sequence[str], taken: Taken, trained_on: str = ""
) -> TextmaxentError:
    """The error if several columns were `found` for the `role` "texts" or "tokens", or none.

    `trained_on` is the column that had this role in a model's training data.
    """
    texts = list(found) or text_columns(source, taken)
    may_read_all = len(texts) > 1 and (not found or (role == "texts" and not trained_on))
    readings = [flag("text-column", one) for one in texts] + [flag("text-column", *texts)] * may_read_all
    advice = f"Give {either(readings)}" if readings else f"Name it with {flag('text-column')}"
    if trained_on and not found:
        advice = f"For plain text, give {flag('input-format', 'lines')}. {advice}"
    return _unclear_error(source, role, found, trained_on, advice)


def unclear_labels_error(
    source: Source, role: str, found: Sequence[str], taken: Taken, trained_on: str = ""
) -> TextmaxentError:
    """The same for the `role` "labels" or "tags". It offers only columns that could be labels."""
    if source.format == "lines":
        return refusal(
            source, f"{source.name} has no {role}: it is plain lines of text.{label_text_advice(source)}"
        )
    candidates = list(found) or label_like_columns(source, taken)
    if not candidates:
        cells = (
            values.parse_literal(cell) for column in source.columns for cell in source.cells(column)[:100]
        )
        shapes = f" {SPAN_SHAPES}." if any(map(values.is_nested, cells)) else ""
        return refusal(
            source,
            f"{source.name} has no {role} that can be read. Its columns are: {quoted(source.columns)}."
            f"{header_advice(source)}{shapes}",
        )
    indicators = [] if found else [column for column in candidates if _holds_scores(source, column)]
    choices = [indicators] * (len(indicators) > 1) + [[column] for column in candidates]
    readings = [flag("label-column", *columns) for columns in choices]
    are_texts_known = (
        any(taken) or source.text_columns or names.find_usual(names.TEXTS + names.TOKENS, source.columns)
    )
    if role == "labels" and not are_texts_known and (texts := text_columns(source, candidates)):
        readings = [f"{flag('text-column', *texts)} {one}" for one in readings]
    return _unclear_error(source, role, found, trained_on, f"Give {either(readings)}")


def label_text_advice(source: Source) -> str:
    """Point to the format `label-text` if the lines start with words that repeat, or that are codes."""
    starts = [_LABEL_AND_TEXT.match(line) for line in source.cells(source.columns[0]) if line.strip()]
    kinds = {start[1] if start else "" for start in starts}
    are_codes = all(re.search("[:_]", kind) for kind in kinds)
    if "" in kinds or len(kinds) < 2 or not (are_codes or 2 * len(kinds) <= len(starts)):
        return ""
    return f" If each line is a label, a space and a text, give {flag('input-format', 'label-text')}"


def _unclear_error(
    source: Source, role: str, found: Sequence[str], trained_on: str, advice: str
) -> TextmaxentError:
    if found:
        return refusal(source, f"The {role} of {source.name} could be in any of {quoted(found)}. {advice}")
    remembered = f" The model was trained on {trained_on!r}." if trained_on else ""
    return refusal(
        source,
        f"Cannot tell which column of {source.name} holds the {role}.{remembered} The columns are: "
        f"{quoted(source.columns)}.{header_advice(source)} {advice}",
    )


def _holds_scores(source: Source, column: str) -> bool:
    try:
        return any(list(map(values.score, source.cells(column))))
    except values.BadCell:
        return False
