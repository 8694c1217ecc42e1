"""Tagging whole inputs, which may be raw text that is not yet split into sentences and tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples, is_doc
from textmaxent.base.keys import Floats
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.scored_spans import ScoredSpan, given_tags, tags_and_spans
from textmaxent.model.segmenting import Segmenter
from textmaxent.model.tagging import Search, n_best_tags, tag_marginals
from textmaxent.text.documents import InDocument, in_documents
from textmaxent.text.scripts import UNSPACED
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
    spans: list[ScoredSpan] | None = None


class TextSpan(NamedTuple):
    """`start` and `end` count the characters of raw text, or else tokens."""

    text: str
    label: str
    start: int
    end: int
    probability: float


def as_sentences(model: Model, examples: Examples) -> tuple[Examples, list[list[Sentence]]]:
    """One example a sentence, and each input's sentences. Given tokens are one sentence, with no offsets."""
    name = model.layout.texts[0]
    by_input = [_sentences(model, text) for text in examples.inputs[name]]
    expanded = examples.take(row for row, sentences in enumerate(by_input) for _ in sentences)
    # A Doc stays one, since the template may read its annotations.
    tokens: Sequence[Any] = [
        text if is_doc(text) or isinstance(text, InDocument) else sentence.tokens
        for text, sentences in zip(examples.inputs[name], by_input, strict=True)
        for sentence in sentences
    ]
    if model.layout.reads_documents and all(isinstance(text, str) for text in examples.inputs[name]):
        tokens = in_documents(tokens, (row for row, sentences in enumerate(by_input) for _ in sentences))
    return Examples({**expanded.inputs, name: tokens}), by_input


def tag_inputs(
    model: Model,
    examples: Examples,
    search: Search,
    *,
    marginals: bool = False,
    n_best: int | None = None,
    spans: bool = False,
    min_probability: float | None = None,
) -> list[list[TaggedSentence]]:
    """The sentences of each input. A span below `min_probability` is left out, and its tags become O."""
    if search.fixed is not None and any(
        isinstance(text, str) for text in examples.inputs[model.layout.texts[0]]
    ):
        raise TextmaxentError("Fixed tags need given tokens, and the input is raw text.")
    examples, by_input = as_sentences(model, examples)
    flat = (sentence for sentences in by_input for sentence in sentences)
    if spans:
        found = tags_and_spans(model, examples, search, min_probability)
        tagged = [
            TaggedSentence(*sentence, tags, spans=scored)
            for sentence, (tags, scored) in zip(flat, found, strict=True)
        ]
    else:
        tagged = [
            TaggedSentence(*sentence, tags)
            for sentence, tags in zip(flat, given_tags(model, examples, search, min_probability), strict=True)
        ]
    if marginals:
        tagged = [
            replace(one, probabilities=_shares_of(model, one.tags, shares))
            for one, shares in zip(tagged, tag_marginals(model, examples, search), strict=True)
        ]
    if n_best is not None:
        ranked = n_best_tags(model, examples, n_best, search)
        tagged = [replace(one, alternatives=best) for one, best in zip(tagged, ranked, strict=True)]
    remaining = iter(tagged)
    return [list(islice(remaining, len(sentences))) for sentences in by_input]


def text_spans(text: Any, sentences: Sequence[TaggedSentence]) -> list[TextSpan]:
    """The spans of one input, placed in the whole of it."""
    spans = []
    for one in sentences:
        for label, start, end, probability in one.spans or ():
            if isinstance(text, str):
                start, end = one.offsets[start][0], one.offsets[end - 1][1]
                words = text[start:end]
            elif is_doc(text):
                words = text[start:end].text
            else:
                # A treebank's multiword items have no tag, and repeat the words after them.
                words = _joined([one.tokens[at] for at in range(start, end) if one.tags[at] != "_"])
            spans.append(TextSpan(words, label, start, end, probability))
    return spans


def _joined(tokens: Sequence[str]) -> str:
    return "".join(tokens) if all(map(UNSPACED.fullmatch, tokens)) else " ".join(tokens)


def _shares_of(model: Model, tags: Sequence[Label], marginals: Floats) -> list[float]:
    """0 for the O of a span that was left out, if the model has no such label."""
    numbers = label_numbers(model.labels, tags)
    return (marginals[range(len(tags)), numbers] * (numbers >= 0)).tolist()


def _sentences(model: Model, text: Any) -> list[Sentence]:
    if not isinstance(text, str):
        return [Sentence(list(model.table_maker.tokens(text)), [])]
    if model.layout.token_columns:
        raise TextmaxentError(
            f"This model reads the token column {listing(map(repr, model.layout.token_columns))}, which "
            "plain text lacks. Give it data with that column, or train it with a template that takes the "
            "column from another model, as `columns: {pos: pos.tmx}` does."
        )
    segmenter = segmenter_of(model)
    return split_sentences(text, model.table_maker.tokeniser, segmenter.split if segmenter else None)


def segmenter_of(model: Model) -> Segmenter | None:
    """None for a model of format 1, which leaves all text to its tokeniser."""
    template = model.plan.template
    if not template.is_format_1 and model not in _segmenters:
        _segmenters[model] = Segmenter(model.extractor.word_counts, model.table_maker.tokeniser, template)
    return _segmenters.get(model)
