"""Downloads files of a model repository from the Hugging Face hub, or finds them in its cache.

Several functions take `advice`, which ends an error message by saying how to do without the hub.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.progress import has_display

HUB_PREFIX = "hf:"
SIGN_IN = "sign in with `hf auth login` or set HF_TOKEN"
REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def turn_off_telemetry() -> None:
    """Stop the hub's client from reporting downloads, unless the user has set HF_HUB_DISABLE_TELEMETRY."""
    from huggingface_hub import constants

    if "HF_HUB_DISABLE_TELEMETRY" not in os.environ:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Worker processes read this.
        constants.HF_HUB_DISABLE_TELEMETRY = True  # This process read the variable at import.


def model_file(name: str) -> Path:
    """Download the saved model `hf:OWNER/NAME[/FILE][@REVISION]`, and return its path."""
    location, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    parts = location.split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    for pattern in [glob.escape(file)] if file else ["model.tmx", "*.tmx"]:
        folder = download(repository, revision or None, [pattern], advice="download the model file")
        found = sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))
        if len(found) == 1:
            return folder / found[0]
    if found:
        raise TextmaxentError(
            f"{name} has several models: {listing(found)}. Write hf:{repository}/{found[0]}."
        )
    raise TextmaxentError(f"The repository {repository} has no {file or 'textmaxent model (.tmx)'}.")


def download(
    repository: str, revision: str | None, patterns: Sequence[str], *, advice: str, is_large: bool = True
) -> Path:
    """Download the files that match `patterns`, and return their folder, whose name is the commit's hash."""
    from huggingface_hub import errors, snapshot_download

    turn_off_telemetry()
    try:
        with _quiet_client(show_bars=is_large and has_display()):
            return Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
    except errors.HFValidationError:
        message = f"{repository!r} is not the name of a repository on the Hugging Face hub, like OWNER/NAME."
    except errors.GatedRepoError:
        message = f"{repository} is gated. Ask for access on its page of the hub, then {SIGN_IN}."
    except errors.RevisionNotFoundError:
        message = f"{repository} has no revision {revision!r}. Name a branch, a tag or a commit."
    except errors.IncompleteSnapshotError as error:
        folder = Path(error.snapshot_path)
        files = _commit_files(repository, folder.name) or []
        wanted = [name for name in files if any(fnmatch(name, pattern) for pattern in patterns)]
        missing = [name for name in wanted if not (folder / name).exists()]
        message = _describe_incomplete_cache(repository, missing, advice)
    except Exception as error:  # The errors of a failed connection depend on the client's HTTP library.
        message = _describe_failure(repository, error, advice)
    raise TextmaxentError(message)


def cached_folder(repository: str, commit: str, files: Sequence[str]) -> Path | None:
    """Return the commit's folder if the cache has all these files, without contacting the hub."""
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(repository, name, revision=commit) for name in files]
    if not all(isinstance(path, str) for path in paths):
        return None
    return Path(str(paths[0])).parents[files[0].count("/")]


def check_nothing_missing(repository: str, folder: Path, names: Sequence[str], *, advice: str) -> None:
    """Raise unless each of these files is in the commit's folder, or is known not to be in the repository.

    When the hub cannot be reached, `download` may return a folder that another program filled only in part.
    """
    from huggingface_hub import try_to_load_from_cache

    commit, files = folder.name, _commit_files(repository, folder.name)
    possible = [name for name in names if files is None or name in files]
    # The cache also records the files that the hub was asked for and did not have.
    unknown = [name for name in possible if try_to_load_from_cache(repository, name, revision=commit) is None]
    if unknown:
        raise TextmaxentError(_describe_incomplete_cache(repository, unknown, advice))


def _commit_files(repository: str, commit: str) -> list[str] | None:
    """Return the names of all a commit's files. The cache has them once `download` has reached the hub."""
    from huggingface_hub import errors, get_cached_repo_tree

    try:
        return [file.path for file in get_cached_repo_tree(repository, revision=commit)]
    except errors.CachedRepoTreeNotFoundError:
        return None


def _describe_incomplete_cache(repository: str, missing: Sequence[str], advice: str) -> str:
    return (
        f"Cannot reach the Hugging Face hub for {repository}, and the copy in the cache lacks "
        f"{listing(missing)}. Check the connection and HF_HUB_OFFLINE, or {advice}."
    )


def _describe_failure(repository: str, error: Exception, advice: str) -> str:
    responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
    if any(getattr(response, "status_code", None) in (401, 403, 404) for response in responses):
        return (
            f"{repository} is neither on this machine nor open to you on the Hugging Face hub. Check the "
            f"spelling; if it is private, {SIGN_IN}."
        )
    if isinstance(error, OSError) and error.filename:
        return f"Cannot download {repository} to {error.filename}: {error.strerror}. Set HF_HOME."
    return (
        f"Cannot reach the Hugging Face hub for {repository}, and the cache has no whole copy. Check "
        f"the connection and HF_HUB_OFFLINE, or {advice}."
    )


@contextmanager
def _quiet_client(*, show_bars: bool) -> Iterator[None]:
    """Hide the client's warnings about patterns that match no file, and its bars unless `show_bars`."""
    from huggingface_hub import logging, utils

    with ExitStack() as restore:
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if not (show_bars or utils.are_progress_bars_disabled()):
            restore.callback(utils.enable_progress_bars)
            utils.disable_progress_bars()
        yield
