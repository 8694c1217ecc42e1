"""What `audit` and `suggest` find, beside the rows that it was found in, for a person to work through."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from textmaxent.analysis.audit import Audit, Doubt
from textmaxent.analysis.suggestion import Pick
from textmaxent.base.examples import Examples, Layout, Place
from textmaxent.data import names, values
from textmaxent.data.reading import ExampleReader
from textmaxent.data.roles.columns import find_tags
from textmaxent.data.roles.multiword import is_treebank, word_positions
from textmaxent.data.source import ColumnChoice, Rows, Source
from textmaxent.data.writing.records import with_results
from textmaxent.model.coding import Coding
from textmaxent.model.model import Model
from textmaxent.training.preparing import splitter

_VERDICT = ("given_label", "given_probability", "suggested_label", "suggested_probability")
_CONTEXT_TOKENS = 30


class Entry(NamedTuple):
    row: Rows
    """The one row, as it was read."""
    columns: dict[str, Any]
    results: dict[str, Any]

    def record(self) -> dict[str, Any]:
        """The results of an earlier run, which a file that was worked through still has, give way."""
        is_listed = all(name in self.columns for name in names.PLACE)
        kept = {name: cell for name, cell in self.columns.items() if not (is_listed and name in self.results)}
        return with_results(kept, self.results)


def audit_entries(found: Audit, layout: Layout, examples: Examples, source: Source) -> list[Entry]:
    """One for each doubt."""
    assert examples.places is not None
    rows = dict(_rows([source], {examples.places[doubt.example] for doubt in found.doubts}))
    entries = []
    for doubt in found.doubts:
        row = rows[examples.places[doubt.example]]
        columns, results = _cells(row), _results(doubt, layout, examples)
        if doubt.token is not None and not source.span_columns:
            columns = _token_cells(
                row, doubt.token, len(examples.inputs[layout.texts[0]][doubt.example]), source
            )
        entries.append(Entry(row, columns, _place(row, source, doubt.token or 0) | results))
    return entries


def marked_rows(
    found: Audit, layout: Layout, examples: Examples, source: Source, *, everything: bool
) -> Iterator[Entry]:
    """One for each row that has doubts or, with `everything`, for each row. In the data's order."""
    assert examples.places is not None
    doubts: dict[Place, list[dict[str, Any]]] = {}
    for rank, doubt in enumerate(found.doubts, 1):
        results = {"doubt_rank": rank, **_results(doubt, layout, examples)}
        doubts.setdefault(examples.places[doubt.example], []).append(results)
    for place, row in _rows([source], None if everything else doubts):
        own = doubts.get(place, [])
        if layout.task == "tag":
            marks: dict[str, Any] = {
                "doubt_rank": own[0]["doubt_rank"] if own else None,
                "doubts": own or None,
            }
        else:
            marks = own[0] if own else dict.fromkeys(("doubt_rank", *_VERDICT))
        yield Entry(row, _cells(row), _place(row, source) | marks)


def label_column(layout: Layout, source: Source, chosen: str | None) -> str | None:
    """Where a pool has labels. A guess, such as `category`, could pass every row off as labelled."""
    if found := find_tags(source, chosen or layout.label):
        return found
    if chosen or set(layout.label.split(",")) <= set(source.columns):
        return chosen or layout.label
    free = [column for column in source.columns if column not in layout.inputs]
    usual = names.usual(names.TAGS[:1] if layout.task == "tag" else names.LABELS[:2], free)
    return next(iter([*usual, *source.span_columns]), None)


def labelled_places(model: Model, source: Source, chosen: ColumnChoice) -> set[Place]:
    label = label_column(model.layout, source, chosen.label)
    if label is None:
        return set()
    reader = ExampleReader(
        source, model.layout, replace(chosen, label=label), split=splitter(model.extractor)
    )
    return Coding.of(model).applied_to(reader).labelled_places()


def pick_entries(
    picks: Sequence[Pick], layout: Layout, pool: Examples, sources: Sequence[Source], label: str | None
) -> list[Entry]:
    """One for each pick, with an empty column for its label unless its row has one."""
    assert pool.places is not None
    rows = dict(_rows(sources, {pool.places[pick.example] for pick in picks}))
    found = [name for source in sources if (name := label_column(layout, source, label))]
    is_tagged, entries = layout.task == "tag", []
    for pick in picks:
        row = rows[pool.places[pick.example]]
        columns = _cells(row)
        if pick.sentence and pick.sentence.offsets:
            columns = with_results(columns, {"tokens": pick.sentence.tokens})
            columns.setdefault("tags", None)
        elif not any(
            names.matching(part, list(columns)) for name in found for part in (name, *name.split(","))
        ):
            columns |= dict.fromkeys((found or ["tags" if is_tagged else layout.label])[0].split(","))
        answer = {"suggested_tags" if is_tagged else "suggested_label": pick.suggested}
        results = _place(row, sources[0]) | answer | {names.UNCERTAINTY: pick.uncertainty}
        if pick.picked_by:
            results[names.PICKED_BY] = pick.picked_by
        entries.append(Entry(row, columns, results))
    return entries


def _rows(sources: Iterable[Source], wanted: Collection[Place] | None) -> Iterator[tuple[Place, Rows]]:
    for rows in chain.from_iterable(source.read() for source in sources):
        for at, place in enumerate(rows.places):
            if wanted is None or place in wanted:
                yield place, rows.take([at])


def _cells(row: Rows) -> dict[str, Any]:
    return {name: cells[0] for name, cells in row.columns.items()}


def _place(row: Rows, source: Source, token: int = 0) -> dict[str, Any]:
    number = row.place(0).number_of(token)
    return (
        {"index": number - 1}
        if source.in_memory
        else dict(zip(names.PLACE, (row.origin, number), strict=True))
    )


def _results(doubt: Doubt, layout: Layout, examples: Examples) -> dict[str, Any]:
    verdict = {name: getattr(doubt, name) for name in _VERDICT}
    if (at := doubt.token) is None:
        return verdict
    tokens = examples.inputs[layout.texts[0]][doubt.example]
    before, after = tokens[max(at - _CONTEXT_TOKENS, 0) : at], tokens[at + 1 : at + 1 + _CONTEXT_TOKENS]
    context = " ".join(map(str, [*before, f"[{tokens[at]}]", *after]))
    return {"token_index": at, "token": str(tokens[at]), **verdict, "context": context}


def _token_cells(row: Rows, token: int, n_tokens: int, source: Source) -> dict[str, Any]:
    """Of a column that has a value for each token, this token's."""
    words = word_positions(row)[0] if is_treebank(source) else None
    cells = _cells(row)
    for name in cells if row.raw else source.token_columns:
        items = values.tried(values.per_token, cells[name], list[Any]())
        if len(items) == n_tokens:
            cells[name] = items[token]
        elif words and len(items) > words[token]:
            cells[name] = items[words[token]]
    return cells
