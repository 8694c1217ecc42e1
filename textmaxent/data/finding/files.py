"""Which reader a file needs: by --input-format, else by its extension, else by its first lines."""

from pathlib import Path

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.overwriting import check_inputs
from textmaxent.data.finding.detection import detect_format
from textmaxent.data.formats.arrow import open_parquet
from textmaxent.data.formats.conll import open_conll
from textmaxent.data.formats.conllu import open_conllu
from textmaxent.data.formats.crfsuite import open_crfsuite
from textmaxent.data.formats.delimited import open_delimited
from textmaxent.data.formats.docbin import open_docbin
from textmaxent.data.formats.excel import open_excel
from textmaxent.data.formats.fasttext import open_fasttext
from textmaxent.data.formats.jsonfiles import open_json
from textmaxent.data.formats.lines import LONGEST_LINE, TextFile
from textmaxent.data.formats.plain import open_document, open_label_text, open_lines
from textmaxent.data.formats.slashed import open_slashed
from textmaxent.data.source import ReadOptions, Source

_LONGEST_JSON = 200_000_000  # A whole array may stand on one line.

_SELF_NAMING = {
    "jsonl": (open_json, "JSON"),
    "json": (open_json, "JSON"),
    "conllu": (open_conllu, "CoNLL-U"),
    "word/tag": (open_slashed, "word/TAG text"),
    "crfsuite": (open_crfsuite, "in CRFsuite's format"),
    "fasttext": (open_fasttext, "in fastText's format"),
    "label-text": (open_label_text, "lines of a label and a text"),
    "lines": (open_lines, "plain lines"),
}
FORMATS = ("csv", "tsv", "excel", "parquet", "spacy", "conll", "document", *_SELF_NAMING)
EXTENSIONS = {
    **{f".{format}": format for format in ("csv", "tsv", "jsonl", "json", "parquet", "conll", "conllu")},
    ".ndjson": "jsonl",
    ".conllup": "conllu",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".crfsuite": "crfsuite",
    ".spacy": "spacy",
}
_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"), "Unpack it first."),
    **dict.fromkeys((".pdf", ".doc", ".docx"), "Save its text as a plain text file."),
    ".arrow": "Give the folder that `save_to_disk` wrote.",
    ".tmx": "If it is a model, it goes before the data.",
}


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_file(path: Path | None, options: ReadOptions) -> Source:
    """`path` is None for standard input."""
    check_inputs([path])
    suffix = extension(path) if path else ""
    if options.format and options.format not in FORMATS:
        raise TextmaxentError(
            f"Unknown --input-format {options.format!r}. {suggest(options.format, FORMATS)}"
        )
    if not options.format and suffix in _UNREADABLE:
        raise TextmaxentError(f"Cannot read {path}, a {suffix} file, as data. {_UNREADABLE[suffix]}")
    format = options.format or EXTENSIONS.get(suffix)
    live = path is None and options.layout is not None
    file = TextFile(
        path, options.encoding, live=live, longest=_LONGEST_JSON if format == "json" else LONGEST_LINE
    )
    if format in ("excel", "parquet", "spacy") and file.once:
        raise TextmaxentError(f"The {format} format cannot be read from a pipe. Give the file's path.")
    if format == "excel" and path:
        return open_excel(path, options)
    options.refuse(file.name, "a single file", "revision")
    if format not in ("json", "jsonl"):  # Its arrays may be splits.
        options.refuse(file.name, "a single file", "split", "subset")
    if format == "parquet" and path:
        options.refuse(file.name, "a Parquet file", "columns", "encoding")
        return open_parquet(path)
    if format == "spacy" and path:
        options.refuse(file.name, "a DocBin", "columns", "encoding")
        return open_docbin(
            path, as_text=bool(options.layout and options.known_task == "tag" and not options.labelled)
        )
    if format == "document":
        options.refuse(file.name, "one document", "columns")
        return open_document(path, options)
    format = options.format or detect_format(file, format, options)
    if format in _SELF_NAMING:
        opener, description = _SELF_NAMING[format]
        options.refuse(file.name, description, "columns")
        return opener(file, options)
    return open_conll(file, options) if format == "conll" else open_delimited(file, options, format)
