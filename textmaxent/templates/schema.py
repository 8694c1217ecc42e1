"""What a template may hold. The descriptions here are what editors show."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    WithJsonSchema,
)

from textmaxent.base.errors import TextmaxentError, suggest

KeyPath = tuple[str | int, ...]
LexiconEntries = list[str] | dict[str, str | Annotated[list[str], Field(min_length=1)]]
"""Words and phrases, perhaps each with its class or classes."""


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


_Numeric = BeforeValidator(_no_truth_value)
_Count = Annotated[int, Field(ge=1, le=10**9), _Numeric]
_Amount = Annotated[float, Field(ge=0, le=1e9), _Numeric]
_Variance = Annotated[float, Field(ge=1e-9, le=1e20), _Numeric]


class ColumnTagger(ABC):
    """A trained tagger that fills a token column. Models lie in a higher layer, which opens them."""

    @abstractmethod
    def tags(self, sentences: Sequence[Any]) -> list[list[str]]:
        """A sentence is a list of tokens, a spaCy Doc or a Span."""

    @property
    @abstractmethod
    def needs_docs(self) -> bool: ...

    @property
    @abstractmethod
    def checksum(self) -> str: ...

    def __deepcopy__(self, _: Any) -> Self:
        """It never changes, so an estimator's clones share it."""
        return self


def _path_or_tagger(value: Any) -> Any:
    if not (value and isinstance(value, str | ColumnTagger)):
        raise ValueError("it should be the path of a saved tagger, or hf:OWNER/NAME")
    return value


_ColumnModel = Annotated[
    str | ColumnTagger,
    PlainValidator(_path_or_tagger),
    PlainSerializer(lambda model: getattr(model, "checksum", model), when_used="json"),
    WithJsonSchema({"type": "string"}),
]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Feature(_Closed):
    of: str = Field(description="Attributes joined by &, each with an optional @offset or @from..to.")
    when: str | None = Field(default=None, description="Fire only where these tests, joined by &, all hold.")
    min_count: _Count = Field(default=1, description="Drop predicates that fire in fewer training events.")
    labels: list[str] | None = Field(default=None, min_length=1, description="Pair with these labels only.")
    source: str | None = Field(default=None, description="The text column to read; by default, each one.")
    emphasis: Annotated[float, Field(ge=1e-3, le=1e3), _Numeric] = Field(
        default=1.0,
        description="Multiply its variances by this: under the informed prior, or if it reads an encoder.",
    )
    idf: bool = Field(
        default=False, description="Under the informed prior, multiply them by inverse document frequency."
    )


