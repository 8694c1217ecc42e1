"""A shipped name, a path or Python data → a checked template."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.files import shipped_folder
from textmaxent.templates.lexicon_files import read_lexicon, read_text
from textmaxent.templates.schema import KeyPath, Template, nearest_place
from textmaxent.templates.yaml_tree import as_typed, parse_yaml

TemplateSource = str | os.PathLike[str] | Mapping[str, Any]
_Places = dict[KeyPath, str]

MOST_TEMPLATE_BYTES = 1_000_000
_LONGEST_CHAIN = 20
_SECTIONS = ("features", "patterns", "lexicons", "training")
_TOKENISER_KEYS = {"language", "pipeline", "segmenter"}


def shipped_templates() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("feature_templates").glob("*.yaml"))}


def find_template(name: str | os.PathLike[str], folder: Path = Path(), unless: Path | None = None) -> Path:
    """A file of that name wins over a shipped template, `unless` it is the very file that names it."""
    path = folder / os.path.expanduser(name)
    if os.path.exists(path) and not path.is_dir() and (path.suffix or path.resolve() != unless):
        return path
    shipped = shipped_templates()
    if str(name) in shipped:
        return shipped[str(name)]
    raise TextmaxentError(
        f"{str(name)!r} is neither a template file nor a shipped template. {suggest(str(name), shipped)}"
    )


def load_template(source: TemplateSource) -> Template:
    files: list[Path] = []
    name = None
    if isinstance(source, Mapping):
        content, places = _resolve(as_typed(source), {}, Path(), (), files)
    elif isinstance(source, str | os.PathLike):
        content, places = _read(find_template(source), (), files)
        name = Path(source).name
    else:
        raise TextmaxentError(f"A template is a shipped name, a path or a dict, not {source!r}.")
    return Template.checked(content, places, files, name)


def _read(path: Path, chain: tuple[Path, ...], files: list[Path]) -> tuple[dict[str, Any], _Places]:
    content, places = parse_yaml(read_text(path, MOST_TEMPLATE_BYTES, "template"), str(path))
    if not isinstance(content, dict):
        raise TextmaxentError(f"{path}: a template is a YAML mapping with at least the key 'features'.")
    files.append(path)
    return _resolve(content, places, path.parent, (*chain, path.resolve()), files)


def _resolve(
    content: dict[str, Any], places: _Places, folder: Path, chain: tuple[Path, ...], files: list[Path]
) -> tuple[dict[str, Any], _Places]:
    """Expand the short forms and lay the content over what it extends."""
    for name, feature in _entries(content, "features"):
        if isinstance(feature, str):
            content["features"][name] = {"of": feature}
        elif isinstance(feature, dict) and feature.get("when", "") is None:
            raise TextmaxentError(f"{nearest_place(places, ('features', name, 'when'))}: 'when' is empty.")
    for name, lexicon in _entries(content, "lexicons"):
        if isinstance(lexicon, str):
            files.append(folder / os.path.expanduser(lexicon))
            try:
                content["lexicons"][name] = read_lexicon(files[-1])
            except TextmaxentError as error:
                raise TextmaxentError(f"{nearest_place(places, ('lexicons', name))}: {error}") from None
    base: dict[str, Any] = {}
    parent = content.pop("extends", None)
    if parent is not None:
        base, base_places = _read(_parent_path(parent, places, folder, chain), chain, files)
        base.pop("description", None)
        if content.get("pipeline"):
            base = {key: value for key, value in base.items() if key not in _TOKENISER_KEYS}
        inherited = {path: place for path, place in base_places.items() if path[:2] not in places}
        places = inherited | places
    return _overlay(base, content, places), places


def _entries(content: dict[str, Any], section: str) -> list[tuple[str, Any]]:
    return list(content[section].items()) if isinstance(content.get(section), dict) else []


def _parent_path(parent: Any, places: _Places, folder: Path, chain: tuple[Path, ...]) -> Path:
    place = nearest_place(places, ("extends",))
    if not isinstance(parent, str):
        raise TextmaxentError(f"{place}: extends takes one shipped name or path.")
    try:
        path = find_template(parent, folder, unless=chain[-1] if chain else None)
    except TextmaxentError as error:
        raise TextmaxentError(f"{place}: {error}") from None
    if path.resolve() in chain or len(chain) >= _LONGEST_CHAIN:
        raise TextmaxentError(
            f"{place}: extending {parent!r} makes a circle, or a chain of more than {_LONGEST_CHAIN} files."
        )
    return path


def _overlay(base: dict[str, Any], content: dict[str, Any], places: _Places) -> dict[str, Any]:
    merged = base | {
        key: value for key, value in content.items() if value is not None or key not in _SECTIONS
    }
    for section in _SECTIONS:
        inherited = dict(_entries(base, section))
        if not isinstance(content.get(section), dict):
            continue
        for name, entry in content[section].items():
            if entry is None and name not in inherited and section != "training":
                hint = f" {suggest(name, inherited)}" if inherited else ""
                raise TextmaxentError(
                    f"{nearest_place(places, (section, name))}: {name!r} is empty. An empty entry removes "
                    f"an inherited one, and none has that name.{hint}"
                )
        entries = inherited | content[section]
        merged[section] = {name: entry for name, entry in entries.items() if entry is not None}
    return merged
