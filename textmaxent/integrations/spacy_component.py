"""The `textmaxent` component of a spaCy pipeline.

spaCy imports this module whenever it makes any pipeline, so the rest of the package is imported only on use.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress, groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc, MorphAnalysis, Span, Token
from spacy.util import minibatch

from textmaxent.base.errors import TextmaxentError, listing, suggest, warn
from textmaxent.base.examples import Examples

if TYPE_CHECKING:
    from spacy.training import Example

    from textmaxent.model.model import Model
    from textmaxent.model.scored_spans import ScoredSpan

_TARGETS = ("cats", "tag", "pos", "morph", "lemma", "ents", "spans")
# The span group that spaCy's span categoriser, scorer and visualiser use by default.
_SPANS_KEY = "sc"
_FILE_NAME = "model.tmx"
_ANNOTATIONS: list[int | str] = ["HEAD", "DEP", "NORM", "LEMMA", "POS", "TAG", "MORPH", "ENT_IOB", "ENT_TYPE"]


@Language.factory(
    "textmaxent",
    default_config={
        "model": None,
        "target": None,
        "columns": {},
        "encoder": None,
        "spans_key": None,
        "min_probability": None,
    },
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    target: str | None,
    columns: dict[str, str],
    encoder: str | None,
    spans_key: str | None,
    min_probability: float | None,
) -> "Component":
    return Component(name, model, target, columns, encoder, spans_key, min_probability)


class Component:
    """Annotates spaCy Docs with the predictions of a saved classifier or tagger.

    Create it with ``nlp.add_pipe("textmaxent", config={...})``. All parameters but `name` are keys of that
    config.

    Parameters
    ----------
    name : str
        The component's name in the pipeline.
    model : str
        The path of the model file.
    target : {"cats", "ents", "spans", "tag", "pos", "morph", "lemma"}, optional
        What to set on the Doc or its tokens. By default the model's labels decide, and a joint tagger sets
        each of the last four from one of its columns.
    columns : dict of str to str, optional
        For each token column that the model reads, the token attribute that holds it, such as "tag_".
    encoder : str, optional
        The path of the model's encoder, if it is not on the Hugging Face hub.
    spans_key : str, optional
        The group of ``doc.spans`` to set, "sc" by default. Giving it implies the target "spans".
    min_probability : float, optional
        Labels and spans that are less likely are left out. It replaces the model's own thresholds.

    Examples
    --------
    >>> import spacy
    >>> from textmaxent import TextClassifier
    >>> TextClassifier("words").fit("demo").save("support.tmx")
    >>> nlp = spacy.blank("en")
    >>> component = nlp.add_pipe("textmaxent", config={"model": "support.tmx"})
    >>> cats = nlp("I was charged twice").cats
    >>> max(cats, key=cats.get)
    'billing'
    """

    def __init__(
        self,
        name: str,
        model: str | None,
        target: str | None,
        columns: dict[str, str],
        encoder: str | None,
        spans_key: str | None,
        min_probability: float | None,
    ) -> None:
        if target is not None and target not in _TARGETS:
            raise TextmaxentError(f"Unknown target {target!r}. {suggest(target, _TARGETS)}")
        if spans_key is not None:
            if target not in (None, "spans"):
                raise TextmaxentError(f"spans_key has no effect with the target {target!r}. Leave one out.")
            target = "spans"
        self.name, self._spans_key = name, _SPANS_KEY if spans_key is None else spans_key
        self._asked_target, self._columns, self._encoder = target, columns, encoder
        self._min_probability = min_probability
        self._loaded: Model | None = None
        self._load_error = 'The textmaxent component has no model. Add it with config={"model": PATH}.'
        # `spacy.load` builds the component from its original config, and only then calls `from_disk`. The
        # original file may be gone or changed by now, so any error is kept until the model is needed.
        try:
            if model is not None:
                self._read(Path(model))
        except TextmaxentError as error:
            self._load_error = str(error)

    @property
    def labels(self) -> tuple[str, ...]:
        return () if self._loaded is None else tuple(map(str, self._loaded.labels))

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            self._annotate(batch)
            yield from batch

    def score(self, examples: Iterable["Example"], **options: Any) -> dict[str, Any]:
        """Return the scores that spaCy's own components give for the same targets, for `nlp.evaluate`."""
        from spacy.pipeline import lemmatizer, morphologizer, ner, senter, spancat, tagger
        from spacy.scorer import Scorer

        examples, model = list(examples), self._model
        if "cats" in self._targets:
            thresholds: dict[str, Any] = {"threshold": 0.5} if model.multi_label else {}
            return Scorer.score_cats(
                examples, "cats", labels=self.labels, multi_label=model.multi_label, **thresholds
            )
        scorers = {
            "tag": tagger.tagger_score,
            "pos": morphologizer.morphologizer_score,
            "morph": morphologizer.morphologizer_score,
            "lemma": lemmatizer.lemmatizer_score,
            "ents": ner.ner_score,
            "spans": partial(spancat.spancat_score, spans_key=self._spans_key),
        }
        scores = senter.senter_score(examples)
        for target in self._targets:
            scores |= scorers[target](examples)
        return scores

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        from textmaxent.model.storage import save_model

        Path(path).mkdir(parents=True, exist_ok=True)
        save_model(self._model, Path(path) / _FILE_NAME)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        self._read(Path(path) / _FILE_NAME)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        with TemporaryDirectory() as folder:
            self.to_disk(folder)
            return (Path(folder) / _FILE_NAME).read_bytes()

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> Self:
        with TemporaryDirectory() as folder:
            (Path(folder) / _FILE_NAME).write_bytes(content)
            return self.from_disk(folder)

    @property
    def _model(self) -> "Model":
        if self._loaded is None:
            raise TextmaxentError(self._load_error)
        return self._loaded

    def _read(self, path: Path) -> None:
        from textmaxent.model.scored_spans import check_spans
        from textmaxent.model.storage import load_model

        model = load_model(path, self._encoder)
        _check_inputs(model, self._columns)
        if self._min_probability is not None and model.schema.task == "tag":
            check_spans(model, "min_probability")
        self._abstains = model.decision.threshold(self._min_probability) is not None
        self._targets, self._loaded = _choose_targets(model, self._asked_target), model

    def _annotate(self, docs: list[Doc]) -> None:
        if self._model.schema.task == "classify":
            self._classify(docs)
        else:
            self._tag(docs)

    def _examples(self, texts: list[Any], tokens: list[list[Token]]) -> Examples:
        """Return the model's input. Its token columns are read from the attributes of `tokens`."""
        columns = {
            name: [[str(getattr(token, attribute)) for token in part] for part in tokens]
            for name, attribute in self._columns.items()
        }
        return Examples({self._model.schema.texts[0]: texts, **columns})

    def _classify(self, docs: list[Doc]) -> None:
        from textmaxent.model.classifying import best_of, class_probabilities

        texts = list(map(self._text_or_doc, docs)) if self._can_read_text() else docs
        examples = self._examples(texts, list(map(_words, docs)) if self._columns else [])
        labels, probabilities = self.labels, class_probabilities(self._model, examples)
        thresholds = np.zeros(len(labels))
        if self._abstains:
            thresholds = self._model.decision.label_thresholds(len(labels), self._min_probability)
        if self._model.multi_label:
            is_kept = probabilities >= thresholds
        else:
            # No other label may take the best one's place. So all get its threshold, and a likelier label
            # that a cutoff has overruled is left out.
            best = best_of(self._model, probabilities)[:, None]
            is_kept = (probabilities >= thresholds[best]) & (
                probabilities <= np.take_along_axis(probabilities, best, 1)
            )
        for doc, row, kept in zip(docs, probabilities.tolist(), is_kept.tolist(), strict=True):
            doc.cats.update(compress(zip(labels, row, strict=True), kept))

    def _can_read_text(self) -> bool:
        """Return whether the classifier can work from a Doc's text alone, without its annotations."""
        plan = self._model.plan
        if not plan.template.conventions.folds_text or self._columns or plan.subjects("ext"):
            return False
        return plan.template.pipeline is not None or not plan.needs_docs

    def _text_or_doc(self, doc: Doc) -> Doc | str:
        """Return what the classifier should read, so that it answers as `predict` does.

        That is the Doc's text if spaCy's tokeniser split it differently from ours. Otherwise it is the Doc,
        which also keeps any tokens that the user made.
        """
        tokeniser = self._model.table_maker.tokeniser
        text, words = doc.text, [token.text for token in _words(doc)]
        if tokeniser.split(text) == words:
            return doc
        with tokeniser.spacy() as nlp:
            return text if [token.text for token in _words(nlp.tokenizer(text))] == words else doc

    def _tag(self, docs: list[Doc]) -> None:
        from textmaxent.model.scored_spans import predict_tags, tags_and_spans
        from textmaxent.model.treebank import with_lemmas

        sentences = [words for doc in docs for words in self._sentences(doc)]
        _set_sentence_starts(docs, sentences)
        examples, starts = self._tagger_input(sentences)
        if "spans" in self._targets:
            spans = (spans for _, spans in tags_and_spans(self._model, examples, None, self._min_probability))
            _set_spans(docs, self._spans_key, zip(sentences, starts, spans, strict=True))
            return
        piece_tags = predict_tags(self._model, examples, None, self._min_probability)
        pieces = list(map(self._model.table_maker.tokens, examples.inputs[self._model.schema.texts[0]]))
        piece_tags = with_lemmas(self._model, pieces, piece_tags)
        # A token that was split gets the tag of its first piece. With a treebank's multiword tokens it gets
        # that of the longest, since the short words around that are clitics.
        if "expander" in self._model.helpers:
            starts = list(map(_longest_pieces, pieces, starts))
        token_tags = ([tags[at] for at in firsts] for firsts, tags in zip(starts, piece_tags, strict=True))
        tagged = zip(sentences, token_tags, strict=True)
        if "ents" in self._targets:
            _set_entities(docs, tagged)
        else:
            _set_token_attributes(tagged, self._targets, len(self._model.schema.output_columns))

    def _tagger_input(self, sentences: list[list[Token]]) -> tuple[Examples, list[list[int]]]:
        """Return the sentences as examples, and the position of each token's first piece in its example."""
        from textmaxent.model.raw_text import segmenter_of
        from textmaxent.model.treebank import expand
        from textmaxent.text.documents import in_documents

        if segmenter := segmenter_of(self._model):
            segmenter.check_tokens(token.text for words in sentences for token in words)
        texts: list[Any]
        pieces = [[[token.text] for token in words] for words in sentences]
        if self._model.plan.needs_docs:
            texts = list(map(_sentence_doc, sentences))
        else:
            pieces = [[self._pieces(token.text) for token in words] for words in sentences]
            for own, multiwords in zip(
                pieces, expand(self._model, [list(map(str, one)) for one in sentences]), strict=True
            ):
                for at, expanded in multiwords.items():
                    own[at] = expanded
            texts = [list(chain.from_iterable(split)) for split in pieces]
        if self._model.schema.reads_documents:
            texts = in_documents(texts, (id(words[0].doc) for words in sentences))
        owners = [
            [token for token, parts in zip(words, split, strict=True) for _ in parts]
            for words, split in zip(sentences, pieces, strict=True)
        ]
        starts = [list(accumulate(map(len, split[:-1]), initial=0)) for split in pieces]
        return self._examples(texts, owners), starts

    def _pieces(self, word: str) -> list[str]:
        """Split a token as `textmaxent tag` would, unless the user's own tokeniser made it.

        For example, we split CAN'T in the same way as can't, but spaCy leaves it whole.
        """
        tokeniser = self._model.table_maker.tokeniser
        if not tokeniser.folds or word == word.lower() or len(pieces := tokeniser.split(word)) < 2:
            return [word]
        with tokeniser.spacy() as nlp:
            return pieces if len(nlp.tokenizer(word)) == 1 else [word]

    def _sentences(self, doc: Doc) -> list[list[Token]]:
        """Return the Doc's own sentences, or else those that `textmaxent tag` would find in its text."""
        from textmaxent.model.raw_text import segmenter_of
        from textmaxent.model.treebank import segment
        from textmaxent.text.sentences import split_sentences

        if doc.has_annotation("SENT_START"):
            return list(filter(None, map(_words, doc.sents)))
        tokeniser, words = self._model.table_maker.tokeniser, _words(doc)
        segmenter = segmenter_of(self._model)
        split = segmenter.split if segmenter and segmenter.by_character else None
        # An invisible token can come before the first sentence, and belongs to it.
        is_learnt = "segmenter" in self._model.helpers
        found = (
            segment(self._model, [doc.text])[0] if is_learnt else split_sentences(doc.text, tokeniser, split)
        )
        starts = [sentence.offsets[0][0] for sentence in found][1:]

        def sentence_of(token: Token) -> int:
            visible = (at for at, character in enumerate(token.text) if tokeniser.form(character))
            return bisect_right(starts, token.idx + next(visible, 0))

        return [list(part) for _, part in groupby(words, sentence_of)]


