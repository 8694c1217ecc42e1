"""A sentence's wrong spans, sorted by what is wrong with them.

Each gold span that was not found is one error, and so is each predicted span that overlaps no gold one.
"""

from collections.abc import Iterator, Set
from typing import NamedTuple

from textmaxent.sequence.spans import Span

SPAN_ERRORS = ("missed", "spurious", "wrong_boundary", "wrong_type")


class SpanError(NamedTuple):
    name: str
    gold: list[Span]
    predicted: list[Span]


def span_errors(gold: Set[Span], predicted: Set[Span]) -> Iterator[SpanError]:
    wrong = sorted(predicted - gold, key=lambda span: span.start)
    owners = {at: span for span in wrong for at in range(span.start, span.end)}
    overlapping: set[Span] = set()
    for span in sorted(gold - predicted, key=lambda span: span.start):
        rivals = list(dict.fromkeys(owners[at] for at in range(span.start, span.end) if at in owners))
        overlapping.update(rivals)
        if not rivals:
            yield SpanError("missed", [span], [])
        else:
            yield SpanError("wrong_type" if rivals[0][1:] == span[1:] else "wrong_boundary", [span], rivals)
    yield from (SpanError("spurious", [], [span]) for span in wrong if span not in overlapping)
