"""The `export` command, which writes a model that needs only NumPy."""

from pathlib import Path
from typing import Annotated

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.machine import readable_size
from textmaxent.cli.options import AsJson, DataOptions, ModelPath
from textmaxent.cli.terminal import print_json, say


def export(
    model_path: ModelPath,
    folder: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="The folder, which Python imports by its name. An earlier export there is replaced.",
            readable=False,
        ),
    ],
    reading: DataOptions,
    check: Annotated[
        str | None, Option(metavar="DATA", help="First show that it answers this data as MODEL does.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write MODEL as a Python package that needs only NumPy."""
    from textmaxent.data.inputs import read_unlabelled
    from textmaxent.export.describing import check_supported
    from textmaxent.export.folder import export_model
    from textmaxent.model.storage import read_model

    if check is None and reading != type(reading)():
        raise TextmaxentError("The options for reading data apply only with --check DATA.")
    if reading.label_column or reading.label_separator or reading.multi_label or reading.no_label:
        raise TextmaxentError("--check reads no labels, so the options for labels do not apply.")
    check_supported(model := read_model(model_path))
    examples = None if check is None else read_unlabelled(reading.input(check, "test"), model.extractor)
    summary = export_model(model, folder, examples)
    if as_json:
        print_json(summary)
        return
    if examples is not None:
        say(
            f"All {summary['checked']:,} examples get the same answers. Probabilities differ by at most "
            f"{summary['largest_difference']:.1e}."
        )
    say(f"Wrote {folder} ({readable_size(summary['bytes'])}).")
