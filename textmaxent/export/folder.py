"""Writes the folder of an exported model, and checks its answers against the full model's."""

import hashlib
import json
import keyword
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, is_doc
from textmaxent.base.files import explain_write_errors
from textmaxent.base.progress import count_progress
from textmaxent.export import standalone
from textmaxent.export.describing import describe
from textmaxent.model.classifying import chosen_labels, class_probabilities
from textmaxent.model.model import Model
from textmaxent.model.raw_text import tag_inputs, text_spans
from textmaxent.model.scored_spans import finds_spans
from textmaxent.model.tagging import Search, tag_marginals

TOLERANCE = 1e-5
_FILES = ("__init__.py", "__main__.py", "model.json", "arrays.npz")
_CHECKED_AT_ONCE = 500


def export_model(model: Model, folder: str | os.PathLike[str], examples: Examples | None) -> dict[str, Any]:
    """Write the folder, and return its size and the result of the check. A failed check writes nothing."""
    target = Path(folder).expanduser().resolve()
    _check_target(target, os.fspath(folder))
    data, arrays = describe(model)
    with explain_write_errors(folder), tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as name:
        (new := Path(name) / "new").mkdir()
        shutil.copyfile(standalone.__file__, new / "__init__.py")
        (new / "__main__.py").write_text("from . import main\n\nmain()\n")
        (new / "model.json").write_text(
            json.dumps(data | {"code_digest": _code_digest(new)}, separators=(",", ":"))
        )
        np.savez_compressed(new / "arrays.npz", **arrays)  # type: ignore[arg-type]
        summary: dict[str, Any] = {"bytes": sum((new / file).stat().st_size for file in _FILES)}
        if examples is not None:
            summary |= _check(model, standalone.load(new), examples)
        if target.exists():
            target.rename(Path(name) / "old")
        new.rename(target)
    return summary


def _check_target(target: Path, shown: str) -> None:
    name = target.name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise TextmaxentError(
            f"Python could not import a folder named {name!r}. Use letters, digits and _, as in "
            "support_model."
        )
    if name in (*sys.stdlib_module_names, "numpy", "textmaxent"):
        raise TextmaxentError(f"A folder named {name!r} would hide Python's module. Choose another name.")
    if target.exists() and not (target.is_dir() and _may_be_replaced(target)):
        raise TextmaxentError(
            f"{shown} exists, and is not just an unchanged export, so it would be lost. Choose another name."
        )


def _may_be_replaced(folder: Path) -> bool:
    if (names := {path.name for path in folder.iterdir()} - {"__pycache__"}) != set(_FILES):
        return not names
    return f'"code_digest":"{_code_digest(folder)}"'.encode() in (folder / "model.json").read_bytes()


def _code_digest(folder: Path) -> str:
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in _FILES[:2])).hexdigest()


def _check(model: Model, exported: Any, examples: Examples) -> dict[str, Any]:
    if not len(examples):
        raise TextmaxentError("The data has no examples to check the exported model on.")
    compare = _compare_tags if model.schema.task == "tag" else _compare_labels
    largest = 0.0
    with count_progress("checking", len(examples)) as report:
        for start in range(0, len(examples), _CHECKED_AT_ONCE):
            part = examples.take(range(start, min(start + _CHECKED_AT_ONCE, len(examples))))
            for number, (theirs, ours, difference) in enumerate(compare(model, exported, part), start + 1):
                if theirs != ours or not difference <= TOLERANCE:
                    raise TextmaxentError(
                        f"The exported model differs on example {number:,}, so nothing was written. It gives "
                        f"{theirs!r:.200} for {ours!r:.200}, and its probabilities differ by "
                        f"{difference:.2g}."
                    )
                largest = max(largest, difference)
            report(start + len(part))
    return {"checked": len(examples), "largest_difference": largest}


def _rows(examples: Examples) -> list[dict[str, Any]]:
    columns = (
        [[one.text for one in cell] if is_doc(cell) else cell for cell in own]
        for own in examples.inputs.values()
    )
    return [dict(zip(examples.inputs, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _compare_labels(model: Model, exported: Any, examples: Examples) -> Iterator[tuple[Any, Any, float]]:
    """Yield, for each example, the exported model's answer, the full model's, and how far they differ."""
    ours, theirs = class_probabilities(model, examples), exported.predict_proba(_rows(examples))
    for own, other, chosen in zip(ours, theirs, chosen_labels(model, ours), strict=True):
        labels = [model.labels[label] for label in np.flatnonzero(chosen)]
        answer = labels if model.multi_label else next(iter(labels), None)
        yield exported.choose(other), answer, float(np.abs(own - other).max())


def _compare_tags(model: Model, exported: Any, examples: Examples) -> Iterator[tuple[Any, Any, float]]:
    """As `_compare_labels`. Raw text is compared by its tokens and spans too."""
    name, has_spans = model.schema.texts[0], finds_spans(model)
    tagged = tag_inputs(model, examples, Search(), spans=has_spans)
    for at, (row, sentences) in enumerate(zip(_rows(examples), tagged, strict=True)):
        ours: list[Any] = [one.tags for one in sentences]
        given = [{**row, name: one.tokens} for one in sentences]
        theirs = exported.predict(given, None)
        split = examples.take([at] * len(sentences))
        marginals = tag_marginals(model, Examples({**split.inputs, name: [one.tokens for one in sentences]}))
        pairs = zip(marginals, exported.predict_proba(given), strict=True)
        differences = [float(np.abs(own - other).max(initial=0)) for own, other in pairs]
        if isinstance(row[name], str):
            ours += [(one.tokens, one.offsets) for one in sentences]
            theirs += exported.sentences(row[name])
        if has_spans:
            own_spans, other_spans = text_spans(row[name], sentences), exported.spans(row, None)
            ours, theirs = ours + [one[:4] for one in own_spans], theirs + [one[:4] for one in other_spans]
            differences += [
                abs(own[4] - other[4]) for own, other in zip(own_spans, other_spans, strict=False)
            ]
        yield theirs, ours, max(differences, default=0.0)
