"""Reads what only spaCy Docs have: a trained pipeline's annotations, and users' token extensions."""

import numbers
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import is_doc
from textmaxent.text.tokeniser import Tokeniser, find_tokens

Annotations = Mapping[str, Callable[[], TextmaxentError]]
"""The annotations that a Doc must have, such as "POS". Each has a function that makes the error if not."""


def annotate_tokens(
    tokeniser: Tokeniser,
    texts: Sequence[Any],
    tokens: Sequence[Sequence[str]],
    doc_tokens: Callable[[Any], list[Any]],
    annotations: Annotations,
) -> list[Any]:
    """Return a spaCy Token for each token of all the texts.

    A Doc that has all the annotations is used as it is, and `doc_tokens` picks its tokens. Any other text
    goes through the pipeline.
    """

    def missing_annotation(doc: Any) -> str | None:
        return next((annotation for annotation in annotations if not doc.has_annotation(annotation)), None)

    with tokeniser.spacy() as nlp:
        docs = [doc_tokens(text) if is_doc(text) else [] for text in texts]
        unannotated = [
            at for at, text in enumerate(texts) if not is_doc(text) or missing_annotation(text.doc)
        ]
        made = nlp.pipe(_make_doc(nlp, tokeniser, texts[at], tokens[at], docs[at]) for at in unannotated)
        for at, doc in zip(unannotated, made, strict=True):
            if annotation := missing_annotation(doc):
                raise annotations[annotation]()
            if len(doc) != len(tokens[at]):
                raise TextmaxentError(
                    "The spaCy pipeline merges or splits tokens, so it cannot annotate them."
                )
            docs[at] = doc
        return list(chain.from_iterable(docs))


def _make_doc(nlp: Any, tokeniser: Tokeniser, text: Any, tokens: Sequence[str], given: list[Any]) -> Any:
    """Make a Doc of these tokens. `given` has the Tokens of the text, if that is a Doc already."""
    from spacy.tokens import Doc

    spaces = None
    if isinstance(text, str):
        plain = tokeniser.form(tokeniser.respaced(text))
        spaces = [plain[end : end + 1].isspace() for _, end in find_tokens(plain, tokens)]
    doc = Doc(nlp.vocab, words=[tokeniser.form(token) or " " for token in tokens], spaces=spaces)
    if given and tokeniser.conventions.checks_extensions:
        copy_extensions(given, doc)
    return doc


def copy_extensions(tokens: Sequence[Any], doc: Any) -> None:
    """Give each token of `doc` the extension values that were set on the matching one of `tokens`."""
    from spacy.tokens import Token

    if not tokens[0].doc.user_data:  # spaCy stores the values there, so none has been set.
        return
    for name in filter(Token.has_extension, dir(tokens[0]._)):
        _, method, getter, _ = Token.get_extension(name)
        if method is None and getter is None:
            for old, new in zip(tokens, doc, strict=True):
                new._.set(name, old._.get(name))


def doc_level_data(doc: Any) -> dict[Any, Any]:
    """Return a Doc's `user_data` without the extension values of its tokens and spans.

    spaCy stores each extension value under the key ("._.", name, start, end), which it does not document.
    """
    stored = doc.user_data.items()
    return {key: value for key, value in stored if not isinstance(key, tuple) or key[2:] == (None, None)}


def check_extension(name: str) -> None:
    """Refuse an extension that is not registered."""
    from spacy.tokens import Token

    if not Token.has_extension(name):
        raise TextmaxentError(
            f"The template reads ext({name}), which is not registered. First call "
            f"spacy.tokens.Token.set_extension({name!r}, getter=...): on the command line, in a file that "
            "you give with --code FILE.py. Dask workers that you start yourself need --preload FILE.py."
        )


def extension_values(name: str, value: Any, *, is_checked: bool) -> list[str]:
    """Convert what an extension returned for one token into feature values.

    True gives "true", False and None give nothing, and a collection gives its items. If `is_checked`, a value
    that cannot be a binary feature, such as a real number, is refused. If not, it is converted with `str`.
    """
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
            raise _bad_value(name, "an array of truth values", value, "Return the positions of the true ones")
        return extension_values(name, _to_python(value), is_checked=True)
    items = [_to_python(item) for item in value if item is not None] if _is_collection(value) else [value]
    for item in items:
        _check_value(name, item)
    return sorted(map(str, items))


def _to_python(value: Any) -> Any:
    """Convert a NumPy or PyTorch value to plain Python."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_collection(value: Any) -> bool:
    # A spaCy Span or morphology can be iterated, but counts as one value: its text.
    is_text = isinstance(value, str | bytes) or hasattr(value, "vocab")
    return isinstance(value, Iterable) and not is_text and not isinstance(value, Mapping)


def _check_value(name: str, item: Any) -> None:
    if isinstance(item, str | numbers.Integral):
        return
    if isinstance(item, numbers.Number):
        fix = "Features are binary, so return the number's bucket, such as int(10 * x) or x > 0.5"
        raise _bad_value(name, "a real number", item, fix)
    if isinstance(item, Mapping):
        raise _bad_value(name, "a mapping", item, "Return a list of strings, such as ['case=upper']")
    kind: Any = type(item)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        raise _bad_value(name, "an object that has no text", item, "Return a string or a whole number")
    for part in item if _is_collection(item) else ():
        if part is not None:
            _check_value(name, _to_python(part))


def _bad_value(name: str, kind: str, value: Any, fix: str) -> TextmaxentError:
    return TextmaxentError(
        f"ext({name}) gave {kind}, {reprlib.repr(value)}, which cannot be a feature. {fix}."
    )
