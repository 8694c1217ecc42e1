"""Which columns of a source hold the texts, the labels and whatever else a template reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Layout, Task
from textmaxent.data import names
from textmaxent.data.predictions import refuse_predictions
from textmaxent.data.source import Source
from textmaxent.data.tag_kinds import Kind, column_of_kind


@dataclass(frozen=True)
class Binding:
    """The source's own name for each column that is read."""

    inputs: dict[str, str]
    label: str | None
    weight: str | None


def choose_layout(
    source: Source,
    task: Task,
    *,
    needs_text: bool,
    sources: tuple[str, ...],
    fields: tuple[str, ...],
    token_columns: tuple[str, ...],
    text_columns: tuple[str, ...] = (),
    label_column: str | None = None,
    weight_column: str | None = None,
    labelled: bool = True,
    kind: Kind | None = None,
    inherits_kind: bool = False,
) -> Layout:
    """The layout for training on `source`.

    `sources`, `fields` and `token_columns` are what the template reads, and `kind` is what it is made for.
    One that only `inherits_kind` may have been adapted to other tags, so it cannot overrule the usual column.
    """
    weight = _named(source, weight_column, "--weight-column") if weight_column else None
    texts = _given_texts(source, text_columns)
    named = {_named(source, column, "the template's `source`"): column for column in sources}
    taken = [*texts, *named, weight]
    if labelled and not label_column:
        refuse_predictions(source, None, taken)
        if kind:
            read = [_token_column(source, Layout(task, ()), name) for name in token_columns]
            label_column = column_of_kind(source, kind, [*taken, *read])
        if label_column and inherits_kind:
            _refuse_two_columns(source, label_column, _label(source, task, None, None, taken))
    label = _label(source, task, label_column, None, taken) if labelled else None
    if not texts and (needs_text or task == "tag"):
        texts = _texts(source, task, [label, weight])
    if task == "tag" and len(texts) > 1:
        raise TextmaxentError(f"A tagger reads one column of tokens, not {len(texts)} ({listing(texts)}).")
    if text_columns and task == "classify" and not needs_text and not set(texts) <= set(named):
        raise TextmaxentError(
            "--text-column has no effect: each feature of the template names its own column. Leave it out."
        )
    chosen = tuple(dict.fromkeys([*(named.get(text, text) for text in texts), *sources]))
    header = (source.token_columns or source.columns) if task == "tag" else source.columns
    layout = Layout(task, chosen, label or "label", fields, token_columns, header)
    bind(source, layout, labelled=labelled, label_column=label, weight_column=weight)
    return layout


def bind(
    source: Source,
    layout: Layout,
    *,
    labelled: bool,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    weight_column: str | None = None,
) -> Binding:
    """Find the layout's columns: by the user's word, else by the remembered name, else by a usual one."""
    weight = _named(source, weight_column, "--weight-column") if weight_column else None
    inputs = _bind_texts(source, layout, text_columns)
    for field in layout.fields:
        inputs.setdefault(field, _named(source, field, f"field({field})"))
    for column in layout.token_columns:
        inputs.setdefault(column, _token_column(source, layout, column))
    label = None
    if labelled:
        taken = [*(inputs[text] for text in layout.texts), weight]
        if not label_column:
            refuse_predictions(source, layout, taken)
        label = _label(source, layout.task, label_column, layout.label, taken)
    for name, column in inputs.items():
        if column == label:
            reader = "It cannot be the text as well" if name in layout.texts else "The template reads it"
            spelled = "" if name == column else f" as {name!r}"
            raise TextmaxentError(
                f"Column {label!r} of {source.name} holds the labels. {reader}{spelled}: the model would "
                "see the answer. Remove that feature or option, or choose another --label-column."
            )
    if weight is not None and weight == label:
        raise TextmaxentError(f"Column {label!r} of {source.name} cannot hold both labels and weights.")
    return Binding(inputs, label, weight)