class Training(_Closed):
    """Training settings. Flags and keyword arguments override them."""

    solver: Literal["iis", "iis-classic", "gis", "lbfgs", "dual"] = Field(
        default="iis", description="The algorithm."
    )
    prior: Literal["informed", "flat", "none"] | None = Field(
        default=None, description="A variance per predicate, one for all, or no prior."
    )
    variance: _Variance | Literal["auto"] | None = Field(
        default=None,
        description="The prior's variance (its mean, if informed), or auto to choose on held-out data.",
    )
    pairs: Literal["auto", "all", "seen"] | None = Field(
        default=None,
        description="Pair a predicate with all labels, those it was seen with, or those that matter.",
    )
    max_iter: _Count = Field(default=200, description="The most iterations.")
    tol: _Amount = Field(default=1e-3, description="How close to the optimum to stop; 0 runs all iterations.")
    patience: _Count | None = Field(
        default=None, description="Stop after this many iterations without a better score on the dev data."
    )
    min_count: _Count = Field(default=1, description="A floor under every feature's min_count.")
    keep_rare: bool = Field(
        default=False, description="Learn all that only one training text holds, and save its names."
    )
    l1: _Amount = Field(default=0.0, description="The strength of an L1 penalty, which sets weights to 0.")
    prune: _Amount | None = Field(default=None, description="Drop weights smaller than this; 0 keeps all.")
    max_features: _Count | None = Field(default=None, description="Keep at most this many weights.")
    length_scaling: bool | None = Field(default=None, description="Scale down the scores of long texts.")
    class_weight: Literal["balanced"] | dict[str, _Amount] | None = Field(
        default=None, description="A weight for each label's events, or balanced."
    )
    encoder_emphasis: Annotated[float, Field(ge=1e-3, le=1e3), _Numeric] | None = Field(
        default=None, description="Multiply the variances of every entry that reads the encoder by this."
    )
    calibrate: bool | None = Field(default=None, description="Fit probabilities to held-out data.")
    min_precision: Annotated[float, Field(gt=0, lt=1), _Numeric] | None = Field(
        default=None,
        description="Give no label or span below the threshold that has this precision on held-out data.",
    )
    beam: Annotated[int, Field(ge=1, le=4096), _Numeric] | None = Field(
        default=None, description="Tagging: search with a beam this wide, in place of exact Viterbi."
    )
    tag_dictionary: _Count | None = Field(
        default=None, description="Tagging: a word seen this often may take only the tags it was seen with."
    )
    recall_bias: Annotated[float, Field(ge=-100, le=100), _Numeric] | Literal["auto"] | None = Field(
        default=None,
        description="Tagging spans: subtract this from ln P(O); auto chooses it on held-out data.",
    )

    def overridden(self, options: Mapping[str, Any]) -> "Training":
        """These settings, with each option that is not None in place of its own."""
        given = {name: value for name, value in options.items() if value is not None}
        if isinstance(given.get("class_weight"), Mapping):
            given["class_weight"] = {str(label): weight for label, weight in given["class_weight"].items()}
        kept = self.model_dump(exclude_unset=True)
        if "prior" in given and (given["prior"] == "none" or self.prior not in (None, given["prior"])):
            kept.pop("variance", None)  # It was chosen for another prior.
        try:
            return Training.model_validate({**kept, **given})
        except ValidationError as error:
            raise TextmaxentError(describe_fault(error, Training)[1]) from None


class Template(_Closed):
    """A template with `extends` and lexicon files resolved.

    Once `model.storage.with_taggers` has opened the models that `columns` names, it needs nothing else.
    """

    task: Literal["classify", "tag"] | None = Field(
        default=None, description="By default, whatever the data holds."
    )
    description: str | None = Field(default=None, description="One line on what the template is for.")
    language: str | None = Field(default=None, description="A spaCy language code; by default, en.")
    pipeline: str | None = Field(
        default=None, description="An installed spaCy pipeline, such as en_core_web_sm."
    )
    segmenter: Literal["char", "jieba"] | None = Field(
        default=None, description="How Chinese is split into tokens."
    )
    encoder: str | None = Field(
        default=None,
        description="A pretrained encoder: a hub id, a folder, a spaCy pipeline or a word2vec file.",
    )
    label_column: str | None = Field(
        default=None, description="The column to learn, if the data has it and no other is named."
    )
    features: dict[str, Feature] = Field(description="Named expressions, each of which yields predicates.")
    patterns: dict[str, str] = Field(default={}, description="Regular expressions for matches(NAME).")
    lexicons: dict[str, LexiconEntries] = Field(
        default={}, description="Word lists and word-to-class maps, for in(NAME) and after(NAME)."
    )
    columns: dict[str, _ColumnModel] = Field(
        default={}, description="Taggers that fill column(NAME) in place of the data, and are saved with it."
    )
    training: Training = Training()

    _places: dict[KeyPath, str] = PrivateAttr({})
    _files: tuple[Path, ...] = PrivateAttr(())
    _name: str | None = PrivateAttr(None)
    _is_format_1: bool = PrivateAttr(False)

    @staticmethod
    def checked(
        content: Any, places: dict[KeyPath, str], files: Sequence[Path] = (), name: str | None = None
    ) -> "Template":
        """`places` gives the file and line of each key path, and under () the file alone."""
        try:
            template = Template.model_validate(content)
        except ValidationError as error:
            path, message = describe_fault(error, Template)
            raise TextmaxentError(f"{nearest_place(places, path)}: {message}") from None
        template._places, template._files, template._name = places, tuple(files), name
        return template

    @property
    def files(self) -> tuple[Path, ...]:
        """Every template, lexicon and model file that went into it."""
        return self._files

    @property
    def name(self) -> str | None:
        """Its shipped name, or its file's name without the folder."""
        return self._name

    @property
    def is_format_1(self) -> bool:
        """Whether it is that of a model of format 1. This is no part of the content, so a clone never is."""
        return self._is_format_1

    def as_format_1(self) -> "Template":
        """This template, reading text and making keys as format 1 does."""
        template = self.model_copy()
        template._is_format_1 = True
        return template

    def fault(self, path: KeyPath, message: str) -> TextmaxentError:
        return TextmaxentError(f"{nearest_place(self._places, path)}: {message}")

    def in_language(self, language: str | None) -> "Template":
        return self if language is None else self.model_copy(update={"language": language})

    def with_encoder(self, encoder: str | os.PathLike[str] | None) -> "Template":
        return self if encoder is None else self.model_copy(update={"encoder": encoder_name(encoder)})

    def with_columns(self, columns: Mapping[str, str | ColumnTagger]) -> "Template":
        return self.model_copy(update={"columns": dict(columns)}) if columns else self

    def content(self) -> dict[str, Any]:
        """What `checked` reads back: plain data, but for any taggers that have been opened."""
        return self.model_dump(exclude_unset=True, exclude_none=True)


