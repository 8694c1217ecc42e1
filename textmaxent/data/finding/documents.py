"""A file for each document: in a folder for each label, or all in one folder when they have none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.overwriting import check_inputs
from textmaxent.data.finding.files import EXTENSIONS, extension
from textmaxent.data.formats.lines import reporting_faults
from textmaxent.data.formats.plain import document_text
from textmaxent.data.source import ReadOptions, Rows, Source, grouped


def is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "~$", "__")) or path.name.lower() in ("thumbs.db", "desktop.ini")


def open_documents(name: str, paths: Sequence[Path], options: ReadOptions, *, labelled: bool) -> Source:
    """`paths` are documents and folders of them. If `labelled`, each is a folder named by its label."""
    is_asked = options.format == "document"
    options.refuse(name, "a folder of documents", "columns", *["format"] * (not is_asked))
    check_inputs(file for path in paths for file in visible_files(path))
    columns = ("file", "text", "label") if labelled else ("file", "text")

    def documents() -> Iterator[tuple[int, tuple[str, ...]]]:
        files = ((path, file) for path in paths for file in visible_files(path))
        for number, (path, file) in enumerate(files, 1):
            if extension(file) in EXTENSIONS and not is_asked:
                raise TextmaxentError(
                    f"{name} looks like a folder per label, but {file} is a data file and no document. "
                    "Give the path of that file, or of its folder."
                )
            cells = (file.relative_to(path.parent).as_posix(), document_text(file, options), path.name)
            yield number, cells[: len(columns)]

    def read() -> Iterator[Rows]:
        for batch in grouped(documents(), lambda document: len(document[1][1])):
            cells = map(list, zip(*(document for _, document in batch), strict=True))
            named = dict(zip(columns, cells, strict=True))
            yield Rows(named, name, [number for number, _ in batch], "file", named["file"])

    return Source(name, columns, read, "documents")


def visible_files(path: Path) -> Iterator[Path]:
    """The file itself, or all that are not hidden in a folder and its subfolders."""
    with reporting_faults(str(path)):
        inside = sorted(path.iterdir()) if path.is_dir() else None
    if inside is None:
        yield path
    for child in inside or ():
        if not is_hidden(child) and (child.is_file() or (child.is_dir() and not child.is_symlink())):
            yield from visible_files(child)
