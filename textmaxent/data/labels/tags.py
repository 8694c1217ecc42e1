"""Reads a tagger's column of tags."""

import re
from collections import Counter
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.labels.coding import IGNORED_ID
from textmaxent.data.labels.column import Column
from textmaxent.data.source import Rows, Source
from textmaxent.data.tagsets import UNKNOWN_TAGS, are_bare_types, are_span_tags
from textmaxent.data.treebanks import is_treebank
from textmaxent.sequence.spans import OUTSIDE, has_role

_MISSPELT_ROLES = (re.compile(r"(?P<role>[bimelus])[-_].+"), re.compile(r"(?i).+[-_](?P<role>[bimelus])"))


class TagColumn(Column):
    """Gives a list of tags for each row. An unknown tag is None, and so is a row with only unknown tags."""

    lack = "no tag"

    def __init__(self, source: Source, column: str, tokens: str) -> None:
        self._tokens, self.counts = tokens, Counter[str]()
        super().__init__(source, column)

    def read(self, rows: Rows) -> list[Any]:
        sentences = self._final(rows, self._parsed(rows))
        counts = Counter(chain.from_iterable(sentences))
        self.counts.update({tag: count for tag, count in counts.items() if isinstance(tag, str)})
        unknown = {*self._unknown_tags(), *self._ignored_ids()}
        self._refuse_stray_tags(rows, sentences, {tag for tag in counts if tag not in (OUTSIDE, *unknown)})
        self._refuse_misspelt_roles(rows, self.counts.keys() - unknown - {OUTSIDE, OUTSIDE.lower()})
        for row, tags in enumerate(sentences):
            if not unknown.isdisjoint(tags):
                sentences[row] = (
                    None if unknown.issuperset(tags) else [None if tag in unknown else tag for tag in tags]
                )
            elif not tags and values.convert_or(values.per_token, rows.columns[self._tokens][row], []):
                sentences[row] = None
        return sentences

    def _parsed(self, rows: Rows) -> list[Any]:
        return self._converted(rows, rows.columns[self.column], values.per_token)

    def _unknown_tags(self) -> set[str]:
        """The tags that mean unknown. `_` is a real value in morphology, and among span tags with no `O`."""
        tags = self.counts
        if are_span_tags(tags) or are_bare_types(tags):
            return {"", *UNKNOWN_TAGS} if OUTSIDE in tags else {"", "-"}
        if self.source.format == "conllu" or is_treebank(self.source):
            is_value = names.fold(self.column) not in ("upos", "xpos", "deprel")
        else:
            is_value = names.fold(self.column) in names.MORPHOLOGY or any("=" in tag[1:] for tag in tags)
            is_value = is_value or are_span_tags(tags.keys() - {"_"})
        return {""} if is_value else {"", "_"}

    def _ignored_ids(self) -> set[int | str]:
        """PyTorch's -100, as a number and as a string, unless the model has that tag."""
        return set() if str(IGNORED_ID) in self.expected.labels else {IGNORED_ID, str(IGNORED_ID)}

    def _refuse_stray_tags(self, rows: Rows, sentences: list[Any], found: set[Any]) -> None:
        """Refuse a tag such as `PER` among span tags such as `B-PER`."""
        stray = {tag for tag in found if not has_role(tag) and tag != "_"}
        for row, tags in enumerate(sentences if stray and are_span_tags(self.counts) else ()):
            for token in (token for token, tag in enumerate(tags) if tag in stray):
                raise TextmaxentError(
                    f"{rows.where(row, token)}: the tag {tags[token]!r:.60} stands among span tags such as "
                    f"{next(filter(has_role, self.counts))!r}. Correct it, or write - for an unknown tag."
                )

    def _refuse_misspelt_roles(self, rows: Rows, tags: set[Any]) -> None:
        """Refuse span tags such as `b-per` and `PER-B`, which would be learnt and scored as plain tags."""
        for pattern in _MISSPELT_ROLES:
            roles = {tag: match["role"].upper() for tag in tags if (match := pattern.fullmatch(tag))}
            first = next((tag for tag in sorted(roles) if roles[tag] == "B"), None)
            if (
                first
                and len(roles) == len(tags)
                and not any(map(has_role, tags))
                and first not in self.expected.labels
            ):
                raise TextmaxentError(
                    f"Column {self.column!r} of {rows.origin} has tags such as {first!r:.60}. Span tags "
                    "must start with their role in capitals, as in B-PER and I-PER, with O outside spans. "
                    "Respell them."
                )
