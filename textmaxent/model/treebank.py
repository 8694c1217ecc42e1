"""The three models that a tagger may hold inside it, to annotate raw text as a treebank does.

    raw text ─ segmenter → tokens ─ expander → words ─ the tagger itself → tags ─ lemmatiser → lemmas

The segmenter tags pieces of text (see `text/pieces.py`). The expander chooses an edit script for each token
in its context, and the lemmatiser one for each word with its tags (see `sequence/edits.py`).
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, chain, islice, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.examples import Examples
from textmaxent.base.typography import fold
from textmaxent.model.labels import Label
from textmaxent.model.model import EXPANDER, LEMMATISER, SEGMENTER, Model
from textmaxent.model.tagging import best_tags
from textmaxent.sequence.edits import Script
from textmaxent.sequence.joint import by_column, joint_tag
from textmaxent.text.pieces import COLUMNS, CONTINUES, OPENS_SENTENCE, Piece, PieceCutter
from textmaxent.text.sentences import Sentence

BETWEEN_WORDS = "\x1f"
"""It stands between the words in what a script makes of a multiword token."""
NO_CHANGE = Script("lower")

_cutters: WeakKeyDictionary[Model, PieceCutter] = WeakKeyDictionary()


def piece_examples(paragraphs: Sequence[Sequence[Piece]]) -> Examples:
    """Return the segmenter's input."""
    names = {"tokens": "text", **{name: name for name in COLUMNS}}
    columns = [list(zip(*pieces, strict=True)) for pieces in paragraphs]
    return Examples(
        {key: [list(own[Piece._fields.index(name)]) for own in columns] for key, name in names.items()}
    )


def segment(model: Model, texts: Sequence[str], *, finds_sentences: bool = True) -> list[list[Sentence]]:
    """Return each text's sentences of words."""
    segmenter = model.helpers[SEGMENTER]
    if segmenter not in _cutters:
        _cutters[segmenter] = PieceCutter(segmenter.table_maker.tokeniser)
    paragraphs = [
        (row, *found) for row, text in enumerate(texts) for found in _cutters[segmenter].paragraphs(text)
    ]
    labels = (
        best_tags(segmenter, piece_examples([pieces for _, _, pieces in paragraphs])) if paragraphs else []
    )
    offsets: list[list[list[tuple[int, int]]]] = [[] for _ in texts]
    for (row, starts, pieces), own in zip(paragraphs, labels, strict=True):
        own[0], sentences = OPENS_SENTENCE, offsets[row]
        for start, piece, label in zip(starts, pieces, own, strict=True):
            if label == OPENS_SENTENCE and (finds_sentences or not sentences):
                sentences.append([])
            end = start + piece.end - piece.start
            sentences[-1].append((sentences[-1].pop()[0] if label == CONTINUES else start, end))
    tokenised = [
        Sentence([" ".join(text[start:end].split()) for start, end in spans], spans)
        for text, sentences in zip(texts, offsets, strict=True)
        for spans in sentences
    ]
    expanded = map(_with_words, tokenised, expand(model, [sentence.tokens for sentence in tokenised]))
    return [list(islice(expanded, len(sentences))) for sentences in offsets]


def may_expand(scripts: Iterable[Script]) -> Callable[[str], bool]:
    """Return a test of whether any of the scripts would change a token."""
    others = [script for script in scripts if script != NO_CHANGE]
    return cache(lambda token: any(script.applied_to(fold(token)) for script in others))


def expand(model: Model, sentences: Sequence[Sequence[str]]) -> list[dict[int, list[str]]]:
    """Return, for each sentence, the words of its multiword tokens by their positions."""
    found: list[dict[int, list[str]]] = [{} for _ in sentences]
    if (expander := model.helpers.get(EXPANDER)) is None:
        return found
    is_candidate = may_expand(map(Script.of_label, expander.labels))
    rows = [row for row, tokens in enumerate(sentences) if any(map(is_candidate, tokens))]
    tables = expander.tables(Examples({"tokens": [sentences[row] for row in rows]})) if rows else ()
    places = ((row, at, token) for row in rows for at, token in enumerate(sentences[row]))
    for scores, (row, at, token) in zip(
        chain.from_iterable(map(expander.scores, tables)), places, strict=True
    ):
        if is_candidate(token) and (words := _edited(expander, scores, fold(token)).split(BETWEEN_WORDS))[1:]:
            found[row][at] = _cased_like(token, words)
    return found


