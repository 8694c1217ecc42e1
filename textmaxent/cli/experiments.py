"""What `ablate` and `tune` share: their data, and how a change in score is shown."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from textmaxent.base.examples import Examples
from textmaxent.cli.options import DataOptions, TrainingOptions

if TYPE_CHECKING:
    from textmaxent.training.preparing import Prepared


def read_experiment(
    data: str,
    dev: str | None,
    template: str | None,
    encoder: str | None,
    language: str | None,
    weight_column: str | None,
    training: TrainingOptions,
    reading: DataOptions,
) -> tuple["Prepared", Examples, Examples | None]:
    from textmaxent.analysis.data_checks import warn_of_data_faults
    from textmaxent.model.coding import Coding
    from textmaxent.training.preparing import open_for, prepare

    columns = reading.choice(weight_column)
    prepared = prepare(
        data, reading.reading("train"), columns, template, language, training.overrides(), encoder=encoder
    )
    examples, held = prepared.reader.read_all(), None
    if dev is not None:
        options = reading.beside(data, dev)
        reader = open_for(
            prepared.extractor, dev, options.reading("dev"), options.choice(), chosen=columns.label
        )
        held = Coding.of_training(prepared.reader).applied_to(reader).read_all()
    warn_of_data_faults(prepared.extractor, examples, {"dev": held})
    return prepared, examples, held


def bounds(change: Mapping[str, Any]) -> str:
    return f"{change['low']:+.4f} to {change['high']:+.4f}"