def _words(tokens: Doc | Span) -> list[Token]:
    return [token for token in tokens if not token.is_space]


def _span(words: list[Token], label: str = "") -> Span:
    return Span(words[0].doc, words[0].i, words[-1].i + 1, label)


def _sentence_doc(words: list[Token]) -> Doc:
    """Copy a sentence into a Doc, with its annotations and extensions, and without whitespace tokens."""
    from textmaxent.features.spacy_docs import copy_extensions, doc_level_data

    whole = _span(words).as_doc(copy_user_data=True)
    if len(whole) == len(words):
        return whole
    kept = _words(whole)
    spaces = [bool(token.whitespace_) or after.i > token.i + 1 for token, after in pairwise(kept)]
    doc = Doc(whole.vocab, [token.text for token in kept], [*spaces, bool(kept[-1].whitespace_)])
    places = {token.i: at for at, token in enumerate(kept)}
    values: Any = whole.to_array(_ANNOTATIONS)[list(places)]
    # HEAD is an offset from the token, stored as an unsigned number. A head that was whitespace is dropped.
    values[:, 0] = [(places.get(token.head.i, at) - at) % 2**64 for at, token in enumerate(kept)]
    doc.from_array(_ANNOTATIONS, values)
    doc.user_data = doc_level_data(whole)
    copy_extensions(kept, doc)
    return doc


