"""Splits text into spaCy's tokens, without whitespace tokens, in linear time and bounded memory.

A chunk is a run of text between whitespace. spaCy's rules work within chunks, so each distinct chunk is
tokenised once and cached.
"""

import hashlib
import json
import os
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.examples import MOST_CHARACTERS
from textmaxent.base.forking import fork_safe_lock
from textmaxent.base.typography import fold, normalise, original_spans
from textmaxent.templates.template import Template
from textmaxent.text.special_cases import Rules, SpecialCases, special_norms
from textmaxent.text.zero_width import ZERO_WIDTH_SPACE, KnownWords, respaced

_MAX_CACHED_CHUNKS = 100_000
_MAX_CACHED_LENGTH = 64
_MAX_SPACY_STRINGS = 100_000
# spaCy takes quadratic time on a long chunk or a long run of punctuation, so both are cut.
_MAX_CHUNK_LENGTH = 500
_SYMBOL_RUN = re.compile(r"([\W_]{32})")
# Some segmenters refuse long input.
_MAX_SEGMENTED_LENGTH = 10_000
MATCHERS = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
# A word or number, perhaps with one closing mark. Unless it is a special case, spaCy need not be asked.
_PLAIN_ENGLISH = re.compile(r"([A-Za-z]+|[0-9]+)[,?!]?|([A-Za-z]*[a-z]{2})\.")

_spacy_lock = fork_safe_lock()


def check_length(text: str) -> None:
    """Refuse a text that is longer than the limit."""
    if len(text) > MOST_CHARACTERS:
        raise TextmaxentError(
            f"A text has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. Split it up."
        )


class _LazyTokenizer:
    """Stands in for a language's `Tokenizer`, which is slow to build and seldom called.

    It has the same rules as attributes, and builds the real one on the first call.
    """

    def __init__(self, nlp: Any) -> None:
        from spacy import util

        defaults, self._vocab = nlp.Defaults, nlp.vocab
        self.rules = dict(sorted(defaults.tokenizer_exceptions.items()))
        self.prefix_search = (
            util.compile_prefix_regex(defaults.prefixes).search if defaults.prefixes else None
        )
        self.suffix_search = (
            util.compile_suffix_regex(defaults.suffixes).search if defaults.suffixes else None
        )
        self.infix_finditer = (
            util.compile_infix_regex(defaults.infixes).finditer if defaults.infixes else None
        )
        self.token_match, self.url_match = defaults.token_match, defaults.url_match
        self._built: Any = None

    def __call__(self, text: str) -> Any:
        self._built = self._built or _tokenizer_like(self, self.rules, self._vocab)
        return self._built(text)


class _ChunkCache(dict[str, tuple[str, ...]]):
    """The tokens of each chunk, computed when first looked up. The cache is emptied when it is full."""

    def __init__(self, split: Callable[[str], tuple[str, ...]]) -> None:
        self._split = split

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = self._split(chunk)
        if len(chunk) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_CHUNKS:
                self.clear()
            self[chunk] = tokens
        return tokens


