"""Text → spaCy's tokens, without whitespace tokens, in linear time and bounded memory.

spaCy's rules work inside whitespace-separated chunks, so each distinct chunk is tokenised once and cached.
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
from textmaxent.base.typography import fold, normalise, spans_as_given
from textmaxent.templates.schema import Template
from textmaxent.text.special_cases import Rules, SpecialCases
from textmaxent.text.zero_width import ZERO_WIDTH_SPACE, KnownWords, respaced

_MOST_CACHED_CHUNKS = 100_000
_LONGEST_CACHED_CHUNK = 64
_MOST_SPACY_STRINGS = 100_000
# spaCy strips affixes one at a time, searching the rest of the chunk for each, so long chunks are cut.
_LONGEST_CHUNK = 500
_SYMBOL_RUN = re.compile(r"([\W_]{32})")
# Some segmenters refuse long input.
_LONGEST_SEGMENTED = 10_000
_MATCHERS = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
_PLAIN_ENGLISH = re.compile(r"([A-Za-z]+|[0-9]+)[,?!]?|([A-Za-z]*[a-z]{2})\.")

_spacy_lock = fork_safe_lock()


def check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise TextmaxentError(
            f"A text has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. Split it up."
        )


class _LazyTokenizer:
    """Has the rules of a language's own `Tokenizer`, which is slow to build and seldom called."""

    def __init__(self, nlp: Any) -> None:
        from spacy import util

        stock, self._vocab = nlp.Defaults, nlp.vocab
        self.rules = dict(sorted(stock.tokenizer_exceptions.items()))
        self.prefix_search = util.compile_prefix_regex(stock.prefixes).search if stock.prefixes else None
        self.suffix_search = util.compile_suffix_regex(stock.suffixes).search if stock.suffixes else None
        self.infix_finditer = util.compile_infix_regex(stock.infixes).finditer if stock.infixes else None
        self.token_match, self.url_match = stock.token_match, stock.url_match
        self._built: Any = None

    def __call__(self, text: str) -> Any:
        self._built = self._built or _tokenizer_like(self, self.rules, self._vocab)
        return self._built(text)


class _ChunkCache(dict[str, tuple[str, ...]]):
    def __init__(self, split: Callable[[str], tuple[str, ...]]) -> None:
        self._split = split

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = self._split(chunk)
        if len(chunk) <= _LONGEST_CACHED_CHUNK:
            if len(self) >= _MOST_CACHED_CHUNKS:
                self.clear()
            self[chunk] = tokens
        return tokens


