"""What happens around every command: option groups, warnings, and errors without tracebacks."""

import dataclasses
import functools
import inspect
import io
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from textmaxent.base import progress
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.files import OutputLost
from textmaxent.cli.code import CodeFiles, using_code
from textmaxent.cli.outputs import check_output
from textmaxent.cli.process import tune_process
from textmaxent.cli.streams import guard_streams, stdout_fault
from textmaxent.cli.terminal import note

USER_ERROR = 2
INTERRUPTED = 130
_OUTPUTS = ("output", "report")


class Command(TyperCommand):
    """Refuses a repeated option that holds one value, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not ctx.resilient_parsing:
                names = " / ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"Give {names} once, not {times} times.")
        return rest


def run_program(app: typer.Typer) -> None:
    tune_process()
    guard_streams()
    progress.log_line = note
    try:
        app(prog_name="textmaxent")
    except SystemExit as ending:
        if (fault := stdout_fault()) is None:
            raise
        note(f"Error: Cannot write to standard output: {fault.strerror or fault}.")
        sys.exit(ending.code or USER_ERROR)


def command(function: Callable[..., None], *, takes_code: bool = False) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for one option for each of its fields."""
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
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        code = given.pop("code", None) or ()
        with _reporting(), using_code(code):
            for option in _OUTPUTS if code else ():
                check_output(given.get(option), *code)
            function(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    vars(run).update(__signature__=signature)
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


@contextmanager
def _reporting() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", TextmaxentWarning)
            warnings.showwarning = show
            yield
    except TextmaxentError as error:
        raise _failure(*error.args) from None
    except MemoryError:
        raise _failure(
            "Out of memory. Use less data or fewer templates, or train with --memory-limit."
        ) from None
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except OutputLost:
        pass  # Whether that is an error is for `run_program` to say.
    except OSError as error:
        raise _failure(f"{error.filename or 'Cannot read or write'}: {error.strerror or error}.") from None


def _failure(message: str, *more: str) -> typer.Exit:
    for line in (f"Error: {message}", *more):
        note(line)
    return typer.Exit(USER_ERROR)
