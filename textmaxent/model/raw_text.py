"""Tagging whole inputs, which may be raw text that is not yet split into sentences and tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.segmenting import Segmenter
from textmaxent.model.tagging import Search, best_tags, n_best_tags, tag_marginals
from textmaxent.text.sentences import Sentence, split_sentences

_segmenters: WeakKeyDictionary[Model, Segmenter] = WeakKeyDictionary()


@dataclass(frozen=True)
class TaggedSentence:
    tokens: list[str]
    offsets: list[tuple[int, int]]
    """Empty if the tokens were given."""
    tags: list[Label]
    probabilities: list[float] | None = None
    alternatives: list[tuple[list[Label], float]] | None = None


def as_sentences(model: Model, examples: Examples) -> tuple[Examples, list[list[Sentence]]]:
    """One example a sentence, and each input's sentences. Given tokens are one sentence, with no offsets."""
    name = model.layout.texts[0]
    by_input = [_sentences(model, text) for text in examples.inputs[name]]
    expanded = examples.take(row for row, sentences in enumerate(by_input) for _ in sentences)
    tokens: Sequence[Any] = [sentence.tokens for sentences in by_input for sentence in sentences]
    return Examples({**expanded.inputs, name: tokens}), by_input


def tag_inputs(
    model: Model, examples: Examples, search: Search, *, marginals: bool = False, n_best: int | None = None
) -> list[list[TaggedSentence]]:
    """The sentences of each input."""
    if search.fixed is not None and any(
        isinstance(text, str) for text in examples.inputs[model.layout.texts[0]]
    ):
        raise TextmaxentError("Fixed tags need given tokens, and the input is raw text.")
    examples, by_input = as_sentences(model, examples)
    flat = (sentence for sentences in by_input for sentence in sentences)
    tagged = [
        TaggedSentence(*sentence, tags)
        for sentence, tags in zip(flat, best_tags(model, examples, search), strict=True)
    ]
    if marginals:
        tagged = [
            replace(
                one, probabilities=shares[range(len(shares)), label_numbers(model.labels, one.tags)].tolist()
            )
            for one, shares in zip(tagged, tag_marginals(model, examples, search), strict=True)
        ]
    if n_best is not None:
        ranked = n_best_tags(model, examples, n_best, search)
        tagged = [replace(one, alternatives=best) for one, best in zip(tagged, ranked, strict=True)]
    remaining = iter(tagged)
    return [list(islice(remaining, len(sentences))) for sentences in by_input]


def _sentences(model: Model, text: Any) -> list[Sentence]:
    if not isinstance(text, str):
        return [Sentence(list(model.table_maker.tokens(text)), [])]
    if model.layout.token_columns:
        raise TextmaxentError(
            f"This model reads the token column {listing(map(repr, model.layout.token_columns))}, which "
            "plain text lacks. Give it data with that column, such as another tagger's output."
        )
    segmenter = segmenter_of(model)
    return split_sentences(text, model.table_maker.tokeniser, segmenter.split if segmenter else None)


def segmenter_of(model: Model) -> Segmenter | None:
    """None for a model of format 1, which leaves all text to its tokeniser."""
    template = model.plan.template
    if not template.is_format_1 and model not in _segmenters:
        _segmenters[model] = Segmenter(model.extractor.word_counts, model.table_maker.tokeniser, template)
    return _segmenters.get(model)
