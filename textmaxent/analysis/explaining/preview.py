"""Tries a template on one example with no training, to show what each of its entries yields."""

from typing import Any

from textmaxent.base.examples import Schema
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.names import list_predicates
from textmaxent.features.rules import compile_plan, named_sources
from textmaxent.features.table import TokenTable
from textmaxent.model.storage import with_taggers
from textmaxent.templates.loading import load_template


def untrained_extractor(name: str, encoder: str | None, language: str | None) -> FeatureExtractor:
    """Return an extractor whose task and columns are inferred from the template alone.

    The text is the column "text". A template that compares two texts also gets the column "other".
    """
    template = with_taggers(load_template(name)).in_language(language).with_encoder(encoder)
    needs = compile_plan(template, template.task or "tag")
    task = template.task or ("tag" if needs.order else "classify")
    named = named_sources(template)
    texts = tuple(dict.fromkeys(("text",) * needs.needs_text + named))
    if needs.comparing_entry and task == "classify" and len(texts) == 1:
        texts += ("other",)
    texts = texts or (("text",) if task == "tag" else ())
    return FeatureExtractor(
        template, Schema(task, texts, "label", needs.subjects("field"), needs.subjects("column"))
    )


def list_values(extractor: FeatureExtractor, table: TokenTable) -> list[list[dict[str, Any]]]:
    """Return a list for each event, with the template, expression and values of every rule but the bias.

    An event is the text for a classifier, and a token for a tagger. "<label N>" stands for token N's tag.
    """
    plan = extractor.plan
    tags = [f"<label {at}>" for at in range(len(table.word_ids))] if plan.task == "tag" else []
    events = []
    for fired in list_predicates(extractor, table, tags):
        rows: list[dict[str, Any]] = [
            {"template": rule.entry, "expression": plan.expression(number), "values": []}
            for number, rule in enumerate(plan.rules)
        ]
        for predicate in fired:
            rows[predicate.rule]["values"].append(predicate.value)
        events.append(rows[1:])
    return events
