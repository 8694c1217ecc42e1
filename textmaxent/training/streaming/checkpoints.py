"""Checkpoints: a folder with one file for each run of a solver, holding its weights so far.

A resumed training reads its data again, and makes the same choices. Each run that had ended is loaded from
its file, and the one that was cut short continues from its saved weights.
"""

import hashlib
import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict

from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.files import check_writable
from textmaxent.base.sparse import ByPair, sparse_rows
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.container import read_arrays, write_arrays
from textmaxent.solvers.monitor import warn_of_max_iter
from textmaxent.solvers.problem import Progress, Solution, Watcher
from textmaxent.solvers.solve import supports_warm_start
from textmaxent.templates.template import Training
from textmaxent.training.training_data import ProblemSpec, TrainingData

_DEFAULT_SECONDS = 60.0
_SUFFIX = ".checkpoint"
_MANIFEST = f"settings{_SUFFIX}"


class _Manifest(BaseModel):
    """The settings that a resumed training must repeat."""

    model_config = ConfigDict(extra="forbid")

    settings: dict[str, Any]


class _State(BaseModel):
    """What is saved beside one run's weights."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    digest: str
    """A hash of the predicates, their counts and the labels."""
    mark: float
    """A weighted sum of the counts of all pairs. The order of adding may change its last digits."""
    history: tuple[float, ...]
    converged: bool
    is_double: bool
    """Whether the weights are float64."""


_Description = TypeVar("_Description", _Manifest, _State)


class CheckpointFolder:
    """Creating one refuses an unusable folder or settings before any data is read."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        extractor: FeatureExtractor,
        settings: Training,
        *,
        resume: bool,
        seconds: float | None = None,
    ) -> None:
        """`seconds` is the least time between two saves of a run."""
        if path is None:
            raise TextmaxentError(f"To resume, name the checkpoint's folder too ({flag('checkpoint')}).")
        _check_settings(settings)
        if not isinstance(path, str | os.PathLike):
            raise TextmaxentError(f"checkpoint should be the path of a folder, not {path!r:.40}.")
        self.folder, self.seconds = Path(path), _DEFAULT_SECONDS if seconds is None else seconds
        schema = extractor.schema
        self._manifest = _Manifest(
            settings={
                "template": _digest(
                    extractor.template.model_dump_json(exclude={"training", "description", "encoder"})
                ),
                "encoder": extractor.encoder and extractor.encoder.record.checksum,
                "columns": [*schema.inputs, schema.label],
                **settings.model_dump(mode="json", exclude={"max_iter"}),
            }
        )
        try:
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise TextmaxentError(f"Cannot make the checkpoint folder {path}: {error.strerror}.") from None
        check_writable(self.folder / _MANIFEST)
        if not any(self.folder.glob(f"*{_SUFFIX}")):
            if resume:
                warn(f"There is no checkpoint in {path} to resume, so training starts from the beginning.")
        elif not resume:
            raise TextmaxentError(
                f"{path} holds a checkpoint. Go on from it with {flag('resume')}, or delete it."
            )
        else:
            saved = self._read(_MANIFEST, _Manifest)[0].settings
            if changed := [name for name, now in self._manifest.settings.items() if saved.get(name) != now]:
                raise self._mismatch(f"settings ({listing(changed)}); only max_iter may change")

    def solve(
        self,
        fit_name: str,
        data: TrainingData,
        spec: ProblemSpec,
        settings: Training,
        start: ByPair | None,
        watch: Watcher,
    ) -> Solution:
        """Call `data.solve`, saving the weights as it goes. Resume from any saved under this name."""
        name = f"fit-{_digest(repr((fit_name, settings.variance, spec.label)))[:12]}{_SUFFIX}"
        state = _first_state(data, spec)
        if (self.folder / name).exists():
            shape = (len(data.extractor.vocabulary.keys), len(spec.class_weights))
            state, start = self._restore(name, state, shape)
        history, due = list(state.history), 0.0

        def save(weights: ByPair, converged: bool) -> None:
            if not (self.folder / _MANIFEST).exists():
                self._write(_MANIFEST, self._manifest, np.empty(0))
            changes = {
                "history": tuple(history),
                "converged": converged,
                "is_double": weights.dtype.itemsize == 8,
            }
            self._write(name, state.model_copy(update=changes), weights)

        def report(progress: Progress) -> bool:
            nonlocal due
            history.append(progress.objective)
            if time.monotonic() >= due:
                save(progress.weights(), converged=False)
                due = time.monotonic() + self.seconds
            is_interrupted = watch(replace(progress, iteration=len(history)))
            return bool(is_interrupted) or (bool(state.history) and len(history) >= settings.max_iter)

        if state.converged or len(history) >= settings.max_iter:
            assert start is not None
            solution = Solution(start, (), "converged" if state.converged else "stopped")
        else:
            solution = data.solve(spec, settings, start, report)
            save(solution.weights, solution.stop_reason == "converged")
        if solution.stop_reason == "stopped" and len(history) >= settings.max_iter:
            warn_of_max_iter(settings.solver, settings.tol, settings.max_iter)
            solution = replace(solution, stop_reason="max_iter")
        return replace(solution, objective_history=tuple(history))

    def _restore(self, name: str, now: _State, shape: tuple[int, ...]) -> tuple[_State, ByPair]:
        saved, arrays = self._read(name, _State)
        if saved.digest != now.digest or not math.isclose(saved.mark, now.mark, rel_tol=1e-11):
            raise self._mismatch("data")
        try:
            weights = _read_weights(arrays, np.dtype("<f8" if saved.is_double else "<f4"), shape)
        except (KeyError, ValueError) as error:
            raise self._damaged(name) from error
        if not saved.history:
            raise self._damaged(name)
        return saved, weights

    def _write(self, name: str, description: BaseModel, weights: ByPair) -> None:
        arrays = {"state": np.frombuffer(description.model_dump_json().encode(), np.uint8)}
        if not isinstance(weights, np.ndarray):
            arrays |= {
                "indptr": _as_bytes(weights.indptr, "<i8"),
                "labels": _as_bytes(weights.indices, "<i4"),
            }
            weights = weights.data
        write_arrays(self.folder / name, arrays | {"weights": _as_bytes(weights, weights.dtype)})

    def _read(self, name: str, kind: type[_Description]) -> tuple[_Description, Mapping[str, NDArray[Any]]]:
        try:
            arrays = read_arrays(self.folder / name)
            return kind.model_validate_json(arrays["state"].tobytes()), arrays
        except (KeyError, ValueError) as error:
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> TextmaxentError:
        return TextmaxentError(
            f"The checkpoint file {self.folder / name} is damaged or missing. Delete the folder."
        )

    def _mismatch(self, what: str) -> TextmaxentError:
        return TextmaxentError(
            f"The checkpoint in {self.folder} was made with other {what}. Resume with the same, or delete it."
        )


