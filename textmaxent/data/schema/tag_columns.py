"""Chooses among several columns of tags, by their type: parts of speech, phrase chunks or entities."""

from textmaxent.base.errors import flag
from textmaxent.data import names, values
from textmaxent.data.refusals import either, refusal
from textmaxent.data.schema.columns import Taken
from textmaxent.data.source import Source
from textmaxent.data.tagsets import UNKNOWN_TAGS, TagType, are_tags, tag_type_of
from textmaxent.sequence.spans import OUTSIDE

_TYPES: dict[str, TagType] = {"upos": "pos", "pos": "pos", "xpos": "pos", "chunk": "chunk", "ner": "ner"}


def sample_tags(source: Source, column: str) -> list[str]:
    """All the column's tags in the first batch."""
    return [tag for cell in source.cells(column) for tag in values.convert_or(values.tags, cell, list[str]())]


def tag_type_by_name(source: Source, column: str) -> TagType | None:
    """The type that the column's name states. In a file with no header, the names are only guesses."""
    return _TYPES.get(names.tag_stem(column)) if source.has_header else None


def column_tag_type(source: Source, column: str) -> TagType | None:
    """The type of a column's tags, by its name or else its values. None for lemmas, or mostly blanks."""
    if named := tag_type_by_name(source, column):
        return named
    if column not in source.columns:
        return None
    tags = sample_tags(source, column)
    if not source.has_header and "word" in source.columns:
        words = sample_tags(source, "word")
        n_like_word = sum(tag.lower() == word.lower() for tag, word in zip(tags, words, strict=False))
        if 2 * max(n_like_word, sum(map(tags.count, UNKNOWN_TAGS))) > len(tags):
            return None
    return tag_type_of(tags)


def column_of_type(source: Source, tag_type: TagType, inputs: Taken) -> str | None:
    """The best column with tags of this type, leaving out the `inputs` that the template reads."""
    columns = source.token_columns or source.columns
    usual = [source.label_column] if source.label_column else names.find_usual(names.TAGS, columns)
    named = [one for stem in _TYPES for one in columns if source.has_header and names.tag_stem(one) == stem]
    # Any tags that mark no spans count as parts of speech, so under a header those need a name.
    needs_name = source.has_header and tag_type == "pos"
    others = [] if needs_name else [one for one in columns if one not in ("id", "word")]
    found = [one for one in dict.fromkeys(usual + named + others) if column_tag_type(source, one) == tag_type]
    free = [column for column in found if column not in inputs]
    if tag_type == "chunk" and found and not free and not source.has_header:
        raise refusal(
            source,
            f"Column {columns.index(found[0]) + 1} of {source.name} holds phrase chunks where the template "
            f"needs parts of speech. Choose another template, or name the columns with {flag('columns')}.",
        )
    if needs_name:
        free.sort(key=lambda column: tag_type_by_name(source, column) is None)
    elif tag_type == "pos":
        # Real parts of speech are mostly in capitals, and come early.
        free.sort(key=lambda column: (not are_tags(sample_tags(source, column)), columns.index(column)))
    return free[0] if free else None


def refuse_rival_tags(source: Source, label: str, inputs: Taken, *, suits_template: bool) -> None:
    """Refuse the column `label` if it was chosen by position, and another is as likely to hold the tags."""
    if source.template or (source.has_header and names.is_usual(label, names.TAGS)):
        return
    label_type = column_tag_type(source, label)

    def is_rival(column: str) -> bool:
        if column in (label, "id", *inputs) or set(sample_tags(source, column)) == {OUTSIDE}:
            return False
        other_type = column_tag_type(source, column)
        if label_type is None:  # The label column holds lemmas or blanks, so any tags are more likely.
            return other_type is not None
        if label_type == "pos":  # Span tags are usually what is to be learnt.
            return other_type in ("chunk", "ner") and not suits_template
        return other_type == label_type

    if rivals := list(filter(is_rival, source.token_columns)):
        found = sorted([*rivals, label], key=source.columns.index)
        raise refusal(
            source,
            f"The tags of {source.name} could be in {' or '.join(map(source.describe_column, found))}. "
            f"Give {either(flag('label-column', column) for column in found)}.",
        )
