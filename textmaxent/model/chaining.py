"""A tagger inside another model, where it fills a token column."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.features.rules import Plan
from textmaxent.model.model import Model
from textmaxent.templates.schema import ColumnTagger

LONGEST_CHAIN = 4
"""Models one within another, the outermost included."""


class ChainedTagger(ColumnTagger):
    def __init__(self, model: Model, name: str) -> None:
        """Refuses, under that name, a model that tokens alone cannot feed."""
        layout, source = model.layout, model.extractor.source
        if layout.task != "tag":
            raise TextmaxentError(f"{name} is a classifier, and only a tagger can fill a column.")
        if others := layout.fields + layout.token_columns:
            raise TextmaxentError(
                f"{name} reads {listing(map(repr, others))} from the data, and a model that fills a column "
                "is given only tokens. Train it without that, or with 'columns' in its own template."
            )
        if source is not None and source.record.origin == "path":
            raise TextmaxentError(
                f"{name} has an encoder on disk, which could not be found from inside another model. Train "
                "it with an encoder from the hub or an installed spaCy pipeline."
            )
        self.model = model
        self.length: int = 1 + max((inner.length for inner in chained(model.plan).values()), default=0)
        if self.length >= LONGEST_CHAIN:
            raise TextmaxentError(f"{name} is already a chain of {LONGEST_CHAIN} models, which is the limit.")

    def __repr__(self) -> str:
        return f"<tagger of {listing(self.model.labels, 3)}>"

    def tags(self, sentences: Sequence[Any]) -> list[list[str]]:
        from textmaxent.model.tagging import best_tags  # A plain classifier need not load the search.

        found = best_tags(self.model, Examples({self.model.layout.texts[0]: sentences}))
        return [list(map(str, tags)) for tags in found]

    @property
    def needs_docs(self) -> bool:
        return self.model.plan.needs_docs

    @cached_property
    def checksum(self) -> str:
        model = self.model
        digest = hashlib.sha256(ascii(model.labels).encode())
        for part in (model.plan.template, model.decision, model.record.settings):
            digest.update(part.model_dump_json().encode())
        for array in (model.extractor.vocabulary.keys, *model.weights):
            digest.update(array.tobytes())
        return digest.hexdigest()


def chained(plan: Plan) -> dict[str, ChainedTagger]:
    return {name: tagger for name, tagger in plan.taggers.items() if isinstance(tagger, ChainedTagger)}
