"""What `ablate`, `tune` and `induce` share: their data, and how a change in score is shown."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from textmaxent.base.examples import Examples
from textmaxent.cli.options import DataOptions, TrainingOptions

if TYPE_CHECKING:
    from textmaxent.data.reading import ExampleReader
    from textmaxent.features.extractor import FeatureExtractor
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
    from textmaxent.training.preparing import prepare

    columns = reading.choice(weight_column)
    prepared = prepare(
        data, reading.reading("train"), columns, template, language, training.overrides(), encoder=encoder
    )
    held = None if dev is None else open_dev(prepared.extractor, data, dev, reading)
    return prepared, *read_examples(prepared.extractor, prepared.reader, held)


def open_dev(
    extractor: "FeatureExtractor", data: str, dev: str, reading: DataOptions, wanted: tuple[str, ...] = ()
) -> "ExampleReader":
    from textmaxent.training.preparing import open_for

    options = reading.beside(data, dev)
    asked = replace(options.reading("dev"), wanted=wanted)
    return open_for(extractor, dev, asked, options.choice(), chosen=reading.label_column)


def read_examples(
    extractor: "FeatureExtractor", reader: "ExampleReader", dev: "ExampleReader | None"
) -> tuple[Examples, Examples | None]:
    from textmaxent.analysis.data_checks import warn_of_data_faults
    from textmaxent.model.coding import Coding

    examples = reader.read_all()
    held = None if dev is None else Coding.of_training(reader).applied_to(dev).read_all()
    warn_of_data_faults(extractor, examples, {"dev": held})
    return examples, held


def bounds(change: Mapping[str, Any]) -> str:
    return f"{change['low']:+.4f} to {change['high']:+.4f}"
