"""The `textmaxent` pipeline component.

spaCy imports this module whenever it makes any pipeline, so the rest of the package is imported only on use.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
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
    from textmaxent.model.model import Model
    from textmaxent.model.scored_spans import ScoredSpan

_TARGETS = ("cats", "tag", "pos", "morph", "ents", "spans")
# Where spaCy's span categoriser, scorer and visualiser look.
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
    """Sets the `target`, or what the labels suggest: cats, ents or spans, or a token's tag, pos or morph.

    A joint tagger sets one of the last three from each of its columns.
    `spans_key` names the group in `doc.spans`, and implies that target.
    `columns` names the token attribute, such as "tag_", that stands for each token column the model reads.
    `encoder` is the path of the model's encoder, if that is not on the hub.
    `min_probability` replaces the model's own thresholds, below which labels and spans are left out.
    """

    def __init__(
        self,
        name: str,
        path: str | None,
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
        self._asked, self._columns, self._encoder = target, columns, encoder
        self._min_probability = min_probability
        self._loaded: Model | None = None
        self._fault = 'The textmaxent component has no model. Add it with config={"model": PATH}.'
        # `spacy.load` calls this with the path that was first configured, which may be gone or hold something
        # else by now, and only then hands over the saved copy. So a fault waits until the model is needed.
        try:
            if path is not None:
                self._read(Path(path))
        except TextmaxentError as error:
            self._fault = str(error)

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
            raise TextmaxentError(self._fault)
        return self._loaded

    def _read(self, path: Path) -> None:
        from textmaxent.model.scored_spans import check_spans
        from textmaxent.model.storage import load_model

        model = load_model(path, self._encoder)
        _check_inputs(model, self._columns)
        if self._min_probability is not None and model.layout.task == "tag":
            check_spans(model, "min_probability")
        self._abstains = model.decision.threshold(self._min_probability) is not None
        self._targets, self._loaded = _choose_targets(model, self._asked), model

    def _annotate(self, docs: list[Doc]) -> None:
        if self._model.layout.task == "classify":
            self._classify(docs)
        else:
            self._tag(docs)

    def _examples(self, texts: list[Any], tokens: list[list[Token]]) -> Examples:
        columns = {
            name: [[str(getattr(token, attribute)) for token in part] for part in tokens]
            for name, attribute in self._columns.items()
        }
        return Examples({self._model.layout.texts[0]: texts, **columns})

    def _classify(self, docs: list[Doc]) -> None:
        from textmaxent.model.classifying import class_probabilities

        texts = list(map(self._text, docs)) if self._may_read_text() else docs
        examples = self._examples(texts, list(map(_words, docs)) if self._columns else [])
        labels, probabilities = self.labels, class_probabilities(self._model, examples)
        least = self._model.decision.label_thresholds(len(labels), self._min_probability) * self._abstains
        if not self._model.multi_label:  # No other label should stand in for a best one that is withheld.
            least = least[probabilities.argmax(axis=1), None]
        for doc, row, is_sure in zip(
            docs, probabilities.tolist(), (probabilities >= least).tolist(), strict=True
        ):
            doc.cats.update(compress(zip(labels, row, strict=True), is_sure))

    def _may_read_text(self) -> bool:
        """Whether the classifier needs nothing of a Doc that it could not make from the Doc's text."""
        plan = self._model.plan
        if plan.template.is_format_1 or self._columns or plan.subjects("ext"):
            return False
        return plan.template.pipeline is not None or not plan.needs_docs

    def _text(self, doc: Doc) -> Doc | str:
        """The Doc's text where spaCy splits it otherwise than `predict` does. A user's own tokens stay."""
        tokeniser = self._model.table_maker.tokeniser
        text, words = doc.text, [token.text for token in _words(doc)]
        if tokeniser.split(text) == words:
            return doc
        with tokeniser.spacy() as nlp:
            return text if [token.text for token in _words(nlp.tokenizer(text))] == words else doc

    def _tag(self, docs: list[Doc]) -> None:
        from textmaxent.model.raw_text import segmenter_of
        from textmaxent.model.scored_spans import given_tags, tags_and_spans
        from textmaxent.sequence.joint import by_column
        from textmaxent.text.documents import in_documents

        sentences = [words for doc in docs for words in self._sentences(doc)]
        if segmenter := segmenter_of(self._model):
            segmenter.check_tokens(token.text for words in sentences for token in words)
        texts: list[Any]
        pieces = [[[token.text] for token in words] for words in sentences]
        if self._model.plan.needs_docs:
            texts = list(map(_sentence_doc, sentences))
        else:
            pieces = [[self._pieces(token.text) for token in words] for words in sentences]
            texts = [list(chain.from_iterable(split)) for split in pieces]
        if self._model.layout.reads_documents:
            texts = in_documents(texts, (id(words[0].doc) for words in sentences))
        owners = [
            [token for token, parts in zip(words, split, strict=True) for _ in parts]
            for words, split in zip(sentences, pieces, strict=True)
        ]
        examples = self._examples(texts, owners)
        starts = [list(accumulate(map(len, split[:-1]), initial=0)) for split in pieces]
        if "spans" in self._targets:
            found = (spans for _, spans in tags_and_spans(self._model, examples, None, self._min_probability))
            _set_spans(docs, self._spans_key, zip(sentences, starts, found, strict=True))
            return
        firsts = (
            [tags[at] for at in places]
            for places, tags in zip(
                starts, given_tags(self._model, examples, None, self._min_probability), strict=True
            )
        )
        tagged = zip(sentences, firsts, strict=True)
        if "ents" in self._targets:
            _set_entities(docs, tagged)
            return
        for words, tags in tagged:
            columns = by_column(tags, len(self._model.layout.tag_columns))
            for target, at in self._targets.items():
                for token, tag in zip(words, columns[at], strict=True):
                    if target == "morph":
                        token.morph = MorphAnalysis(token.vocab, tag)
                    else:
                        setattr(token, target + "_", tag)

    def _pieces(self, word: str) -> list[str]:
        """`tag` splits CAN'T as it does can't, though spaCy leaves it whole. A user's own tokens stay."""
        tokeniser = self._model.table_maker.tokeniser
        if not tokeniser.folds or word == word.lower() or len(pieces := tokeniser.split(word)) < 2:
            return [word]
        with tokeniser.spacy() as nlp:
            return pieces if len(nlp.tokenizer(word)) == 1 else [word]

    def _sentences(self, doc: Doc) -> list[list[Token]]:
        """The document's own sentences, or else those that `textmaxent tag` would find in its text."""
        from textmaxent.model.raw_text import segmenter_of
        from textmaxent.text.sentences import split_sentences

        if doc.has_annotation("SENT_START"):
            return list(filter(None, map(_words, doc.sents)))
        tokeniser, words = self._model.table_maker.tokeniser, _words(doc)
        segmenter = segmenter_of(self._model)
        split = segmenter.split if segmenter and segmenter.by_character else None
        # An invisible token can come before the first sentence, and belongs to it.
        starts = [found.offsets[0][0] for found in split_sentences(doc.text, tokeniser, split)][1:]

        def sentence_of(token: Token) -> int:
            visible = (at for at, character in enumerate(token.text) if tokeniser.form(character))
            return bisect_right(starts, token.idx + next(visible, 0))

        return [list(part) for _, part in groupby(words, sentence_of)]


