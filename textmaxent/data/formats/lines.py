"""Text files and standard input as numbered lines. This is the one place where bytes become text."""

import gzip
import io
import select
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError

LONGEST_LINE = 20_000_000
_HEAD_LINES = 1000
_HEAD_CHARACTERS = 1_000_000

Line = tuple[int, str]
"""A line's number, and its text with its line end."""


class TextFile:
    """A file, perhaps gzipped, or standard input when `path` is None.

    A `live` one is a pipe whose writer may wait for each answer, so it is not read far ahead.
    An `exact` one loses nothing but a byte-order mark at its very start.
    """

    def __init__(
        self,
        path: Path | None,
        encoding: str | None,
        *,
        live: bool = False,
        exact: bool = False,
        longest: int = LONGEST_LINE,
    ) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.once = path is None or not path.is_file()
        self.live, self._exact = live, exact
        self._encoding = encoding or "utf-8"
        self._longest = longest
        self.is_all_in_head = False
        self._head: list[Line] = []
        self._unread = deque[Line]()
        self._rest: Iterator[Line] | None = self._read() if self.once else None

    def head(self, enough: Callable[[str], bool] = bool) -> list[Line]:
        """The first lines, which `lines` will give again. If `live`, only up to one that is `enough`."""
        if not self.once:
            self._head = []
        rest = self._read() if self._rest is None else self._rest
        head: list[Line] = []
        characters = 0
        for line in islice(chain(self._head, rest), _HEAD_LINES):
            head.append(line)
            characters += len(line[1])
            if (self.live and enough(line[1])) or (characters > _HEAD_CHARACTERS and len(head) > 10):
                break
        else:
            self.is_all_in_head = len(head) < _HEAD_LINES
        self._head = max(self._head, head, key=len)
        return head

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
        if not self.live or self._unread:
            return False
        try:
            return not select.select([sys.stdin], [], [], 0)[0]
        except (OSError, ValueError):  # Windows can only ask this of a socket.
            return sys.stdin.isatty()

    def _read(self) -> Iterator[Line]:
        number = 0
        try:
            with reporting_faults(self.name), self._opened() as text:
                for number, line in enumerate(iter(partial(text.readline, self._longest + 1), ""), 1):
                    if len(line) > self._longest:
                        raise TextmaxentError(
                            f"{self.name}, line {number} is longer than the limit of {self._longest:,} "
                            "characters. Give each example a line of its own."
                        )
                    # Files joined by `cat` have a byte-order mark at the start of each part.
                    yield number, line if self._exact and number > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += len((error.object[: error.start] + b".").splitlines()) - 1
            raise TextmaxentError(
                f"{self.name}, line {number + 1} is not {self._encoding.upper()} text. Save the file as "
                "UTF-8, or name its encoding with --encoding (such as cp1252, utf-16 or gb18030)."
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
                    f"--encoding {self._encoding} is not a known encoding. "
                    "Usual ones are utf-8, cp1252, latin-1, utf-16 and gb18030."
                ) from error
            try:
                yield text
            finally:
                if not text.closed:
                    text.detach()  # Otherwise it would close standard input.


@contextmanager
def reporting_faults(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TextmaxentError(f"Cannot read {name}: it is not a whole gzip file ({error}).") from error
    except OSError as error:
        raise TextmaxentError(f"Cannot read {name}: {error.strerror or error}.") from error


def is_fence(line: str) -> bool:
    """The line that opens or closes a Markdown code block, as in data copied from a page or a chat."""
    return line.startswith("```") and (line[3:].strip() == "" or line[3:].strip().isalnum())
