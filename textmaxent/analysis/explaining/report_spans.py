"""Prepares the report's span errors. Each shows its sentence with the gold spans, then with the predicted."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from textmaxent.analysis.metrics.predictions import Evaluated, predicted_spans
from textmaxent.analysis.metrics.scores import SPAN_ERRORS, SpanError, span_errors
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.sequence.spans import UNNAMED, Span

_MAX_ERRORS_PER_KIND = 100
_CONTEXT_TOKENS = 12


class Stretch(NamedTuple):
    """A span, or the text between two spans."""

    text: str
    label: str | None = None
    """None between spans."""
    probability: float | None = None
    is_at_fault: bool = False


class ShownError(NamedTuple):
    place: str
    gold: list[Stretch]
    predicted: list[Stretch]


def shown_span_errors(evaluated: Evaluated, sentences: SentenceSpans) -> dict[str, list[ShownError]]:
    """Return the most confident errors of each kind."""
    predictions = evaluated.predictions
    bounds, confidence = predictions.bounds.tolist(), predictions.confidence
    placed = [(row, span) for row, (_, found) in enumerate(sentences) for span in sorted(found)]
    probabilities = dict(zip(placed, predicted_spans(predictions, sentences)[1].tolist(), strict=True))

    def error_confidence(row: int, error: SpanError) -> float:
        if error.predicted:
            return max(probabilities[row, span] for span in error.predicted)
        return float(confidence[bounds[row] + error.gold[0].start : bounds[row] + error.gold[0].end].min())

    def shown(row: int, error: SpanError) -> ShownError:
        tokens = evaluated.tokens(row)
        (gold, predicted), own = sentences[row], error.gold + error.predicted
        start = max(min(span.start for span in own) - _CONTEXT_TOKENS, 0)
        window = range(start, min(max(span.end for span in own) + _CONTEXT_TOKENS, len(tokens)))
        with_probabilities = {span: probabilities[row, span] for span in predicted}
        return ShownError(
            evaluated.where(row, min(span.start for span in own)),
            _stretches(tokens, window, dict.fromkeys(gold), set(error.gold)),
            _stretches(tokens, window, with_probabilities, set(error.predicted)),
        )

    errors = [(row, error) for row, spans in enumerate(sentences) for error in span_errors(*spans)]
    errors.sort(key=lambda found: -error_confidence(*found))
    by_name = {name: [found for found in errors if found[1].name == name] for name in SPAN_ERRORS}
    return {
        name: [shown(*found) for found in ranked[:_MAX_ERRORS_PER_KIND]] for name, ranked in by_name.items()
    }


def _stretches(
    tokens: Sequence[str], window: range, spans: Mapping[Span, float | None], at_fault: Set[Span]
) -> list[Stretch]:
    """Cut the tokens of the window into stretches. The window grows to hold any span that it would cut."""
    seen = [span for span in spans if span.end > window.start and span.start < window.stop]
    seen.sort(key=lambda span: span.start)
    done = min([window.start, *(span.start for span in seen[:1])])
    stretches = [Stretch("…")] * (done > 0)
    for span in seen:
        text = " ".join(tokens[span.start : span.end])
        stretches.append(Stretch(" ".join(tokens[done : span.start])))
        stretches.append(Stretch(text, span.kind or UNNAMED, spans[span], span in at_fault))
        done = span.end
    stretches.append(Stretch(" ".join(tokens[done : window.stop])))
    stretches += [Stretch("…")] * (max(done, window.stop) < len(tokens))
    return [stretch for stretch in stretches if stretch.text or stretch.label]
