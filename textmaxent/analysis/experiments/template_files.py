"""Writes the template files of `tune` and `induce`. Each extends the given template with what was found.

In every function, `source` is the template as the user gave it, and `used` is the experiment's extractor.
"""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textmaxent.base.files import open_atomic
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.storage import save_taggers
from textmaxent.templates.loading import TemplateSource, find_template, load_template, shipped_templates
from textmaxent.templates.template import Entry, Training

# Wide enough that YAML never wraps a line.
_LINE_WIDTH = 10_000


def write_tuned(
    path: str | os.PathLike[str],
    source: TemplateSource,
    used: FeatureExtractor,
    settings: Training,
    result: Mapping[str, Any],
) -> None:
    """Write the winning values, together with the other settings that they were tried with."""
    held_out = f"in {result['folds']}-fold cross-validation" if result["folds"] else "on dev data"
    heading = f"Chosen by textmaxent tune: {result['metric']} {result['score']:.4f} {held_out}."
    _write(
        path, [heading], _base_content(Path(path), source, used, settings.model_copy(update=result["best"]))
    )


def write_induced(
    path: str | os.PathLike[str],
    source: TemplateSource,
    used: FeatureExtractor,
    settings: Training,
    result: Mapping[str, Any],
) -> None:
    """Write the added and removed entries, each with its gain in a comment."""
    from ruamel.yaml.comments import CommentedMap

    content, is_whole = _base_content(Path(path), source, used, settings), isinstance(source, Mapping)
    features = CommentedMap({name: _one_line(entry) for name, entry in content.get("features", {}).items()})
    for change in (*result["added"], *result["removed"]):
        name, entry = change["name"], _entry(change)
        if is_whole and not entry:
            del features[name]
            continue
        features[name] = _one_line(entry) if entry else None
        features.yaml_add_eol_comment(f"gain {change['gain']:.5f}", name, column=0)
    headings = ["textmaxent induce found no change that helps on held-out data."]
    if loss := result["log_loss"]:
        headings = [
            f"Induced by textmaxent induce: held-out log loss {loss['before']:.4f} to {loss['after']:.4f}.",
            "Each gain is that line's estimated share of the fall, given the lines chosen before it.",
        ]
    if result["needs_columns"]:
        headings.append(f"To predict, data now needs the columns {result['needs_columns']!a}.")
    sections = {"features": features, "lexicons": content.pop("lexicons", {}) | result["lexicons"]}
    _write(path, headings, content | {name: entries for name, entries in sections.items() if entries})


def induced_content(used: FeatureExtractor, result: Mapping[str, Any]) -> dict[str, Any]:
    """Return the whole induced template as a dict."""
    content, removed = used.template.content(), [change["name"] for change in result["removed"]]
    kept = {name: entry for name, entry in content["features"].items() if name not in removed}
    if result["lexicons"]:
        content["lexicons"] = content.get("lexicons", {}) | result["lexicons"]
    return content | {"features": kept | {change["name"]: _entry(change) for change in result["added"]}}


def _entry(change: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in change.items() if key in Entry.model_fields}


def _one_line(entry: dict[str, Any]) -> object:
    """Return the entry in a form that YAML writes on one line."""
    from ruamel.yaml.comments import CommentedMap

    if entry.keys() == {"of"}:
        return entry["of"]
    inline = CommentedMap(entry)
    inline.fa.set_flow_style()
    return inline


def _base_content(
    path: Path, source: TemplateSource, used: FeatureExtractor, settings: Training
) -> dict[str, Any]:
    """Return a template that extends `source` with the options that the experiment was given.

    A source that is a dict has no file to extend, so its whole content is copied.
    """
    base = load_template(source)
    content: dict[str, Any]
    content = (
        save_taggers(base, path.parent)
        if isinstance(source, Mapping)
        else {"extends": _template_reference(source, path)}
    )
    if used.template.language != base.language:
        content["language"] = used.template.language
    if used.template.encoder != base.encoder:
        content["encoder"] = _encoder_reference(str(used.template.encoder), path)
    if used.schema.task == "tag" and used.schema.header:
        content["label_column"] = used.schema.label
    inherited, wanted = (one.model_dump(exclude_unset=True) for one in (base.training, settings))
    if wanted != inherited:
        # An empty entry removes an inherited one.
        content["training"] = dict.fromkeys(inherited.keys() - wanted.keys()) | wanted
    return content


def _write(path: str | os.PathLike[str], headings: list[str], content: dict[str, Any]) -> None:
    from ruamel.yaml import YAML

    text, yaml = io.StringIO(), YAML()
    text.writelines(f"# {heading}\n" for heading in headings)
    yaml.width = _LINE_WIDTH
    yaml.dump(content, text)
    with open_atomic(path) as file:
        file.write(text.getvalue().encode())


def _template_reference(source: str | os.PathLike[str], written: Path) -> str:
    """Return how the `written` file should refer to a template: by its shipped name, or a relative path."""
    found = find_template(source)
    if shipped_templates().get(str(source)) == found:
        return str(source)
    return _relative(found, written)


def _encoder_reference(name: str, written: Path) -> str:
    path = Path(name).expanduser()
    return _relative(path, written) if path.exists() else name


def _relative(path: Path, written: Path) -> str:
    return Path(os.path.relpath(path.resolve(), written.parent.resolve())).as_posix()
