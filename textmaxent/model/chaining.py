"""A tagger inside another model, where it fills a token column: part-of-speech tags for a chunker, say."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.features.rules import Plan
from textmaxent.model.model import Model
from textmaxent.templates.template import ColumnTagger

MAX_CHAIN_LENGTH = 4
"""How deeply models may be nested, counting the outermost."""


class ChainedTagger(ColumnTagger):
    """A tagger that needs nothing but tokens. Any other model is refused, and called `name` in the error."""

    def __init__(self, model: Model, name: str) -> None:
        schema, source = model.schema, model.extractor.encoder
        if schema.task != "tag":
            raise TextmaxentError(f"{name} is a classifier, and only a tagger can fill a column.")
        if others := schema.fields + schema.token_columns:
            raise TextmaxentError(
                f"{name} reads {listing(map(repr, others))} from the data, but a model that fills a column "
                "is given only tokens. Train it without those columns, or fill them with 'columns' in its "
                "own template."
            )
        if source is not None and source.record.origin == "path":
            raise TextmaxentError(
                f"{name} has an encoder on disk, which could not be found from inside another model. Train "
                "it with an encoder from the hub or an installed spaCy pipeline."
            )
        self.model = model
        self.length: int = 1 + max(
            (inner.length for inner in chained_taggers(model.plan).values()), default=0
        )
        if self.length >= MAX_CHAIN_LENGTH:
            raise TextmaxentError(
                f"{name} is already a chain of {MAX_CHAIN_LENGTH} models, which is the limit."
            )

    def __repr__(self) -> str:
        return f"<tagger of {listing(self.model.labels, 3)}>"

    def tags(self, sentences: Sequence[Any]) -> list[list[str]]:
        from textmaxent.model.tagging import best_tags  # Imported late, so that classifiers skip it.

        found = best_tags(self.model, Examples({self.model.schema.texts[0]: sentences}))
        return [list(map(str, tags)) for tags in found]

    @property
    def needs_docs(self) -> bool:
        return self.model.plan.needs_docs

    @cached_property
    def checksum(self) -> str:
        """A hash of everything that decides the tagger's predictions."""
        model = self.model
        digest = hashlib.sha256(ascii(model.labels).encode())
        for part in (model.plan.template, model.decision, model.record.settings):
            digest.update(part.model_dump_json().encode())
        for array in (model.extractor.vocabulary.keys, *model.weights):
            digest.update(array.tobytes())
        return digest.hexdigest()


def chained_taggers(plan: Plan) -> dict[str, ChainedTagger]:
    """Return the taggers that fill a template's columns, by the name of the column."""
    return {name: tagger for name, tagger in plan.taggers.items() if isinstance(tagger, ChainedTagger)}