def _cased_like(token: str, words: list[str]) -> list[str]:
    """Words that only divide the token, as "do" and "n't" do, are cut from it."""
    if "".join(words) == fold(token).lower() and len(token) == sum(map(len, words)):
        return [token[start:end] for start, end in pairwise(accumulate(map(len, words), initial=0))]
    if token.isupper() and len(token) > 1:
        return [word.upper() for word in words]
    return [words[0].capitalize() if token[0].isupper() else words[0], *words[1:]]


def _with_words(sentence: Sentence, expansions: dict[int, list[str]]) -> Sentence:
    """Words that are not parts of their token, as "à" and "le" are not of "au", get the token's offsets."""
    if not expansions:
        return sentence
    words, offsets, multiwords = list[str](), list[tuple[int, int]](), []
    for at, (token, (start, end)) in enumerate(zip(sentence.tokens, sentence.offsets, strict=True)):
        own = expansions.get(at, [token])
        if at in expansions:
            multiwords.append(range(len(words), len(words) + len(own)))
        words += own
        divides = at in expansions and "".join(own) == token and len(token) == end - start
        offsets += (
            pairwise(accumulate(map(len, own), initial=start)) if divides else [(start, end)] * len(own)
        )
    return Sentence(words, offsets, tuple(multiwords))


def word_examples(pairs: Sequence[tuple[str, Label]], n_columns: int) -> Examples:
    """Return the lemmatiser's input for words with their tags."""
    tags = [tag for _, tag in pairs]
    firsts, *others = by_column(tags, n_columns)
    details = ["|".join(parts).split("|") for parts in zip(*others, strict=True)] or [[]] * len(pairs)
    return Examples({"word": [[word] for word, _ in pairs], "tag": firsts, "details": details})


def lemmatise(
    model: Model, sentences: Sequence[Sequence[str]], tags: Sequence[Sequence[Label]]
) -> list[list[str]]:
    """Return the lemma of each word, given its tags."""
    lemmatiser = model.helpers[LEMMATISER]
    by_sentence = [list(zip(words, own, strict=True)) for words, own in zip(sentences, tags, strict=True)]
    pairs = list(dict.fromkeys(chain.from_iterable(by_sentence)))
    examples = word_examples(pairs, len(model.schema.tag_columns))
    tables = lemmatiser.tables(examples, len(lemmatiser.labels)) if pairs else ()
    scores = chain.from_iterable(map(lemmatiser.scores, tables))
    lemmas = {pair: _edited(lemmatiser, own, pair[0]) for pair, own in zip(pairs, scores, strict=True)}
    return [[lemmas[pair] for pair in own] for own in by_sentence]


def with_lemmas(
    model: Model, sentences: Sequence[Sequence[str]], tags: list[list[Label]]
) -> list[list[Label]]:
    """Return the tags as users get them: with a part for each of the columns that they asked for."""
    schema = model.schema
    if not schema.lemma_column:
        return tags
    answers: list[list[Label]] = []
    for own, lemmas in zip(tags, lemmatise(model, sentences, tags), strict=True):
        columns = dict(zip(schema.tag_columns, by_column(own, len(schema.tag_columns)), strict=True))
        columns[schema.lemma_column] = [lemma or "_" for lemma in lemmas]
        parts = zip(*map(columns.__getitem__, schema.outputs), strict=True)
        answers.append([joint_tag(one) if one[1:] else one[0] for one in parts])
    return answers


def _edited(model: Model, scores: Floats, word: str) -> str:
    """Apply the best script that fits the word, as it is written or else with folded typography."""

    def apply(label: int) -> str | None:
        script = Script.of_label(model.labels[label])
        return script.applied_to(word) or script.applied_to(fold(word))

    return apply(int(scores.argmax())) or next(filter(None, map(apply, np.argsort(-scores).tolist())), word)