def _longest_pieces(pieces: Sequence[str], starts: list[int]) -> list[int]:
    return [max(range(*ends), key=lambda at: len(pieces[at])) for ends in pairwise([*starts, len(pieces)])]


def _set_sentence_starts(docs: list[Doc], sentences: list[list[Token]]) -> None:
    """Mark the sentences in the Docs that have none yet. A parser that comes later keeps to them."""
    firsts = {(id(words[0].doc), words[0].i) for words in sentences}
    for doc in docs:
        if len(doc) > 1 and not doc.has_annotation("SENT_START"):
            first_word = next((token.i for token in doc if not token.is_space), 0)
            starts = [not at or (at > first_word and (id(doc), at) in firsts) for at in range(len(doc))]
            marks: Any = np.where(starts, 1, -1).astype(np.uint64)
            doc.from_array("SENT_START", marks)


def _set_token_attributes(
    tagged: Iterable[tuple[list[Token], list[Any]]], targets: dict[str, int], n_columns: int
) -> None:
    from textmaxent.sequence.joint import by_column

    for words, tags in tagged:
        columns = by_column(tags, n_columns)
        for target, column in targets.items():
            for token, tag in zip(words, columns[column], strict=True):
                if target == "morph":
                    token.morph = MorphAnalysis(token.vocab, tag)
                else:
                    setattr(token, target + "_", tag)