def _words(tokens: Doc | Span) -> list[Token]:
    return [token for token in tokens if not token.is_space]


def _span(words: list[Token], label: str = "") -> Span:
    return Span(words[0].doc, words[0].i, words[-1].i + 1, label)


def _sentence_doc(words: list[Token]) -> Doc:
    """A copy of the sentence with its annotations and extensions, and without whitespace tokens."""
    from textmaxent.features.docs import copy_extensions

    whole = _span(words).as_doc(copy_user_data=True)
    if len(whole) == len(words):
        return whole
    kept = _words(whole)
    spaces = [bool(token.whitespace_) or after.i > token.i + 1 for token, after in pairwise(kept)]
    doc = Doc(whole.vocab, [token.text for token in kept], [*spaces, bool(kept[-1].whitespace_)])
    places = {token.i: at for at, token in enumerate(kept)}
    values: Any = whole.to_array(_ANNOTATIONS)[list(places)]
    values[:, 0] = [(places.get(token.head.i, at) - at) % 2**64 for at, token in enumerate(kept)]
    doc.from_array(_ANNOTATIONS, values)
    # Extensions of the whole Doc have no position.
    doc.user_data = {
        key: value
        for key, value in whole.user_data.items()
        if not isinstance(key, tuple) or key[2:] == (None, None)
    }
    copy_extensions(kept, doc)
    return doc