class Tokeniser:
    """The tokeniser of a template's language or pipeline. Threads can share it."""

    def __init__(self, template: Template) -> None:
        from spacy.attrs import IDS
        from spacy.tokenizer import Tokenizer

        self._template = template
        self.nlp = _load_spacy(template)
        self._strings_at_load = len(self.nlp.vocab.strings)
        self._is_rule_based = type(self.nlp.tokenizer) in (Tokenizer, _LazyTokenizer)
        self.by_character = getattr(self.nlp.tokenizer, "segmenter", None) == "char"
        """Whether every character is a token, which is spaCy's default for Chinese."""
        self.segments_words = not self._is_rule_based and not self.by_character
        """Whether a word segmenter such as jieba finds the tokens."""
        self.conventions = template.conventions
        self.folds = template.conventions.folds_text
        self.form = fold if self.folds else normalise
        """The function that gives text the one spelling in which tokens are compared."""
        self._is_blank_english = self.nlp.lang == "en" and template.pipeline is None
        self._rules: Rules = (self.nlp.tokenizer.rules or {}) if self._is_rule_based else {}
        getters = self.nlp.vocab.lex_attr_getters
        self.word_attributes = {name.lower(): getters.get(number) for name, number in IDS.items()}
        """spaCy's functions of a word for this language, by name, such as `is_stop`."""
        self.special_norms = special_norms(getattr(self.nlp.tokenizer, "rules", None) or {})
        self.special_cases = SpecialCases(self._rules, self.nlp.lang) if self.folds else None
        self._find_chunks = str.split if self.special_cases is None else self.special_cases.chunks
        self._is_chunked_at_whitespace = self._is_rule_based and not (
            self.special_cases and self.special_cases.inner_spaces
        )
        self._contractions = {} if self.special_cases is None else self.special_cases.contractions
        self._known_words: KnownWords | None = None
        self._chunk_tokenizer: Any = None
        self._cache = _ChunkCache(self._split_chunk)

    def with_known_words(self, known: KnownWords | None) -> "Tokeniser":
        """Return a copy, with the same cache, that uses a model's words to interpret zero-width spaces."""
        tokeniser = copy(self)
        tokeniser._known_words = known
        return tokeniser

    def split(self, text: str) -> list[str]:
        """Return the tokens of a text, with `form` applied to each."""
        if self._is_chunked_at_whitespace and len(text) <= MOST_CHARACTERS and ZERO_WIDTH_SPACE not in text:
            return list(chain.from_iterable(self.split_chunks(text.split())))
        check_length(text)
        return self._split(self.respaced(text))

    def splits_by_chunk(self, texts: Sequence[Any]) -> bool:
        """Return whether all are strings for which `split` equals `split_chunks` of `str.split`."""
        return self._is_chunked_at_whitespace and all(
            isinstance(text, str) and len(text) <= MOST_CHARACTERS and ZERO_WIDTH_SPACE not in text
            for text in texts
        )

    def split_chunks(self, chunks: Iterable[str]) -> Iterator[tuple[str, ...]]:
        """Return the tokens of each chunk."""
        return map(self._cache.__getitem__, chunks)

    def respaced(self, text: str) -> str:
        """Return the text with a real space in place of each zero-width space that separates words."""
        return (
            respaced(text, self._split, self._known_words)
            if self.folds and ZERO_WIDTH_SPACE in text
            else text
        )

    def locate(self, text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
        """Return the start and end of each token of `split(text)` in the text as it was given."""
        text = self.respaced(text)
        return original_spans(text, find_tokens(self.form(text), tokens), self.form)

    def norms(self, words: Iterable[str]) -> list[str]:
        """Return spaCy's `norm` of each word, independent of its context."""
        norm, special = self.word_attributes["norm"], self.special_norms
        return [special.get(word.lower()) or norm(word) for word in words]

    def _split(self, text: str) -> list[str]:
        if self._is_rule_based:
            return list(chain.from_iterable(self.split_chunks(self._find_chunks(text))))
        text = self.form(text)
        if self.by_character:
            return list("".join(text.split()))
        with self.spacy() as nlp:
            parts = (nlp.tokenizer(part) for part in _cut(text, _MAX_SEGMENTED_LENGTH))
            return [token.text for part in parts for token in part if not token.is_space]

    @contextmanager
    def spacy(self) -> Iterator[Any]:
        """Lend the spaCy pipeline to one thread. Its string store only grows, so it is reloaded when full."""
        with _spacy_lock:
            if len(self.nlp.vocab.strings) > self._strings_at_load + 4 * _MAX_SPACY_STRINGS:
                self.nlp = _load_spacy(self._template)
            yield self.nlp

    def _split_chunk(self, chunk: str) -> tuple[str, ...]:
        plain = self._is_blank_english and len(chunk) <= _MAX_CHUNK_LENGTH and _PLAIN_ENGLISH.fullmatch(chunk)
        word = plain and (plain[1] or plain[2])
        if word and not (chunk in self._rules or word in self._rules or word.lower() in self._contractions):
            return (word,) if word == chunk else (word, chunk[-1])
        chunk = self.form(chunk)
        if len(chunk) <= _MAX_CACHED_LENGTH:
            return self._ask_spacy(chunk)
        pieces = [piece for part in _SYMBOL_RUN.split(chunk) for piece in _cut(part, _MAX_CHUNK_LENGTH)]
        if len(pieces) == 1:
            return self._ask_spacy(chunk)
        return tuple(chain.from_iterable(self.split_chunks(pieces)))

    def _ask_spacy(self, chunk: str) -> tuple[str, ...]:
        """spaCy gets contractions in the case that it knows, and the tokens are cut from the original."""
        asked = chunk if self.special_cases is None else self.special_cases.recased(chunk)
        with _spacy_lock:
            if self._chunk_tokenizer is None or len(self._chunk_tokenizer.vocab.strings) > _MAX_SPACY_STRINGS:
                rules = self._rules if self.special_cases is None else self.special_cases.rules
                self._chunk_tokenizer = _tokenizer_like(self.nlp.tokenizer, rules)
            tokens = [token.text for token in self._chunk_tokenizer(asked)]
        if asked != chunk:
            tokens = [chunk[start:end] for start, end in pairwise(accumulate(map(len, tokens), initial=0))]
        return tuple(filter(str.strip, tokens) if " " in chunk else tokens)


def _tokenizer_like(tokenizer: Any, rules: Rules, vocab: Any = None) -> Any:
    """Build a `Tokenizer` with the patterns of another.

    By default it gets an empty vocabulary, which wastes no time on computing each new word's attributes.
    """
    from spacy.tokenizer import Tokenizer
    from spacy.vocab import Vocab

    matchers = {name: getattr(tokenizer, name) for name in MATCHERS}
    return Tokenizer(Vocab() if vocab is None else vocab, rules, **matchers)


def _cut(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def find_tokens(text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
    """Return the start and end of each token in a text that has the same `form` as the tokens."""
    spans = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        start, end = (start, start + len(token)) if start >= 0 else (end, end)
        spans.append((start, end))
    return spans


def _load_spacy(template: Template) -> Any:
    import spacy.lang

    if template.pipeline is not None:
        nlp = _load_pipeline(template)
    else:
        language = template.language or "en"
        known = [found.name for found in pkgutil.iter_modules(spacy.lang.__path__) if found.ispkg]
        if language not in known:
            raise TextmaxentError(
                f"spaCy has no language {language!r}. Give a two-letter code, or xx for any language. "
                f"{suggest(language, known)}"
            )
        try:
            nlp = _load_blank(language, template.segmenter)
        except (ImportError, OSError, RuntimeError) as error:
            raise TextmaxentError(f"The tokeniser for {language!r} needs another package: {error}") from None
    if template.segmenter is not None and (template.pipeline or nlp.lang != "zh"):
        raise template.fault(("segmenter",), "segmenter applies only to 'language: zh' with no pipeline.")
    return nlp


def _load_blank(language: str, segmenter: str | None) -> Any:
    import spacy

    kind = spacy.util.get_lang_class(language)
    if kind.default_config["nlp"]["tokenizer"] == {"@tokenizers": "spacy.Tokenizer.v1"}:
        return kind(create_tokenizer=_LazyTokenizer)
    config = {"nlp": {"tokenizer": {"segmenter": segmenter}}}
    return spacy.blank(language, config=config if segmenter and language == "zh" else {})


def _load_pipeline(template: Template) -> Any:
    import spacy

    name = str(template.pipeline)
    # Given any other name, `spacy.load` would import that package or obey that folder's config.
    if name not in spacy.util.get_installed_models() and not _is_trusted_folder(name):
        raise template.fault(
            ("pipeline",),
            f"the spaCy pipeline {name!r} is not installed. Install it (python -m spacy download NAME) or, "
            "if it is a folder that you trust, list that folder in TEXTMAXENT_PIPELINES.",
        )
    try:
        nlp = spacy.load(name)
    except (OSError, ValueError, ImportError) as error:
        raise template.fault(("pipeline",), f"spaCy cannot load {name!r}: {error}") from None
    if template.language not in (None, nlp.lang):
        raise template.fault(("pipeline",), f"{name!r} is for {nlp.lang!r}, not {template.language!r}.")
    return nlp


def _is_trusted_folder(name: str) -> bool:
    """A model file can name any folder, so only those in TEXTMAXENT_PIPELINES are loaded."""
    trusted = filter(None, os.environ.get("TEXTMAXENT_PIPELINES", "").split(os.pathsep))
    return os.path.isabs(name) and os.path.isdir(name) and any(Path(name) == Path(ok) for ok in trusted)


def describe_spacy(nlp: Any, has_pipeline: bool) -> dict[str, str]:
    """Return what a model records so that it can notice a change in its tokeniser or pipeline."""
    import spacy

    tokenizer = nlp.tokenizer
    patterns = [
        getattr(getattr(getattr(tokenizer, name, None), "__self__", None), "pattern", "") for name in MATCHERS
    ]
    # Some languages build their patterns from sets, so the order of alternatives means nothing.
    rules = [
        [sorted(pattern.split("|")) for pattern in patterns],
        sorted(getattr(tokenizer, "rules", None) or ()),
        sorted(nlp.Defaults.stop_words),
    ]
    return {
        "spacy": spacy.__version__,
        "tokeniser": hashlib.sha256(json.dumps(rules).encode()).hexdigest()[:16],
        "pipeline": f"{nlp.lang}_{nlp.meta['name']} {nlp.meta['version']}" if has_pipeline else "",
    }
