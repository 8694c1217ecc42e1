"""Chooses the columns to train on. The first rule that gives an answer wins.

In an annotation tool's export, the labels are the answers. In other data they are in
1. the columns that --label-column names;
2. the columns that the template names, if the data has them;
3. for a tagger, the column of tags that the template is made for, such as `ner_tags` for `ner`;
4. the column of spans;
5. the column that the format or the corpus card states;
6. the column with a usual name (`names.LABELS`, or `names.TAGS` for a tagger);
7. a dataset's only `ClassLabel`, the usual label of a pair of texts, or the only column beside the tokens.

The texts are in
1. the columns that --text-column names;
2. the columns that the format or the corpus card states;
3. for a template that compares two texts, the columns named as a pair, or the only two that hold text;
4. the column with a usual name (`names.TEXTS`, or `names.TOKENS` for a tagger);
5. for a tagger, the first column that has a value for each token.

If no rule gives an answer, or one gives two, the data is refused with the flags for each reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.examples import Schema, Task
from textmaxent.data import names
from textmaxent.data.refusals import either, refusal
from textmaxent.data.schema.columns import (
    Taken,
    exact_column,
    find_column,
    option_column,
    option_columns,
    require_column,
    require_token_column,
)
from textmaxent.data.schema.hints import unclear_labels_error, unclear_texts_error
from textmaxent.data.schema.pairs import PAIR_LABELS, find_pair, named_pair
from textmaxent.data.schema.predictions import refuse_predictions
from textmaxent.data.schema.tag_columns import column_of_type, refuse_rival_tags
from textmaxent.data.source import ColumnChoice, Source
from textmaxent.data.tagsets import TagType


@dataclass(frozen=True)
class TemplateNeeds:
    """What a feature template reads, and what it is made to learn."""

    text: bool = True
    """Whether some feature reads the default text, and not a column that it names."""
    sources: tuple[str, ...] = ()
    """The text columns that features name with `source`."""
    fields: tuple[str, ...] = ()
    """The columns read by `field(NAME)`."""
    token_columns: tuple[str, ...] = ()
    """The columns read by `column(NAME)`."""
    label: str | None = None
    """The template's `label_column`."""
    kind: TagType | None = None
    """The type of tags that the template is made for."""
    inherits_kind: bool = False
    """Whether `kind` comes from a template that this one extends. It may have been adapted to other tags."""
    pair: bool = False
    """Whether the template compares two texts."""


def infer_schema(
    source: Source, task: Task, chosen: ColumnChoice, needs: TemplateNeeds, *, labelled: bool = True
) -> Schema:
    """The schema for training on `source`. `bind_columns` checks that the data has all that it names."""
    weight = option_column(source, chosen.weight, flag("weight-column")) if chosen.weight else None
    texts = option_columns(source, chosen.texts, flag("text-column"))
    sources = {require_column(source, name, "the template's `source`"): name for name in needs.sources}
    if texts and task == "classify" and not needs.text and not set(texts) <= set(sources):
        raise TextmaxentError(
            f"{flag('text-column')} has no effect: each feature of the template names its own column. Leave "
            "it out."
        )
    labels = _infer_labels(source, task, chosen, needs, [*texts, *sources, weight]) if labelled else ()
    if not texts and (needs.text or task == "tag"):
        texts = _infer_texts(source, task, needs, [*labels, weight])
    if task == "tag" and len(texts) > 1:
        raise TextmaxentError(f"A tagger reads one column of tokens, not {len(texts)} ({listing(texts)}).")
    return Schema(
        task,
        texts=tuple(dict.fromkeys([*(sources.get(text, text) for text in texts), *needs.sources])),
        label=",".join(labels) or "label",
        fields=needs.fields,
        token_columns=needs.token_columns,
        header=(source.token_columns or source.columns) if task == "tag" else source.columns,
        label_separator=chosen.label_separator,
        label_parts=labels if task == "tag" and len(labels) > 1 else (),
    )


def _infer_labels(
    source: Source, task: Task, chosen: ColumnChoice, needs: TemplateNeeds, taken: Taken
) -> tuple[str, ...]:
    if chosen.label:
        return named_labels(source, task, chosen.label)
    if source.answers is not None:
        return (exported_label(source, task),)
    refuse_predictions(source, None, taken)
    if needs.label:
        found = [find_column(source, name) for name in names.split_names(needs.label, source.columns)]
        if all(column and column not in taken for column in found):
            return named_labels(source, task, ",".join(map(str, found)))
    if task == "tag" and not source.span_columns:
        return (_infer_tags(source, needs, taken),)
    return (default_label(source, task, taken),)


def _infer_texts(source: Source, task: Task, needs: TemplateNeeds, taken: Taken) -> list[str]:
    if needs.pair and task == "classify" and not source.text_columns:
        return find_pair(source, [*taken, *(exact_column(source, field) for field in needs.fields)])
    return default_texts(source, task, taken)


def _infer_tags(source: Source, needs: TemplateNeeds, taken: Taken) -> str:
    """The column of the type that the template is made for, or else the default one."""
    inputs = [*taken, *(require_token_column(source, name) for name in needs.token_columns)]
    suited = column_of_type(source, needs.kind, inputs) if needs.kind else None
    label = suited if suited and not needs.inherits_kind else default_label(source, "tag", taken)
    if suited and suited != label:
        raise refusal(
            source,
            f"The template extends one that suits {source.describe_column(suited)} of {source.name}, but "
            f"the usual column of tags is {source.describe_column(label)}. "
            f"Give {either(flag('label-column', column) for column in (suited, label))}",
        )
    refuse_rival_tags(source, label, inputs, suits_template=suited is not None)
    return label


