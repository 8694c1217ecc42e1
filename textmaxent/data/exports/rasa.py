"""Rasa's NLU data. Each example has an intent, which is read by default, and all of its entities."""

from textmaxent.data.exports.tasks import Annotation, Answer, Spans, Task, export_source, records
from textmaxent.data.source import ReadOptions, Source


def recognises(source: Source, options: ReadOptions) -> bool:
    return source.format == "rasa"


def read(source: Source, options: ReadOptions) -> Source:
    tasks = []
    for place, record in records(source):
        answers: dict[str, Answer] = {"intent": [str(record["intent"])]} if "intent" in record else {}
        answers["entities"] = Spans(record.get("entities", []))
        tasks.append(Task(place, {"text": record.get("text")}, [Annotation(answers)]))
    return export_source(source, options, "rasa", tasks, text="text", on_request=["entities"])
