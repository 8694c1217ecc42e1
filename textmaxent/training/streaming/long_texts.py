"""Refusing a single text that would pass the memory limit. Batches are small, but no example is ever split.

A text's memory depends on the template and on how many of its words are distinct, so its length alone does
not tell. It is measured on parts of the text, one at a time.
"""

from collections.abc import Iterator, Sequence, Sized

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.machine import readable_size
from textmaxent.features.extraction import assemble, count_firings
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.table import TokenTable
from textmaxent.training.memory import WORKING_BYTES, encoder_bytes, extraction_bytes, token_vector_bytes
from textmaxent.training.streaming.budget import room, spare_bytes

# A part is as large as an ordinary batch.
_CHARACTERS_PER_PART, _TOKENS_PER_PART = 400_000, 60_000


def check_long_texts(extractor: FeatureExtractor, examples: Examples, limit: int | None) -> None:
    """Raise an error if any one example needs more memory than the limit leaves."""
    columns = [examples.inputs[name] for name in extractor.schema.texts]
    if limit is None or not columns:
        return
    if extractor.encoder is not None and extractor.schema.task == "tag":
        longest = max(map(len, columns[0]))
        needed = token_vector_bytes(longest, extractor.encoder.open().width)
        if needed > encoder_bytes(extractor) + room(limit, 0.5):
            raise TextmaxentError(
                f"With this encoder, a sequence of {longest:,} tokens needs {readable_size(needed)}, which "
                "the memory limit does not leave. Split it into sentences, or raise the limit."
            )
    for row, texts in enumerate(zip(*columns, strict=True)):
        if max(map(_count_parts, texts)) <= 1:
            continue
        spare = min(WORKING_BYTES + room(limit, 0.5), spare_bytes(limit))
        # The sum errs high, since a word counts once in each part that has it.
        parts = _split_into_parts(extractor, examples.take([row]))
        needed = sum(table_bytes(extractor, extractor.table_maker.table(part)) for part in parts)
        if needed > spare:
            place = f"The text at {examples.places[row].where()}" if examples.places else "One text"
            raise TextmaxentError(
                f"{place} is so long that it needs about {readable_size(needed)} by itself, and the memory "
                f"limit leaves {readable_size(max(spare, 0))} for one text. Split it up, or raise the "
                f"limit by {readable_size(2 * (needed - spare))}."
            )


def table_bytes(extractor: FeatureExtractor, table: TokenTable) -> int:
    """Return the memory that extracting one table's predicates takes."""
    program = assemble(extractor.plan, list(range(len(extractor.plan.rules))))
    table = extractor.fit_states(extractor.count_states(lambda: [table])).completed(table)
    return extraction_bytes(len(table.values.hashes), count_firings(program, table))


def _split_into_parts(extractor: FeatureExtractor, example: Examples) -> Iterator[Examples]:
    schema, cells = extractor.schema, {name: column[0] for name, column in example.inputs.items()}
    if schema.token_columns:  # They line up with tokens, not with characters.
        cells |= {name: extractor.table_maker.tokens(cells[name]) for name in schema.texts}
    for number in range(max(_count_parts(cells[name]) for name in schema.texts)):
        cut = {name: _part(cells[name], number) for name in (*schema.texts, *schema.token_columns)}
        yield Examples({name: [cell] for name, cell in (cells | cut).items()})


def _part(text: Sequence[object], number: int) -> Sequence[object]:
    return text[number * _part_size(text) : (number + 1) * _part_size(text)]


def _count_parts(text: object) -> int:
    return -(-len(text) // _part_size(text)) if isinstance(text, Sized) else 1


def _part_size(text: object) -> int:
    return _CHARACTERS_PER_PART if isinstance(text, str) else _TOKENS_PER_PART
