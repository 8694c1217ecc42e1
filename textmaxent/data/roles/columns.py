"""Which columns of a source hold the texts, the labels and whatever else a template reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from textmaxent.base.errors import TextmaxentError, listing, suggest, warn
from textmaxent.base.examples import Layout, Task
from textmaxent.data import names
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.roles.pairs import PAIR_LABELS, find_pair, named_pair
from textmaxent.data.roles.predictions import refuse_predictions
from textmaxent.data.roles.readings import header_advice, quoted, unknown_role
from textmaxent.data.roles.span_columns import SPANS
from textmaxent.data.roles.tag_kinds import Kind, column_of_kind, refuse_rival_tags
from textmaxent.data.source import ColumnChoice, Source


@dataclass(frozen=True)
class Needs:
    """What a template reads, and what it is made for."""

    text: bool = True
    sources: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    token_columns: tuple[str, ...] = ()
    label: str | None = None
    """The column to learn, if the data has it."""
    kind: Kind | None = None
    inherits_kind: bool = False
    """It may then have been adapted to other tags, so it cannot overrule the usual column."""
    pair: bool = False
    """Whether it compares two texts."""


@dataclass(frozen=True)
class Binding:
    """The source's own name for each column that is read."""

    inputs: dict[str, str]
    labels: tuple[str, ...]
    """One column, or a column for each label or for each part of a tag."""
    weight: str | None

    @property
    def label(self) -> str | None:
        return ",".join(self.labels) or None


def choose_layout(
    source: Source, task: Task, chosen: ColumnChoice, needs: Needs, *, labelled: bool = True
) -> Layout:
    """The layout for training on `source`."""
    weight = _named(source, chosen.weight, "--weight-column") if chosen.weight else None
    texts = _given(source, chosen.texts, "--text-column")
    named = {_named(source, column, "the template's `source`"): column for column in needs.sources}
    taken = [*texts, *named, weight]
    if not labelled:
        labels: tuple[str, ...] = ()
    elif chosen.label:
        labels = _labels(source, task, chosen.label, None, taken)
    else:
        labels = _unchosen_labels(source, task, needs, taken)
    if not texts and (needs.text or task == "tag"):
        is_pair = needs.pair and task == "classify" and not source.text_columns
        fields = [_find(source, field) for field in needs.fields]
        texts = (
            find_pair(source, [*labels, weight, *fields])
            if is_pair
            else _texts(source, task, [*labels, weight])
        )
    if task == "tag" and len(texts) > 1:
        raise TextmaxentError(f"A tagger reads one column of tokens, not {len(texts)} ({listing(texts)}).")
    if chosen.texts and task == "classify" and not needs.text and not set(texts) <= set(named):
        raise TextmaxentError(
            "--text-column has no effect: each feature of the template names its own column. Leave it out."
        )
    layout = Layout(
        task,
        tuple(dict.fromkeys([*(named.get(text, text) for text in texts), *needs.sources])),
        ",".join(labels) or "label",
        needs.fields,
        needs.token_columns,
        (source.token_columns or source.columns) if task == "tag" else source.columns,
        chosen.label_separator,
        label_parts=labels if task == "tag" and len(labels) > 1 else (),
    )
    bind(source, layout, replace(chosen, texts=(), label=layout.label), labelled=labelled)
    return layout


def bind(source: Source, layout: Layout, chosen: ColumnChoice, *, labelled: bool) -> Binding:
    """Find the layout's columns: by the user's word, else by the remembered name, else by a usual one."""
    weight = _named(source, chosen.weight, "--weight-column") if chosen.weight else None
    inputs = _bind_texts(source, layout, chosen.texts)
    for field in layout.fields:
        inputs.setdefault(field, _named(source, field, f"field({field})"))
    for column in layout.token_columns:
        inputs.setdefault(column, _token_column(source, layout, column))
    labels: tuple[str, ...] = ()
    if labelled:
        taken = [*(inputs[text] for text in layout.texts), weight]
        if not chosen.label:
            refuse_predictions(source, layout, taken)
        labels = _bind_labels(source, layout, chosen.label, taken)
    for name, column in inputs.items():
        if column in labels:
            reader = "It cannot be the text as well" if name in layout.texts else "The template reads it"
            spelled = "" if name == column else f" as {name!r}"
            raise TextmaxentError(
                f"Column {column!r} of {source.name} holds the labels. {reader}{spelled}: the model would "
                "see the answer. Remove that feature or option, or choose another --label-column."
            )
    if weight in labels:
        raise TextmaxentError(f"Column {weight!r} of {source.name} cannot hold both labels and weights.")
    return Binding(inputs, labels, weight)