def _set_entities(docs: list[Doc], tagged: Iterable[tuple[list[Token], list[Any]]]) -> None:
    """As with spaCy's own recogniser, entities that an earlier component set are kept."""
    from textmaxent.sequence.spans import UNNAMED, find_spans

    found = {id(doc): list(doc.ents) for doc in docs}
    for words, tags in tagged:
        for kind, start, end in find_spans(tags):
            span = _span(words[start:end], kind or UNNAMED)
            if not any(token.ent_type for token in span):
                found[id(span.doc)].append(span)
    for doc in docs:
        doc.set_ents(found[id(doc)])


def _set_spans(
    docs: list[Doc], key: str, sentences: Iterable[tuple[list[Token], list[int], list["ScoredSpan"]]]
) -> None:
    """Each sentence has its tokens, the place of each one's first piece, and its spans of pieces."""
    found: dict[int, list[tuple[Span, float]]] = {id(doc): [] for doc in docs}
    for words, starts, spans in sentences:
        for label, start, end, probability in spans:
            if inside := words[bisect_left(starts, start) : bisect_left(starts, end)]:
                found[id(inside[0].doc)].append((_span(inside, label), probability))
    for doc in docs:
        doc.spans[key] = [span for span, _ in found[id(doc)]]
        doc.spans[key].attrs["scores"] = np.array([probability for _, probability in found[id(doc)]])


def _check_inputs(model: "Model", columns: dict[str, str]) -> None:
    layout = model.layout
    if len(layout.texts) != 1 or layout.fields:
        raise TextmaxentError(
            f"This model reads the columns {listing(layout.inputs)}, but a spaCy Doc holds one text only."
        )
    for name in (name for name in layout.token_columns if name not in columns):
        raise TextmaxentError(
            f"This model reads the token column {name!r}. Name the token attribute that holds it, as in "
            f'config={{"columns": {{"{name}": "tag_"}}}}.'
        )
    attributes = [name for name in dir(Token) if name.endswith("_") and not name.startswith("_")]
    for name, attribute in columns.items():
        if name not in layout.token_columns:
            raise TextmaxentError(
                f"The model reads no token column {name!r}. {suggest(name, layout.token_columns)}"
            )
        if attribute not in attributes:
            raise TextmaxentError(
                f"A token has no text attribute {attribute!r}. {suggest(attribute, attributes)}"
            )


def _choose_targets(model: "Model", asked: str | None) -> dict[str, int]:
    """Each with the number of the model's column that fills it."""
    from textmaxent.sequence.morphology import are_bundles
    from textmaxent.sequence.spans import scheme_of

    if model.layout.task == "classify":
        possible = {"cats": 0}
    elif model.layout.label_parts:
        possible = _targets_of_parts(model)
    else:
        are_universal = all(label in UNIVERSAL_TAGS for label in model.labels)
        suiting = ["ents", "spans"] * bool(scheme_of(model.labels)) + ["pos"] * are_universal
        possible = dict.fromkeys(suiting + ["morph"] * are_bundles(model.labels) + ["tag"], 0)
    if asked not in (None, *possible):
        raise TextmaxentError(
            f"A model with the labels {listing(model.labels, 5)} cannot set {asked}. It can set: "
            f"{listing(possible)}."
        )
    if asked or not (parts := model.layout.label_parts):
        target = asked or next(iter(possible))
        return {target: possible[target]}
    if unplaced := [part for at, part in enumerate(parts) if at not in possible.values()]:
        warn(f"A spaCy token has no attribute left for the model's {listing(unplaced)}, which is not set.")
    return possible


def _targets_of_parts(model: "Model") -> dict[str, int]:
    """Each target takes one column that suits it: that with CoNLL-U's name for it, or else the first."""
    from textmaxent.data.names import fold
    from textmaxent.sequence.joint import by_column
    from textmaxent.sequence.morphology import are_bundles

    names = list(map(fold, model.layout.label_parts))
    free, targets = dict(enumerate(map(set, by_column(model.labels, len(names))))), {}
    for target, usual, suits in (
        ("pos", "upos", lambda tags: tags <= UNIVERSAL_TAGS.keys()),
        ("morph", "feats", lambda tags: are_bundles(tags) or tags == {"_"}),
        ("tag", "xpos", bool),
    ):
        if found := [at for at, tags in free.items() if suits(tags)]:
            targets[target] = next((at for at in found if names[at] == usual), found[0])
            del free[targets[target]]
    return targets
