"""A tagger's tags."""

from collections import Counter
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import values
from textmaxent.data.labels.column import Column
from textmaxent.data.roles.multiword import is_treebank
from textmaxent.data.roles.tag_kinds import UNKNOWN_TAGS, are_bare_types, are_span_tags
from textmaxent.data.source import Rows, Source
from textmaxent.sequence.spans import OUTSIDE, has_role


class TagColumn(Column):
    """A tagger's. A sentence is unlabelled if one of its tags is unknown."""

    lack = "an unknown tag"

    def __init__(self, source: Source, column: str, tokens: str) -> None:
        self._tokens, self._counts = tokens, Counter[str]()
        super().__init__(source, column)

    def read(self, rows: Rows) -> list[Any]:
        sentences = self._final(rows, self._parsed(rows))
        unknown = {"", *self._unknown_among_spans(rows, sentences)}
        # In CoNLL-U `_` may also be a value, as in FEATS.
        has_blanks = self.source.format == "conllu" or is_treebank(self.source)
        unknown |= {"_"} if has_blanks and self.column == "upos" else set()
        for row, tags in enumerate(sentences):
            if (
                not unknown.isdisjoint(tags)
                or (has_blanks and self.column == "xpos" and set(tags) == {"_"})
                or (not tags and values.tried(values.per_token, rows.columns[self._tokens][row], []))
            ):
                sentences[row] = None
        return sentences

    def _parsed(self, rows: Rows) -> list[Any]:
        return self._converted(rows, rows.columns[self.column], values.per_token)

    def _unknown_among_spans(self, rows: Rows, sentences: list[Any]) -> tuple[str, ...]:
        """Any other stray tag is refused."""
        counts = Counter(chain.from_iterable(sentences))
        self._counts.update({tag: count for tag, count in counts.items() if isinstance(tag, str)})
        stray = {tag for tag in counts if tag not in (OUTSIDE, "") and not has_role(tag)}
        if not stray or not are_span_tags(self._counts):
            return UNKNOWN_TAGS if are_bare_types(self._counts) else ()
        stray -= set(UNKNOWN_TAGS)
        for row, tags in enumerate(sentences if stray else ()):
            for token in (token for token, tag in enumerate(tags) if tag in stray):
                raise TextmaxentError(
                    f"{rows.where(row, token)}: the tag {tags[token]!r:.60} stands among span tags such as "
                    f"{next(filter(has_role, self._counts))!r}. Correct it, or write - for an unknown tag."
                )
        return UNKNOWN_TAGS
