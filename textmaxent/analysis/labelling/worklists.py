"""Joins the findings of `audit` and `suggest` to the rows of the data, as a list to work through."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from textmaxent.analysis.labelling.audit import Audit, Doubt
from textmaxent.analysis.labelling.suggestion import Pick, suggest
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, Place, Schema
from textmaxent.data import names, values
from textmaxent.data.inputs import Input, open_examples, open_for_schema
from textmaxent.data.labels.coding import Coding
from textmaxent.data.labels.spans import Alignment
from textmaxent.data.offsets import UNKNOWN
from textmaxent.data.reading import ExampleReader
from textmaxent.data.schema.columns import find_column
from textmaxent.data.source import Rows, Source
from textmaxent.data.treebanks import is_treebank, word_positions
from textmaxent.data.writing.records import with_results
from textmaxent.data.writing.tools import Draft, spans_in_joined
from textmaxent.model.model import Model
from textmaxent.sequence.spans import OUTSIDE, UNNAMED, Span

_VERDICT = ("given_label", "given_probability", "suggested_label", "suggested_probability")
_CONTEXT_TOKENS = 30


class Entry(NamedTuple):
    """One line of such a list."""

    row: Rows
    """The single row of the data, as it was read."""
    columns: dict[str, Any]
    """The cells of that row to show."""
    results: dict[str, Any]
    """The cells that are added: the row's place, and what was found."""

    def record(self) -> dict[str, Any]:
        """Return the columns and the results together. The results of an earlier run are replaced."""
        is_listed = all(name in self.columns for name in names.PLACE)
        kept = {name: cell for name, cell in self.columns.items() if not (is_listed and name in self.results)}
        return with_results(kept, self.results)


class AuditList:
    """The findings of an audit, beside the rows that the `readers` gave as `examples`."""

    def __init__(
        self, found: Audit, schema: Schema, examples: Examples, readers: Sequence[ExampleReader]
    ) -> None:
        assert examples.places is not None
        self._found, self._schema, self._examples, self._readers = found, schema, examples, readers
        self._places = examples.places
        self._alignments: dict[Place, list[Alignment]] = {}
        for reader in (reader for reader in readers if reader.source.span_columns):
            for _, rows in reader:
                for place, alignment in zip(rows.places, rows.alignments or (), strict=False):
                    self._alignments.setdefault(place, []).append(alignment)
        self._first_examples = {place: at for at, place in reversed(list(enumerate(self._places)))}

    def doubts(self) -> list[Entry]:
        """Return an entry for each doubt, the most doubtful first."""
        wanted = {self._places[doubt.example] for doubt in self._found.doubts}
        rows = {row.place(0): (row, source) for row, source in self._rows(wanted)}
        entries = []
        for doubt in self._found.doubts:
            row, source = rows[self._places[doubt.example]]
            columns = row.cells(0)
            if doubt.tokens and not source.span_columns:
                columns = _token_cells(row, doubt, len(self._text(doubt.example)), source)
            place = _place_cells(row, source, doubt.tokens[0] if doubt.tokens else 0)
            entries.append(Entry(row, columns, place | self._doubt_cells(doubt)))
        return entries

    def marked_rows(self, *, everything: bool) -> Iterator[Entry]:
        """Yield an entry for each row that has doubts (with `everything`, for all), in the data's order."""
        if everything and len({bool(reader.source.span_columns) for reader in self._readers}) > 1:
            raise TextmaxentError(
                "One list cannot hold both texts with spans and tagged tokens. Audit each apart."
            )
        doubts: dict[Place, list[dict[str, Any]]] = {}
        for rank, doubt in enumerate(self._found.doubts, 1):
            results = {"doubt_rank": rank, **self._doubt_cells(doubt)}
            doubts.setdefault(self._places[doubt.example], []).append(results)
        for row, source in self._rows(None if everything else doubts):
            own = doubts.get(row.place(0), [])
            marks: dict[str, Any]
            if self._schema.task == "tag":
                marks = {"doubt_rank": own[0]["doubt_rank"] if own else None, "doubts": own or None}
            else:
                marks = own[0] if own else dict.fromkeys(("doubt_rank", *_VERDICT))
            yield Entry(row, row.cells(0), _place_cells(row, source) | marks)

    def draft(self, entry: Entry) -> Draft:
        """Return one of the `marked_rows` for an annotation tool. A tagger's doubts become one short note."""
        place, record = entry.row.place(0), entry.record()
        example, labels = self._first_examples.get(place), self._examples.labels or ()
        if doubts := record.get("doubts"):
            record["doubts"] = "; ".join("{span}: {suggested_label}?".format(**one) for one in doubts)
        for name in (self._schema.label, "label") if example is not None else ():
            record.pop(name, None)
        if example is None:  # The row has no label.
            return Draft.of(record.get(self._schema.texts[0], ""), record, None)
        if self._schema.task == "classify":
            return Draft.of(self._text(example), record, entry.results["suggested_label"], labels[example])
        if place not in self._alignments:
            return Draft.of(
                self._text(example), record, None, spans_in_joined(self._text(example), labels[example])
            )
        text, _, spans = self._alignments[place][0]
        return Draft.of(text, record, None, [span._asdict() for span in spans if span.label != UNKNOWN])

    def _rows(self, wanted: Collection[Place] | None) -> Iterator[tuple[Rows, Source]]:
        for reader in self._readers:
            binding, source = reader.binding, reader.source
            is_renamed = source.answers is not None or len(self._readers) > 1
            # The list must be readable as an ordinary table, with one name for each column that was read.
            new_names = {old: new for new, old in binding.inputs.items()}
            new_names |= {binding.labels[0]: "label"} if len(binding.labels) == 1 else {}
            for row in _read_rows(source, wanted):
                yield (_with_names(row, new_names, source) if is_renamed else row), source

    def _text(self, example: int) -> Any:
        return self._examples.inputs[self._schema.texts[0]][example]

    def _doubt_cells(self, doubt: Doubt) -> dict[str, Any]:
        verdict = {name: getattr(doubt, name) for name in _VERDICT}
        if not doubt.tokens:
            return verdict
        tokens, start, end = list(map(str, self._text(doubt.example))), doubt.tokens.start, doubt.tokens.stop
        before, after = tokens[max(start - _CONTEXT_TOKENS, 0) : start], tokens[end : end + _CONTEXT_TOKENS]
        context = " ".join([*before, f"[{' '.join(tokens[start:end])}]", *after])
        if doubt.spans is None:
            return {"token_index": start, "token": tokens[start], **verdict, "context": context}
        place = self._places[doubt.example]
        aligned = self._alignments.get(place)
        alignment = aligned[doubt.example - self._first_examples[place]] if aligned else None
        whole = _span_cells(Span("", start, end), tokens, alignment)
        cells = {
            "token_index": start,
            "span": whole["text"],
            "start": whole["start"],
            "end": whole["end"],
            **verdict,
        }
        for side, spans in zip(("given", "suggested"), doubt.spans, strict=True):
            cells[f"{side}_label"] = _describe_spans(spans, tokens, doubt.tokens)
            cells[f"{side}_spans"] = [_span_cells(span, tokens, alignment) for span in spans]
        return cells | {"context": context}


