"""The command line: one command a file, and the only place that prints.

A command imports what it needs when it runs, so that `--help` loads none of it.
"""

from typing import Annotated

import typer

from textmaxent._version import __version__
from textmaxent.cli import (
    ablate,
    audit,
    corpora,
    data,
    distil,
    evaluate,
    explain,
    export,
    features,
    induce,
    inspect,
    predict,
    suggest,
    tag,
    templates,
    threshold,
    train,
    tune,
    update,
)
from textmaxent.cli.running import Command, command, run_program

app = typer.Typer(
    help="Maximum-entropy text classification and tagging from YAML feature templates.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# These commands never read spaCy extensions, so they have no --code option.
_WITHOUT_CODE = (data.data, inspect.inspect, corpora.corpora, export.export)
for function in (
    train.train,
    evaluate.evaluate,
    predict.predict,
    tag.tag,
    data.data,
    features.features,
    explain.explain,
    inspect.inspect,
    ablate.ablate,
    tune.tune,
    induce.induce,
    audit.audit,
    suggest.suggest,
    update.update,
    distil.distil,
    threshold.threshold,
    export.export,
    corpora.corpora,
):
    in_place = function in (update.update, threshold.threshold)
    wrapped = command(function, takes_code=function not in _WITHOUT_CODE, in_place=in_place)
    app.command(cls=Command)(wrapped)
app.add_typer(templates.app, name="templates")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"textmaxent {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    run_program(app)