def _refuse_two_columns(source: Source, suiting: str, usual: str) -> None:
    if suiting != usual:
        raise TextmaxentError(
            f"The template extends one that suits {source.shown(suiting)} of {source.name}, but the usual "
            f"column of tags is {source.shown(usual)}. Give --label-column {suiting} or "
            f"--label-column {usual}."
        )


def _given_texts(source: Source, given: Sequence[str]) -> list[str]:
    """Commas join several names, unless the whole is one column's name."""
    parts = (part for name in given for part in ([name] if _find(source, name) else name.split(",")))
    return [_named(source, part.strip(), "--text-column") for part in parts]


def _bind_texts(source: Source, layout: Layout, given: Sequence[str]) -> dict[str, str]:
    columns = list(dict.fromkeys(_given_texts(source, given)))
    found = {text: _find(source, text) for text in layout.texts}
    if columns and len(columns) == len(found) and set(columns) != set(found.values()):
        return dict(zip(found, columns, strict=True))
    if not set(columns) <= set(found.values()):
        raise TextmaxentError(
            f"--text-column names {listing(columns)}, but the model reads "
            f"{len(found)} text column(s){': ' * bool(found)}{listing(found)}."
        )
    if len(found) == 1 and None in found.values():
        others = [_find(source, name) for name in (layout.label, *layout.fields)]
        guess = _texts(source, layout.task, others, remembered=layout.texts[0])
        if len(guess) == 1:
            return {layout.texts[0]: guess[0]}
    return {text: _named(source, text, "the model") for text in found}


def _texts(source: Source, task: Task, taken: Sequence[str | None], remembered: str = "") -> list[str]:
    if source.text_columns:
        return [_named(source, column, "its card") for column in source.text_columns]
    free = [column for column in source.columns if column not in taken]
    if task == "tag":
        found = names.usual(names.TOKENS + names.TEXTS, source.token_columns or free)
        found = found or list(source.token_columns[:1])
    else:
        found = names.usual(names.TEXTS + names.TOKENS, free)
    role = "tokens" if task == "tag" else "texts"
    return [_only(source, found, role, "--text-column", remembered)]


def _label(
    source: Source, task: Task, given: str | None, remembered: str | None, taken: Sequence[str | None]
) -> str:
    if (
        task == "classify"
        and source.task == "tag"
        and (not given or _find(source, given) in source.token_columns)
    ):
        raise TextmaxentError(
            f"{source.name} holds tokens with a tag each, but a classifier needs texts with a label each. "
            "Use a tagger: its template has `task: tag`, as pos, chunk and ner have."
        )
    if given:
        return find_tags(source, given) or _named(source, given, "--label-column")
    if remembered and (found := find_tags(source, remembered)) and found not in taken:
        return found
    if source.label_column and source.label_column not in taken:
        return _named(source, source.label_column, "its card")
    pool = (source.token_columns or source.columns) if task == "tag" else source.columns
    free = [column for column in pool if column not in taken]
    candidates = names.usual(names.TAGS if task == "tag" else names.LABELS, free)
    if not candidates and source.fallback_label in free:
        return source.fallback_label
    if remembered and source.format == "conll":
        raise TextmaxentError(
            f"{source.name} has no column of tags: its columns were read as {listing(source.columns)}. "
            "If they are others, name them with --columns."
        )
    if not candidates and task == "tag" and len(source.token_columns) == 2:
        return source.token_columns[1]
    if task == "tag" and candidates and not source.token_columns and not names.usual(names.TOKENS, pool):
        raise TextmaxentError(
            f"{source.name} holds whole texts with a label each, but a tagger needs tokens with a tag "
            "each. If its cells hold tokens and tags with spaces between, name the tags with --label-column."
        )
    role = "tags" if task == "tag" else "labels"
    return _only(source, candidates, role, "--label-column", remembered or "")