def _span_cells(span: Span, tokens: list[str], alignment: Alignment | None) -> dict[str, Any]:
    """As in the output of `tag`, offsets count the characters of a text, and otherwise tokens."""
    kind, start, end = span
    text = " ".join(tokens[start:end])
    if alignment:
        start, end = alignment.offsets[start][0], alignment.offsets[end - 1][1]
        text = alignment.text[start:end]
    return {"text": text, "label": kind or UNNAMED, "start": start, "end": end}


def _describe_spans(spans: Sequence[Span], tokens: list[str], stretch: range) -> str:
    """Return `PER` if one span fills the stretch, `O` if there is none, and otherwise `[Ada | PER] King`."""
    if [(start, end) for _, start, end in spans] in ([], [(stretch.start, stretch.stop)]):
        return (spans[0].kind or UNNAMED) if spans else OUTSIDE
    marked = dict(enumerate(tokens[stretch.start : stretch.stop], stretch.start))
    for kind, start, end in spans:
        marked[start] = f"[{marked[start]}"
        marked[end - 1] += f" | {kind or UNNAMED}]"
    return " ".join(marked.values())


class Suggestions(NamedTuple):
    picks: list[Pick]
    entries: list[Entry]
    label_columns: list[str]
    """The columns in which the pool has labels."""
    texts: list[Any]
    """Each pick's text or tokens."""
    summary: dict[str, int]

    def drafts(self) -> Iterator[Draft]:
        """Yield the picks for an annotation tool, without the columns that would be filled in by hand."""
        for pick, entry, text in zip(self.picks, self.entries, self.texts, strict=True):
            record = entry.record()
            columns = {
                name: cell for name, cell in record.items() if cell is not None and "suggested_" not in name
            }
            yield Draft.of(
                text, columns, spans_in_joined(text, pick.suggested) if pick.sentence else pick.suggested
            )


def label_column(schema: Schema, source: Source, chosen: str | None) -> str | None:
    """Return the column of a pool that holds its labels, if there is one.

    Only the plainest names count. A guess such as `category` could make every row seem labelled.
    """
    if source.answers is not None and not chosen:
        return next(iter(source.answers), None)
    if found := find_column(source, chosen or schema.label):
        return found
    if chosen or set(schema.label.split(",")) <= set(source.columns):
        return chosen or schema.label
    free = [column for column in source.columns if column not in schema.inputs]
    usual = names.find_usual(names.TAGS[:1] if schema.task == "tag" else names.LABELS[:2], free)
    return next(iter([*usual, *source.span_columns]), None)