class Tokeniser:
    """Safe to share between threads."""

    def __init__(self, template: Template) -> None:
        from spacy.tokenizer import Tokenizer

        self._template = template
        self.nlp = load_spacy(template)
        self._strings_at_load = len(self.nlp.vocab.strings)
        self._is_rule_based = type(self.nlp.tokenizer) in (Tokenizer, _LazyTokenizer)
        self.by_character = getattr(self.nlp.tokenizer, "segmenter", None) == "char"
        self.segments_words = not self._is_rule_based and not self.by_character
        self.folds = not template.is_format_1
        self.form = fold if self.folds else normalise
        self._is_stock_english = self.nlp.lang == "en" and template.pipeline is None
        self._rules: Rules = (self.nlp.tokenizer.rules or {}) if self._is_rule_based else {}
        self._cases = SpecialCases(self._rules, self.nlp.lang) if self.folds else None
        self._chunks = str.split if self._cases is None else self._cases.chunks
        self._is_chunked_at_whitespace = self._is_rule_based and not (self._cases and self._cases.joints)
        self._contractions = {} if self._cases is None else self._cases.contractions
        self._known: KnownWords | None = None
        self._bare: Any = None
        self._cache = _ChunkCache(self._split_chunk)

    def knowing(self, known: KnownWords | None) -> "Tokeniser":
        """A tokeniser with the same cache, which asks a model's words what a zero-width space means."""
        tokeniser = copy(self)
        tokeniser._known = known
        return tokeniser

    def split(self, text: str) -> list[str]:
        """The tokens, each in its `form`."""
        if self._is_chunked_at_whitespace and len(text) <= MOST_CHARACTERS and ZERO_WIDTH_SPACE not in text:
            return list(chain.from_iterable(self.of_chunks(text.split())))
        check_length(text)
        return self._split(self.respaced(text))

    def splits_by_chunk(self, texts: Sequence[Any]) -> bool:
        """Whether these are raw texts whose tokens are just those of each of their `str.split`."""
        return self._is_chunked_at_whitespace and all(
            isinstance(text, str) and len(text) <= MOST_CHARACTERS and ZERO_WIDTH_SPACE not in text
            for text in texts
        )

    def of_chunks(self, chunks: Iterable[str]) -> Iterator[tuple[str, ...]]:
        """The tokens of each."""
        return map(self._cache.__getitem__, chunks)

    def respaced(self, text: str) -> str:
        return respaced(text, self._split, self._known) if self.folds and ZERO_WIDTH_SPACE in text else text

    def locate(self, text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
        """Where each token of `split(text)` lies in the text as it was given."""
        text = self.respaced(text)
        return spans_as_given(text, find_tokens(self.form(text), tokens), self.form)

    def _split(self, text: str) -> list[str]:
        if self._is_rule_based:
            return list(chain.from_iterable(self.of_chunks(self._chunks(text))))
        text = self.form(text)
        if self.by_character:
            return list("".join(text.split()))
        with self.spacy() as nlp:
            parts = (nlp.tokenizer(part) for part in _cut(text, _LONGEST_SEGMENTED))
            return [token.text for part in parts for token in part if not token.is_space]

    @contextmanager
    def spacy(self) -> Iterator[Any]:
        """spaCy, for one thread at a time. Its string store only grows, so a full one is replaced."""
        with _spacy_lock:
            if len(self.nlp.vocab.strings) > self._strings_at_load + 4 * _MOST_SPACY_STRINGS:
                self.nlp = load_spacy(self._template)
            yield self.nlp

    def _split_chunk(self, chunk: str) -> tuple[str, ...]:
        plain = self._is_stock_english and len(chunk) <= _LONGEST_CHUNK and _PLAIN_ENGLISH.fullmatch(chunk)
        word = plain and (plain[1] or plain[2])
        if word and not (chunk in self._rules or word in self._rules or word.lower() in self._contractions):
            return (word,) if word == chunk else (word, chunk[-1])
        chunk = self.form(chunk)
        if len(chunk) <= _LONGEST_CACHED_CHUNK:
            return self._ask_spacy(chunk)
        pieces = [piece for part in _SYMBOL_RUN.split(chunk) for piece in _cut(part, _LONGEST_CHUNK)]
        if len(pieces) == 1:
            return self._ask_spacy(chunk)
        return tuple(chain.from_iterable(self.of_chunks(pieces)))

    def _ask_spacy(self, chunk: str) -> tuple[str, ...]:
        asked = chunk if self._cases is None else self._cases.recased(chunk)
        with _spacy_lock:
            if self._bare is None or len(self._bare.vocab.strings) > _MOST_SPACY_STRINGS:
                rules = self._rules if self._cases is None else self._cases.rules
                self._bare = _tokenizer_like(self.nlp.tokenizer, rules)
            tokens = [token.text for token in self._bare(asked)]
        if asked != chunk:
            tokens = [chunk[start:end] for start, end in pairwise(accumulate(map(len, tokens), initial=0))]
        return tuple(filter(str.strip, tokens) if " " in chunk else tokens)


def _tokenizer_like(tokenizer: Any, rules: Rules, vocab: Any = None) -> Any:
    """With no `vocab` it has an empty one, which spends nothing on describing each new word."""
    from spacy.tokenizer import Tokenizer
    from spacy.vocab import Vocab

    matchers = {name: getattr(tokenizer, name) for name in _MATCHERS}
    return Tokenizer(Vocab() if vocab is None else vocab, rules, **matchers)


def _cut(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def find_tokens(text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
    """Where each token lies in a text that is in the tokens' own form."""
    spans = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        start, end = (start, start + len(token)) if start >= 0 else (end, end)
        spans.append((start, end))
    return spans


def load_spacy(template: Template) -> Any:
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
            nlp = _blank(language, template.segmenter)
        except (ImportError, OSError, RuntimeError) as error:
            raise TextmaxentError(f"The tokeniser for {language!r} needs another package: {error}") from None
    if template.segmenter is not None and (template.pipeline or nlp.lang != "zh"):
        raise template.fault(("segmenter",), "segmenter applies only to 'language: zh' with no pipeline.")
    return nlp


def _blank(language: str, segmenter: str | None) -> Any:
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
    trusted = filter(None, os.environ.get("TEXTMAXENT_PIPELINES", "").split(os.pathsep))
    return os.path.isabs(name) and os.path.isdir(name) and any(Path(name) == Path(ok) for ok in trusted)


def describe_spacy(nlp: Any, has_pipeline: bool) -> dict[str, str]:
    """What a model records in order to notice that its tokeniser or pipeline has changed."""
    import spacy

    tokenizer = nlp.tokenizer
    patterns = [
        getattr(getattr(getattr(tokenizer, name, None), "__self__", None), "pattern", "")
        for name in _MATCHERS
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
