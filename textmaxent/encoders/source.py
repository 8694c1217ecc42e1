"""An encoder's name → its files, and the record by which a model knows them again.

A model file can come from anyone. So its record may name a repository of the hub or an installed spaCy
pipeline, but never a path: only the user does that.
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
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import cached_property, fork_safe_lock
from textmaxent.encoders import recipe
from textmaxent.encoders.backends import (
    DESCRIPTIONS,
    GIVE_FOLDER,
    can_read,
    check_installed,
    choose_files,
    open_embedder,
    reporting_faults,
)
from textmaxent.encoders.encoder import FILE_NAME, Encoder
from textmaxent.templates.schema import encoder_name


class EncoderRecord(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(max_length=300)]
    """A repository, a spaCy pipeline, or the last part of a path."""
    origin: Literal["hub", "spacy", "path"]
    revision: Annotated[str, Field(max_length=100, pattern=r"^(\w[\w.+-]*)?$")] = ""
    """A commit, or a pipeline's version."""
    files: tuple[Annotated[str, Field(pattern=FILE_NAME)], ...]
    """Within its folder, the weights first. Empty for a file of word vectors."""
    checksum: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    version: recipe.Version = 1
    """How the files are turned into vectors."""

    @model_validator(mode="after")
    def _is_no_path(self) -> Self:
        if self.origin != "path" and not (
            hub.REPOSITORY.fullmatch(self.name) and self.files and self.revision
        ):
            raise ValueError
        if not can_read(self.files):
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
            path = hub.download(shown, revision or None, DESCRIPTIONS, instead=GIVE_FOLDER, is_large=False)
            revision = path.name
        files = choose_files(name, path, shown if origin == "hub" else None)
        record = EncoderRecord(
            name=shown,
            origin=origin,
            revision=revision,
            files=tuple(files),
            checksum=_checksum(path, files),
            version=recipe.LATEST,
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
        check_installed(record.name, record.files)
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
        return path or hub.download(name, revision or None, record.files or DESCRIPTIONS, instead=GIVE_FOLDER)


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


_opening = fork_safe_lock()


@lru_cache(maxsize=2)
def _open(path: Path, record: EncoderRecord) -> Encoder:
    with reporting_faults(record.name):
        return Encoder(open_embedder(path, record.files, record.version))
