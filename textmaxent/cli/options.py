"""Arguments and groups of options that several commands share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError

if TYPE_CHECKING:
    from textmaxent.data.inputs import Input
    from textmaxent.training.preparing import ModelSpec

_DATA_HELP = "A file, a folder, a name from `textmaxent corpora`, hf:OWNER/NAME, or - for standard input."

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file, or hf:OWNER/NAME.", readable=False)]
Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
Batches = Annotated[
    list[str], Argument(metavar="DATA...", help=f"{_DATA_HELP} Each of several is read by its own rules.")
]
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
NewModel = Annotated[
    Path,
    Option(
        "--output", "-o", metavar="NEW", help="The model file to write, which may be MODEL.", readable=False
    ),
]
Metric = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The score to judge by: accuracy, macro_f1, log_loss, f1:LABEL, or a tagger's, such as span_f1. "
        "Default: by the task, and macro_f1 if a label is rare.",
    ),
]
Beam = Annotated[int | None, Option(help="Tagging: search with a beam this wide, in place of exact Viterbi.")]


@dataclass(frozen=True)
class DataOptions:
    """The options that say how DATA is read."""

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
        str | None, Option(metavar="TEXT|none", help="The separator of several labels in one cell.")
    ] = None
    multi_label: Annotated[
        bool, Option("--multi-label", help="Read the labels as lists, even if no text has several.")
    ] = False
    no_label: Annotated[
        str | None, Option(metavar="VALUE|none", help="The value that marks a row as unlabelled, such as -1.")
    ] = None
    columns: Annotated[
        str | None, Option(metavar="A,B,C", help="Names for the columns of a file with no header.")
    ] = None
    encoding: Annotated[str | None, Option(help="The encoding of a text file. Default: UTF-8.")] = None
    input_format: Annotated[
        str | None, Option(help="The format of DATA, if its extension does not show it.")
    ] = None

    def input(
        self, data: str | Sequence[str], default_split: str, weight_column: str | None = None
    ) -> "Input":
        """Return DATA with these options. `default_split` is read if it has splits and none was named."""
        from textmaxent.data import inputs
        from textmaxent.data.source import ColumnChoice, ReadOptions

        texts, labels = tuple(self.text_column or ()), (self.label_separator, self.multi_label, self.no_label)
        return inputs.Data(
            *([data] if isinstance(data, str) else data),
            split=self.split,
            subset=self.subset,
            revision=self.revision,
            columns=self.columns,
            encoding=self.encoding,
            input_format=self.input_format,
        ).as_input(
            ReadOptions(
                default_split=default_split,
                chosen=ColumnChoice(texts, self.label_column, weight_column, *labels),
            )
        )

    def input_beside(self, main: str, other: str | None, default_split: str) -> "Input | None":
        """Return `other`, the --test, --dev or --replay data that goes with `main`, if there is any.

        It does not share the split, nor the columns, which the model remembers.
        """
        shared = replace(self, split=None, text_column=None, label_column=None)
        return None if other is None else shared.input(main, default_split).beside(other)

    def pool(self, main: str, pools: Sequence[str]) -> "Input":
        """Return the --unlabelled data. If one is itself the `main` data, it takes all the options."""
        first, *rest = (
            self.input(main, "train").with_columns(label=None)
            if pool == main
            else self.input_beside(main, pool, "train")
            for pool in pools
        )
        assert first is not None
        return replace(first, more=tuple(filter(None, rest)))


@dataclass(frozen=True)
class TrainingOptions:
    """A flag for each field of `Training`, which is not imported here because pydantic would slow `--help`.

    tests/test_settings.py checks that the two agree.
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
    max_iter: Annotated[int | None, Option(help="The maximum number of iterations. Default: 200.")] = None
    tol: Annotated[float | None, Option(help="How close to the optimum to stop. Default: 0.001.")] = None
    patience: Annotated[int | None, Option(help="Stop after this many iterations with no gain on --dev.")] = (
        None
    )
    min_count: Annotated[
        int | None, Option(help="Drop predicates that fire in fewer events. Default: 1.")
    ] = None
    keep_rare: Annotated[
        bool | None,
        Option(help="Keep and name all predicates that occur in only one training text. Default: false."),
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
        Option(help="Calibrate on held-out data. Default: for a classifier with the informed prior."),
    ] = None
    min_precision: Annotated[
        float | None,
        Option(metavar="P", help="Save the probability threshold that gives this precision, such as 0.95."),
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
        """Raise an error if any of these settings was given, since `command` would ignore it."""
        for name in settings:
            if getattr(self, name) is not None:
                raise TextmaxentError(f"--{name.replace('_', '-')} has no effect on {command}. Leave it out.")

    def spec(
        self, template: str | None, encoder: str | None = None, language: str | None = None
    ) -> "ModelSpec":
        from textmaxent.training.preparing import ModelSpec

        return ModelSpec(template, encoder, language, self.overrides())

    def overrides(self) -> dict[str, Any]:
        """Return the settings by name, with None for those that are left to the template."""
        given = asdict(self)
        if self.class_weight is not None and "=" in self.class_weight:
            pairs = [pair.rpartition("=") for pair in self.class_weight.split(",")]
            if not all(label for label, _, _ in pairs):
                raise TextmaxentError(
                    f"--class-weight should be balanced, or like spam=3,ham=1, not {self.class_weight!r}."
                )
            given["class_weight"] = _unique_pairs("--class-weight", pairs)
        return given


def parse_fields(fields: list[str] | None, columns: Sequence[str]) -> dict[str, str]:
    """Parse --field NAME=VALUE options. Names match `columns` as they do in a file, ignoring case."""
    from textmaxent.data.names import matches

    pairs = []
    for field in fields or ():
        if "=" not in field:
            raise TextmaxentError(f"--field should be NAME=VALUE, not {field!r}.")
        name, equals, value = field.partition("=")
        found = matches(name.strip(), columns)
        pairs.append((found[0] if len(found) == 1 else name, equals, value))
    return _unique_pairs("--field", pairs)


def parse_groups(groups: list[str] | None) -> dict[str, list[str]]:
    """Parse --group NAME=A,B options."""
    pairs = [group.partition("=") for group in groups or ()]
    for name, equals, entries in pairs:
        if not (name.strip() and entries.strip()):
            raise TextmaxentError(f"--group should be like NAME=A,B, not {name + equals + entries!r}.")
    return {
        name: [one.strip() for one in own.split(",")] for name, own in _unique_pairs("--group", pairs).items()
    }


def _unique_pairs(flag: str, pairs: list[tuple[str, str, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, _, value in pairs:
        if name.strip() in values:
            raise TextmaxentError(f"{flag} gives {name.strip()!r} twice.")
        values[name.strip()] = value
    return values
