"""A tagger's tags."""

from collections import Counter
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.labels.column import Column
from textmaxent.data.labels.ids import IGNORED_ID
from textmaxent.data.roles.multiword import is_treebank
from textmaxent.data.roles.tag_kinds import UNKNOWN_TAGS, are_bare_types, are_span_tags
from textmaxent.data.source import Rows, Source
from textmaxent.sequence.spans import OUTSIDE, has_role


class TagColumn(Column):
    """A tagger's. An unknown tag is None, and a sentence with no other is unlabelled."""

    lack = "no tag"

    def __init__(self, source: Source, column: str, tokens: str) -> None:
        self._tokens, self.counts = tokens, Counter[str]()
        super().__init__(source, column)

    def read(self, rows: Rows) -> list[Any]:
        sentences = self._final(rows, self._parsed(rows))
        counts = Counter(chain.from_iterable(sentences))
        self.counts.update({tag: count for tag, count in counts.items() if isinstance(tag, str)})
        unknown = {*self._unknown_tags(), *self._ignored_ids()}
        self._refuse_strays(rows, sentences, {tag for tag in counts if tag not in (OUTSIDE, *unknown)})
        for row, tags in enumerate(sentences):
            if not unknown.isdisjoint(tags):
                sentences[row] = (
                    None if unknown.issuperset(tags) else [None if tag in unknown else tag for tag in tags]
                )
            elif not tags and values.tried(values.per_token, rows.columns[self._tokens][row], []):
                sentences[row] = None
        return sentences

    def _parsed(self, rows: Rows) -> list[Any]:
        return self._converted(rows, rows.columns[self.column], values.per_token)

    def _unknown_tags(self) -> set[str]:
        """`_` is a value in morphology, and among span tags that have no `O`."""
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
        """−100 as Python gives it and as a file spells it, unless the model has that tag."""
        return set() if str(IGNORED_ID) in self.expected.labels else {IGNORED_ID, str(IGNORED_ID)}

    def _refuse_strays(self, rows: Rows, sentences: list[Any], found: set[Any]) -> None:
        stray = {tag for tag in found if not has_role(tag) and tag != "_"}
        for row, tags in enumerate(sentences if stray and are_span_tags(self.counts) else ()):
            for token in (token for token, tag in enumerate(tags) if tag in stray):
                raise TextmaxentError(
                    f"{rows.where(row, token)}: the tag {tags[token]!r:.60} stands among span tags such as "
                    f"{next(filter(has_role, self.counts))!r}. Correct it, or write - for an unknown tag."
                )
