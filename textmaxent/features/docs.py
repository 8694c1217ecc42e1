"""Texts as spaCy Docs, for a trained pipeline's annotations and for users' token extensions."""

import numbers
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import is_doc
from textmaxent.text.tokeniser import Tokeniser, find_tokens


def annotated_tokens(
    tokeniser: Tokeniser,
    texts: Sequence[Any],
    tokens: Sequence[Sequence[str]],
    read: Callable[[Any], list[Any]],
    needs: Mapping[str, Callable[[], TextmaxentError]],
) -> list[Any]:
    """The spaCy tokens of all the texts. `needs` has each annotation, with the error for its absence.

    A given Doc is used as it is when it holds them all, and `read` then picks its tokens.
    """

    def lacking(doc: Any) -> str | None:
        return next((annotation for annotation in needs if not doc.has_annotation(annotation)), None)

    with tokeniser.spacy() as nlp:
        docs = [read(text) if is_doc(text) else [] for text in texts]
        fresh = [at for at, text in enumerate(texts) if not is_doc(text) or lacking(text.doc)]
        made = nlp.pipe(_make_doc(nlp, tokeniser, texts[at], tokens[at], docs[at]) for at in fresh)
        for at, doc in zip(fresh, made, strict=True):
            if annotation := lacking(doc):
                raise needs[annotation]()
            if len(doc) != len(tokens[at]):
                raise TextmaxentError(
                    "The spaCy pipeline merges or splits tokens, so it cannot annotate them."
                )
            docs[at] = doc
        return list(chain.from_iterable(docs))


def _make_doc(nlp: Any, tokeniser: Tokeniser, text: Any, tokens: Sequence[str], given: list[Any]) -> Any:
    from spacy.tokens import Doc

    spaces = None
    if isinstance(text, str):
        plain = tokeniser.form(tokeniser.respaced(text))
        spaces = [plain[end : end + 1].isspace() for _, end in find_tokens(plain, tokens)]
    doc = Doc(nlp.vocab, words=[tokeniser.form(token) or " " for token in tokens], spaces=spaces)
    if given and tokeniser.folds:
        copy_extensions(given, doc)
    return doc


def copy_extensions(tokens: Sequence[Any], doc: Any) -> None:
    """Give each token of `doc` the extension values that were set on the matching one of `tokens`."""
    from spacy.tokens.underscore import Underscore

    stored = tokens[0].doc.user_data
    for name in Underscore.token_extensions if stored else ():
        for old, new in zip(tokens, doc, strict=True):
            if (key := ("._.", name, old.idx, None)) in stored:
                doc.user_data["._.", name, new.idx, None] = stored[key]


def check_extension(name: str) -> None:
    from spacy.tokens import Token

    if not Token.has_extension(name):
        raise TextmaxentError(
            f"The template reads ext({name}), which is not registered. First call "
            f"spacy.tokens.Token.set_extension({name!r}, getter=...): on the command line, in a file that "
            "you give with --code FILE.py. Dask workers that you start yourself need --preload FILE.py."
        )


def extension_values(name: str, value: Any, *, is_checked: bool) -> list[str]:
    """Unchecked, as in a model of format 1, anything but a list stands for the text that it prints as."""
    if type(value) is str:
        return [value]
    if value is None or isinstance(value, bool | np.bool_):
        return ["true"] if value else []
    if callable(value):
        raise TextmaxentError(f"Register the extension {name!r} with getter=, not method=.")
    if not is_checked:
        return sorted(map(str, value)) if isinstance(value, list | tuple | set | frozenset) else [str(value)]
    if hasattr(value, "tolist"):
        if getattr(value, "dtype", None) == np.bool_ and value.ndim:
            raise _refusal(name, "an array of truth values", value, "Return the positions of the true ones")
        return extension_values(name, _plain(value), is_checked=True)
    items = [_plain(item) for item in value if item is not None] if _is_collection(value) else [value]
    for item in items:
        _check(name, item)
    return sorted(map(str, items))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_collection(value: Any) -> bool:
    # A spaCy Span or morphology prints as its text.
    is_text = isinstance(value, str | bytes) or hasattr(value, "vocab")
    return isinstance(value, Iterable) and not is_text and not isinstance(value, Mapping)


def _check(name: str, item: Any) -> None:
    if isinstance(item, str | numbers.Integral):
        return
    if isinstance(item, numbers.Number):
        fix = "Features are binary, so return the number's bucket, such as int(10 * x) or x > 0.5"
        raise _refusal(name, "a real number", item, fix)
    if isinstance(item, Mapping):
        raise _refusal(name, "a mapping", item, "Return a list of strings, such as ['case=upper']")
    kind: Any = type(item)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        raise _refusal(name, "an object that has no text", item, "Return a string or a whole number")
    for part in item if _is_collection(item) else ():
        if part is not None:
            _check(name, _plain(part))


def _refusal(name: str, kind: str, value: Any, fix: str) -> TextmaxentError:
    return TextmaxentError(
        f"ext({name}) gave {kind}, {reprlib.repr(value)}, which cannot be a feature. {fix}."
    )
