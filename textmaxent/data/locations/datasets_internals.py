"""Everything that relies on undocumented parts of the `datasets` library.

pyproject.toml bounds the library's version for this file's sake. Before raising the bound, run
tests/data/test_hub.py, test_datasets.py and test_dataset_copies.py with the new version.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datasets import DatasetBuilder

CSV_AS_TYPED = {"keep_default_na": False}
"""Keeps the text `NA` in a CSV file. It also caches the copy apart from that of a plain `load_dataset`."""
_AS_TYPED_SUFFIX = "-keep_default_na=False"


@contextmanager
def hub_settings(*, offline: bool) -> Iterator[None]:
    """Within the block, `datasets` contacts only the hub, or nothing at all if `offline`.

    It would otherwise call the dataset viewer and a download counter. No argument turns those off.
    """
    from datasets import config

    settings = {"USE_PARQUET_EXPORT": False, "HF_UPDATE_DOWNLOAD_COUNTS": False, "HF_HUB_OFFLINE": offline}
    before = {name: getattr(config, name) for name in settings}
    vars(config).update(settings)
    try:
        yield
    finally:
        vars(config).update(before)


def cache_folder() -> Path:
    from datasets import config

    return Path(config.HF_DATASETS_CACHE).expanduser()


def cached_subsets(repository: str) -> dict[str, dict[str, bool]]:
    """The dataset's subsets that are in the cache, each with the `load_dataset` arguments that find it."""
    from datasets import DatasetInfo
    from datasets.naming import camelcase_to_snakecase

    *owner, name = repository.split("/")
    folder = cache_folder() / "___".join([*owner, camelcase_to_snakecase(name)])
    subsets = {}
    for path in folder.glob("*/*/*/dataset_info.json"):  # SUBSET/VERSION/HASH
        info = DatasetInfo.from_directory(str(path.parent))
        is_csv = info.builder_name == "csv"
        if path.parts[-4] == info.config_name + _AS_TYPED_SUFFIX * is_csv:
            subsets[info.config_name] = CSV_AS_TYPED if is_csv else {}
    return subsets


def keep_csv_cells_as_typed(builder: "DatasetBuilder") -> bool:
    """Stop a CSV builder from reading `007` as 7. Return False if the card does not declare the columns.

    As arguments, these settings would put a hash in the name of the cache's folder, which `cached_subsets`
    could then not recognise.
    """
    features, header = builder.info.features, builder.config.column_names or builder.config.names
    if not features and not header:
        return False
    texts = [column for column in features or () if "string" in getattr(features[column], "dtype", "")]
    builder.config.converters = dict.fromkeys(texts if features else header, str)
    builder.config.na_values = [""]
    return True
