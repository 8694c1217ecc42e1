from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.base.errors import listing, warn
from textmaxent.base.examples import Examples, Layout
from textmaxent.cli.inputs import one_text, token_positions, typed_examples
from textmaxent.cli.options import AsJson, EncoderName, Fields, Language, parse_fields
from textmaxent.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from textmaxent.features.extractor import FeatureExtractor


def features(
    template: Annotated[str, Argument(metavar="TEMPLATE", help="A shipped template or a path.")],
    text: Annotated[str | None, Option("--text", help="The text to try it on.")] = None,
    fields: Fields = None,
    encoder: EncoderName = None,
    language: Language = None,
    as_json: AsJson = False,
) -> None:
    """Show what each template yields for a text.

    Nothing has been trained, so every word counts as rare, and <label N> stands for token N's label.
    For a template that compares two texts, give the second with --field other=TEXT.
    """
    from textmaxent.features.names import list_predicates

    texts = one_text(text, fields, "try the template on")
    extractor = _extractor(template, encoder, language)
    plan = extractor.plan
    table = extractor.tables.table(_example(extractor, texts, fields))
    tokens = table.tokens(0, len(table.word_ids))
    tags = [f"<label {at}>" for at in range(len(tokens))] if plan.task == "tag" else []
    events = []
    for fired in list_predicates(extractor, table, tags):
        rows: list[dict[str, Any]] = [
            {"template": rule.entry, "expression": plan.expression(number), "values": []}
            for number, rule in enumerate(plan.rules)
        ]
        for predicate in fired:
            rows[predicate.rule]["values"].append(predicate.value)
        events.append(rows[1:])
    if as_json:
        print_json({"tokens": tokens, "events": events})
        return
    by_text = [" ".join(tokens[start:end]) for start, end in pairwise(table.starts.tolist())]
    for at, rows in enumerate(events):
        say(f"Token {at}: {tokens[at]}" if plan.task == "tag" else f"Tokens: {' | '.join(by_text)}")
        cells = [(row["template"], row["expression"], " | ".join(row["values"]) or None) for row in rows]
        print_table(("template", "expression", "values"), cells)
        say()


def _extractor(name: str, encoder: str | None, language: str | None) -> "FeatureExtractor":
    from textmaxent.features.extractor import FeatureExtractor
    from textmaxent.features.rules import compile_plan, named_sources
    from textmaxent.model.storage import with_taggers
    from textmaxent.templates.loading import load_template

    template = with_taggers(load_template(name)).in_language(language).with_encoder(encoder)
    needs = compile_plan(template, template.task or "tag")
    task = template.task or ("tag" if needs.order else "classify")
    named = named_sources(template)
    texts = tuple(dict.fromkeys(("text",) * needs.needs_text + named))
    if needs.comparing_entry and task == "classify" and len(texts) == 1:
        texts += ("other",)
    texts = texts or (("text",) if task == "tag" else ())
    return FeatureExtractor(
        template, Layout(task, texts, "label", needs.subjects("field"), needs.subjects("column"))
    )


def _example(extractor: "FeatureExtractor", texts: list[str] | None, fields: list[str] | None) -> Examples:
    """Columns that were not typed are left empty, so that the other templates can still be tried."""
    layout = extractor.layout
    given = parse_fields(fields, layout.inputs)
    fed = [name for name in layout.texts if name not in given][: bool(texts)]
    fed += token_positions(layout) if texts else []
    absent = [name for name in layout.inputs if name not in given and name not in fed]
    if absent:
        warn(f"Nothing was given for {listing(map(repr, absent))}. Add --field {absent[0]}=VALUE.")
    typed = typed_examples(layout, texts, [*(fields or ()), *(f"{name}=" for name in absent)])
    blanks = {
        name: [[""] * len(typed.inputs[layout.texts[0]][0])]
        for name in layout.token_columns
        if name in absent
    }
    return Examples({**typed.inputs, **blanks})
