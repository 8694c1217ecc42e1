"""`SequenceTagger`: a label for every token."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.data.lists import refuse_tagged_words
from textmaxent.estimators.answers import PerExample
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.model.raw_text import TextSpan, tag_inputs, text_spans
from textmaxent.model.scored_spans import check_spans, predict_tags
from textmaxent.model.tagging import Fixed, Search, n_best_tags, tag_marginals
from textmaxent.model.treebank import with_lemmas
from textmaxent.sequence.joint import by_column, parts_of
from textmaxent.templates.loading import TemplateSource

if TYPE_CHECKING:
    from textmaxent.analysis.explaining.explanation import Explanation


class TaggedToken(NamedTuple):
    """A token of raw text with its tag. `start` and `end` are character offsets into that text."""

    text: str
    tag: Any
    start: int
    end: int


class SequenceTagger(TemplateEstimator):
    """A maximum-entropy Markov model, which gives each token a tag.

    An example is a list of tokens, a spaCy Doc or a row of a table. Tokens that are given are never tokenised
    again. A training setting that is left at None takes the template's value, or else its default.

    Parameters
    ----------
    template : str, path or dict, optional
        The feature template: a shipped name, a YAML file, or the same content as a dict. By default the
        tags choose "pos", "ner" or "chunk".
    encoder : str or path, optional
        A pretrained encoder whose vectors add features: a hub id such as "Xenova/all-MiniLM-L6-v2", or a
        folder.
    language : str, optional
        The spaCy language code of the tokeniser. The default is "en".
    solver : {"iis", "iis-classic", "gis", "lbfgs", "dual"}, optional
        The training algorithm. The default is "iis".
    prior : {"informed", "flat", "none"}, optional
        Whether the Gaussian prior has a variance for each predicate or one for all, or is left out.
    variance : float or "auto", optional
        The prior's variance. "auto" chooses it on held-out data.
    pairs : {"auto", "all", "seen"}, optional
        Which pairs of a predicate and a label get a weight.
    max_iter : int, optional
        The most iterations.
    tol : float, optional
        How close to the optimum training stops.
    patience : int, optional
        Stop once the log loss on `dev` has not improved for this many iterations.
    min_count : int, optional
        Drop the predicates that fire fewer times than this.
    keep_rare : bool, optional
        Keep the numbers and word pairs that only one text holds. They are dropped by default, for privacy.
    l1 : float, optional
        An L1 penalty, which makes the model smaller.
    prune : float, optional
        Drop the weights that are smaller than this.
    max_features : int, optional
        Keep only this many weights, and train those again.
    class_weight : "balanced" or dict, optional
        Makes some labels count for more.
    encoder_emphasis : float, optional
        How much the encoder's features count beside the others.
    calibrate : bool, optional
        Fit the probabilities to held-out data.
    min_precision : float, optional
        Answer only where held-out answers were right at least this often.
    beam : int, optional
        Search with a beam of this width, in place of exact Viterbi search.
    tag_dictionary : int, optional
        Give a word that was seen at least this often only the tags that it had in training.
    recall_bias : float or "auto", optional
        For span tags, how much to favour them over O.
    segmentation : "spacy", path or dict, optional
        How raw text is split. By default this is learnt with the template "segment" if the data is CoNLL-U
        that shows its raw text, and is otherwise left to spaCy.
    text_column : str, optional
        The column of tokens or of raw text in a table. By default it is inferred from its name.
    label_column : str or list of str, optional
        The column of tags. Several columns make a joint tagger, as with ["upos", "feats"]. One named "lemma"
        is predicted by edit scripts.

    Attributes
    ----------
    classes_ : ndarray
        The tags, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> from textmaxent import SequenceTagger
    >>> tagger = SequenceTagger().fit([["dogs", "bark"], ["cats", "sleep"]], [["N", "V"], ["N", "V"]])
    >>> tagger.predict([["cats", "bark"]])
    [['N', 'V']]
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
        segmentation: TemplateSource | None = None,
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
        self.segmentation = segmentation
        self.text_column = text_column
        self.label_column = label_column

    def predict(
        self, X: Any, *, min_probability: float | None = None, fixed: Sequence[Fixed] | None = None
    ) -> list[list[Any]]:
        """Return the likeliest well-formed sequence of tags for each sentence.

        Parameters
        ----------
        X : list or table
            The sentences, each a list of tokens, a Doc or a row of a table.
        min_probability : float, optional
            For span tags: a span that is less likely than this gets O. By default the thresholds are those
            that `min_precision` chose, if it was set.
        fixed : list, optional
            Tags that are already known. For each sentence, None or a dict from positions to tags. A joint
            tagger also takes a part of a tag, as in {0: {"upos": "NOUN"}}.

        Returns
        -------
        list of list
            A tag for each token of each sentence.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([["dogs", "bark"]], [["N", "V"]])
        >>> tagger.predict([["dogs", "bark"]], fixed=[{1: "N"}])
        [['N', 'N']]
        """
        if min_probability is not None:
            check_spans(self._model, "min_probability")
        search = Search(fixed, self.beam)
        model, sentences = self._model, self._read_sentences(X)
        tags = predict_tags(model, sentences, search, min_probability)
        if model.schema.lemma_column:
            tags = with_lemmas(
                model, list(map(model.table_maker.tokens, sentences.inputs[model.schema.texts[0]])), tags
            )
        return PerExample(tags)

    def predict_columns(self, X: Any, *, fixed: Sequence[Fixed] | None = None) -> dict[str, list[list[str]]]:
        """Return the tags that `predict` gives, split into the columns of a joint tagger.

        Parameters
        ----------
        X : list or table
            The sentences, each a list of tokens, a Doc or a row of a table.
        fixed : list, optional
            Tags that are already known, as for `predict`.

        Returns
        -------
        dict
            For each column's name, a list of strings for each sentence.

        Examples
        --------
        >>> tagger = SequenceTagger(label_column=["upos", "number"])
        >>> tagger = tagger.fit([["dogs", "bark"]], [[("NOUN", "Plur"), ("VERB", "Plur")]])
        >>> tagger.predict_columns([["dogs"]])
        {'upos': [['NOUN']], 'number': [['Plur']]}
        """
        names = self._model.schema.output_columns
        split = [by_column(tags, len(names)) for tags in self.predict(X, fixed=fixed)]
        return {name: [columns[at] for columns in split] for at, name in enumerate(names)}

    def split_tag(self, tag: Any) -> dict[str, str]:
        """Return a tag as a dict by column, such as {"upos": "NOUN", "feats": "Number=Sing"}."""
        schema, is_own = self._model.schema, tag in self._model.labels
        if not (is_own or len(schema.outputs) in (1, len(parts_of(str(tag))))):
            raise TextmaxentError(f"The model has no tag {tag!r:.60}.")
        names = schema.tag_columns if is_own else schema.outputs
        return {name: part for name, (part,) in zip(names, by_column([tag], len(names)), strict=True)}

    def predict_n_best(
        self, X: Any, n: int = 5, *, fixed: Sequence[Fixed] | None = None
    ) -> list[list[tuple[list[Any], float]]]:
        """Return the likeliest sequences of tags for each sentence, with their probabilities.

        Parameters
        ----------
        X : list or table
            The sentences, each a list of tokens, a Doc or a row of a table.
        n : int, default 5
            How many sequences to list.
        fixed : list, optional
            Tags that are already known, as for `predict`.

        Returns
        -------
        list of list of (list, float)
            For each sentence, the likeliest sequence comes first.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([["dogs", "bark"]], [["N", "V"]])
        >>> tags, probability = tagger.predict_n_best([["dogs", "bark"]], 2)[0][0]
        >>> tags
        ['N', 'V']
        """
        return n_best_tags(self._model, self._read_sentences(X), n, Search(fixed, self.beam))

    def predict_proba(self, X: Any, *, fixed: Sequence[Fixed] | None = None) -> list[NDArray[np.float64]]:
        """Return the probability of each tag at each token, summed over all sequences.

        Parameters
        ----------
        X : list or table
            The sentences, each a list of tokens, a Doc or a row of a table.
        fixed : list, optional
            Tags that are already known, as for `predict`.

        Returns
        -------
        list of ndarray of shape (n_tokens, n_classes)
            One for each sentence. The columns follow `classes_`.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([["dogs", "bark"]], [["N", "V"]])
        >>> tagger.predict_proba([["big", "dogs", "bark"]])[0].shape
        (3, 2)
        """
        self._model.schema.require_tags("predict_proba")
        return PerExample(tag_marginals(self._model, self._read_sentences(X), Search(fixed, self.beam)))

    def tag(self, text: str, *, split_sentences: bool = True) -> list[list[TaggedToken]]:
        """Split raw text into sentences and tokens, and tag them.

        Parameters
        ----------
        text : str
            One text, of any number of sentences.
        split_sentences : bool, default True
            If False, the whole text is one sentence.

        Returns
        -------
        list of list of TaggedToken
            For each token of each sentence, a named tuple of (text, tag, start, end).

        Examples
        --------
        >>> SequenceTagger().fit([["dogs", "bark"]], [["N", "V"]]).tag("dogs bark")[0][1]
        TaggedToken(text='bark', tag='V', start=5, end=9)
        """
        if not isinstance(text, str):
            raise TextmaxentError(
                f"tag reads one string, not {text!r:.60}. For lists of tokens, use predict."
            )
        model = self._model
        if model.schema.fields:
            raise TextmaxentError("This model reads fields, which a string lacks. Pass rows to predict.")
        example = Examples({model.schema.texts[0]: [text]})
        (sentences,) = tag_inputs(model, example, Search(beam=self.beam), finds_sentences=split_sentences)
        return [
            [
                TaggedToken(token, tag, *span)
                for token, tag, span in zip(one.tokens, one.tags, one.offsets, strict=True)
            ]
            for one in sentences
        ]

    def spans(
        self, X: Any, *, min_probability: float | None = None, fixed: Sequence[Fixed] | None = None
    ) -> list[list[TextSpan]]:
        """Return the spans, such as entities, in each text.

        Parameters
        ----------
        X : list or table
            Raw texts, lists of tokens or Docs.
        min_probability : float, optional
            Leave out the spans that are less likely. By default the thresholds are those that
            `min_precision` chose, if it was set.
        fixed : list, optional
            Tags that are already known, as for `predict`.

        Returns
        -------
        list of list of TextSpan
            Named tuples of (text, label, start, end, probability). `start` and `end` count the characters
            of a string, or the tokens of a list or a Doc.

        Examples
        --------
        >>> tagger = SequenceTagger().fit(["I met Ann", "Ann left"], [[(6, 9, "PER")], [(0, 3, "PER")]])
        >>> [span[:4] for span in tagger.spans(["I met Ann"])[0]]
        [('Ann', 'PER', 6, 9)]
        """
        model = self._model
        check_spans(model, "spans")
        examples = self._read_unlabelled(X)
        search = Search(fixed, self.beam)
        tagged = tag_inputs(model, examples, search, spans=True, min_probability=min_probability)
        return list(map(text_spans, examples.inputs[model.schema.texts[0]], tagged))

    def explain(
        self, sentence: Any, token: int | None = None, *, label: Any = None, against: Any = None
    ) -> "Explanation":
        """Explain one token's tag as a sum of the features' contributions, given the tags before it.

        Parameters
        ----------
        sentence : list, str, Doc or dict
            One sentence, as tokens or as raw text.
        token : int, optional
            The token's position, from 0. By default, the token that the model is least sure of.
        label, against : optional
            The tag to explain and its rival. By default they are the predicted tag and the runner-up.

        Returns
        -------
        Explanation
            It prints as text, and displays in a notebook.

        Examples
        --------
        >>> SequenceTagger().fit([["dogs", "bark"]], [["N", "V"]]).explain(["dogs", "bark"], 1).label
        'V'
        """
        from textmaxent.analysis.explaining.explanation import explain

        example = self._read_one(sentence)
        return explain(self._model, example, token=token, label=label, against=against, beam=self.beam)

    def _read_sentences(self, X: Any) -> Examples:
        examples = self._read_unlabelled(X)
        sentences = examples.inputs[self._model.schema.texts[0]]
        refuse_tagged_words(sentences, self._model.labels)
        for sentence in sentences:
            if isinstance(sentence, str):
                raise TextmaxentError(
                    f"A sentence should be a list of tokens, but one is the string {sentence!r:.60}. "
                    "For raw text, use tag; for the tokens of one sentence, pass [tokens]."
                )
        return examples
