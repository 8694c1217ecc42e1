"""The gold and predicted spans that a score compares.

Where gold tags are unknown, a predicted span is wrong if any known tag contradicts it, and right if it has a
known tag and none does. One that has only unknown tags is left out. Leaving out every span beside an unknown
tag would favour short spans and hide certain errors; crediting only wholly known ones would count the errors
but not the matches.

Raw text is tagged a sentence at a time, so a gold span that crosses a sentence end is never found. It counts
once, in its first sentence, where it is given an end beyond the last token.
"""

from collections.abc import Container, Sequence

from textmaxent.sequence.spans import UNKNOWN, Span, find_spans, parse_tag, touches_unknown, written_scheme

Tags = Sequence[object]
SentenceSpans = list[tuple[set[Span], set[Span]]]
"""Each sentence's gold spans and predicted spans."""


def paired_spans(
    gold: Sequence[Tags], predicted: Sequence[Tags], continued: Container[int] = (), strict: bool = False
) -> SentenceSpans:
    """`continued` has the numbers of the sentences whose first gold span began in the one before."""
    scheme = written_scheme(gold) if strict or any(UNKNOWN in tags for tags in gold) else None
    gold_rules, own_rules = (scheme, written_scheme(predicted)) if strict else (None, None)
    pairs = []
    for row, (wanted, given) in enumerate(zip(gold, predicted, strict=True)):
        found = set(find_spans(given, own_rules))
        if UNKNOWN in wanted:
            spans, found = _partly_known(wanted, _completed(wanted, given, scheme), found, gold_rules)
        else:
            spans = set(find_spans(wanted, gold_rules))
        if row in continued:
            spans = {span for span in spans if span.start > 0}
        if row + 1 in continued:
            spans = {span._replace(end=span.end + (span.end == len(wanted))) for span in spans}
        pairs.append((spans, found))
    return pairs


def span_f1(gold: Sequence[Tags], predicted: Sequence[Tags], continued: Container[int] = ()) -> float:
    sentences = paired_spans(gold, predicted, continued)
    total = sum(len(spans) + len(found) for spans, found in sentences)
    return 2 * sum(len(spans & found) for spans, found in sentences) / total if total else 0.0


def _partly_known(
    gold: Tags, completed: Tags, found: set[Span], rules: str | None
) -> tuple[set[Span], set[Span]]:
    """The gold and the predicted spans about which the known tags say something."""
    well_formed = find_spans(completed, rules)
    spans = {span for span in find_spans(completed) if span in well_formed or touches_unknown(span, gold)}
    unknown = {span for span in spans if set(gold[span.start : span.end]) == {UNKNOWN}}
    return spans - unknown, found - unknown


def _completed(gold: Tags, predicted: Tags, scheme: str | None) -> list[object]:
    """The gold tags, with the predicted one in place of each unknown one unless a neighbour rules it out."""
    tags = [given if wanted == UNKNOWN else wanted for wanted, given in zip(gold, predicted, strict=True)]
    marks_starts, marks_ends = scheme in ("IOB2", "BILOU", "BIOES"), scheme in ("IOE2", "BILOU", "BIOES")
    for at in range(1, len(tags)):
        if (gold[at - 1] == UNKNOWN) == (gold[at] == UNKNOWN):
            continue
        (before, earlier_kind), (role, kind) = parse_tag(tags[at - 1]), parse_tag(tags[at])
        if before in "BI" and role in "IL" and kind == earlier_kind:
            continue
        if marks_ends and gold[at] == UNKNOWN and before in "BI":  # The known span has not ended.
            tags[at] = _inside(earlier_kind)
        elif marks_starts and gold[at] != UNKNOWN and role in "IL":  # The known span began earlier.
            tags[at - 1] = _inside(kind)
    return tags


def _inside(kind: str) -> str:
    return f"I-{kind}" if kind else "I"
