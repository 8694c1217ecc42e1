"""An encoder's name → its files, and the record by which a model knows them again.

A model file can come from anyone. So its record may name a repository of the hub or an installed spaCy
pipeline, but never a path: only the user does that.
"""

import hashlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from textmaxent.base import hub
from textmaxent.base.errors import TextmaxentError
from textmaxent.encoders.encoder import Embedder, Encoder
from textmaxent.templates.schema import encoder_name

_SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "1_Pooling/config.json")
_TOKENISER = ("tokenizer.json",)
# From these, transformers can build a tokenizer.json.
_OLDER_TOKENISER = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
_SPACY_VECTORS = ("vocab/vectors", "vocab/key2row", "vocab/vectors.cfg")
_GIVE_FOLDER = "download it elsewhere and give its folder as the encoder"


class _Backend(NamedTuple):
    modules: tuple[str, ...]
    weights: tuple[tuple[str, ...], ...]
    """Alternatives: the main file, then patterns for those that go with it."""
    holds: str


# By the name of their extra, the faster first. Quantised ONNX files are left alone: with them a text's
# vector depends on the others in its batch.
_BACKENDS = {
    "onnx": _Backend(
        ("onnxruntime", "onnx", "tokenizers"),
        (("onnx/model.onnx", "onnx/model.onnx?data"), ("model.onnx", "model.onnx?data")),
        "an ONNX file",
    ),
    "transformers": _Backend(
        ("transformers", "torch"),
        (("model.safetensors",), ("model.safetensors.index.json", "model-*.safetensors")),
        "safetensors weights",
    ),
}


class EncoderRecord(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(max_length=300)]
    """A repository, a spaCy pipeline, or the last part of a path."""
    origin: Literal["hub", "spacy", "path"]
    revision: Annotated[str, Field(max_length=100, pattern=r"^(\w[\w.+-]*)?$")] = ""
    """A commit, or a pipeline's version."""
    files: tuple[Annotated[str, Field(pattern=r"^(\w+/)?\w[\w.-]*$")], ...]
    """Within its folder, the weights first. None for a file of word vectors."""
    checksum: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

    @model_validator(mode="after")
    def _is_no_path(self) -> Self:
        if self.origin != "path" and not (
            hub.REPOSITORY.fullmatch(self.name) and self.files and self.revision
        ):
            raise ValueError
        if self.files and self.files[0] != _SPACY_VECTORS[0] and not _extra_for(self.files[0]):
            raise ValueError
        return self


@dataclass(frozen=True)
class EncoderSource:
    """Opened on first use in each process, so it can be sent to workers."""

    record: EncoderRecord
    given: str | None = None
    """Where the user says that it is, in place of where the record does."""

    def __reduce__(self) -> tuple[Any, ...]:
        return EncoderSource, (self.record, self.given)

    @staticmethod
    def find(name: str) -> "EncoderSource":
        origin, shown, revision, path = _locate(name)
        if path is None:
            path = hub.download(
                shown, revision or None, _SETTINGS + _TOKENISER, instead=_GIVE_FOLDER, is_large=False
            )
            revision = path.name
        if path.is_file():
            if path.suffix in (".onnx", ".safetensors", ".json"):
                raise TextmaxentError(
                    f"{name} is one file of an encoder. Give the folder with its config.json."
                )
            files: Sequence[str] = ()
        elif (path / _SPACY_VECTORS[0]).is_file():
            files = _present(path, _SPACY_VECTORS)
        else:
            files = _transformer_files(name, path, shown if origin == "hub" else None)
        record = EncoderRecord(
            name=shown, origin=origin, revision=revision, files=tuple(files), checksum=_checksum(path, files)
        )
        return EncoderSource(record, str(path) if origin == "path" else None)

    def at(self, name: str | os.PathLike[str]) -> "EncoderSource":
        """The same encoder, from where the user says."""
        origin, _, _, path = _locate(name := encoder_name(name))
        return EncoderSource(self.record, str(path) if origin == "path" else name)

    @property
    def name(self) -> str | None:
        """What `find` takes to find it again, if that is known."""
        record = self.record
        if self.given is not None or record.origin == "path":
            return self.given
        return f"{hub.HUB_PREFIX}{record.name}@{record.revision}" if record.origin == "hub" else record.name

    @property
    def files(self) -> list[Path]:
        """Those at the place that the user gave."""
        return [] if self.given is None else [Path(self.given, name) for name in self.record.files or [""]]

    def open(self) -> Encoder:
        """Refuses one whose files have changed."""
        return self._encoder

    @cached_property
    def _encoder(self) -> Encoder:
        record = self.record
        if record.files and (extra := _extra_for(record.files[0])) and not _is_installed(extra):
            raise TextmaxentError(f"The model's encoder {record.name} needs {_install(extra)}.")
        path = self._path()
        is_whole = all((path / name).is_file() for name in record.files) if record.files else path.is_file()
        if not is_whole or _checksum(path, record.files) != record.checksum:
            trained = f"{record.name} at {record.revision}" if record.revision else record.name
            raise TextmaxentError(
                f"The encoder {self.given or record.name} is not the one that the model was trained with, "
                f"{trained}: its files differ. Give that one with --encoder or encoder=, or train again."
            )
        with _opening:
            return _open(path, record)

    def _path(self) -> Path:
        record = self.record
        origin, name, revision, path = record.origin, record.name, record.revision, None
        if self.given is not None:
            origin, name, asked, path = _locate(self.given)
            revision = asked or (revision if name == record.name else "")
        elif origin == "path":
            raise TextmaxentError(
                f"The model was trained with an encoder on disk, {name!r}, and a model file is not trusted "
                "to say where to read. Name it with --encoder PATH, or load(..., encoder=PATH)."
            )
        elif origin == "spacy" and (path := _spacy_folder(name)) is None:
            raise TextmaxentError(
                f"The model's encoder is the spaCy pipeline {name} {revision}, which is not installed. "
                f"Install it (python -m spacy download {name})."
            )
        if path is None and revision and record.files:
            path = hub.cached(name, revision, record.files)
        return path or hub.download(name, revision or None, record.files or _SETTINGS, instead=_GIVE_FOLDER)


