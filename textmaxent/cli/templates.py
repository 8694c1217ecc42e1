"""The `templates` command and its subcommands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from textmaxent.base.errors import TextmaxentError, listing, suggest, warn
from textmaxent.base.files import check_inputs
from textmaxent.cli.options import Output
from textmaxent.cli.outputs import text_output
from textmaxent.cli.running import Command, command
from textmaxent.cli.terminal import print_json, print_table

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def templates(context: typer.Context) -> None:
    """List the shipped templates, show or convert one, or print their JSON Schema."""
    if context.invoked_subcommand is None:
        _list()


@command
def _list() -> None:
    from textmaxent.templates.loading import load_template, shipped_templates

    loaded = {name: load_template(path) for name, path in shipped_templates().items()}
    print_table(
        ("name", "task", "for"), [(name, found.task, found.description) for name, found in loaded.items()]
    )


@app.command(cls=Command)
@command
def show(name: Annotated[str, typer.Argument(help="A shipped template.")]) -> None:
    """Print a shipped template, to read or to start your own from."""
    from textmaxent.templates.loading import shipped_templates

    shipped = shipped_templates()
    if name not in shipped:
        raise TextmaxentError(f"There is no shipped template {name!r}. {suggest(name, shipped)}")
    sys.stdout.write(shipped[name].read_text(encoding="utf-8"))


@app.command(cls=Command)
@command
def convert(
    file: Annotated[Path, typer.Argument(help="A CRF++ template.", readable=False)], output: Output = None
) -> None:
    """Convert a CRF++ template to YAML, with a warning for each line that cannot be converted."""
    from textmaxent.features.crfpp import convert_crfpp
    from textmaxent.templates.loading import MAX_TEMPLATE_BYTES, read_text

    check_inputs([file])
    conversion = convert_crfpp(read_text(file, MAX_TEMPLATE_BYTES, "template"))
    for number, line, reason in conversion.left_out:
        warn(f"{file}, line {number}: left out {line[:80]!r}, because {reason}.")
    if conversion.merged:
        warn(
            f"{file}, line {listing(conversion.merged)}: CRF++ pools this with an earlier line that has the "
            "same identifier. Here each has its own predicates."
        )
    if not conversion.features:
        raise TextmaxentError(f"{file} has no line such as U00:%x[0,0] to convert.")
    with text_output(output) as stream:
        stream.write(conversion.yaml())


@app.command(cls=Command)
@command
def schema() -> None:
    """Print the JSON Schema of template files, which editors use to complete and check them."""
    from textmaxent.features.json_schema import template_schema

    print_json(template_schema())
