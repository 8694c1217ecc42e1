"""The --code option runs the user's Python files, which register the extensions that `ext(NAME)` reads."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Annotated

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.files import check_inputs

CodeFiles = Annotated[
    list[Path] | None,
    Option(
        "--code",
        metavar="FILE.py",
        help="Run this Python file first, to register what ext(NAME) reads. Repeat it for several.",
        readable=False,
    ),
]

files_in_use: ContextVar[Sequence[Path]] = ContextVar("files_in_use", default=())
"""The files that this command has run. Its Dask workers must run them too."""


@contextmanager
def run_user_code(paths: Sequence[Path]) -> Iterator[None]:
    """Run the files. An exception in them, now or during the block, is reported with its file and line."""
    files = list(dict.fromkeys(path.resolve() for path in paths))
    check_inputs(paths)
    token = files_in_use.set(files)
    try:
        run_files(files)
        yield
    except (Exception, SystemExit) as error:
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((str(error.filename), error.lineno))
        places = [f"{name}, line {line}" for name, line in frames if Path(name) in files]
        if not places:
            raise
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        raise TextmaxentError(f"{places[-1]}: {type(error).__name__}: {reason}".removesuffix(": ")) from None
    finally:
        files_in_use.reset(token)


def run_files(files: Sequence[Path]) -> None:
    """Run each file as a new module."""
    for number, file in enumerate(files):
        try:
            source = file.read_bytes()
        except OSError as error:
            raise TextmaxentError(f"Cannot read the code {file}: {error.strerror or error}.") from None
        if b"\0" in source:
            raise TextmaxentError(f"--code takes Python source in UTF-8, and {file} holds NUL bytes.")
        # Under its own name, a file such as random.py would replace a module that is in use.
        module = ModuleType(f"textmaxent_code_{number}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            exec(compile(source, file, "exec"), vars(module))
