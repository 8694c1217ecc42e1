"""The `explain` command, which shows the weights behind one decision."""

import sys
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.inputs import one_text, typed_examples
from textmaxent.cli.options import AsJson, Beam, EncoderPlace, Fields, ModelPath
from textmaxent.cli.terminal import console, print_json, print_table, say, visible

if TYPE_CHECKING:
    from textmaxent.analysis.explaining.explanation import Explanation

_MAX_WORDS_PER_SIDE = 5
_MAX_WORDS_PER_ROW = 4
# These are shares of the largest effect that any token has on the decision.
_MIN_COLOURED, _MIN_BOLD = 0.15, 0.5


def explain(
    model_path: ModelPath,
    text: Annotated[str | None, Option("--text", help="The text whose label or tags to explain.")] = None,
    fields: Fields = None,
    token: Annotated[
        int | None, Option(metavar="N", help="Tagging: the token, counted from 0. Default: the least sure.")
    ] = None,
    label: Annotated[str | None, Option(help="Explain this label, in place of the model's answer.")] = None,
    against: Annotated[
        str | None, Option(metavar="LABEL", help="Compare it with this label, in place of the runner-up.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="How many contributions to list. Default: 10.")
    ] = None,
    beam: Beam = None,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Show one decision as the exact sum of its features' weights."""
    from textmaxent.analysis.explaining import explanation
    from textmaxent.model.storage import load_model

    texts = one_text(text, fields, "explain")
    if as_json and top is not None:
        raise TextmaxentError(
            "--json lists every contribution, so that they sum to the score. Leave out --top."
        )
    model = load_model(model_path, encoder)
    example = typed_examples(model.schema, texts, fields)
    found = explanation.explain(model, example, token=token, label=label, against=against, beam=beam)
    if as_json:
        print_json(found.to_dict())
        return
    _print_text(found)
    print_table((), _summary_rows(found))
    say()
    _print_contributions(found, top or 10)


def _print_text(found: "Explanation") -> None:
    """Print the text, with tokens that support the label in blue and those against it in red."""
    from rich.text import Text

    from textmaxent.analysis.explaining.rendering import with_shares

    shaded = list(enumerate(with_shares(found.tokens)))
    has_several = len({token.column for token in found.tokens}) > 1
    for column, group in groupby(shaded, key=lambda item: item[1][0].column):
        words = [Text(f"{visible(column)}:")] if has_several else []
        for at, (token, share) in group:
            shown = visible(token.text if token.tag is None else f"{token.text}/{token.tag}")
            colour = "bright_blue" if share > 0 else "red"
            style = (
                "" if abs(share) < _MIN_COLOURED else colour if abs(share) < _MIN_BOLD else f"bold {colour}"
            )
            words.append(Text(f"[{shown}]" if at == found.token else shown, style))
        screen = console()
        with screen.capture() as captured:
            screen.print(Text(" ").join(words), soft_wrap=True)
        sys.stdout.write(captured.get())
    if shaded:
        say()


def _summary_rows(found: "Explanation") -> list[tuple[str, Any]]:
    rows: list[tuple[str, Any]] = []
    if found.token is not None:
        rows.append(("token", f"{found.token}: {found.tokens[found.token].text}"))
    if found.history:
        rows.append(("after", " ".join(map(str, found.history))))
    overall = "" if found.marginal is None else f" ({found.marginal:.4f} over all sequences)"
    rows.append(("label", f"{found.label}, probability {found.probability:.4f}{overall}"))
    if found.threshold is not None:
        verdict = "given" if found.probability >= found.threshold else "not given"
        rows.append(("threshold", f"{found.threshold:.4f}, so it is {verdict}"))
    if found.runner_up is not None:
        rows.append(("against", f"{found.runner_up.label}, probability {found.runner_up.probability:.4f}"))
    ranked = sorted(found.tokens, key=lambda token: -abs(token.lead))
    for name, sign in (("words for", 1), ("words against", -1)):
        words = [f"{token.text} {token.lead:+.2f}" for token in ranked if sign * token.lead >= 0.005]
        if words:
            rows.append((name, ", ".join(words[:_MAX_WORDS_PER_SIDE])))
    return rows


def _print_contributions(found: "Explanation", top: int) -> None:
    rival, rest = found.runner_up, found.contributions[top:]

    def row(names: tuple[str, ...], own: float, other: float) -> tuple[Any, ...]:
        return (
            (*names, float(own)) if rival is None else (*names, float(own), float(other), float(own - other))
        )

    rows = [
        row(
            (part.template, part.expression, part.value, _first_words(part.words)),
            part.weight,
            part.runner_up_weight,
        )
        for part in found.contributions[:top]
    ]
    if rest:
        sums = sum(part.weight for part in rest), sum(part.runner_up_weight for part in rest)
        rows.append(row((f"{len(rest):,} more", "", "", ""), *sums))
    rows.append(row(("score", "", "", ""), found.score, rival.score if rival else 0))
    sides = [str(found.label)] if rival is None else [str(found.label), str(rival.label), "lead"]
    print_table(("template", "expression", "value", "words", *sides), rows)


def _first_words(words: tuple[str, ...]) -> str:
    distinct = list(dict.fromkeys(words))
    return " ".join(distinct[:_MAX_WORDS_PER_ROW]) + " …" * (len(distinct) > _MAX_WORDS_PER_ROW)
