"""spaCy's `.spacy` files. Each Doc becomes a record with `text`, `ents`, `cats` and `spans`."""

from collections.abc import Iterator
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import DataFile, translate_read_errors
from textmaxent.data.formats.records import record_batches, record_source
from textmaxent.data.offsets import entities_of, span_offsets
from textmaxent.data.source import ReadOptions, Rows, Source


def open_docbin(file: DataFile, options: ReadOptions) -> Source:
    path = file.disk_path("spacy")
    # `tag` gets the raw text, so that the offsets which it writes count characters as `ents` does.
    as_text = options.schema is not None and options.schema.task == "tag" and not options.labelled

    def records() -> Iterator[dict[str, Any]]:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

        with translate_read_errors(str(path)):
            content = path.read_bytes()
        try:
            for doc in DocBin().from_bytes(content).get_docs(Vocab()):
                groups = {key: span_offsets(spans) for key, spans in doc.spans.items()}
                yield {
                    "text": doc.text if as_text else doc,
                    "ents": entities_of(doc),
                    "cats": doc.cats,
                    "spans": groups,
                }
        except Exception as error:  # spaCy passes on whatever its decoders raise.
            raise TextmaxentError(f"Cannot read {path}: it is not a whole DocBin of spaCy 3.") from error

    def read() -> Iterator[Rows]:
        return record_batches(str(path), enumerate(records(), 1), "document")

    return record_source(str(path), read, "spacy")