def _set_entities(docs: list[Doc], tagged: Iterable[tuple[list[Token], list[Any]]]) -> None:
    """Add to `doc.ents`. Like spaCy's own recogniser, it keeps earlier entities and blocked tokens."""
    from textmaxent.sequence.spans import UNNAMED, find_spans

    found = {id(doc): list(doc.ents) for doc in docs}
    for words, tags in tagged:
        for kind, start, end in find_spans(tags):
            span = _span(words[start:end], kind or UNNAMED)
            if not any(token.ent_type or token.ent_iob_ == "B" for token in span):
                found[id(span.doc)].append(span)
    for doc in docs:
        blocked = [
            doc[token.i : token.i + 1] for token in doc if token.ent_iob_ == "B" and not token.ent_type
        ]
        doc.set_ents(found[id(doc)], blocked=blocked)


def _set_spans(
    docs: list[Doc], key: str, sentences: Iterable[tuple[list[Token], list[int], list["ScoredSpan"]]]
) -> None:
    """Set `doc.spans[key]`. A sentence is its tokens, each one's first piece, and its spans in pieces."""
    found: dict[int, list[tuple[Span, float]]] = {id(doc): [] for doc in docs}
    for words, starts, spans in sentences:
        for label, start, end, probability in spans:
            if inside := words[bisect_left(starts, start) : bisect_left(starts, end)]:
                found[id(inside[0].doc)].append((_span(inside, label), probability))
    for doc in docs:
        doc.spans[key] = [span for span, _ in found[id(doc)]]
        doc.spans[key].attrs["scores"] = np.array([probability for _, probability in found[id(doc)]])