def _locate(name: str) -> tuple[Any, str, str, Path | None]:
    """The origin, the name to record, the revision if that is known, and the path unless it is on the hub."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if name.strip() and not name.startswith(hub.HUB_PREFIX):
        if os.path.exists(path):
            return "path", path.name, "", path
        if folder := _spacy_folder(name):
            return "spacy", name, folder.name.removeprefix(f"{name}-"), folder
    repository, _, revision = name.removeprefix(hub.HUB_PREFIX).partition("@")
    if not hub.REPOSITORY.fullmatch(repository) or repository.endswith((".txt", ".vec")):
        raise TextmaxentError(
            f"The encoder {name!r} is no folder or file, and not a name on the Hugging Face hub, such as "
            "Xenova/all-MiniLM-L6-v2."
        )
    if repository.endswith(("_sm", "_md", "_lg")) and "/" not in repository:
        raise TextmaxentError(
            f"The spaCy pipeline {name!r} is not installed. Install it (python -m spacy download {name})."
        )
    return "hub", repository, revision, None


def _spacy_folder(name: str) -> Path | None:
    """An installed pipeline's data, found without importing its package."""
    from importlib.metadata import entry_points

    spec = find_spec(name) if name.isidentifier() and entry_points(group="spacy_models", name=name) else None
    return next(Path(spec.origin).parent.glob(f"{name}-*"), None) if spec and spec.origin else None


def _transformer_files(name: str, folder: Path, repository: str | None) -> list[str]:
    """Those for the fastest back end that is installed, downloaded if they are in a `repository`."""

    def fetched(patterns: Sequence[str]) -> list[str]:
        if repository is not None:
            hub.download(repository, folder.name, patterns, instead=_GIVE_FOLDER)
        return _present(folder, patterns)

    installed = list(filter(_is_installed, _BACKENDS))
    for extra in installed:
        tokeniser = fetched(_TOKENISER) or (fetched(_OLDER_TOKENISER) if extra == "transformers" else [])
        for patterns in _BACKENDS[extra].weights if tokeniser else ():
            if patterns[0] in (weights := fetched(patterns)):
                return weights + tokeniser + _present(folder, _SETTINGS)
    missing = [
        f"for {backend.holds}, {_install(extra)}"
        for extra, backend in _BACKENDS.items()
        # What a repository holds is not known without downloading it.
        if extra not in installed and (repository or _present(folder, [one[0] for one in backend.weights]))
    ]
    if missing:
        raise TextmaxentError(f"The encoder {name} needs, {'; or, '.join(missing)}.")
    raise TextmaxentError(
        f"{name} is no encoder that can be read. It should hold tokenizer.json with onnx/model.onnx or "
        "model.safetensors, or be a spaCy pipeline. Pickled weights can run code, and are never loaded."
    )


def _present(folder: Path, patterns: Sequence[str]) -> list[str]:
    return [path.relative_to(folder).as_posix() for one in patterns for path in sorted(folder.glob(one))]


def _extra_for(weights: str) -> str | None:
    backends = _BACKENDS.items()
    return next((extra for extra, backend in backends for one in backend.weights if one[0] == weights), None)


def _is_installed(extra: str) -> bool:
    return all(map(find_spec, _BACKENDS[extra].modules))


def _install(extra: str) -> str:
    return f'the extra [{extra}]: pip install ".[{extra}]" in the clone of textmaxent'


def _checksum(path: Path, files: Sequence[str]) -> str:
    try:
        parts = [(name, path / name) for name in files] or [("", path)]
        stamped = ((name, part, part.stat()) for name, part in parts)
        lines = [f"{_digest(part, stat.st_size, stat.st_ctime_ns)} {name}\n" for name, part, stat in stamped]
    except OSError as error:
        raise TextmaxentError(f"Cannot read the encoder's file {error.filename}: {error.strerror}.") from None
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@lru_cache(maxsize=64)
def _digest(path: Path, *stamp: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_opening = threading.Lock()


@lru_cache(maxsize=2)
def _open(path: Path, record: EncoderRecord) -> Encoder:
    try:
        return Encoder(_embedder(path, record.files))
    except MemoryError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = str(error).strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__
        raise TextmaxentError(f"Cannot use the encoder {record.name}: {reason}.") from error


def _embedder(path: Path, files: Sequence[str]) -> Embedder:
    from textmaxent.encoders.static import read_spacy_vectors, read_word2vec
    from textmaxent.encoders.transformer import Transformer

    if not files:
        return read_word2vec(path)
    if files[0] == _SPACY_VECTORS[0]:
        return read_spacy_vectors(path)
    settings = {name: (path / name).read_bytes() for name in files if name in _SETTINGS + _TOKENISER}
    if _extra_for(files[0]) == "onnx":
        from textmaxent.encoders.onnx_network import OnnxNetwork

        return Transformer(settings, OnnxNetwork(path / files[0]))
    from textmaxent.encoders.torch_network import TorchNetwork, converted_tokeniser

    if _TOKENISER[0] not in settings:
        settings[_TOKENISER[0]] = converted_tokeniser(path)
    return Transformer(settings, TorchNetwork(path))