def holds_pair(source: Source, chosen: ColumnChoice) -> bool:
    """Whether the texts are named as a pair. One column with the usual name of a text is read alone."""
    if chosen.texts or source.text_columns:
        texts = _given(source, chosen.texts or source.text_columns, "--text-column")
        return len(texts) == 2 and bool(named_pair(texts))
    pair, usual = named_pair(source.columns), names.usual(names.TEXTS + names.TOKENS, source.columns)
    return bool(pair) and set(usual) in (set(), set(pair))


def find_tags(source: Source, name: str) -> str | None:
    if found := _find(source, name):
        return found
    stem = names.tag_stem(name)
    pool = source.token_columns or (source.columns if names.usual(names.TOKENS[:1], source.columns) else ())
    alike = [column for column in pool if names.tag_stem(column) == stem]
    if not alike and stem == "pos":
        alike = names.usual((("xpos",), ("upos",)), pool)
    return source.aliases.get(stem) or (alike[0] if len(alike) == 1 else None)


def _bind_labels(
    source: Source, layout: Layout, given: str | None, taken: Sequence[str | None]
) -> tuple[str, ...]:
    """A joint tagger takes a column for each part, in its own order, or one column of whole tags."""
    parts = layout.label_parts
    own = [find_tags(source, part) for part in parts]
    if any(own) and not given:
        return tuple(
            found or _named(source, part, "the model") for part, found in zip(parts, own, strict=True)
        )
    labels = _labels(source, layout.task, given, layout.label, taken)
    if layout.task == "tag" and len(labels) not in (1, len(parts)):
        raise TextmaxentError(
            f"--label-column names {listing(labels)}, but the model gives {len(layout.tag_columns)} "
            f"column(s) of tags: {listing(layout.tag_columns)}."
        )
    return tuple(map(str, own)) if set(own) == set(labels) else labels


def _unchosen_labels(source: Source, task: Task, needs: Needs, taken: list[str | None]) -> tuple[str, ...]:
    """The column that the template names, or the tags that suit it, or else the usual column."""
    refuse_predictions(source, None, taken)
    if needs.label and (own := find_tags(source, needs.label)) and own not in taken:
        return _labels(source, task, own, None, taken)
    if needs.label and task == "tag":
        parts = [find_tags(source, part) for part in names.listed(needs.label, source.columns)]
        if all(part and part not in taken for part in parts):
            return _labels(source, task, needs.label, None, taken)
    if task != "tag" or source.span_columns:
        return _labels(source, task, None, None, taken)
    read = [*taken, *(_token_column(source, Layout(task, ()), name) for name in needs.token_columns)]
    suiting = column_of_kind(source, needs.kind, read) if needs.kind else None
    (label,) = _labels(source, task, None if needs.inherits_kind else suiting, None, taken)
    if suiting not in (None, label):
        raise doubt(
            source,
            f"The template extends one that suits {source.shown(str(suiting))} of {source.name}, but the "
            f"usual column of tags is {source.shown(label)}. "
            f"Give {either(flag('label-column', str(column)) for column in (suiting, label))}",
        )
    refuse_rival_tags(source, label, read, suits=suiting is not None)
    return (label,)


def _labels(
    source: Source, task: Task, given: str | None, remembered: str | None, taken: Sequence[str | None]
) -> tuple[str, ...]:
    asked = names.listed(given, source.columns) if given else []
    is_tagged = source.task == "tag" and all(
        _find(source, name) in (*source.token_columns, *source.span_columns) for name in asked
    )
    if task == "classify" and is_tagged:
        held = "texts with spans" if source.span_columns else "tokens with a tag each"
        raise TextmaxentError(
            f"{source.name} holds {held}, but a classifier needs texts with a label each. "
            "Use a tagger: its template has `task: tag`, as pos, chunk and ner have."
        )
    if given and task == "tag":
        tags = (find_tags(source, name) or _named(source, name, "--label-column") for name in asked)
        return tuple(dict.fromkeys(tags))
    if given:
        return tuple(dict.fromkeys(_given(source, [given], "--label-column")))
    if spans := source.span_columns:
        likely = names.matching(remembered or "", spans) or names.usual(SPANS, spans) or list(spans)
        if len(likely) > 1:
            raise unknown_role(source, "labels", likely, taken)
        return (likely[0],)
    if remembered and (found := find_tags(source, remembered)) and found not in taken:
        return (found,)
    if (
        task == "classify"
        and remembered
        and "," in remembered
        and names.all_matching(remembered, source.columns)
    ):
        return tuple(_given(source, [remembered], "the model"))
    if source.label_column and source.label_column not in taken:
        return (_named(source, source.label_column, "its card"),)
    return (_usual_label(source, task, remembered or "", taken),)


