"""Loads a template from a shipped name, a YAML file or a dict.

Loading expands short forms, reads lexicon files, applies `extends`, and then checks the result.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.files import shipped_folder
from textmaxent.base.hub import HUB_PREFIX
from textmaxent.templates.template import KeyPath, LexiconEntries, Template, nearest_place

TemplateSource = str | os.PathLike[str] | Mapping[str, Any]
_Places = dict[KeyPath, str]
"""The file and line of each key, for error messages."""

MAX_TEMPLATE_BYTES = 1_000_000
_MAX_EXTENDS = 20
_SECTIONS = ("features", "patterns", "lexicons", "columns", "training")
_TOKENISER_KEYS = {"language", "pipeline", "segmenter"}
_MAX_LEXICON_BYTES = 50_000_000
_CSV_ROW = re.compile(r'(?!"[^"]*"$).*[,;].*')
_TWO_CELLS = re.compile(r"[^,;]+[,;][^,;\s][^,;]*")
_BROWN_CLUSTER = re.compile(r"([01]+)\t([^\t]+)\t\d+")
# YAML aliases can expand without limit, so the expanded size is bounded.
_MAX_NODES = 200_000
_MAX_DEPTH = 8
_CORE_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "seq", "map", "merge", "value"}


def shipped_templates() -> dict[str, Path]:
    """Return the path of each template that comes with the package, by name."""
    return {path.stem: path for path in sorted(shipped_folder("feature_templates").glob("*.yaml"))}


def find_template(name: str | os.PathLike[str], folder: Path = Path(), unless: Path | None = None) -> Path:
    """Return the path of a template. A file of that name wins over a shipped template.

    The file `unless` does not, so that a file named `pos` can extend the shipped `pos`.
    """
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
    """Load and check a template. Errors name the file and line."""
    files: list[Path] = []
    name = None
    if isinstance(source, Mapping):
        content, places = _resolve(_as_parsed(source), {}, Path(), (), files)
    elif isinstance(source, str | os.PathLike):
        content, places = _read(find_template(source), (), files)
        name = Path(source).name
    else:
        raise TextmaxentError(f"A template is a shipped name, a path or a dict, not {source!r}.")
    return Template.checked(content, places, files, name)


def _read(path: Path, chain: tuple[Path, ...], files: list[Path]) -> tuple[dict[str, Any], _Places]:
    """Read and resolve one file. `chain` has those that extend it. `files` collects every file read."""
    content, places = parse_yaml(read_text(path, MAX_TEMPLATE_BYTES, "template"), str(path))
    if not isinstance(content, dict):
        raise TextmaxentError(f"{path}: a template is a YAML mapping with at least the key 'features'.")
    files.append(path)
    return _resolve(content, places, path.parent, (*chain, path.resolve()), files)


def _resolve(
    content: dict[str, Any], places: _Places, folder: Path, chain: tuple[Path, ...], files: list[Path]
) -> tuple[dict[str, Any], _Places]:
    """Expand short forms, resolve paths from `folder`, and merge in the template that it extends."""
    for name, feature in _entries(content, "features"):
        if isinstance(feature, str):
            content["features"][name] = {"of": feature}
        elif isinstance(feature, dict) and feature.get("when", "") is None:
            raise TextmaxentError(f"{nearest_place(places, ('features', name, 'when'))}: 'when' is empty.")
    for name, lexicon in _entries(content, "lexicons"):
        if isinstance(lexicon, str):
            files.append(folder / os.path.expanduser(lexicon))
            try:
                content["lexicons"][name] = _read_lexicon(files[-1])
            except TextmaxentError as error:
                raise TextmaxentError(f"{nearest_place(places, ('lexicons', name))}: {error}") from None
    for name, model in _entries(content, "columns"):
        if model and isinstance(model, str) and not model.startswith(HUB_PREFIX):
            files.append(folder / os.path.expanduser(model))
            content["columns"][name] = os.path.abspath(files[-1])
    encoder = content.get("encoder")
    if (
        encoder
        and isinstance(encoder, str)
        and os.path.exists(beside := folder / os.path.expanduser(encoder))
    ):
        content["encoder"] = os.path.abspath(beside)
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
    if path.resolve() in chain or len(chain) >= _MAX_EXTENDS:
        raise TextmaxentError(
            f"{place}: extending {parent!r} makes a circle, or a chain of more than {_MAX_EXTENDS} files."
        )
    return path


def _overlay(base: dict[str, Any], content: dict[str, Any], places: _Places) -> dict[str, Any]:
    """Merge a template into its base, entry by entry. An empty entry removes the inherited one."""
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


def read_text(path: Path, max_bytes: int, kind: str) -> str:
    """Read a UTF-8 file of bounded size. `kind` is what errors call it."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise TextmaxentError(f"Cannot read the {kind} {path}: {reason}.") from None
    if len(content) > max_bytes:
        raise TextmaxentError(f"{path} is larger than a {kind} may be ({max_bytes // 10**6} MB).")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TextmaxentError(f"{path}, line {line}: not UTF-8. Save the {kind} as UTF-8.") from None
    if "\0" in text:
        raise TextmaxentError(f"{path} holds NUL bytes, so it is not text. Save the {kind} as UTF-8.")
    return text


