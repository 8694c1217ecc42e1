"""Declares everything that a template may hold. Editors show the descriptions of the fields."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    StrictBool,
    ValidationError,
    WithJsonSchema,
)

from textmaxent.base.errors import TextmaxentError, suggest

KeyPath = tuple[str | int, ...]
"""A place in a template, such as ("features", "word", "of")."""
LexiconEntries = list[str] | dict[str, str | Annotated[list[str], Field(min_length=1)]]
"""A list of words and phrases, or a mapping from each to its class or classes."""


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


_Numeric = BeforeValidator(_refuse_bool)
_Count = Annotated[int, Field(ge=1, le=10**9), _Numeric]
_Amount = Annotated[float, Field(ge=0, le=1e9), _Numeric]
_Variance = Annotated[float, Field(ge=1e-9, le=1e20), _Numeric]


class ColumnTagger(ABC):
    """A trained tagger that fills a token column. `model.chaining` implements it."""

    @abstractmethod
    def tags(self, sentences: Sequence[Any]) -> list[list[str]]:
        """Return the tags of each sentence, which is a list of tokens, a spaCy Doc or a Span."""

    @property
    @abstractmethod
    def needs_docs(self) -> bool:
        """Whether it reads annotations or extensions from spaCy Docs."""

    @property
    @abstractmethod
    def checksum(self) -> str:
        """A digest that differs between taggers that could give different tags."""

    def __deepcopy__(self, _: Any) -> Self:
        """A tagger never changes, so the clones of an estimator can share it."""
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


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Entry(_StrictModel):
    of: str = Field(description="Attributes joined by &, each with an optional @offset or @from..to.")
    when: str | None = Field(default=None, description="Fire only where these tests, joined by & or |, hold.")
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


class Training(_StrictModel):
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
    tol: Annotated[float, Field(ge=0, lt=1), _Numeric] = Field(
        default=1e-3, description="How close to the optimum to stop; 0 runs all iterations."
    )
    patience: _Count | None = Field(
        default=None, description="Stop after this many iterations without a lower log loss on dev data."
    )
    min_count: _Count = Field(default=1, description="A floor under every feature's min_count.")
    keep_rare: bool = Field(
        default=False, description="Keep and name the predicates that occur in only one training text."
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
        """Return these settings with the given options in their place. An option that is None is ignored."""
        given = {name: value for name, value in options.items() if value is not None}
        if isinstance(given.get("class_weight"), Mapping):
            given["class_weight"] = {str(label): weight for label, weight in given["class_weight"].items()}
        kept = self.model_dump(exclude_unset=True)
        if "prior" in given and (given["prior"] == "none" or self.prior not in (None, given["prior"])):
            kept.pop("variance", None)  # The template's variance was chosen for another prior.
        try:
            return Training.model_validate({**kept, **given})
        except ValidationError as error:
            raise TextmaxentError(_describe_error(error, Training)[1]) from None


class Conventions(_StrictModel):
    """Rules of feature extraction that a model must keep for its weights to stay valid.

    A model file records them. A template file cannot set them, so new models always have the defaults.
    """

    folds_text: StrictBool = True
    """Whether other ways to type a text are read alike: curly quotes, invisible characters, CAN'T and can't.

    If not, the tokens are spaCy's own, with only accents composed.
    """
    segments_unspaced_text: StrictBool = True
    """Whether Chinese and similar scripts get rules of their own, beyond those of spaCy's tokeniser."""
    checks_extensions: StrictBool = True
    """Whether `ext` refuses values such as real numbers, and keeps the values that are set on a given Doc."""
    keys_from_expressions: StrictBool = True
    """Whether a rule's keys depend on its name and expression. If not, they depend on its position."""


