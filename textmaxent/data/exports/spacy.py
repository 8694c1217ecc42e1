"""spaCy's training data: a DocBin, or pairs of a text and its annotations.

`ents` or `entities` lists all of a text's entities, and a text without it is unanswered. `cats` has a yes or
a no for each of its keys, and a label that it lacks is unknown. Each group of `spans` is a question too.
"""

from collections.abc import Mapping

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data import values
from textmaxent.data.exports.tasks import Annotation, Answer, Spans, Task, export_source, records
from textmaxent.data.source import ReadOptions, Source

_ENTITIES = ("ents", "entities")


def recognises(source: Source, options: ReadOptions) -> bool:
    return source.format == "spacy"


def read(source: Source, options: ReadOptions) -> Source:
    tasks, groups = [], set[str]()
    for place, record in records(source):
        spans = dict(record["spans"]) if isinstance(record.get("spans"), Mapping) else {}
        groups |= spans.keys()
        spans |= {name: record[name] for name in _ENTITIES if name in record}
        answers: dict[str, Answer] = {name: Spans(items) for name, items in spans.items()}
        if isinstance(cats := record.get("cats"), Mapping) and cats:
            scores = values.convert_cells(cats.values(), values.score, lambda _: f"{place.where()}: cats")  # noqa: B023
            known = zip(cats, scores, strict=True)
            answers["cats"] = {
                label: score >= values.MIN_SCORE for label, score in known if score is not None
            }
        if record.keys() - {"text", "cats", "spans", *_ENTITIES} and not answers and options.reads_labels:
            raise TextmaxentError(
                f"{place.where()} has the annotations {listing(record.keys() - {'text'}, 5)}. Only "
                "`entities`, "
                '`spans` and `cats` are read, as in {"cats": {"POSITIVE": 1}}.'
            )
        tasks.append(Task(place, {"text": record.get("text")}, [Annotation(answers)]))
    return export_source(source, options, "spacy", tasks, text="text", on_request=groups)
