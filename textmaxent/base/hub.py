"""Files of a model repository on the Hugging Face hub, or of its copy in the cache."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.progress import has_display

HUB_PREFIX = "hf:"
SIGN_IN = "sign in with `hf auth login` or set HF_TOKEN"
REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def turn_off_telemetry() -> None:
    """Unless the user has chosen. The hub's client would report on its downloads and on the tools in use."""
    from huggingface_hub import constants

    if "HF_HUB_DISABLE_TELEMETRY" not in os.environ:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # For worker processes.
        constants.HF_HUB_DISABLE_TELEMETRY = True


def download(
    repository: str, revision: str | None, patterns: Sequence[str], *, instead: str, is_large: bool = True
) -> Path:
    """The folder, named for its commit, with those files that match. `instead` is the way round the hub."""
    from huggingface_hub import errors, snapshot_download

    turn_off_telemetry()
    try:
        with _quietly(shows_bars=is_large and has_display()):
            return Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
    except errors.HFValidationError:
        fault = f"{repository!r} is not the name of a repository on the Hugging Face hub, like OWNER/NAME."
    except errors.GatedRepoError:
        fault = f"{repository} is gated. Ask for access on its page of the hub, then {SIGN_IN}."
    except errors.RevisionNotFoundError:
        fault = f"{repository} has no revision {revision!r}. Name a branch, a tag or a commit."
    except errors.IncompleteSnapshotError as error:
        folder = Path(error.snapshot_path)
        absent = [
            name for name in _listed_files(repository, folder.name) or () if not (folder / name).exists()
        ]
        wanted = [name for name in absent if any(fnmatch(name, pattern) for pattern in patterns)]
        fault = _partly_cached(repository, wanted, instead)
    except Exception as error:  # The errors of a failed connection differ with the hub client's HTTP library.
        causes = (getattr(cause, "response", None) for cause in (error, error.__cause__))
        if any(getattr(response, "status_code", None) in (401, 403, 404) for response in causes):
            fault = (
                f"{repository} is neither on this machine nor open to you on the Hugging Face hub. Check the "
                f"spelling; if it is private, {SIGN_IN}."
            )
        elif isinstance(error, OSError) and error.filename:
            fault = f"Cannot download {repository} to {error.filename}: {error.strerror}. Set HF_HOME."
        else:
            fault = (
                f"Cannot reach the Hugging Face hub for {repository}, and the cache has no whole copy. Check "
                f"the connection and HF_HUB_OFFLINE, or {instead}."
            )
    raise TextmaxentError(fault)


def check_nothing_missing(repository: str, folder: Path, names: Sequence[str], *, instead: str) -> None:
    """Raises unless each of these files is in the commit's folder, or is known not to be in the repository.

    With the hub out of reach, `download` can give a folder that another program has filled only in part.
    """
    from huggingface_hub import try_to_load_from_cache

    commit, listed = folder.name, _listed_files(repository, folder.name)
    possible = [name for name in names if listed is None or name in listed]
    # The cache also records the files that the hub was asked for and did not have.
    unknown = [name for name in possible if try_to_load_from_cache(repository, name, revision=commit) is None]
    if unknown:
        raise TextmaxentError(_partly_cached(repository, unknown, instead))


def _listed_files(repository: str, commit: str) -> list[str] | None:
    """All of a commit's files, if the cache has their list. It does once `download` has reached the hub."""
    from huggingface_hub import errors, get_cached_repo_tree

    try:
        return [file.path for file in get_cached_repo_tree(repository, revision=commit)]
    except errors.CachedRepoTreeNotFoundError:
        return None


def _partly_cached(repository: str, missing: Sequence[str], instead: str) -> str:
    return (
        f"Cannot reach the Hugging Face hub for {repository}, and the copy in the cache lacks "
        f"{listing(missing)}. Check the connection and HF_HUB_OFFLINE, or {instead}."
    )


@contextmanager
def _quietly(*, shows_bars: bool) -> Iterator[None]:
    """The client warns of each pattern that matches nothing, and draws its bars into logs too."""
    from huggingface_hub import utils

    logger = logging.getLogger("huggingface_hub._snapshot_download")
    level, hides = logger.level, not (shows_bars or utils.are_progress_bars_disabled())
    logger.setLevel(logging.ERROR)
    if hides:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if hides:
            utils.enable_progress_bars()


def model_file(name: str) -> Path:
    """hf:OWNER/NAME, then perhaps /FILE and @REVISION."""
    place, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    parts = place.split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    for pattern in [glob.escape(file)] if file else ["model.tmx", "*.tmx"]:
        folder = download(repository, revision or None, [pattern], instead="download the model file")
        found = sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))
        if len(found) == 1:
            return folder / found[0]
    if found:
        raise TextmaxentError(
            f"{name} has several models: {listing(found)}. Write hf:{repository}/{found[0]}."
        )
    raise TextmaxentError(f"The repository {repository} has no {file or 'textmaxent model (.tmx)'}.")


def cached(repository: str, commit: str, files: Sequence[str]) -> Path | None:
    """The commit's folder, if the cache has all these files. A commit never changes, so no one is asked."""
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(repository, name, revision=commit) for name in files]
    if not all(isinstance(path, str) for path in paths):
        return None
    return Path(str(paths[0])).parents[files[0].count("/")]
