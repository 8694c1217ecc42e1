"""spaCy's `.spacy` files, and the entities of a Doc as offsets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import reporting_faults
from textmaxent.data.formats.records import record_batches, record_source
from textmaxent.data.source import Rows, Source

UNKNOWN = "-"
"""The label of a stretch that nobody annotated."""


def open_docbin(path: Path, *, as_text: bool = False) -> Source:
    """`as_text` is for tagging, which then splits sentences and counts characters as `ents` does."""

    def records() -> Iterator[dict[str, Any]]:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

        with reporting_faults(str(path)):
            content = path.read_bytes()
        try:
            for doc in DocBin().from_bytes(content).get_docs(Vocab()):
                groups = {key: _offsets(spans) for key, spans in doc.spans.items()}
                cats = {"cats": doc.cats} if doc.cats else {}
                yield {**groups, "text": doc.text if as_text else doc, "ents": entities_of(doc), **cats}
        except Exception as error:  # spaCy passes on whatever its decoders raise.
            raise TextmaxentError(f"Cannot read {path}: it is not a whole DocBin of spaCy 3.") from error

    def read() -> Iterator[Rows]:
        return record_batches(str(path), enumerate(records(), 1), "document")

    return record_source(str(path), read, "spacy")


def entities_of(doc: Any) -> list[tuple[int, int, str]] | None:
    """None if no token of the Doc or Span has been annotated."""
    missing = [token for token in doc if not token.ent_iob]
    if len(missing) == len(doc):
        return None
    first = doc[0].idx
    unknown = [(token.idx, token.idx + len(token), UNKNOWN) for token in missing if not token.is_space]
    return [(start - first, end - first, label) for start, end, label in (*_offsets(doc.ents), *unknown)]


def _offsets(spans: Any) -> list[tuple[int, int, str]]:
    return [(span.start_char, span.end_char, span.label_) for span in spans]