def _read_lexicon(path: Path) -> LexiconEntries:
    """Read lines of words or phrases, of `word<TAB>class`, or of Brown's `bits<TAB>word<TAB>count`."""
    text = read_text(path, _MAX_LEXICON_BYTES, "lexicon")
    lines = {
        number: line.strip() for number, line in enumerate(re.split("\r\n?|\n", text), 1) if line.strip()
    }
    if not lines:
        raise TextmaxentError(f"The lexicon {path} is empty.")
    if not any("\t" in line for line in lines.values()):
        separated = _CSV_ROW if path.suffix.lower() == ".csv" else _TWO_CELLS
        if 2 * sum(map(bool, map(separated.fullmatch, lines.values()))) > len(lines):
            raise TextmaxentError(f"The lexicon {path} has several columns. Save it with tabs between them.")
        return list(map(_unquote, lines.values()))
    classes: dict[str, str | list[str]] = {}
    for number, line in lines.items():
        brown = _BROWN_CLUSTER.fullmatch(line)
        cells = [brown[2], brown[1]] if brown else [_unquote(cell.strip()) for cell in re.split("\t+", line)]
        if len(cells) != 2:
            raise TextmaxentError(
                f"{path}, line {number}: other lines map a word to a class, so this one should be "
                "word<TAB>class, or bits<TAB>word<TAB>count. For several classes, give the word a "
                "line for each."
            )
        word, name = cells
        if (known := classes.setdefault(word, name)) != name:
            classes[word] = list(dict.fromkeys([known, name] if isinstance(known, str) else [*known, name]))
    return classes


def _unquote(cell: str) -> str:
    """Spreadsheets put quotes around a cell, and double those inside it."""
    return cell[1:-1].replace('""', '"') if len(cell) > 2 and cell[0] == cell[-1] == '"' else cell


def parse_yaml(text: str, name: str) -> tuple[Any, dict[KeyPath, str]]:
    """Return a file's content, with every scalar as a string or None, and the line of each key.

    Strings keep words such as `no` and `007` as they were typed. Pydantic converts the numbers later.
    """
    from ruamel.yaml import YAML, YAMLError

    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except RecursionError:
        raise TextmaxentError(f"{name}: the YAML is nested too deeply.") from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        place = name if mark is None else f"{name}, line {mark.line + 1}"
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        if "escape" in problem:
            hint = " Put a regular expression in single quotes."
        raise TextmaxentError(f"{place}: not valid YAML: {problem}.{hint}") from None
    converter = _YamlConverter(name)
    return None if root is None else converter.convert(root, ()), converter.places


def _as_parsed(value: Any, depth: int = 0) -> Any:
    """Convert a template that was given as Python data to what `parse_yaml` would give."""
    if depth > _MAX_DEPTH:
        raise TextmaxentError("the template is nested too deeply.")
    if isinstance(value, Mapping):
        return {str(key): _as_parsed(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_as_parsed(item, depth + 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items)
    return str(value) if isinstance(value, int | float | PurePath) else value


class _YamlConverter:
    """Converts YAML nodes to plain data, and records each key's line."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.places: dict[KeyPath, str] = {(): name}
        self.visited = 0

    def place(self, node: Any) -> str:
        return f"{self.name}, line {node.start_mark.line + 1}"

    def convert(self, node: Any, path: KeyPath, depth: int = 0) -> Any:
        self.visited += 1
        if self.visited > _MAX_NODES or depth > _MAX_DEPTH:
            raise TextmaxentError(
                f"{self.place(node)}: with its aliases expanded, the template is nested deeper than "
                f"{_MAX_DEPTH} or has more than {_MAX_NODES:,} items. Put long word lists in lexicon files."
            )
        tag = str(node.tag).removeprefix(_CORE_TAG)
        if tag not in _PLAIN_TAGS:
            raise TextmaxentError(
                f"{self.place(node)}: YAML tags such as {tag!r} are not allowed; a template is only data. "
                "Quote text that starts with '!'."
            )
        if node.id == "sequence":
            return [self.convert(item, (*path, at), depth + 1) for at, item in enumerate(node.value)]
        if node.id == "mapping":
            return self.convert_mapping(node, path, depth)
        # In a list or a lexicon, `null` and `~` are words like any other.
        is_word = len(path) > 2 and (path[0] == "lexicons" or isinstance(path[-1], int))
        return None if tag == "null" and not (is_word and node.value) else node.value

    def convert_mapping(self, node: Any, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if key.id != "scalar":
                raise TextmaxentError(f"{self.place(key)}: a key must be plain text.")
            if str(key.tag) == _CORE_TAG + "merge":
                for source in value.value if value.id == "sequence" else [value]:
                    if source.id != "mapping":
                        raise TextmaxentError(f"{self.place(key)}: '<<' needs a mapping to merge.")
                    merged = {**self.convert(source, path, depth + 1), **merged}
                continue
            if key.value in own:
                raise TextmaxentError(f"{self.place(key)}: the key {key.value!r} is given twice.")
            self.places[(*path, key.value)] = self.place(key)
            own[key.value] = self.convert(value, (*path, key.value), depth + 1)
        return {**merged, **own}
