"""Attributes that need a spaCy Doc: a trained pipeline's, and users' token extensions."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.typography import fold
from textmaxent.templates.attributes import PIPELINE_ATTRIBUTES, Attribute
from textmaxent.templates.plan import Plan
from textmaxent.text.extensions import extension_values
from textmaxent.text.tokeniser import Tokeniser, find_tokens
from textmaxent.text.words import Column


def is_doc(text: Any) -> bool:
    """A spaCy Doc or Span."""
    return hasattr(text, "has_annotation") or hasattr(text, "as_doc")


def needs_doc(attribute: Attribute) -> bool:
    return attribute.name in PIPELINE_ATTRIBUTES or attribute.name == "ext"


def doc_columns(
    plan: Plan,
    tokeniser: Tokeniser,
    texts: Sequence[Any],
    tokens: Sequence[Sequence[str]],
    read: Callable[[Any], list[Any]],
) -> dict[Attribute, Column]:
    """A given Doc is used as it is when it holds what the template reads. `read` picks its tokens."""
    attributes = list(filter(needs_doc, plan.attributes))
    names = [attribute.name for attribute in attributes if attribute.name != "ext"]
    _check_extensions(plan)
    with tokeniser.spacy() as nlp:
        docs = [read(text) if is_doc(text) else [] for text in texts]
        fresh = [at for at, text in enumerate(texts) if not is_doc(text) or _lacking(text.doc, names)]
        made = nlp.pipe(_make_doc(nlp, tokeniser, texts[at], tokens[at], docs[at]) for at in fresh)
        for at, doc in zip(fresh, made, strict=True):
            if name := _lacking(doc, names):
                raise _unavailable(plan, name)
            if len(doc) != len(tokens[at]):
                raise TextmaxentError(
                    "The spaCy pipeline merges or splits tokens, so it cannot annotate them."
                )
            docs[at] = doc
        kept = list(chain.from_iterable(docs))
        return {
            attribute: Column.several([_values(token, attribute, tokeniser.folds) for token in kept])
            for attribute in attributes
        }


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


def _lacking(doc: Any, names: list[str]) -> str | None:
    # A text with no entity has no entity type, though the recogniser has run.
    missing = (
        name for name in names if not doc.has_annotation("ENT_IOB" if name == "ent_type" else name.upper())
    )
    return next(missing, None)


def _unavailable(plan: Plan, name: str) -> TextmaxentError:
    entry = next(
        r.entry for r in plan.rules for atom in r.atoms + r.conditions if atom.attribute.name == name
    )
    if plan.template.pipeline is None:
        fix = "Add 'pipeline: en_core_web_sm' or another trained spaCy pipeline to the template"
    else:
        fix = f"The pipeline {plan.template.pipeline!r} has no component that does"
    fix += f"; for a column of the data, write column({name})"
    message = f"{entry!r} reads {name}, which nothing here provides. {fix}."
    return plan.template.fault(("features", entry), message)


def _check_extensions(plan: Plan) -> None:
    from spacy.tokens import Token

    for name in plan.subjects("ext"):
        if not Token.has_extension(name):
            raise TextmaxentError(
                f"The template reads ext({name}), which is not registered. In Python, first call "
                f"spacy.tokens.Token.set_extension({name!r}, getter=...), on any Dask workers too."
            )


def _values(token: Any, attribute: Attribute, folds: bool) -> list[str]:
    if attribute.name == "morph":
        return list(token.morph)
    if attribute.name == "ext":
        values = extension_values(attribute.subject, token._.get(attribute.subject), is_checked=folds)
    else:
        value = getattr(token, attribute.name + "_")
        values = [value] if value or attribute.name != "ent_type" else []
    return list(map(fold, values)) if folds else values
