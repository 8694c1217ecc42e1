"""The table of file formats, and how a file's format is chosen.

To add a format, write `open_NAME(file, options) -> Source` in a new file of this package, and add a row to
`_ROWS`. `slashed.py` is a short example. If its extension is in `_ADVICE_FOR_UNREADABLE`, remove it there.
Then add the format to the table in docs/data.md.

A reader that knows what its columns mean says so in the `Source`, and sets `states_layout`. For any other,
`schema/` infers the meaning from the columns' names and values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, flag, suggest
from textmaxent.base.examples import Task
from textmaxent.base.files import check_inputs
from textmaxent.data.formats.arrow import open_parquet
from textmaxent.data.formats.conll import open_conll
from textmaxent.data.formats.conll_detection import column_file_or_plain, is_column_file
from textmaxent.data.formats.conllu import is_conllu, open_conllu
from textmaxent.data.formats.crfsuite import crfsuite_or_plain, is_crfsuite, open_crfsuite
from textmaxent.data.formats.delimited import open_csv, open_tsv
from textmaxent.data.formats.docbin import open_docbin
from textmaxent.data.formats.excel import open_excel
from textmaxent.data.formats.fasttext import is_fasttext, open_fasttext
from textmaxent.data.formats.jsonfiles import is_json, open_json
from textmaxent.data.formats.lines import MAX_LINE_LENGTH, DataFile
from textmaxent.data.formats.plain import Verdict, open_document, open_label_text, open_lines
from textmaxent.data.formats.rasa import is_rasa, open_rasa
from textmaxent.data.formats.slashed import is_slashed, open_slashed, slashed_or_plain
from textmaxent.data.formats.table_detection import is_table, table_or_plain
from textmaxent.data.source import FILE_OPTIONS, ReadOptions, Source


@dataclass(frozen=True)
class Format:
    name: str
    """The value of --input-format."""
    open: Callable[[DataFile, ReadOptions], Source]
    description: str
    """Completes "the file, which is ..." in messages."""
    extensions: tuple[str, ...] = ()
    options: tuple[str, ...] = ("encoding",)
    """The fields of `ReadOptions` that apply to the format. The other `FILE_OPTIONS` are refused."""
    recognises: Callable[[DataFile, ReadOptions], bool] | None = None
    """Whether a file's first lines look like this format. It is asked if the extension is unknown."""
    or_plain: Callable[[DataFile, ReadOptions], Verdict] | None = None
    """A second opinion for input to `predict` and `tag`, if ordinary sentences could pass `recognises`."""
    may_also_be: tuple[str, ...] = ()
    """Other formats that people save under this format's extensions."""
    task: Task | None = None
    """"tag" if the format holds only tokens. It is then never recognised in a classifier's data."""
    max_line_length: int = MAX_LINE_LENGTH


_JSON_OPTIONS = ("encoding", "split", "subset")
_TABLE_OPTIONS = ("encoding", "columns")

# Formats are recognised in this order, so those with the clearest marks come first.
_ROWS = (
    Format("jsonl", open_json, "JSON", (".jsonl", ".ndjson"), _JSON_OPTIONS, is_json),
    Format("json", open_json, "JSON", (".json",), _JSON_OPTIONS, max_line_length=200_000_000),
    Format("rasa", open_rasa, "Rasa's YAML", (".yml", ".yaml"), recognises=is_rasa),
    Format("fasttext", open_fasttext, "in fastText's format", recognises=is_fasttext),
    Format("conllu", open_conllu, "CoNLL-U", (".conllu", ".conllup"), recognises=is_conllu, task="tag"),
    Format(
        "crfsuite",
        open_crfsuite,
        "in CRFsuite's format",
        (".crfsuite",),
        recognises=is_crfsuite,
        or_plain=crfsuite_or_plain,
        task="tag",
    ),
    Format(
        "word/tag",
        open_slashed,
        "word/TAG text",
        recognises=is_slashed,
        or_plain=slashed_or_plain,
        task="tag",
    ),
    Format(
        "conll",
        open_conll,
        "a column file",
        (".conll",),
        _TABLE_OPTIONS,
        recognises=is_column_file,
        or_plain=column_file_or_plain,
        may_also_be=("conllu", "crfsuite"),
        task="tag",
    ),
    Format("csv", open_csv, "a single file", (".csv",), _TABLE_OPTIONS, is_table, table_or_plain),
    Format(
        "tsv",
        open_tsv,
        "a single file",
        (".tsv",),
        _TABLE_OPTIONS,
        may_also_be=("conllu", "crfsuite", "conll"),
    ),
    Format("excel", open_excel, "a workbook", (".xlsx", ".xlsm"), ("columns", "split", "subset")),
    Format("parquet", open_parquet, "a Parquet file", (".parquet",), ()),
    Format("spacy", open_docbin, "a DocBin", (".spacy",), ()),
    Format("label-text", open_label_text, "lines of a label and a text"),
    Format("document", open_document, "one document"),
    Format("lines", open_lines, "plain lines"),
)
FORMATS = {format.name: format for format in _ROWS}
EXTENSIONS = {extension: format for format in _ROWS for extension in format.extensions}

