"""The `features` command, which shows what a template's entries do on some data or on one text."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.analysis.summary import shortened
from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.cli.inputs import token_positions, typed_examples
from textmaxent.cli.options import AsJson, DataOptions, EncoderName, Fields, Language, parse_fields
from textmaxent.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from textmaxent.features.extractor import FeatureExtractor

_MAX_LABELS = 4


def features(
    template: Annotated[str, Argument(metavar="TEMPLATE", help="A shipped template or a path.")],
    reading: DataOptions,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="The data to try it on.")] = None,
    text: Annotated[str | None, Option("--text", help="One text, in place of DATA.")] = None,
    fields: Fields = None,
    encoder: EncoderName = None,
    language: Language = None,
    as_json: AsJson = False,
) -> None:
    """Show how often each entry of a template fires on DATA and where, or what it yields for one text.

    With --text nothing has been counted, so every word is rare, and <label N> stands for token N's label.
    For a template that compares two texts, give the second with --field other=TEXT.
    """
    if (data is None) == (text is None and not fields):
        raise TextmaxentError("Give either DATA or --text, to try the template on.")
    if data is None:
        if reading != DataOptions():
            raise TextmaxentError("The options for reading DATA have no effect on --text. Leave them out.")
        _show_text(template, None if text is None else [text], fields, encoder, language, as_json)
        return
    from textmaxent.analysis.explaining.firing import describe_features
    from textmaxent.training.preparing import ModelSpec, open_training_data

    given, spec = reading.input(data, "train"), ModelSpec(template, encoder, language)
    extractor, reader = open_training_data(given, spec, labelled="if found")
    found = describe_features(extractor, reader.read_all())
    if as_json:
        print_json(found)
    else:
        _print_entries(found)


def _print_entries(found: Mapping[str, Any]) -> None:
    def commonest(labels: Mapping[str, int], limit: int) -> str:
        total = sum(labels.values())
        return ", ".join(f"{label} {count / total:.0%}" for label, count in list(labels.items())[:limit])

    unit = "sentences" if found["task"] == "tag" else "texts"
    say(
        f"{found['examples']:,} {unit}{': ' * bool(found['labels'])}{commonest(found['labels'], _MAX_LABELS)}"
    )
    for entry in found["entries"]:
        say()
        say(f"{entry['template']}: {entry['expression']}")
        share = f"{entry['texts']:,} {unit} ({entry['share']:.1%})"
        share += f", at {entry['token_share']:.1%} of the tokens" if "token_share" in entry else ""
        rows = [
            ("fires in", share if entry["texts"] else "none"),
            ("labels", commonest(entry["labels"], _MAX_LABELS)),
        ]
        if entry["predicates"] > 1:
            rows.append(("predicates", f"{entry['predicates']:,}, of which the commonest are"))
            rows += [
                ("", f"{one['value']!r} ({one['count']:,}) {commonest(one['labels'], 2)}")
                for one in entry["values"]
            ]
        rows += [
            (
                "" if at else "examples",
                "".join(f"{label}: " for label in one["labels"]) + shortened(one["text"]),
            )
            for at, one in enumerate(entry["examples"])
        ]
        rows.append(("likely reason" if not entry["texts"] else "but", entry["reason"]))
        print_table((), [(f"  {name}", cell) for name, cell in rows if cell])


def _show_text(
    template: str,
    texts: list[str] | None,
    fields: list[str] | None,
    encoder: str | None,
    language: str | None,
    as_json: bool,
) -> None:
    from textmaxent.analysis.explaining.preview import list_values, untrained_extractor

    extractor = untrained_extractor(template, encoder, language)
    table = extractor.table_maker.table(_example(extractor, texts, fields))
    tokens = table.tokens(0, len(table.word_ids))
    events = list_values(extractor, table)
    if as_json:
        print_json({"tokens": tokens, "events": events})
        return
    by_text = [" ".join(tokens[start:end]) for start, end in pairwise(table.starts.tolist())]
    for at, rows in enumerate(events):
        say(f"Token {at}: {tokens[at]}" if extractor.plan.task == "tag" else f"Tokens: {' | '.join(by_text)}")
        cells = [(row["template"], row["expression"], " | ".join(row["values"]) or None) for row in rows]
        print_table(("template", "expression", "values"), cells)
        say()


def _example(extractor: "FeatureExtractor", texts: list[str] | None, fields: list[str] | None) -> Examples:
    """Return the example that was typed. Missing columns are left empty, so the other entries still work."""
    schema = extractor.schema
    given = parse_fields(fields, schema.inputs)
    from_text = [name for name in schema.texts if name not in given][: bool(texts)]
    from_text += token_positions(schema) if texts else []
    absent = [name for name in schema.inputs if name not in given and name not in from_text]
    if absent:
        warn(f"Nothing was given for {listing(map(repr, absent))}. Add --field {absent[0]}=VALUE.")
    typed = typed_examples(schema, texts, [*(fields or ()), *(f"{name}=" for name in absent)])
    blanks = {
        name: [[""] * len(typed.inputs[schema.texts[0]][0])]
        for name in schema.token_columns
        if name in absent
    }
    return Examples({**typed.inputs, **blanks})
