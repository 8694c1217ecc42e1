"""Arguments and groups of options that several commands share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError

if TYPE_CHECKING:
    from textmaxent.data.source import ColumnChoice, ReadOptions

_DATA_HELP = "A file, a folder, a name from `textmaxent corpora`, hf:OWNER/NAME, or - for standard input."

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file, or hf:OWNER/NAME.", readable=False)]
Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
TemplateName = Annotated[
    str | None,
    Option(
        "--template",
        "-t",
        help="A shipped template or a path. Default: text; for token data, pos, ner or chunk.",
    ),
]
Language = Annotated[str | None, Option(help="A spaCy language code, such as de or zh. Default: en.")]
EncoderName = Annotated[
    str | None,
    Option(
        "--encoder",
        metavar="NAME",
        help="Add a pretrained encoder's features: a hub id such as Xenova/all-MiniLM-L6-v2, or a folder.",
    ),
]
EncoderPlace = Annotated[
    str | None, Option("--encoder", metavar="PATH", help="Where the model's encoder is, if not on the hub.")
]
WeightColumn = Annotated[str | None, Option(metavar="NAME", help="The column of example weights.")]
Dev = Annotated[
    str | None, Option(metavar="DATA", help="Held-out data, in place of a part of the training data.")
]
Texts = Annotated[list[str] | None, Option("--text", help="A text, in place of DATA. Repeat it for several.")]
Fields = Annotated[
    list[str] | None,
    Option("--field", metavar="NAME=VALUE", help="Another column to go with --text, or in its place."),
]
Output = Annotated[Path | None, Option("--output", "-o", help="Write to this file.", readable=False)]
Report = Annotated[
    Path | None,
    Option(metavar="FILE.html", help="Write a page with the scores, confusions and errors.", readable=False),
]
Beam = Annotated[int | None, Option(help="Tagging: search with a beam this wide, in place of exact Viterbi.")]


@dataclass(frozen=True)
class DataOptions:
    split: Annotated[
        str | None, Option(help="The split of DATA. Default: train when training, else test.")
    ] = None
    subset: Annotated[str | None, Option(help="The subset of a Hugging Face dataset.")] = None
    revision: Annotated[str | None, Option(help="The revision of a Hugging Face dataset.")] = None
    text_column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The column of texts or tokens. Repeat it, or join names with commas, for several.",
        ),
    ] = None
    label_column: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The column of labels or tags; or several, as in upos,feats, or one for each label.",
        ),
    ] = None
    label_separator: Annotated[
        str | None, Option(metavar="TEXT|none", help="What stands between several labels in one cell.")
    ] = None
    columns: Annotated[
        str | None, Option(metavar="A,B,C", help="Names for the columns of a file with no header.")
    ] = None
    encoding: Annotated[str | None, Option(help="The encoding of a text file. Default: UTF-8.")] = None
    input_format: Annotated[str | None, Option(help="The format of DATA, where its name does not tell.")] = (
        None
    )

    def reading(self, default_split: str) -> "ReadOptions":
        from textmaxent.data.source import ReadOptions

        return ReadOptions(
            split=self.split,
            default_split=default_split,
            subset=self.subset,
            revision=self.revision,
            columns=None if self.columns is None else tuple(name.strip() for name in self.columns.split(",")),
            encoding=self.encoding,
            format=self.input_format,
        )

    def beside(self, main: str, other: str) -> "DataOptions":
        """Those that also apply to --test, --dev or --replay data. The model remembers its columns."""
        kinds = [Path(name).suffixes[-1:] if Path(name).is_file() else None for name in (main, other)]
        if kinds[0] == kinds[1]:
            return replace(self, split=None, text_column=None, label_column=None)
        is_text = kinds[1] not in (None, [".parquet"], [".xlsx"])
        return DataOptions(encoding=self.encoding if is_text else None)

    def choice(self, weight_column: str | None = None) -> "ColumnChoice":
        from textmaxent.data.source import ColumnChoice

        return ColumnChoice(
            tuple(self.text_column or ()), self.label_column, weight_column, self.label_separator
        )


@dataclass(frozen=True)
class TrainingOptions:
    """A flag for each field of `Training`, which is not imported here because pydantic would slow `--help`.

    tests/test_settings.py holds the two together.
    """

    solver: Annotated[
        str | None, Option(metavar="iis|iis-classic|gis|lbfgs|dual", help="The algorithm. Default: iis.")
    ] = None
    prior: Annotated[
        str | None,
        Option(
            metavar="informed|flat|none",
            help="A variance per predicate, one for all, or no prior. Default: informed; for a tagger, flat.",
        ),
    ] = None
    variance: Annotated[
        str | None, Option(metavar="X|auto", help="The prior's variance; auto chooses it on held-out data.")
    ] = None
    pairs: Annotated[
        str | None,
        Option(
            metavar="auto|all|seen",
            help="The labels to pair a predicate with. Default: auto; with no prior, seen.",
        ),
    ] = None
    max_iter: Annotated[int | None, Option(help="The most iterations. Default: 200.")] = None
    tol: Annotated[float | None, Option(help="How close to the optimum to stop. Default: 0.001.")] = None
    patience: Annotated[int | None, Option(help="Stop after this many iterations with no gain on --dev.")] = (
        None
    )
    min_count: Annotated[
        int | None, Option(help="Drop predicates that fire in fewer events. Default: 1.")
    ] = None
    keep_rare: Annotated[
        bool | None,
        Option(help="Learn all that only one training text holds, and save its names. Default: false."),
    ] = None
    l1: Annotated[
        float | None,
        Option("--l1", help="The strength of an L1 penalty, which sets weights to 0. Default: 0."),
    ] = None
    prune: Annotated[
        float | None, Option(help="Drop weights smaller than this; 0 keeps all. Default: negligible ones.")
    ] = None
    max_features: Annotated[int | None, Option(help="Keep at most this many weights.")] = None
    class_weight: Annotated[
        str | None, Option(metavar="balanced|LABEL=W,...", help="Weights for each label's examples.")
    ] = None
    encoder_emphasis: Annotated[
        float | None,
        Option(help="How much the encoder counts beside the words. Default: 1, or less if it does harm."),
    ] = None
    calibrate: Annotated[
        bool | None,
        Option(help="Fit probabilities to held-out data. Default: for a classifier with the informed prior."),
    ] = None
    min_precision: Annotated[
        float | None,
        Option(metavar="P", help="Save a threshold from which this share of answers is right, such as 0.95."),
    ] = None
    length_scaling: Annotated[
        bool | None,
        Option(help="Classifying: scale down the scores of long texts. Default: with the informed prior."),
    ] = None
    beam: Beam = None
    tag_dictionary: Annotated[
        int | None,
        Option(metavar="N", help="Tagging: a word seen N times may take only the tags it was seen with."),
    ] = None
    recall_bias: Annotated[
        str | None, Option(metavar="X|auto", help="Tagging spans: subtract this from ln P(O), to find more.")
    ] = None

    def refuse(self, command: str, *settings: str) -> None:
        """Those flags that `command` has no use for."""
        for name in settings:
            if getattr(self, name) is not None:
                raise TextmaxentError(f"--{name.replace('_', '-')} has no effect on {command}. Leave it out.")

    def overrides(self) -> dict[str, Any]:
        given = asdict(self)
        if self.class_weight is not None and "=" in self.class_weight:
            pairs = [pair.rpartition("=") for pair in self.class_weight.split(",")]
            if not all(label for label, _, _ in pairs):
                raise TextmaxentError(
                    f"--class-weight should be balanced, or like spam=3,ham=1, not {self.class_weight!r}."
                )
            given["class_weight"] = _once_each("--class-weight", pairs)
        return given


def parse_fields(fields: list[str] | None, columns: Sequence[str]) -> dict[str, str]:
    """A name matches one of `columns` as it does in a file, whatever its case."""
    from textmaxent.data.names import matching

    pairs = []
    for field in fields or ():
        if "=" not in field:
            raise TextmaxentError(f"--field should be NAME=VALUE, not {field!r}.")
        name, equals, value = field.partition("=")
        found = matching(name.strip(), columns)
        pairs.append((found[0] if len(found) == 1 else name, equals, value))
    return _once_each("--field", pairs)


def _once_each(flag: str, pairs: list[tuple[str, str, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, _, value in pairs:
        if name.strip() in values:
            raise TextmaxentError(f"{flag} gives {name.strip()!r} twice.")
        values[name.strip()] = value
    return values
