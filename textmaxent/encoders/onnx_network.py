"""The back end for ONNX files: ONNX Runtime, with one batch on each core."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.machine import stream_threads
from textmaxent.encoders.encoder import FILE_NAME, Float32s
from textmaxent.encoders.word_pieces import Ids

_INPUTS: dict[str, Callable[[Ids], Ids]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}
_OUTPUTS = ("last_hidden_state", "token_embeddings")


class OnnxNetwork:
    pieces_per_batch = 512
    min_batch_pieces = 1

    def __init__(self, path: Path) -> None:
        model = onnx.load(path, load_external_data=False)
        outputs = [output.name for output in model.graph.output]
        self._last = next((name for name in _OUTPUTS if name in outputs), None)
        if self._last is None:
            raise TextmaxentError(f"its ONNX file gives {listing(outputs, 3)}, not {_OUTPUTS[0]}")
        # If the layers cannot be told apart, the whole network counts as one.
        self._layers = [*(_layer_inputs(model.graph) or [self._last]), self._last]
        self.n_layers = len(self._layers) - 1
        model.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in sorted({*self._layers} - {*outputs})
        )
        onnxruntime = _import_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", _resolve_external_data(model, path.parent)
        )
        content = model.SerializeToString()
        del model
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise TextmaxentError(f"its ONNX file needs the input {listing(unknown, 3)}")

    def map(self, work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        return stream_threads(work, batches)

    def layers(self, ids: Ids, numbers: Sequence[int]) -> list[Float32s]:
        names = sorted({self._layers[number] for number in numbers})
        states = self._session.run(names, {name: _INPUTS[name](ids) for name in self._inputs})
        return [
            states[names.index(self._layers[number])].astype(np.float32, copy=False) for number in numbers
        ]


def _import_runtime() -> Any:
    """Import ONNX Runtime, which reports its use to its makers unless this variable is set beforehand.

    A value that the user has set is kept, and so is a runtime that the program has already started.
    """
    if "onnxruntime" not in sys.modules:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def external_files(path: Path) -> list[str]:
    """Return the files beside an ONNX file in which it keeps weights."""
    return _external_files(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=8)
def _external_files(path: Path, stamp: int) -> list[str]:
    return sorted({entry.value for entry in _locations(onnx.load(path, load_external_data=False).graph)})


def _locations(graph: Any) -> Iterator[Any]:
    """Yield the entry that names the file, for each tensor that is kept in another file."""
    tensors = list(graph.initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            tensors.append(attribute.t)
        elif attribute.HasField("g"):
            yield from _locations(attribute.g)
    for entry in (entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"):
        if not re.fullmatch(FILE_NAME, entry.value):
            raise TextmaxentError(f"its ONNX file keeps weights in {entry.value!r}, not in a file beside it")
        yield entry


def _resolve_external_data(model: Any, folder: Path) -> str:
    """Point the model at the real files of its weights, and return the folder that holds them.

    The hub's cache links to files in another folder, and ONNX Runtime refuses to follow such links.
    """
    entries = list(_locations(model.graph))
    files = [(folder / entry.value).resolve() for entry in entries]
    common = os.path.commonpath([file.parent for file in files] or [folder])
    for entry, file in zip(entries, files, strict=True):
        entry.value = file.relative_to(common).as_posix()
    return common


def _layer_inputs(graph: Any) -> list[str]:
    """Return the name of each layer's input, since an export has only the last layer as an output.

    A layer's input is the one value that is multiplied by three weight matrices: Q, K and V.
    """
    weights = {weight.name for weight in graph.initializer}
    products = (node.input for node in graph.node if node.op_type == "MatMul")
    uses = Counter(given for given, matrix in products if matrix in weights)
    return [name for name, count in uses.items() if count == 3]