class Template(_StrictModel):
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
    features: dict[str, Entry] = Field(description="Named expressions, each of which yields predicates.")
    patterns: dict[str, str] = Field(
        default={}, description="Regular expressions for matches(NAME) and text_matches(NAME)."
    )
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
    _conventions: Conventions = PrivateAttr(Conventions())

    @staticmethod
    def checked(
        content: Any, places: dict[KeyPath, str], files: Sequence[Path] = (), name: str | None = None
    ) -> "Template":
        """Validate plain data and return it as a template.

        `places` gives the file and line of each key path, for error messages. Under () it has the file alone.
        """
        try:
            template = Template.model_validate(content)
        except ValidationError as error:
            path, message = _describe_error(error, Template)
            raise TextmaxentError(f"{nearest_place(places, path)}: {message}") from None
        template._places, template._files, template._name = places, tuple(files), name
        return template

    @property
    def files(self) -> tuple[Path, ...]:
        """Every template, lexicon and model file that it was read from."""
        return self._files

    @property
    def name(self) -> str | None:
        """Its shipped name, or its file's name without the folder."""
        return self._name

    @property
    def taggers(self) -> dict[str, ColumnTagger]:
        """The opened models of `columns`, by the column that each fills."""
        assert not any(isinstance(model, str) for model in self.columns.values()), "not yet opened"
        return cast("dict[str, ColumnTagger]", self.columns)

    @property
    def conventions(self) -> Conventions:
        """The model's conventions. `content()` omits them, so a clone of a model uses the defaults."""
        return self._conventions

    def with_conventions(self, conventions: Conventions) -> "Template":
        template = self.model_copy()
        template._conventions = conventions
        return template

    def fault(self, path: KeyPath, message: str) -> TextmaxentError:
        """Return an error whose message starts with the file and line of `path`."""
        return TextmaxentError(f"{nearest_place(self._places, path)}: {message}")

    def in_language(self, language: str | None) -> "Template":
        return self if language is None else self.model_copy(update={"language": language})

    def with_encoder(self, encoder: str | os.PathLike[str] | None) -> "Template":
        return self if encoder is None else self.model_copy(update={"encoder": encoder_name(encoder)})

    def with_columns(self, columns: Mapping[str, str | ColumnTagger]) -> "Template":
        return self.model_copy(update={"columns": dict(columns)}) if columns else self

    def content(self) -> dict[str, Any]:
        """Return the plain data that `checked` reads. Opened taggers stay as objects."""
        return self.model_dump(exclude_unset=True, exclude_none=True)


def encoder_name(encoder: object) -> str:
    """Return an encoder's name or path as a string, and refuse anything else."""
    if not isinstance(encoder, str | os.PathLike):
        raise TextmaxentError(f"An encoder is a name or a path, not {encoder!r:.60}.")
    return os.fspath(encoder)


def nearest_place(places: Mapping[KeyPath, str], path: KeyPath) -> str:
    """Return the file and line of a key path or, if that is unknown, of its nearest parent."""
    known = (places[path[:length]] for length in range(len(path), -1, -1) if path[:length] in places)
    return next(known, "the template")


def _describe_error(error: ValidationError, root: type[BaseModel]) -> tuple[KeyPath, str]:
    """Turn pydantic's first error into a key path and a sentence.

    An unknown key is reported before all else, because a misspelt key causes other errors.
    """
    errors = error.errors()
    fault = next((fault for fault in errors if fault["type"] == "extra_forbidden"), errors[0])
    path = fault["loc"]
    section = path[0] if path else None
    model = Entry if section == "features" else Training if section == "training" else root
    depth = (
        3 if section == "features" else 2 if section in ("training", "lexicons", "patterns", "columns") else 1
    )
    path = path[:depth]
    name = ".".join(map(str, path)) or "the template"
    if fault["type"] == "extra_forbidden":
        keys = [*model.model_fields, *(["extends"] if model is Template else [])]
        hint = " Inside { }, quote an expression that has a comma." * str(path[-1]).endswith(")")
        return path, f"unknown key {path[-1]!r}.{hint} {suggest(str(path[-1]), keys)}"
    if fault["type"] == "missing":
        return path, f"{name} is missing."
    shown = repr(fault["input"])[:80]
    if fault["type"] == "literal_error" and path[-1] in model.model_fields:
        choices = _literals(model.model_fields[str(path[-1])].annotation)
        if len(choices) > 1:
            return path, f"{name} cannot be {shown}. {suggest(str(fault['input']), choices)}"
    if model is Entry and len(path) == 2:
        return path, f"{name} cannot be {shown}: it should be one expression, or a mapping with the key 'of'."
    alternatives = [other for other in errors if other["loc"][:depth] == path]
    needs = dict.fromkeys(_requirement(other["type"], other["msg"]) for other in alternatives)
    return path, f"{name} cannot be {shown}: it should be {', or '.join(needs)}."


def _requirement(kind: str, message: str) -> str:
    """Return what a value should be, in the words of pydantic's message."""
    if kind in ("model_type", "dict_type"):
        return "a mapping of keys to values"
    return message.partition("should be ")[2].partition(", unable")[0] or message.lower()


def _literals(annotation: Any) -> list[str]:
    """Return the strings that a type annotation allows."""
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _literals(part)]
