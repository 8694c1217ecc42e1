"""`SequenceTagger`: a label for every token."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.explanation import Explanation, explain
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.estimators.answers import PerExample
from textmaxent.estimators.workbench import WorkbenchEstimator
from textmaxent.model.raw_text import TextSpan, as_sentences, tag_inputs, text_spans
from textmaxent.model.scored_spans import check_spans, given_tags
from textmaxent.model.tagging import Fixed, Search, n_best_tags, tag_marginals
from textmaxent.sequence.joint import by_column
from textmaxent.templates.loading import TemplateSource


class TaggedToken(NamedTuple):
    text: str
    tag: Any
    start: int
    end: int


class SequenceTagger(WorkbenchEstimator):
    """A maximum-entropy Markov model.

    `template` is a shipped name, a path or a dict; by default, the one that suits the tags. A setting left at
    None takes the template's value, or else its default. An example is a list of tokens, a spaCy Doc or a row
    of a table; given tokens are never tokenised again. `fixed` has an item for each sentence: None, or a
    mapping from positions to their labels. A joint tagger also takes some parts, as in {0: {"upos": "NOUN"}}.
    """

    _task = "tag"

    def __init__(
        self,
        template: TemplateSource | None = None,
        *,
        encoder: str | os.PathLike[str] | None = None,
        language: str | None = None,
        solver: str | None = None,
        prior: str | None = None,
        variance: float | str | None = None,
        pairs: str | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        patience: int | None = None,
        min_count: int | None = None,
        keep_rare: bool | None = None,
        l1: float | None = None,
        prune: float | None = None,
        max_features: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        encoder_emphasis: float | None = None,
        calibrate: bool | None = None,
        min_precision: float | None = None,
        beam: int | None = None,
        tag_dictionary: int | None = None,
        recall_bias: float | str | None = None,
        text_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> None:
        self.template = template
        self.encoder = encoder
        self.language = language
        self.solver = solver
        self.prior = prior
        self.variance = variance
        self.pairs = pairs
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.min_count = min_count
        self.keep_rare = keep_rare
        self.l1 = l1
        self.prune = prune
        self.max_features = max_features
        self.class_weight = class_weight
        self.encoder_emphasis = encoder_emphasis
        self.calibrate = calibrate
        self.min_precision = min_precision
        self.beam = beam
        self.tag_dictionary = tag_dictionary
        self.recall_bias = recall_bias
        self.text_column = text_column
        self.label_column = label_column

    def predict(
        self, X: Any, *, min_probability: float | None = None, fixed: Sequence[Fixed] | None = None
    ) -> list[list[Any]]:
        """The best valid sequence of tags for each sentence.

        A span gets O if it is less likely than `min_probability`, by default what `min_precision` chose.
        """
        if min_probability is not None:
            check_spans(self._model, "min_probability")
        search = Search(fixed, self.beam)
        return PerExample(given_tags(self._model, self._sentences(X), search, min_probability))

    def predict_columns(self, X: Any, *, fixed: Sequence[Fixed] | None = None) -> dict[str, list[list[str]]]:
        """What `predict` gives, as text under the name of its column. A joint tagger has several."""
        names = self._model.layout.tag_columns
        split = [by_column(tags, len(names)) for tags in self.predict(X, fixed=fixed)]
        return {name: [columns[at] for columns in split] for at, name in enumerate(names)}

    def split_tag(self, tag: Any) -> dict[str, str]:
        """One of `classes_` by column, as in {"upos": "NOUN", "feats": "Number=Sing"}."""
        if tag not in self._model.labels:
            raise TextmaxentError(f"The model has no tag {tag!r:.60}.")
        names = self._model.layout.tag_columns
        return {name: part for name, (part,) in zip(names, by_column([tag], len(names)), strict=True)}

    def predict_n_best(
        self, X: Any, n: int = 5, *, fixed: Sequence[Fixed] | None = None
    ) -> list[list[tuple[list[Any], float]]]:
        """Each sentence's `n` likeliest sequences, as (tags, probability) pairs."""
        return n_best_tags(self._model, self._sentences(X), n, Search(fixed, self.beam))

    def predict_proba(self, X: Any, *, fixed: Sequence[Fixed] | None = None) -> list[NDArray[np.float64]]:
        """Each sentence's marginals: tokens × `classes_`."""
        return PerExample(tag_marginals(self._model, self._sentences(X), Search(fixed, self.beam)))

    def tag(self, text: str) -> list[list[TaggedToken]]:
        """Split raw text into sentences of tokens, each with its tag and its character offsets."""
        if not isinstance(text, str):
            raise TextmaxentError(
                f"tag reads one string, not {text!r:.60}. For lists of tokens, use predict."
            )
        model = self._model
        if model.layout.fields:
            raise TextmaxentError("This model reads fields, which a string lacks. Pass rows to predict.")
        examples, (sentences,) = as_sentences(model, Examples({model.layout.texts[0]: [text]}))
        tagged = zip(sentences, given_tags(model, examples, Search(beam=self.beam)), strict=True)
        return [
            [
                TaggedToken(token, tag, *span)
                for token, tag, span in zip(sentence.tokens, tags, sentence.offsets, strict=True)
            ]
            for sentence, tags in tagged
        ]

    def spans(
        self, X: Any, *, min_probability: float | None = None, fixed: Sequence[Fixed] | None = None
    ) -> list[list[TextSpan]]:
        """Each text's spans, as (text, label, start, end, probability), without those below the minimum.

        `start` and `end` count the characters of a string, and the tokens of a list or a Doc.
        """
        model = self._model
        check_spans(model, "spans")
        examples = self._unlabelled(X)
        search = Search(fixed, self.beam)
        tagged = tag_inputs(model, examples, search, spans=True, min_probability=min_probability)
        return list(map(text_spans, examples.inputs[model.layout.texts[0]], tagged))

    def explain(
        self, sentence: Any, token: int | None = None, *, label: Any = None, against: Any = None
    ) -> Explanation:
        """One token's tag as a sum of contributions, given the tags before it.

        `sentence` may also be raw text. `token` counts from 0, and is by default the least sure one. `label`
        and `against` choose other tags to explain. The result displays in a notebook.
        """
        example = self._unlabelled([sentence])
        return explain(self._model, example, token=token, label=label, against=against, beam=self.beam)

    def _sentences(self, X: Any) -> Examples:
        examples = self._unlabelled(X)
        for sentence in examples.inputs[self._model.layout.texts[0]]:
            if isinstance(sentence, str):
                raise TextmaxentError(
                    f"A sentence should be a list of tokens, but one is the string {sentence!r:.60}. "
                    "For raw text, use tag; for the tokens of one sentence, pass [tokens]."
                )
        return examples