def _check_inputs(model: "Model", columns: dict[str, str]) -> None:
    """Refuse a model that reads anything which a Doc and the `columns` config cannot supply."""
    schema = model.schema
    if len(schema.texts) != 1 or schema.fields:
        raise TextmaxentError(
            f"This model reads the columns {listing(schema.inputs)}, but a spaCy Doc holds one text only."
        )
    for name in (name for name in schema.token_columns if name not in columns):
        raise TextmaxentError(
            f"This model reads the token column {name!r}. Name the token attribute that holds it, as in "
            f'config={{"columns": {{"{name}": "tag_"}}}}.'
        )
    attributes = [name for name in dir(Token) if name.endswith("_") and not name.startswith("_")]
    for name, attribute in columns.items():
        if name not in schema.token_columns:
            raise TextmaxentError(
                f"The model reads no token column {name!r}. {suggest(name, schema.token_columns)}"
            )
        if attribute not in attributes:
            raise TextmaxentError(
                f"A token has no text attribute {attribute!r}. {suggest(attribute, attributes)}"
            )


def _choose_targets(model: "Model", asked: str | None) -> dict[str, int]:
    """Return the targets to set, each with the number of the model's column of tags that fills it."""
    from textmaxent.sequence.morphology import are_bundles
    from textmaxent.sequence.spans import scheme_of

    if model.schema.task == "classify":
        possible = {"cats": 0}
    elif model.schema.label_parts or model.schema.outputs:
        possible = _joint_targets(model)
    else:
        is_possible = {  # The first that is possible is the default.
            "ents": bool(scheme_of(model.labels)),
            "spans": bool(scheme_of(model.labels)),
            "pos": all(label in UNIVERSAL_TAGS for label in model.labels),
            "morph": are_bundles(model.labels),
            "tag": True,
        }
        possible = {target: 0 for target in is_possible if is_possible[target]}
    if asked not in (None, *possible):
        raise TextmaxentError(
            f"A model with the labels {listing(model.labels, 5)} cannot set {asked}. It can set: "
            f"{listing(possible)}."
        )
    if asked or not (parts := model.schema.outputs or model.schema.label_parts):
        target = asked or next(iter(possible))
        return {target: possible[target]}
    if unplaced := [part for at, part in enumerate(parts) if at not in possible.values()]:
        warn(f"A spaCy token has no attribute left for the model's {listing(unplaced)}, which is not set.")
    return possible


def _joint_targets(model: "Model") -> dict[str, int]:
    """Give each target a suitable column of a joint tagger: the one with its CoNLL-U name, or the first."""
    from textmaxent.data.names import fold
    from textmaxent.sequence.joint import by_column
    from textmaxent.sequence.morphology import are_bundles

    schema, targets = model.schema, {}
    names, tagsets = list(map(fold, schema.output_columns)), by_column(model.labels, len(schema.tag_columns))
    free = {
        schema.output_columns.index(name): set(own)
        for name, own in zip(schema.tag_columns, tagsets, strict=True)
    }
    if schema.lemma_column:
        targets["lemma"] = schema.outputs.index(schema.lemma_column)
        free.pop(targets["lemma"], None)
    for target, usual, suits in (
        ("pos", "upos", lambda tags: tags <= UNIVERSAL_TAGS.keys()),
        ("morph", "feats", lambda tags: are_bundles(tags) or tags == {"_"}),
        ("tag", "xpos", bool),
    ):
        if found := [at for at, tags in free.items() if suits(tags)]:
            targets[target] = next((at for at in found if names[at] == usual), found[0])
            del free[targets[target]]
    return targets
