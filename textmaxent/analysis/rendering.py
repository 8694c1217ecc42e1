"""HTML from the templates in pages/. Every value is escaped."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from textmaxent.analysis.summary import cell_text


def render(name: str, **values: Any) -> str:
    # A lone surrogate in a label could not be written to a file or sent to a notebook.
    return _environment().get_template(name).render(values).encode(errors="backslashreplace").decode()


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("textmaxent.analysis", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(with_shares=with_shares, cell=cell_text)
    return environment


def with_shares(tokens: Sequence[Any]) -> list[tuple[Any, float]]:
    """Each token of an explanation with how strongly to highlight it, from −1 to 1."""
    strongest = max((abs(token.lead) for token in tokens), default=0) or 1
    return [(token, token.lead / strongest) for token in tokens]
