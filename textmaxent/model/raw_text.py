"""Tagging the user's inputs, which may be raw text that has yet to be split into sentences and tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples, is_doc
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import SEGMENTER, Model
from textmaxent.model.scored_spans import ScoredSpan, predict_tags, tags_and_spans
from textmaxent.model.tagging import Search, n_best_tags, tag_marginals
from textmaxent.model.treebank import segment, with_lemmas
from textmaxent.model.unspaced import Segmenter
from textmaxent.text.documents import InDocument, in_documents
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.sentences import Sentence, split_sentences

_segmenters: WeakKeyDictionary[Model, Segmenter] = WeakKeyDictionary()


@dataclass(frozen=True)
class TaggedSentence:
    """One sentence's result. The three fields after `tags` are None unless they were asked for."""

    tokens: list[str]
    offsets: list[tuple[int, int]]
    """Each token's start and end in the raw text. Empty if the input was already split into tokens."""
    tags: list[Label]
    probabilities: list[float] | None = None
    alternatives: list[tuple[list[Label], float]] | None = None
    spans: list[ScoredSpan] | None = None
    multiwords: tuple[range, ...] = ()


class TextSpan(NamedTuple):
    """A span that a tagger found, such as a named entity.

    Attributes
    ----------
    text : str
        The words of the span.
    label : str
        Its type, such as "PER".
    start, end : int
        Its place in the input, as a slice. They count characters in raw text, and tokens in any other input.
    probability : float
        The probability that exactly these tokens form a span of this type.
    """

    text: str
    label: str
    start: int
    end: int
    probability: float


def as_sentences(
    model: Model, examples: Examples, *, finds_sentences: bool = True
) -> tuple[Examples, list[list[Sentence]]]:
    """Split the inputs into sentences. Return one example for each sentence, and each input's sentences.

    An input that is already split into tokens is one sentence, with no offsets. So is a raw text,
    with them, unless the caller `finds_sentences`.
    """
    name = model.schema.texts[0]
    by_input = split_inputs(model, examples.inputs[name], finds_sentences=finds_sentences)
    expanded = examples.take(row for row, sentences in enumerate(by_input) for _ in sentences)
    # A spaCy Doc is passed on as it is, because the template may read its annotations.
    tokens: Sequence[Any] = [
        text if is_doc(text) or isinstance(text, InDocument) else sentence.tokens
        for text, sentences in zip(examples.inputs[name], by_input, strict=True)
        for sentence in sentences
    ]
    if model.schema.reads_documents and all(isinstance(text, str) for text in examples.inputs[name]):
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
    finds_sentences: bool = True,
) -> list[list[TaggedSentence]]:
    """Return each input's tagged sentences. A span below `min_probability` is left out, and tagged O."""
    if search.fixed is not None and any(
        isinstance(text, str) for text in examples.inputs[model.schema.texts[0]]
    ):
        raise TextmaxentError("Tags cannot be fixed in raw text. Give each sentence as a list of tokens.")
    examples, by_input = as_sentences(model, examples, finds_sentences=finds_sentences)
    flat = (sentence for sentences in by_input for sentence in sentences)
    if spans:
        found = tags_and_spans(model, examples, search, min_probability)
        tagged = [
            TaggedSentence(*sentence[:2], tags, spans=scored, multiwords=sentence.multiwords)
            for sentence, (tags, scored) in zip(flat, found, strict=True)
        ]
    else:
        tagged = [
            TaggedSentence(*sentence[:2], tags, multiwords=sentence.multiwords)
            for sentence, tags in zip(
                flat, predict_tags(model, examples, search, min_probability), strict=True
            )
        ]
    if marginals:
        model.schema.require_tags("Giving probabilities")
        tagged = [
            replace(one, probabilities=_tag_probabilities(model, one.tags, by_label))
            for one, by_label in zip(tagged, tag_marginals(model, examples, search), strict=True)
        ]
    if n_best is not None:
        ranked = n_best_tags(model, examples, n_best, search)
        tagged = [replace(one, alternatives=best) for one, best in zip(tagged, ranked, strict=True)]
    if model.schema.lemma_column:
        answers = with_lemmas(model, [one.tokens for one in tagged], [one.tags for one in tagged])
        tagged = [replace(one, tags=tags) for one, tags in zip(tagged, answers, strict=True)]
    remaining = iter(tagged)
    return [list(islice(remaining, len(sentences))) for sentences in by_input]


def text_spans(text: Any, sentences: Sequence[TaggedSentence]) -> list[TextSpan]:
    """Return the spans of one input's sentences, with their positions in the whole input."""
    spans = []
    for one in sentences:
        for label, start, end, probability in one.spans or ():
            if isinstance(text, str):
                start, end = one.offsets[start][0], one.offsets[end - 1][1]
                words = text[start:end]
            elif is_doc(text):
                words = text[start:end].text
            else:
                # Skip a treebank's multiword tokens. They have the tag _, and their words follow them.
                words = _join_tokens([one.tokens[at] for at in range(start, end) if one.tags[at] != "_"])
            spans.append(TextSpan(words, label, start, end, probability))
    return spans


def _join_tokens(tokens: Sequence[str]) -> str:
    return "".join(tokens) if all(map(UNSPACED.fullmatch, tokens)) else " ".join(tokens)


def _tag_probabilities(model: Model, tags: Sequence[Label], marginals: Floats) -> list[float]:
    """Return each tag's probability. A dropped span is tagged O, which gets 0 if the model has no O."""
    numbers = label_numbers(model.labels, tags)
    return (marginals[range(len(tags)), numbers] * (numbers >= 0)).tolist()


def split_inputs(model: Model, texts: Sequence[Any], *, finds_sentences: bool = True) -> list[list[Sentence]]:
    """Return each input's sentences."""
    raw = [text for text in texts if isinstance(text, str)]
    if raw and model.schema.token_columns:
        raise TextmaxentError(
            f"This model reads the token column {listing(map(repr, model.schema.token_columns))}, which "
            "plain text lacks. Give it data with that column, or train it with a template that takes the "
            "column from another model, as `columns: {pos: pos.tmx}` does."
        )
    if SEGMENTER in model.helpers:
        split = iter(segment(model, raw, finds_sentences=finds_sentences))
    else:
        split = (_split_by_rules(model, text, finds_sentences) for text in raw)
    tokens = model.table_maker.tokens
    return [next(split) if isinstance(text, str) else [Sentence(list(tokens(text)), [])] for text in texts]


def _split_by_rules(model: Model, text: str, finds_sentences: bool) -> list[Sentence]:
    segmenter = segmenter_of(model)
    found = split_sentences(text, model.table_maker.tokeniser, segmenter.split if segmenter else None)
    if finds_sentences or not found:
        return found
    return [
        Sentence(
            [token for one in found for token in one.tokens], [at for one in found for at in one.offsets]
        )
    ]


def segmenter_of(model: Model) -> Segmenter | None:
    """Return the model's segmenter, or None if its tokeniser alone splits raw text."""
    template = model.plan.template
    if template.conventions.segments_unspaced_text and model not in _segmenters:
        _segmenters[model] = Segmenter(model.extractor.word_counts, model.table_maker.tokeniser, template)
    return _segmenters.get(model)
