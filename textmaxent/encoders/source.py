"""Finds an encoder's files by name, and records them so that a saved model can find and verify them.

A model file is untrusted. So its record may name a repository of the hub or an installed spaCy pipeline, but
only the user can give a path. `backends` is imported late, so that a model with no encoder loads none of it.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from textmaxent.base import hub
from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.base.forking import cached_property, fork_safe_lock
from textmaxent.encoders.encoder import FILE_NAME, LATEST_RECIPE, Encoder, RecipeVersion
from textmaxent.templates.template import encoder_name

_Origin = Literal["hub", "spacy", "path"]


class EncoderRecord(BaseModel):
    """What a model file says about its encoder."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(max_length=300)]
    """A repository, a spaCy pipeline, or the last part of a path."""
    origin: _Origin
    revision: Annotated[str, Field(max_length=100, pattern=r"^(\w[\w.+-]*)?$")] = ""
    """A commit, or a pipeline's version."""
    files: tuple[Annotated[str, Field(pattern=FILE_NAME)], ...]
    """The files in its folder that are read, weights first. Empty for a single file of word vectors."""
    checksum: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    version: RecipeVersion
    """How the files are turned into vectors."""

    @model_validator(mode="after")
    def _check_name_and_files(self) -> Self:
        from textmaxent.encoders import backends

        if self.origin != "path" and not (
            hub.REPOSITORY.fullmatch(self.name) and self.files and self.revision
        ):
            raise ValueError
        if not backends.can_read(self.files):
            raise ValueError
        return self


@dataclass(frozen=True)
class EncoderSource:
    """An encoder that may not be open yet. It can be sent to workers, and each opens it on first use."""

    record: EncoderRecord
    given: str | None = None
    """A location from the user, which overrides the record's."""

    def __reduce__(self) -> tuple[Any, ...]:
        return EncoderSource, (self.record, self.given)

    @staticmethod
    def find(name: str) -> "EncoderSource":
        """Find a hub id, folder, spaCy pipeline or file of word vectors, downloading it if needed."""
        from textmaxent.encoders import backends

        origin, shown, revision, path = _locate(name)
        if path is None:
            path = backends.download_settings(shown, revision)
            revision = path.name
        files = backends.choose_files(name, path, shown if origin == "hub" else None)
        record = EncoderRecord(
            name=shown,
            origin=origin,
            revision=revision,
            files=tuple(files),
            checksum=_checksum(path, files),
            version=LATEST_RECIPE,
        )
        return EncoderSource(record, str(path) if origin == "path" else None)

    def at(self, name: str | os.PathLike[str]) -> "EncoderSource":
        """Return the same encoder, to be read from a location that the user gives."""
        origin, _, _, path = _locate(name := encoder_name(name))
        return EncoderSource(self.record, str(path) if origin == "path" else name)

    @property
    def name(self) -> str | None:
        """The name with which `find` finds it again, or None if its path is unknown."""
        record = self.record
        if self.given is not None or record.origin == "path":
            return self.given
        return f"{hub.HUB_PREFIX}{record.name}@{record.revision}" if record.origin == "hub" else record.name

    @property
    def files(self) -> list[Path]:
        """Its files at the location that the user gave. Outputs must not overwrite them."""
        return [] if self.given is None else [Path(self.given, name) for name in self.record.files or [""]]

    def size(self) -> int:
        """Return the size of its files, in bytes."""
        path = self._find_files()
        return sum((path / name).stat().st_size for name in self.record.files or [""])

    def open(self) -> Encoder:
        """Return the open encoder. Refuse one whose files differ from the record."""
        return self._encoder

    @cached_property
    def _encoder(self) -> Encoder:
        from textmaxent.encoders import backends

        record = self.record
        backends.check_installed(record.name, record.files)
        path = self._find_files()
        is_complete = (
            all((path / name).is_file() for name in record.files) if record.files else path.is_file()
        )
        if not is_complete or _checksum(path, record.files) != record.checksum:
            trained = f"{record.name} at {record.revision}" if record.revision else record.name
            raise TextmaxentError(
                f"The encoder {self.given or record.name} is not the one that the model was trained with, "
                f"{trained}: its files differ. Give that one with {flag('encoder')}, or train again."
            )
        with _opening:
            return _open(path, record)

    def _find_files(self) -> Path:
        from textmaxent.encoders import backends

        record = self.record
        origin, name, revision, path = record.origin, record.name, record.revision, None
        if self.given is not None:
            origin, name, asked, path = _locate(self.given)
            revision = asked or (revision if name == record.name else "")
        elif origin == "path":
            raise TextmaxentError(
                f"The model was trained with an encoder on disk, {name!r}, and a model file is not trusted "
                f"to say where to read. Name it with {flag('encoder', 'PATH')}."
            )
        elif origin == "spacy" and (path := _spacy_folder(name)) is None:
            raise TextmaxentError(
                f"The model's encoder is the spaCy pipeline {name} {revision}, which is not installed. "
                f"Install it (python -m spacy download {name})."
            )
        if path is None and revision and record.files:
            path = hub.cached_folder(name, revision, record.files)
        return path or backends.download(name, revision, record.files)


def _locate(name: str) -> tuple[_Origin, str, str, Path | None]:
    """Return the origin, the name to record, the revision if known, and the path, or None for the hub."""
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
    """Return the data folder of an installed spaCy pipeline, without importing its package."""
    from importlib.metadata import entry_points

    spec = find_spec(name) if name.isidentifier() and entry_points(group="spacy_models", name=name) else None
    return next(Path(spec.origin).parent.glob(f"{name}-*"), None) if spec and spec.origin else None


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
    """Return a file's SHA-256. `stamp` is in the cache's key, so that a changed file is read again."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_opening = fork_safe_lock()


@lru_cache(maxsize=2)
def _open(path: Path, record: EncoderRecord) -> Encoder:
    from textmaxent.encoders import backends

    with backends.reporting_errors(record.name):
        return Encoder(backends.open_embedder(path, record.files, record.version))
