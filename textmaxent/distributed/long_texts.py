"""The memory that one very long text will take, measured on parts of it that each take little.

It depends on the template and on how many of the words are distinct, so the text's length does not tell.
"""

from collections.abc import Iterator
from typing import Any

from textmaxent.base.examples import Examples
from textmaxent.features.extraction import assemble, count_firings
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.table import TokenTable

# The size of an ordinary batch.
_CHARACTERS_A_PART, _TOKENS_A_PART = 400_000, 60_000
# An ordinary batch has fewer tokens and values than this.
_MOST_ITEMS = 1_000_000
# Peaks, as measured: a value has its span and its hash, and a firing its key, its site and a place in a set.
_BYTES_A_VALUE, _BYTES_A_FIRING = 20, 32


def long_rows(extractor: FeatureExtractor, examples: Examples) -> list[int]:
    """The examples that are larger than an ordinary batch."""
    texts = zip(*(examples.inputs[name] for name in extractor.layout.texts), strict=True)
    return [row for row, own in enumerate(texts) if any(_count_parts(text) > 1 for text in own)]


def is_oversized(table: TokenTable) -> bool:
    return len(table.word_ids) + len(table.values.hashes) > _MOST_ITEMS


def working_bytes(extractor: FeatureExtractor, example: Examples) -> int:
    """To extract the predicates of one example. It errs high, since a word counts once in each part."""
    return sum(table_bytes(extractor, extractor.tables.table(part)) for part in _parts(extractor, example))


def table_bytes(extractor: FeatureExtractor, table: TokenTable) -> int:
    """To extract the predicates of one table."""
    program = assemble(extractor.plan, list(range(len(extractor.plan.rules))))
    table = extractor.fit_states(extractor.count_states(lambda: [table])).completed(table)
    return _BYTES_A_VALUE * len(table.values.hashes) + _BYTES_A_FIRING * count_firings(program, table)


def _parts(extractor: FeatureExtractor, example: Examples) -> Iterator[Examples]:
    layout, cells = extractor.layout, {name: column[0] for name, column in example.inputs.items()}
    if layout.token_columns:  # They line up with tokens, not with characters.
        cells |= {name: extractor.tables.tokens(cells[name]) for name in layout.texts}
    for number in range(max(_count_parts(cells[name]) for name in layout.texts)):
        cut = {name: _part(cells[name], number) for name in (*layout.texts, *layout.token_columns)}
        yield Examples({name: [cell] for name, cell in (cells | cut).items()})


def _part(text: Any, number: int) -> Any:
    return text[number * _part_size(text) : (number + 1) * _part_size(text)]


def _count_parts(text: Any) -> int:
    return -(-len(text) // _part_size(text)) if hasattr(text, "__len__") else 1


def _part_size(text: Any) -> int:
    return _CHARACTERS_A_PART if isinstance(text, str) else _TOKENS_A_PART