def _token_column(source: Source, layout: Layout, name: str) -> str:
    if name.isdecimal() and source.format == "conllu":
        raise TextmaxentError(
            f"The template reads column({name}), but the columns of {source.name} go by name, as in "
            f"column(form). {suggest(name, source.token_columns)}"
        )
    if name.isdecimal() and source.token_columns:
        return _by_position(source, layout, int(name))
    if found := find_tags(source, name):
        return found
    if names.is_usual(name, names.TOKENS) and (tokens := names.usual(names.TOKENS, source.token_columns)):
        return tokens[0]
    return _named(source, name, f"column({name})")


def _by_position(source: Source, layout: Layout, position: int) -> str:
    """A position counts in the training data: a later file may lack the labels or have another order."""
    columns = source.token_columns
    is_later = layout.header != columns and position < len(layout.header)
    if is_later and (found := find_tags(source, layout.header[position])):
        return found
    tokens = names.usual(names.TOKENS, columns)
    if tokens and tokens[0] != columns[0] and source.format != "conll":
        raise TextmaxentError(
            f"The template reads column({position}), but the tokens of {source.name} are not its first "
            f"column, so positions are ambiguous. Name the column in the template: {listing(columns)}."
        )
    if position >= len(columns):
        raise TextmaxentError(
            f"The template reads column({position}), but {source.name} has only {len(columns)} "
            f"token column(s), counted from 0: {listing(columns)}."
        )
    return columns[position]


def _find(source: Source, name: str) -> str | None:
    found = names.matching(name, source.columns)
    if len(found) > 1:
        raise TextmaxentError(f"{source.name} has several columns named {name!r}: {_quoted(found)}.")
    return found[0] if found else None


def find_tags(source: Source, name: str) -> str | None:
    if found := _find(source, name):
        return found
    stem = names.tag_stem(name)
    pool = source.token_columns or (source.columns if names.usual(names.TOKENS[:1], source.columns) else ())
    alike = [column for column in pool if names.tag_stem(column) == stem]
    if not alike and stem == "pos":
        alike = names.usual((("xpos",), ("upos",)), pool)
    return source.aliases.get(stem) or (alike[0] if len(alike) == 1 else None)


def _named(source: Source, name: str, asker: str) -> str:
    if found := _find(source, name):
        return found
    raise TextmaxentError(
        f"{source.name} has no column {name!r}, which {asker} needs. "
        f"{suggest(name, map(_short, source.columns))}{_header_advice(source)}"
    )


def _only(source: Source, found: Sequence[str], role: str, flag: str, remembered: str) -> str:
    if len(found) == 1:
        return found[0]
    if found:
        raise TextmaxentError(
            f"The {role} of {source.name} could be in any of {_quoted(found)}. Choose with {flag}."
        )
    if source.format == "lines":
        raise TextmaxentError(
            f"{source.name} was read as plain lines of text, which have no {role}. "
            "If it is in another format, name that with --input-format."
        )
    known = f" The model was trained on {remembered!r}." if remembered else ""
    raise TextmaxentError(
        f"Cannot tell which column of {source.name} holds the {role}.{known} "
        f"Name it with {flag}. The columns are: {_quoted(source.columns)}.{_header_advice(source)}"
        + " For plain text, give --input-format lines."
        * (bool(remembered) and flag == "--text-column")
    )


def _header_advice(source: Source) -> str:
    if source.format == "lines":
        return " It was read as plain lines of text; name another format with --input-format."
    if source.format == "conll":
        return " Name the columns of a column file, in order, with --columns."
    if not source.has_header:
        return " The file has no header: name its columns, in order, with --columns."
    if source.format in ("csv", "tsv", "excel") and not names.USUAL & set(map(names.fold, source.columns)):
        return " If the file has no header, name its columns, in order, with --columns."
    return ""


def _short(column: str) -> str:
    return column if len(column) <= 60 else column[:57] + "..."


def _quoted(columns: Sequence[str]) -> str:
    return listing(repr(_short(column)) for column in columns)
