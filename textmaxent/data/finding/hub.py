"""Whether the Hugging Face hub has a dataset, and what the cache has when the hub is out of reach."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.hub import SIGN_IN, turn_off_telemetry

CSV_AS_TYPED = {"keep_default_na": False}
"""A setting also gives the copy its own place in the cache, apart from that of a plain `load_dataset`."""
_AS_TYPED_SUFFIX = "-keep_default_na=False"

CARD_FILES = ("README.md", ".huggingface.yaml")
_SECONDS_TO_ANSWER = 10


def check_on_hub(repository: str, revision: str | None) -> bool:
    """False if the hub is out of reach. Left to itself, `datasets` would try again for half a minute."""
    from huggingface_hub import HfApi, errors

    turn_off_telemetry()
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
            f"{name} has no revision {revision!r}. Give --revision a branch, a tag or a commit."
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
            "Try --revision refs/convert/parquet, or a copy of the dataset in Parquet."
        )
    return True


def cards_on_hub(repository: str, revision: str | None) -> Iterator[Path]:
    from huggingface_hub import errors, hf_hub_download

    for file in CARD_FILES:
        with suppress(errors.EntryNotFoundError):
            yield Path(hf_hub_download(repository, file, repo_type="dataset", revision=revision))


def check_card(name: str, path: Path) -> None:
    """Refuses a dataset card that puts the data at a URL, which `datasets` would fetch from any host."""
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


def load_cached(repository: str, subset: str | None) -> Any:
    """The subset that the hub would give. Left to itself, `datasets` takes whichever it has."""
    import datasets
    from datasets.naming import camelcase_to_snakecase

    *owner, name = repository.split("/")
    folder = Path(datasets.config.HF_DATASETS_CACHE, "___".join([*owner, camelcase_to_snakecase(name)]))
    copies = {}
    for info in folder.expanduser().glob("*/*/*/dataset_info.json"):
        known = datasets.DatasetInfo.from_directory(str(info.parent))
        is_csv = known.builder_name == "csv"
        if info.parts[-4] == known.config_name + _AS_TYPED_SUFFIX * is_csv:
            copies[known.config_name] = CSV_AS_TYPED if is_csv else {}
    subset = subset or _default_subset(repository)
    if subset in copies:
        return datasets.load_dataset(repository, subset, **copies[subset])
    cached = f" The cache has only these, for --subset: {listing(sorted(copies))}." if copies else ""
    raise TextmaxentError(f"{unreachable(repository)}{cached}")


def _default_subset(repository: str) -> str | None:
    """By the dataset's card, which is cached with any download."""
    from datasets.info import DatasetInfosDict
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard, try_to_load_from_cache

    path = try_to_load_from_cache(repository, "README.md", repo_type="dataset")
    if not isinstance(path, str):
        return "default"
    card = DatasetCard.load(path).data
    subsets = MetadataConfigs.from_dataset_card_data(card)
    if subsets:
        return subsets.get_default_config_name()
    described = list(DatasetInfosDict.from_dataset_card_data(card))
    return described[0] if len(described) == 1 else "default"


def unreachable(repository: str) -> TextmaxentError:
    return TextmaxentError(
        f"Cannot reach the Hugging Face hub for hf:{repository}, and no copy in the cache will do. "
        "Check the connection and HF_HUB_OFFLINE, or download the data and give its folder."
    )


@contextmanager
def hub_settings(*, offline: bool) -> Iterator[None]:
    """Let `datasets` talk to the hub alone, not its viewer or download counter, or to nothing at all."""
    from datasets import config

    settings = {"USE_PARQUET_EXPORT": False, "HF_UPDATE_DOWNLOAD_COUNTS": False, "HF_HUB_OFFLINE": offline}
    before = {name: getattr(config, name) for name in settings if hasattr(config, name)}
    vars(config).update(settings)
    try:
        yield
    finally:
        vars(config).update(before)