_ADVICE_FOR_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"), "Unpack it first."),
    **dict.fromkeys((".pdf", ".doc", ".docx"), "Save its text as a plain text file."),
    ".arrow": "Give the folder that `save_to_disk` wrote.",
    ".tmx": "If it is a model, it goes before the data.",
}


def extension(path: Path) -> str:
    """The extension in lower case, ignoring `.gz`: `.csv` for `Train.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_file(path: Path | None, options: ReadOptions) -> Source:
    """Open a file, or standard input if `path` is None.

    The format is the one given by --input-format, else by the extension, else by the first lines.
    """
    check_inputs([path])
    format = _named_format(path, options)
    file = DataFile(
        path,
        options.encoding,
        interactive=path is None and options.schema is not None,
        max_line_length=format.max_line_length if format else MAX_LINE_LENGTH,
    )
    if format is None:
        format = _detect_format(file, options)
    elif format.may_also_be and not options.format:
        format = _first_recognised(file, options, format) or format
    unused = (option for option in FILE_OPTIONS if option not in (*format.options, "format"))
    options.refuse_unused(file.name, format.description, *unused)
    return format.open(file, options)


def _named_format(path: Path | None, options: ReadOptions) -> Format | None:
    """The format that --input-format or the extension names, if either does."""
    if options.format in FORMATS:
        return FORMATS[options.format]
    if options.format:
        raise TextmaxentError(f"Unknown input format {options.format!r}. {suggest(options.format, FORMATS)}")
    suffix = extension(path) if path else ""
    if suffix in _ADVICE_FOR_UNREADABLE:
        raise TextmaxentError(
            f"Cannot read {path}, a {suffix} file, as data. {_ADVICE_FOR_UNREADABLE[suffix]}"
        )
    return EXTENSIONS.get(suffix)


def _first_recognised(file: DataFile, options: ReadOptions, named: Format | None) -> Format | None:
    """The first format that recognises the file, among those that the `named` one may also be."""
    if not file.filled_head():
        if options.schema is None:
            raise TextmaxentError(f"{file.name} is empty.")
        return None
    may_hold_tokens = options.known_task != "classify" or (named is not None and named.task == "tag")
    for format in FORMATS.values():
        is_possible = (not named or format.name in named.may_also_be) and (may_hold_tokens or not format.task)
        if is_possible and format.recognises and format.recognises(file, options):
            return format
    return None


def _detect_format(file: DataFile, options: ReadOptions) -> Format:
    """The format of a file with no known extension, judged by its first lines."""
    format = _first_recognised(file, options, None) or FORMATS["lines"]
    if format.or_plain is None or not _may_be_plain_lines(options):
        return format
    verdict = format.or_plain(file, options)
    if verdict is Verdict.UNCLEAR:
        raise TextmaxentError(
            f"Cannot tell whether {file.name} is plain lines or has columns: it starts with "
            f"{file.filled_head()[0].strip()[:60]!r}. Give {flag('input-format', 'lines')} for one answer a "
            f"line, or {flag('input-format', format.name)}."
        )
    return format if verdict is Verdict.STRUCTURED else FORMATS["lines"]


def _may_be_plain_lines(options: ReadOptions) -> bool:
    """Whether the data is for a model that needs only one text, with no labels and no named columns."""
    schema = options.schema
    needs_one_text = schema is not None and len(schema.inputs) == 1 and schema.inputs == schema.texts
    return needs_one_text and not (options.labelled or options.columns or options.names)
