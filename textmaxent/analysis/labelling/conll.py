"""Writes the sentences that `audit` and `suggest` list as CoNLL or CoNLL-U, ready to be corrected."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from textmaxent.analysis.labelling.suggestion import Pick
from textmaxent.analysis.labelling.worklists import Entry
from textmaxent.data.names import PICKED_BY, all_matches
from textmaxent.data.tagsets import UNKNOWN_TAGS
from textmaxent.data.writing.conll import (
    ConllWriter,
    conllu_writer,
    with_comments,
    without_last_column,
)
from textmaxent.model.model import Model
from textmaxent.sequence.joint import by_column, joint_tag


def write_audited_sentences(stream: TextIO, entries: Iterable[Entry]) -> None:
    """Copy each sentence with a comment for each doubtful tag. The data's order keeps documents whole."""
    comment = "{doubt_rank}: token {0}, {1}, is {given_label}; suggested {suggested_label}"
    for row, _, results in entries:
        assert row.raw is not None
        comments = [
            comment.format(one["token_index"] + 1, one.get("token", one.get("span")), **one)
            for one in results["doubts"] or ()
        ]
        stream.writelines(line + "\n" for line in with_comments(row.raw[0], "doubt", comments))


def write_picked_sentences(
    stream: TextIO,
    form: str,
    model: Model,
    picks: Iterable[tuple[Pick, Entry]],
    label_columns: Sequence[str],
) -> None:
    """Write each sentence with the pool's own tags, and the model's tags wherever the pool has none."""
    labels = model.schema.tag_columns
    writer = (
        ConllWriter(stream, labels)
        if form == "conll"
        else conllu_writer(stream, labels, model.schema, model.labels)
    )
    for pick, (row, cells, _) in picks:
        assert pick.sentence is not None
        found = (all_matches(name, list(cells)) for name in label_columns)
        given_columns = next((columns for columns in found if len(columns) == len(labels)), [])
        parts = by_column(pick.suggested, len(labels))
        if given_columns and not pick.sentence.offsets:
            parts = [
                _fill_missing_tags(cells[column], tags)
                for column, tags in zip(given_columns, parts, strict=True)
            ]
        if row.format == form == "conll" and given_columns == list(cells)[-len(labels) :]:
            for _ in given_columns:
                row = without_last_column(row)
        tags = list(map(joint_tag, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
        writer.write(
            [pick.sentence.tokens], [tags], row, (PICKED_BY, [pick.picked_by] if pick.picked_by else [])
        )


def _fill_missing_tags(given: object, suggested: list[str]) -> list[str]:
    if not isinstance(given, list) or len(given) != len(suggested):
        return suggested
    pairs = zip(given, suggested, strict=True)
    return [tag if old in (None, "", *UNKNOWN_TAGS) else str(old) for old, tag in pairs]