def _first_state(data: TrainingData, spec: ProblemSpec) -> _State:
    """Return the state of a run that has not begun, with the fingerprints of its data."""
    counts = data.pair_counts(np.ones(len(spec.class_weights)), spec.label)
    row_factors, column_factors = (np.sqrt(np.arange(size) + 2) for size in counts.shape)
    return _State(
        digest=_digest(data.extractor.vocabulary.keys, data.predicate_counts(), repr(data.summary.labels)),
        mark=float(row_factors @ counts @ column_factors),
        history=(),
        converged=False,
        is_double=False,
    )


def _check_settings(settings: Training) -> None:
    if settings.patience is not None:
        raise TextmaxentError(
            "A checkpoint keeps the latest weights, and patience needs the best. Leave out one or the other."
        )
    if not supports_warm_start(settings.solver):
        raise TextmaxentError(
            f"The solver {settings.solver!r} cannot go on from saved weights, so it has no checkpoints."
        )


def _as_bytes(array: NDArray[Any], dtype: DTypeLike) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)


def _read_weights(arrays: Mapping[str, NDArray[Any]], dtype: np.dtype[Any], shape: tuple[int, ...]) -> ByPair:
    """Raise ValueError if the arrays are malformed, since the solver's kernels check no bounds."""
    values = np.frombuffer(arrays["weights"], dtype).copy()
    if not np.isfinite(values).all():
        raise ValueError
    if "indptr" not in arrays:
        return values.reshape(shape)
    indptr, labels = (
        np.frombuffer(arrays["indptr"], "<i8").copy(),
        np.frombuffer(arrays["labels"], "<i4").copy(),
    )
    if len(indptr) != shape[0] + 1 or indptr[-1] != len(values) or (np.diff(indptr) < 0).any():
        raise ValueError
    weights = sparse_rows(indptr, labels, values, shape[1])
    weights.check_format()
    return weights


def _digest(*parts: str | NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="replace") if isinstance(part, str) else part.tobytes())
    return digest.hexdigest()