def encoder_name(encoder: object) -> str:
    if not isinstance(encoder, str | os.PathLike):
        raise TextmaxentError(f"An encoder is a name or a path, not {encoder!r:.60}.")
    return os.fspath(encoder)


def nearest_place(places: Mapping[KeyPath, str], path: KeyPath) -> str:
    known = (places[path[:length]] for length in range(len(path), -1, -1) if path[:length] in places)
    return next(known, "the template")


def describe_fault(error: ValidationError, root: type[BaseModel]) -> tuple[KeyPath, str]:
    """The first fault as a key path and a sentence. A misspelt key goes first: it causes others."""
    faults = error.errors()
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    path = fault["loc"]
    section = path[0] if path else None
    holder = Feature if section == "features" else Training if section == "training" else root
    depth = (
        3 if section == "features" else 2 if section in ("training", "lexicons", "patterns", "columns") else 1
    )
    path = path[:depth]
    name = ".".join(map(str, path)) or "the template"
    if fault["type"] == "extra_forbidden":
        keys = [*holder.model_fields, *(["extends"] if holder is Template else [])]
        hint = " Inside { }, quote an expression that has a comma." * str(path[-1]).endswith(")")
        return path, f"unknown key {path[-1]!r}.{hint} {suggest(str(path[-1]), keys)}"
    if fault["type"] == "missing":
        return path, f"{name} is missing."
    shown = repr(fault["input"])[:80]
    if fault["type"] == "literal_error" and path[-1] in holder.model_fields:
        choices = _literals(holder.model_fields[str(path[-1])].annotation)
        if len(choices) > 1:
            return path, f"{name} cannot be {shown}. {suggest(str(fault['input']), choices)}"
    if holder is Feature and len(path) == 2:
        return path, f"{name} cannot be {shown}: it should be one expression, or a mapping with the key 'of'."
    alternatives = [other for other in faults if other["loc"][:depth] == path]
    needs = dict.fromkeys(_plain(other["type"], other["msg"]) for other in alternatives)
    return path, f"{name} cannot be {shown}: it should be {', or '.join(needs)}."


def _plain(kind: str, message: str) -> str:
    if kind in ("model_type", "dict_type"):
        return "a mapping of keys to values"
    return message.partition("should be ")[2].partition(", unable")[0] or message.lower()


def _literals(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _literals(part)]
