"""Writes texts and their answers for an annotation tool to import, so that people can correct them there.

The tool's export is then read by `data/exports/`. All other columns travel as the tool's metadata.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple, TextIO

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Schema
from textmaxent.data import names
from textmaxent.data.exports.label_studio import PATH_SEPARATOR
from textmaxent.data.writing.records import json_text, with_results
from textmaxent.model.model import Model
from textmaxent.model.scored_spans import finds_spans
from textmaxent.sequence.spans import UNNAMED, find_spans


class Project(NamedTuple):
    """What the annotators are asked."""

    question: str
    text_column: str
    labels: list[str]
    multi_label: bool
    has_spans: bool
    n_texts: int

    @staticmethod
    def of(schema: Schema, labels: Sequence[Any], *, multi_label: bool, has_spans: bool) -> "Project":
        if not schema.texts or (schema.task == "tag" and not has_spans):
            raise TextmaxentError(
                "An annotation tool's format needs texts with labels or spans. For other tags, use conllu; "
                "for rows with no text, use csv."
            )
        text = "text" if names.is_usual(schema.texts[0], names.TOKENS) else schema.texts[0]
        question = schema.label if schema.label.isidentifier() else "label"
        return Project(question, text, list(map(str, labels)), multi_label, has_spans, len(schema.texts))

    @staticmethod
    def of_model(model: Model) -> "Project":
        return Project.of(
            model.schema, model.labels, multi_label=model.multi_label, has_spans=finds_spans(model)
        )


class Draft(NamedTuple):
    """A text to annotate. An answer is a list of labels, or of spans with `start`, `end` and `label`."""

    text: str
    columns: Mapping[str, Any]
    suggested: list[Any] | None
    """The model's answer."""
    given: list[Any] | None = None
    """The answer that the data has."""
    score: float | None = None

    @staticmethod
    def of(
        text: Any, columns: Mapping[str, Any], suggested: Any, given: Any = None, score: float | None = None
    ) -> "Draft":
        """`text` may be tokens, and an answer a single label. The text's own column is not repeated."""
        text = " ".join(map(str, text)) if isinstance(text, list | tuple) else str(text)
        own = [name for name, cell in columns.items() if str(cell) == text]
        answers = [one if isinstance(one, list | None) else [one] for one in (suggested, given)]
        return Draft(
            text,
            {name: cell for name, cell in columns.items() if name not in own[:1]},
            answers[0],
            answers[1],
            score,
        )


def spans_in_joined(tokens: Sequence[Any], tags: Sequence[Any]) -> list[dict[str, Any]]:
    """Return the spans that the tags mark, with offsets into the tokens joined by spaces."""
    starts = list(accumulate((len(str(token)) + 1 for token in tokens), initial=0))
    return [
        {"start": starts[start], "end": starts[end] - 1, "label": kind or UNNAMED}
        for kind, start, end in find_spans([tag or "O" for tag in tags])
    ]


def _label_studio(draft: Draft, project: Project) -> dict[str, Any]:
    """The data's answer is an annotation. The model's is a prediction, which counts only once submitted."""
    control = {"from_name": project.question, "to_name": project.text_column}

    def result(answer: list[Any]) -> list[dict[str, Any]]:
        if project.has_spans:
            values = (
                {
                    "start": one["start"],
                    "end": one["end"],
                    "text": draft.text[one["start"] : one["end"]],
                    "labels": [one["label"]],
                }
                for one in answer
            )
            return [
                {"id": f"s{at}", **control, "type": "labels", "value": value}
                for at, value in enumerate(values)
            ]
        kind = "taxonomy" if any(PATH_SEPARATOR in label for label in project.labels) else "choices"
        chosen = [str(label).split(PATH_SEPARATOR) if kind == "taxonomy" else str(label) for label in answer]
        return [{**control, "type": kind, "value": {kind: chosen}}] if chosen else []

    # Label Studio's flat exports would mix a key of the data with the control or the task of that name.
    data = with_results(draft.columns, {project.text_column: draft.text, project.question: None, "id": None})
    del data[project.question], data["id"]
    score = {} if draft.score is None else {"score": draft.score}
    predictions = (
        []
        if draft.suggested is None
        else [{"model_version": "textmaxent", **score, "result": result(draft.suggested)}]
    )
    annotations = [] if draft.given is None else [{"result": result(draft.given)}]
    return {"data": data, "annotations": annotations, "predictions": predictions}


def _prodigy(draft: Draft, project: Project) -> dict[str, Any]:
    """A task for `ner.manual` or `textcat.manual`. Only the data's own answer is marked as accepted."""
    answer = _shown(draft)
    task: dict[str, Any]
    if project.has_spans:
        spans = [{key: span[key] for key in ("start", "end", "label")} for span in answer]
        task = {"spans": spans, "_view_id": "ner_manual"}
    else:
        task = {
            "options": [{"id": label, "text": label} for label in project.labels],
            "accept": list(map(str, answer)),
            "config": {"choice_style": "multiple" if project.multi_label else "single"},
            "_view_id": "choice",
        }
    score = {} if draft.score is None else {"score": draft.score}
    verdict = {} if draft.given is None else {"answer": "accept"}
    return {"text": draft.text, **task, "meta": with_results(draft.columns, score), **verdict}


def _doccano(draft: Draft, project: Project) -> dict[str, Any]:
    """doccano shows spans in a browser, which counts offsets in UTF-16."""

    def units(offset: int) -> int:
        return len(draft.text[:offset].encode("utf-16-le", "surrogatepass")) // 2

    answer = _shown(draft)
    label = [
        [units(one["start"]), units(one["end"]), one["label"]] if project.has_spans else str(one)
        for one in answer
    ]
    renamed = names.renamed_inputs(draft.columns, _RESERVED_BY_DOCCANO)
    return {"text": draft.text, "label": label} | {new: draft.columns[old] for old, new in renamed.items()}


def _shown(draft: Draft) -> list[Any]:
    return (draft.suggested or []) if draft.given is None else draft.given


_RESERVED_BY_DOCCANO = ("text", "label", "data", "Comments", "filename", "upload_name", "example_uuid")
_TASKS = {"label-studio": _label_studio, "prodigy": _prodigy, "doccano": _doccano}


@contextmanager
def draft_writer(stream: TextIO, tool: str, project: Project) -> Iterator[Callable[[Draft], None]]:
    """Yield a function that writes one draft. Label Studio needs a JSON array, the others JSON Lines."""
    if project.n_texts > 1 and tool != "label-studio":
        raise TextmaxentError(
            f"The {tool} format shows one text, and this model reads several. Use label-studio."
        )
    is_array, n_written = tool == "label-studio", 0

    def write(draft: Draft) -> None:
        nonlocal n_written
        task = json_text(_TASKS[tool](draft, project))
        stream.write(f"{',' if n_written else ''}\n{task}" if is_array else f"{task}\n")
        n_written += 1

    stream.write("[" if is_array else "")
    yield write
    stream.write("\n]\n" if is_array else "")
