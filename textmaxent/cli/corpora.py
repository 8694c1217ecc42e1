"""The `corpora` command, which lists the corpora that have a name."""

from typing import Annotated

from typer import Argument

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.cli.terminal import print_table

_CARD_FIELDS = (
    "name",
    "description",
    "task",
    "id",
    "subset",
    "label_column",
    "template",
    "language",
    "licence",
    "citation",
)


def corpora(name: Annotated[str | None, Argument(help="Show the details of this corpus.")] = None) -> None:
    """List the corpora that can be named as DATA."""
    from textmaxent.data.locations.cards import all_cards

    cards = {card.name: card for card in all_cards()}
    if name is None:
        rows = [
            (card.name, card.task, card.id or "(shipped)", card.template, card.licence)
            for card in cards.values()
        ]
        print_table(("name", "task", "dataset", "template", "licence"), rows)
        return
    if name not in cards:
        raise TextmaxentError(f"There is no corpus {name!r}. {suggest(name, cards)}")
    card = cards[name]
    facts = [(key.replace("_", " "), getattr(card, key)) for key in _CARD_FIELDS]
    print_table(
        (), [*facts, ("text columns", ", ".join(card.text_columns)), ("splits", ", ".join(card.splits))]
    )
