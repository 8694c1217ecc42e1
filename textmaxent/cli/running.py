"""Wraps every command: expands groups of options, protects files, and prints warnings and errors."""

import dataclasses
import functools
import inspect
import io
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from textmaxent.base import progress
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning, naming_flags
from textmaxent.base.files import StdoutClosed, check_distinct, check_writable, is_same_file, protect_inputs
from textmaxent.cli.code import CodeFiles, run_user_code
from textmaxent.cli.process import guard_streams, stdout_error, tune_process
from textmaxent.cli.terminal import note

USER_ERROR = 2
INTERRUPTED = 130
_OUTPUTS = ("output", "report", "weights")
"""The parameters, of any command, that name a file to write."""


class Command(TyperCommand):
    """A command that refuses a single-valued option given twice. Typer would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not ctx.resilient_parsing:
                names = " / ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"Give {names} once, not {times} times.")
        return rest


def run_program(app: typer.Typer) -> None:
    """Set up the process, run the command that `sys.argv` names, and exit."""
    tune_process()
    guard_streams()
    progress.log_line = note
    try:
        app(prog_name="textmaxent")
    except SystemExit as stop:
        if (error := stdout_error()) is None:
            raise
        note(f"Error: Cannot write to standard output: {error.strerror or error}.")
        sys.exit(stop.code or USER_ERROR)


def command(
    function: Callable[..., None], *, takes_code: bool = False, in_place: bool = False
) -> Callable[..., None]:
    """Wrap a function as a command. A parameter whose type is a dataclass gives an option for each field.

    `takes_code` adds the --code option. Only a command that works `in_place` may overwrite its input model.
    """
    parameters = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for p in parameters if p.name not in groups] + [
        p for group in members.values() for p in group.values()
    ]
    if takes_code:
        flat.append(
            inspect.Parameter("code", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=CodeFiles)
        )

    @functools.wraps(function)
    def run(**given: Any) -> None:
        code = given.pop("code", None) or ()
        with _report_problems(), _protect_files(given, in_place), run_user_code(code):
            for name, group in groups.items():
                given[name] = group(**{member: given.pop(member) for member in members[name]})
            function(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    vars(run).update(__signature__=signature)
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


def _protect_files(given: Mapping[str, Any], in_place: bool) -> AbstractContextManager[None]:
    """Keep a command's outputs from replacing one another, or anything that it reads."""
    check_distinct({f"--{name}": given[name] for name in (*_OUTPUTS, "checkpoint") if given.get(name)})
    outputs = {name: given.get(name) for name in _OUTPUTS}
    if in_place and is_same_file(given["output"], given["model_path"]):
        # This is safe: the old model is read first, and is replaced only by a complete new one.
        check_writable(given["output"])
        del outputs["output"]
    return protect_inputs(*outputs.values(), stdout=True)


@contextmanager
def _report_problems() -> Iterator[None]:
    """Print each warning once, and turn the errors that a user can fix into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}")

    try:
        with warnings.catch_warnings(), naming_flags():
            warnings.simplefilter("always", TextmaxentWarning)
            warnings.showwarning = show
            yield
    except TextmaxentError as error:
        raise _print_error(*error.args) from None
    except MemoryError:
        raise _print_error(
            "Out of memory. Use less data or fewer templates, or train with --memory-limit."
        ) from None
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except StdoutClosed:
        pass  # `run_program` decides whether that is an error.
    except OSError as error:
        raise _print_error(
            f"{error.filename or 'Cannot read or write'}: {error.strerror or error}."
        ) from None


def _print_error(message: str, *more: str) -> typer.Exit:
    for line in (f"Error: {message}", *more):
        note(line)
    return typer.Exit(USER_ERROR)