def named_labels(source: Source, task: Task, given: str) -> tuple[str, ...]:
    """The columns that the user or the template names in `given`, with commas between them."""
    asked = names.split_names(given, source.columns)
    if task == "classify":
        refuse_tags_for_classifier(source, asked)
        return tuple(dict.fromkeys(option_columns(source, asked, flag("label-column"))))
    found = (find_column(source, name) or option_column(source, name, flag("label-column")) for name in asked)
    return tuple(dict.fromkeys(found))


def exported_label(source: Source, task: Task) -> str:
    """The column of answers in an annotation tool's export."""
    if not source.answers:
        raise refusal(source, f"{source.name} has no labels: none of its texts has been annotated.")
    if task == "classify":
        refuse_tags_for_classifier(source)
    if len(source.answers) > 1:
        raise unclear_labels_error(source, "labels", source.answers, ())
    if task == "tag" and not source.span_columns:
        raise TextmaxentError(f"{source.name} holds whole texts with a label each, but a tagger needs spans.")
    return source.answers[0]


def default_label(source: Source, task: Task, taken: Taken, trained_on: str = "") -> str:
    """Rules 4 to 7 for labels. `trained_on` is a model's label column, if the data is for a model."""
    if task == "classify":
        refuse_tags_for_classifier(source)
    if spans := source.span_columns:
        found = names.matches(trained_on, spans) or names.find_usual(names.SPANS, spans) or list(spans)
        if len(found) > 1:
            raise unclear_labels_error(source, "labels", found, taken)
        return found[0]
    if source.label_column and source.label_column not in taken:
        return require_column(source, source.label_column, "its card")
    if trained_on and source.format == "conll":
        raise refusal(
            source,
            f"{source.name} has no column of tags: its columns were read as {listing(source.columns)}. "
            f"If they are others, name them with {flag('columns')}.",
        )
    found = _likely_tags(source, taken) if task == "tag" else _likely_labels(source, taken)
    if len(found) == 1:
        return found[0]
    if task == "tag":
        raise unclear_labels_error(source, "tags", found, [*taken, *source.token_columns[:1]], trained_on)
    raise unclear_labels_error(source, "labels", found, taken, trained_on)


def has_labels(source: Source, task: Task, chosen: ColumnChoice, expected: str | None) -> bool:
    """Return whether some rule would find a column of labels. `expected` is a model's or a template's."""
    if chosen.label or source.answers is not None:
        return bool(chosen.label or source.answers)
    if source.span_columns or source.label_column:
        return True
    if expected and all(find_column(source, name) for name in names.split_names(expected, source.columns)):
        return True
    if task == "classify":
        return bool(_likely_labels(source, ()))
    has_tokens = source.token_columns or names.find_usual(names.TOKENS, source.columns)
    return bool(has_tokens and _likely_tags(source, ()))


def _likely_labels(source: Source, taken: Taken) -> list[str]:
    free = [column for column in source.columns if column not in taken]
    return (
        names.find_usual(names.LABELS + names.EXPORTED_LABELS, free)
        or _only_class_label(source, [column for column in free if column not in source.token_columns])
        or (names.find_usual(PAIR_LABELS, free) if named_pair(source.columns) else [])
        or names.find_usual(names.PLAIN_LABELS, source.columns)  # It has another role, which binding refuses.
    )


def _likely_tags(source: Source, taken: Taken) -> list[str]:
    per_token = source.token_columns
    free = [column for column in per_token or source.columns if column not in taken]
    usual = names.find_usual(names.TAGS, free)
    if usual and not per_token and not names.find_usual(names.TOKENS, source.columns):
        raise refusal(
            source,
            f"{source.name} holds whole texts with a label each, but a tagger needs tokens with a tag "
            "each. If its cells hold tokens and tags with spaces between, name the tags with "
            f"{flag('label-column')}.",
        )
    return (
        usual
        or _only_class_label(source, [column for column in free if column in per_token])
        or ([per_token[1]] if len(per_token) == 2 else [])
    )


def _only_class_label(source: Source, columns: Sequence[str]) -> list[str]:
    found = [column for column in columns if column in source.class_names]
    return found if len(found) == 1 else []


def default_texts(source: Source, task: Task, taken: Taken, trained_on: str = "") -> list[str]:
    """Rules 2, 4 and 5 for texts. `trained_on` is a model's text column, if the data is for a model."""
    if source.text_columns:
        return [require_column(source, column, "its card") for column in source.text_columns]
    free = [column for column in source.columns if column not in (*taken, *source.notes)]
    if task == "tag":
        found = names.find_usual(names.TOKENS + names.TEXTS, source.token_columns or free)
        found = found or list(source.token_columns[:1])
    else:
        found = names.find_usual(names.TEXTS + names.TOKENS, free)
    if len(found) != 1:
        raise unclear_texts_error(source, "tokens" if task == "tag" else "texts", found, taken, trained_on)
    return found


def refuse_tags_for_classifier(source: Source, asked: Sequence[str] = ()) -> None:
    """Refuse a tagger's data, unless the user has `asked` for a column that has one label a row."""
    tag_columns = (*source.token_columns, *source.span_columns)
    if source.task == "tag" and all(exact_column(source, name) in tag_columns for name in asked):
        held = "texts with spans" if source.span_columns else "tokens with a tag each"
        raise TextmaxentError(
            f"{source.name} holds {held}, but a classifier needs texts with a label each. "
            "Use a tagger: its template has `task: tag`, as pos, chunk and ner have."
        )
