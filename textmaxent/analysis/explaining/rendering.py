"""Renders HTML from the Jinja templates in pages/. Every value is escaped."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol, TypeVar

from textmaxent.analysis.summary import cell_text

if TYPE_CHECKING:
    from jinja2 import Environment


class _HasLead(Protocol):
    @property
    def lead(self) -> float: ...


_Token = TypeVar("_Token", bound=_HasLead)


def render(name: str, **values: object) -> str:
    # Escape lone surrogates, which could not be written to a file or sent to a notebook.
    return _environment().get_template(name).render(values).encode(errors="backslashreplace").decode()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("textmaxent.analysis.explaining", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(with_shares=with_shares, cell=cell_text)
    return environment


def with_shares(tokens: Sequence[_Token]) -> list[tuple[_Token, float]]:
    """Pair each token of an explanation with how strongly to highlight it, from −1 to 1."""
    strongest = max((abs(token.lead) for token in tokens), default=0) or 1
    return [(token, token.lead / strongest) for token in tokens]