def _usual_label(source: Source, task: Task, remembered: str, taken: Sequence[str | None]) -> str:
    pool = (source.token_columns or source.columns) if task == "tag" else source.columns
    free = [column for column in pool if column not in taken]
    classes = [
        one for one in free if one in source.class_names and (one in source.token_columns) == (task == "tag")
    ]
    found = names.usual(names.TAGS if task == "tag" else names.LABELS + names.EXPORTED_LABELS, free)
    if not found and len(classes) == 1:
        return classes[0]
    if not found and task == "classify" and named_pair(source.columns):
        found = names.usual(PAIR_LABELS, free)
    if remembered and source.format == "conll":
        raise doubt(
            source,
            f"{source.name} has no column of tags: its columns were read as {listing(source.columns)}. "
            "If they are others, name them with --columns.",
        )
    if not found and task == "tag" and len(source.token_columns) == 2:
        return source.token_columns[1]
    if task == "tag" and found and not source.token_columns and not names.usual(names.TOKENS, pool):
        raise doubt(
            source,
            f"{source.name} holds whole texts with a label each, but a tagger needs tokens with a tag "
            "each. If its cells hold tokens and tags with spaces between, name the tags with --label-column.",
        )
    if len(found) == 1:
        return found[0]
    words = source.token_columns[:1] if task == "tag" else ()
    raise unknown_role(source, "tags" if task == "tag" else "labels", found, [*taken, *words], remembered)


def _bind_texts(source: Source, layout: Layout, given: Sequence[str]) -> dict[str, str]:
    columns = list(dict.fromkeys(_given(source, given, "--text-column")))
    found = {text: _find(source, text) for text in layout.texts}
    if layout.task == "tag" and not columns and (tokens := names.usual(names.TOKENS, source.token_columns)):
        # A model that was trained on raw text takes the tokens that stand beside it.
        found = {
            text: tokens[0] if own and own not in source.token_columns else own for text, own in found.items()
        }
        if None not in found.values():
            return {text: str(own) for text, own in found.items()}
    if columns and len(columns) == len(found) and set(columns) != set(found.values()):
        return dict(zip(found, columns, strict=True))
    if not set(columns) <= set(found.values()):
        raise TextmaxentError(
            f"--text-column names {listing(columns)}, but the model reads "
            f"{len(found)} text column(s){': ' * bool(found)}{listing(found)}."
        )
    if len(found) == 1 and None in found.values():
        others = [_find(source, name) for name in (*layout.tag_columns, *layout.fields)]
        guess = _texts(source, layout.task, others, remembered=layout.texts[0])
        if len(guess) == 1:
            return {layout.texts[0]: guess[0]}
    # A pair goes by many names, which all put its texts in order.
    is_renamed = not any(found.values()) and named_pair(layout.texts) == list(found)
    if found and is_renamed and (pair := named_pair(source.columns)):
        return dict(zip(found, pair, strict=True))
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
    if len(found) != 1:
        raise unknown_role(source, "tokens" if task == "tag" else "texts", found, taken, remembered)
    return found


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


def _given(source: Source, given: Sequence[str], asker: str) -> list[str]:
    return [_named(source, part, asker) for name in given for part in names.listed(name, source.columns)]


def _find(source: Source, name: str) -> str | None:
    found = names.matching(name, source.columns)
    if len(found) > 1:
        raise TextmaxentError(f"{source.name} has several columns named {name!r}: {quoted(found)}.")
    return found[0] if found else None


def _named(source: Source, name: str, asker: str) -> str:
    """An option may give a position instead, from 1, unless other numbers are names."""
    if found := _find(source, name):
        return found
    positions = {str(at): column for at, column in enumerate(source.columns, 1)}
    are_clear = all(positions.get(column) == column for column in source.columns if column.isdecimal())
    if asker.startswith("--") and name in positions and are_clear:
        if source.format in ("csv", "tsv", "excel") and not names.USUAL & set(
            map(names.fold, source.columns)
        ):
            warn(f"The first row of {source.name} is read as a header. If it is an example, give --columns.")
        return positions[name]
    raise doubt(
        source,
        f"{source.name} has no column {name!r}, which {asker} needs. "
        f"{suggest(name, (column[:60] for column in source.columns))}{header_advice(source)}",
    )