def suggest_from(
    model: Model, pool: Sequence[Input], n: int, random_share: float, *, by_sentence: bool = False
) -> Suggestions:
    """Pick `n` examples from the rows of the pool that have no label yet."""
    pool = [open_for_schema(given, model.schema, labelled=None) for given in pool]
    pool = [
        replace(given, data=given.source.with_all_rows_loaded()) if given.source.once else given
        for given in pool
    ]
    examples = Examples.join(
        open_examples(given, model.extractor, labelled=False).read_all() for given in pool
    )
    labelled, label_columns, new_names = set[Place](), [], []
    for given in pool:
        label = label_column(model.schema, given.source, given.options.chosen.label)
        if label:
            reader = open_examples(given.with_columns(label=label), model.extractor, Coding.of(model))
            labelled |= reader.labelled_places()
        is_export = given.source.answers is not None
        new_names.append({label or "": "label"} if is_export else {})
        label_columns += ["label"] if is_export else [label] if label else []
    picks = suggest(model, examples, n, random_share, labelled, by_sentence=by_sentence)

    places = [(examples.places or [])[pick.example] for pick in picks]
    rows = {
        row.place(0): _with_names(row, renamed, given.source) if renamed else row
        for given, renamed in zip(pool, new_names, strict=True)
        for row in _read_rows(given.source, set(places))
    }
    entries = [
        _pick_entry(pick, rows[place], model.schema, pool[0].source, label_columns)
        for pick, place in zip(picks, places, strict=True)
    ]
    first = examples.inputs[model.schema.inputs[0]] if picks else ()
    texts = [pick.sentence.tokens if pick.sentence else first[pick.example] for pick in picks]
    return Suggestions(
        picks, entries, label_columns, texts, {"pool": len(examples), "labelled": len(labelled)}
    )


def _pick_entry(pick: Pick, row: Rows, schema: Schema, source: Source, label_columns: Sequence[str]) -> Entry:
    """If the row has no label column, an empty one is added to fill in."""
    kind = "label" if schema.task == "classify" else "tags" if pick.sentence else "spans"
    columns = row.cells(0)
    if pick.sentence and pick.sentence.offsets:
        columns = with_results(columns, {"tokens": pick.sentence.tokens})
        columns.setdefault("tags", None)
    elif not any(names.all_matches(name, list(columns)) for name in label_columns):
        columns |= dict.fromkeys((label_columns or [schema.label if kind == "label" else kind])[0].split(","))
    results = _place_cells(row, source) | {
        f"suggested_{kind}": pick.suggested,
        names.UNCERTAINTY: pick.uncertainty,
    }
    return Entry(row, columns, results | ({names.PICKED_BY: pick.picked_by} if pick.picked_by else {}))


def _read_rows(source: Source, wanted: Collection[Place] | None) -> Iterator[Rows]:
    """Yield each wanted row, without an estimator's `y` or `sample_weight`."""
    for rows in source.read():
        own = {name: cells for name, cells in rows.columns.items() if name not in source.joined_columns}
        rows = replace(rows, columns=own)
        yield from (
            rows.take([at]) for at, place in enumerate(rows.places) if wanted is None or place in wanted
        )


def _with_names(row: Rows, new_names: dict[str, str], source: Source) -> Rows:
    """Rename some columns. Any other that could be taken for one of them gets the prefix `input_`."""
    others = [name for name in row.columns if name not in new_names]
    renamed = names.renamed_inputs(others, [*new_names.values(), *source.notes]) | new_names
    return replace(row, columns={renamed[name]: cells for name, cells in row.columns.items()})


def _place_cells(row: Rows, source: Source, token: int = 0) -> dict[str, Any]:
    number = row.place(0).number_of(token)
    return (
        {"index": number - 1}
        if source.in_memory
        else dict(zip(names.PLACE, (row.origin, number), strict=True))
    )


def _token_cells(row: Rows, doubt: Doubt, n_tokens: int, source: Source) -> dict[str, Any]:
    """Return the row's cells, with each per-token column cut down to the doubtful token or span."""
    words = word_positions(row)[0] if is_treebank(source) else None
    cells = row.cells(0)
    for name in cells if row.raw else [name for name in (*source.token_columns, "label") if name in cells]:
        items = values.convert_or(values.per_token, cells[name], list[Any]())
        if words and len(items) > max(n_tokens, words[-1]):
            items = [items[at] for at in words]
        if len(items) == n_tokens:
            own = items[doubt.tokens.start : doubt.tokens.stop]
            cells[name] = own[0] if doubt.spans is None else own
    return cells
