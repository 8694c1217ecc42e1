"""Asks the Hugging Face hub about a dataset, and falls back on the cache if the hub cannot be reached."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.hub import SIGN_IN
from textmaxent.data.locations.datasets_internals import cached_subsets

if TYPE_CHECKING:
    from datasets import DatasetDict

CARD_FILES = ("README.md", ".huggingface.yaml")
_SECONDS_TO_ANSWER = 10


def check_on_hub(repository: str, revision: str | None) -> bool:
    """Check that the hub has the dataset. Return False if the hub cannot be reached.

    `datasets` alone would keep trying for half a minute.
    """
    from huggingface_hub import HfApi, errors

    name = f"hf:{repository}"
    api = HfApi()
    try:
        info = api.dataset_info(repository, revision=revision, timeout=_SECONDS_TO_ANSWER)
        if info.gated:
            api.auth_check(repository, repo_type="dataset")
    except errors.HFValidationError as error:
        raise TextmaxentError(f"{name} is not the name of a dataset. Write hf:OWNER/NAME.") from error
    except errors.GatedRepoError as error:
        page = f"{api.endpoint}/datasets/{repository}"
        raise TextmaxentError(f"{name} is gated. Ask for access at {page}, then {SIGN_IN}.") from error
    except errors.RevisionNotFoundError as error:
        raise TextmaxentError(
            f"{name} has no revision {revision!r}. Give a branch, a tag or a commit as {flag('revision')}."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise TextmaxentError(
            f"{name} was not found on the Hugging Face hub. Check the spelling; if it is private, {SIGN_IN}."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status < 500 and status != 429:
            raise TextmaxentError(
                f"The hub refused {name} (HTTP {status}). Check your proxy, or {SIGN_IN}."
            ) from error
        return False
    except Exception:  # The errors of a failed connection differ with the hub client's HTTP library.
        return False
    script = repository.rpartition("/")[2] + ".py"
    if any(file.rfilename == script for file in info.siblings or ()):
        raise TextmaxentError(
            f"{name} needs a loading script, which `datasets` no longer runs. "
            f"Try {flag('revision', 'refs/convert/parquet')}, or a copy of the dataset in Parquet."
        )
    return True


def cards_on_hub(repository: str, revision: str | None) -> Iterator[Path]:
    """Download the dataset's card, in each of its two possible files."""
    from huggingface_hub import errors, hf_hub_download

    for file in CARD_FILES:
        with suppress(errors.EntryNotFoundError):
            yield Path(hf_hub_download(repository, file, repo_type="dataset", revision=revision))


def check_card(name: str, path: Path) -> None:
    """Refuse a dataset card that puts the data at a URL, which `datasets` would fetch from any host."""
    from huggingface_hub import metadata_load
    from ruamel.yaml import YAML

    card = metadata_load(path) if path.suffix == ".md" else YAML(typ="safe").load(path)
    places = [
        (subset.get("data_files"), subset.get("data_dir")) for subset in (card or {}).get("configs") or ()
    ]
    for url in re.findall(r'\w+://[^"]*', json.dumps(places, default=str).replace("::", '"')):
        if not url.startswith(("hf://", "zip://")):
            raise TextmaxentError(
                f"The card of {name} says that its data is at {url:.200}, and only the Hugging Face hub is "
                "contacted. Download the data and give its file."
            )


def load_cached(repository: str, subset: str | None) -> "DatasetDict":
    """The cached copy of the subset that the hub would give. `datasets` alone would take any that it has."""
    import datasets

    cached = cached_subsets(repository)
    subset = subset or _default_subset(repository)
    if subset in cached:
        return datasets.load_dataset(repository, subset, **cached[subset])
    others = f" The cache has only these, for {flag('subset')}: {listing(sorted(cached))}." if cached else ""
    raise TextmaxentError(f"{unreachable_error(repository)}{others}")


def _default_subset(repository: str) -> str | None:
    """The default subset by the dataset's card, which is cached with any download. None if it has none."""
    from huggingface_hub import metadata_load, try_to_load_from_cache

    path = try_to_load_from_cache(repository, "README.md", repo_type="dataset")
    card = (metadata_load(path) if isinstance(path, str) else None) or {}
    declared = card.get("configs") or card.get("dataset_info") or []
    subsets = declared if isinstance(declared, list) else [declared]
    for subset in subsets:
        name = str(subset.get("config_name", "default"))
        if len(subsets) == 1 or name == "default" or subset.get("default"):
            return name
    return None if card.get("configs") else "default"


def unreachable_error(repository: str) -> TextmaxentError:
    return TextmaxentError(
        f"Cannot reach the Hugging Face hub for hf:{repository}, and no suitable copy is in the cache. "
        "Check the connection and HF_HUB_OFFLINE, or download the data and give its folder."
    )


@contextmanager
def telemetry_off() -> Iterator[None]:
    """Within the block the hub's client reports no usage, unless the user has set its variable."""
    from huggingface_hub import constants

    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = before or "HF_HUB_DISABLE_TELEMETRY" not in os.environ
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
