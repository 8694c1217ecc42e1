"""Reads files and standard input as numbered lines. This is the one place where bytes become text."""

import gzip
import io
import select
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag

MAX_LINE_LENGTH = 20_000_000
_HEAD_LINES = 1000
_HEAD_CHARACTERS = 1_000_000

Line = tuple[int, str]
"""A line's number, and its text with its line end."""


class DataFile:
    """A file, which may be gzipped, or standard input if `path` is None.

    An `interactive` file is a pipe whose writer may wait for each answer, so it is not read far ahead. An
    `exact` file keeps every character but a byte-order mark at its very start.
    """

    def __init__(
        self,
        path: Path | None,
        encoding: str | None,
        *,
        interactive: bool = False,
        exact: bool = False,
        max_line_length: int = MAX_LINE_LENGTH,
    ) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.once = path is None or not path.is_file()
        self.interactive, self._exact = interactive, exact
        self._encoding = encoding or "utf-8"
        self._max_line_length = max_line_length
        self.head_is_whole_file = False
        self._head: list[Line] = []
        self._unread = deque[Line]()
        self._rest: Iterator[Line] | None = self._read() if self.once else None

    def head(self, until: Callable[[str], bool] = bool) -> list[Line]:
        """The first 1,000 lines or so, which `lines` will give again.

        An interactive file is read only up to the first line that `until` accepts: by default, one line.
        """
        if not self.once:
            self._head = []
        rest = self._read() if self._rest is None else self._rest
        head: list[Line] = []
        characters = 0
        for line in islice(chain(self._head, rest), _HEAD_LINES):
            head.append(line)
            characters += len(line[1])
            if (self.interactive and until(line[1])) or (characters > _HEAD_CHARACTERS and len(head) > 10):
                break
        else:
            self.head_is_whole_file = len(head) < _HEAD_LINES
        self._head = max(self._head, head, key=len)
        return head

    def full_head(self) -> list[Line]:
        """The `head`, waiting for all of it even if the file is interactive."""
        return self.head(until=lambda line: False)

    def unfenced_head(self) -> list[Line]:
        """The `head` without Markdown code fences."""
        return [line for line in self.head() if not is_fence(line[1])]

    def filled_head(self) -> list[str]:
        """The text of the `head` without Markdown code fences and blank lines."""
        return [text for _, text in filled_lines(self.head())]

    def disk_path(self, format: str) -> Path:
        """The path, for a reader of a binary `format` that opens the file itself."""
        if self.path is None or self.once:
            raise TextmaxentError(f"The {format} format cannot be read from a pipe. Give the file's path.")
        return self.path

    def lines(self) -> Iterator[Line]:
        if not self.once:
            return self._read()
        if self._rest is None:
            raise TextmaxentError(f"Cannot read {self.name} a second time. Save the data to a file first.")
        rest, self._rest = self._rest, None
        self._unread.extend(self._head)
        return chain((self._unread.popleft() for _ in self._head), rest)

    def is_waiting(self) -> bool:
        """Whether a person or a program has yet to write more to standard input."""
        if not self.interactive or self._unread:
            return False
        try:
            return not select.select([sys.stdin], [], [], 0)[0]
        except (OSError, ValueError):  # Windows can only ask this of a socket.
            return sys.stdin.isatty()

    def _read(self) -> Iterator[Line]:
        number = 0
        try:
            with translate_read_errors(self.name), self._opened() as text:
                for number, line in enumerate(iter(partial(text.readline, self._max_line_length + 1), ""), 1):
                    if len(line) > self._max_line_length:
                        raise TextmaxentError(
                            f"{self.name}, line {number} is longer than the limit of "
                            f"{self._max_line_length:,} characters. Give each example a line of its own."
                        )
                    # Files joined by `cat` have a byte-order mark at the start of each part.
                    yield number, line if self._exact and number > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += len((error.object[: error.start] + b".").splitlines()) - 1
            raise TextmaxentError(
                f"{self.name}, line {number + 1} is not {self._encoding.upper()} text. Save the file as "
                f"UTF-8, or name its encoding with {flag('encoding')} (such as cp1252, utf-16 or gb18030)."
            ) from error

    @contextmanager
    def _opened(self) -> Iterator[io.TextIOWrapper]:
        with ExitStack() as stack:
            binary: Any
            if self.path is None:
                if sys.stdin is None:
                    raise TextmaxentError("Cannot read standard input: it is closed.")
                binary = sys.stdin.buffer
            elif self.path.suffix.lower() == ".gz":
                binary = stack.enter_context(gzip.open(self.path))
            else:
                binary = stack.enter_context(open(self.path, "rb"))
            try:
                text = io.TextIOWrapper(binary, self._encoding, newline="")
            except LookupError as error:
                raise TextmaxentError(
                    f"{flag('encoding', self._encoding)} is not a known encoding. "
                    "Usual ones are utf-8, cp1252, latin-1, utf-16 and gb18030."
                ) from error
            try:
                yield text
            finally:
                if not text.closed:
                    text.detach()  # Otherwise it would close standard input.


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Turn the errors of reading the file `name` into messages for the user."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TextmaxentError(f"Cannot read {name}: it is not a whole gzip file ({error}).") from error
    except OSError as error:
        raise TextmaxentError(f"Cannot read {name}: {error.strerror or error}.") from error


def is_fence(line: str) -> bool:
    """Whether the line opens or closes a Markdown code block, as in data copied from a page or a chat."""
    return line.startswith("```") and (line[3:].strip() == "" or line[3:].strip().isalnum())


def filled_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """The lines that are neither blank nor Markdown code fences."""
    return (line for line in lines if line[1].strip() and not is_fence(line[1]))
