"""Which of an encoder's files each back end reads, whether it is installed, and opening them with it."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from textmaxent.base.errors import TextmaxentError
from textmaxent.encoders.encoder import Embedder

_SETTINGS = ("config.json", "tokenizer_config.json", "sentence_bert_config.json", "1_Pooling/config.json")
_TOKENISER = ("tokenizer.json",)
# From these, transformers can build a tokenizer.json.
_OLDER_TOKENISER = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
_SPACY_VECTORS = ("vocab/vectors", "vocab/key2row", "vocab/vectors.cfg")
DESCRIPTIONS = _SETTINGS + _TOKENISER
"""The small files that any transformer may have."""


class _Backend(NamedTuple):
    modules: tuple[str, ...]
    weights: tuple[tuple[str, ...], ...]
    """Alternatives: the main file, then patterns for those that go with it."""
    holds: str


# By the name of their extra, the faster first. Quantised ONNX files are left alone: with them a text's
# vector depends on the others in its batch.
_BACKENDS = {
    "onnx": _Backend(
        ("onnxruntime", "onnx", "tokenizers"),
        (("onnx/model.onnx", "onnx/model.onnx?data"), ("model.onnx", "model.onnx?data")),
        "an ONNX file",
    ),
    "transformers": _Backend(
        ("transformers", "torch"),
        (("model.safetensors",), ("model.safetensors.index.json", "model-*.safetensors")),
        "safetensors weights",
    ),
}


def choose_files(name: str, path: Path, download: Callable[[Sequence[str]], object] | None) -> list[str]:
    """Within the folder, the weights first. `download` brings those of a repository that match patterns."""
    if not path.is_file():
        is_spacy = (path / _SPACY_VECTORS[0]).is_file()
        return _present(path, _SPACY_VECTORS) if is_spacy else _transformer_files(name, path, download)
    if path.suffix in (".onnx", ".safetensors", ".json"):
        raise TextmaxentError(f"{name} is one file of an encoder. Give the folder with its config.json.")
    return []


def can_read(files: Sequence[str]) -> bool:
    return not files or files[0] == _SPACY_VECTORS[0] or _extra_for(files[0]) is not None


def check_installed(name: str, files: Sequence[str]) -> None:
    if files and (extra := _extra_for(files[0])) and not _is_installed(extra):
        raise TextmaxentError(f"The model's encoder {name} needs {_install(extra)}.")


def open_embedder(path: Path, files: Sequence[str]) -> Embedder:
    from textmaxent.encoders.static import read_spacy_vectors, read_word2vec
    from textmaxent.encoders.transformer import Transformer

    if not files:
        return read_word2vec(path)
    if files[0] == _SPACY_VECTORS[0]:
        return read_spacy_vectors(path)
    settings = {name: (path / name).read_bytes() for name in files if name in _SETTINGS + _TOKENISER}
    if _extra_for(files[0]) == "onnx":
        from textmaxent.encoders.onnx_network import OnnxNetwork

        return Transformer(settings, OnnxNetwork(path / files[0]))
    from textmaxent.encoders.torch_network import TorchNetwork, converted_tokeniser

    if _TOKENISER[0] not in settings:
        settings[_TOKENISER[0]] = converted_tokeniser(path)
    return Transformer(settings, TorchNetwork(path))


def _transformer_files(
    name: str, folder: Path, download: Callable[[Sequence[str]], object] | None
) -> list[str]:
    """Those for the fastest back end that is installed."""

    def fetched(patterns: Sequence[str]) -> list[str]:
        if download is not None:
            download(patterns)
        return _present(folder, patterns)

    installed = list(filter(_is_installed, _BACKENDS))
    for extra in installed:
        tokeniser = fetched(_TOKENISER) or (fetched(_OLDER_TOKENISER) if extra == "transformers" else [])
        for patterns in _BACKENDS[extra].weights if tokeniser else ():
            if patterns[0] in (weights := fetched(patterns)):
                return weights + tokeniser + _present(folder, _SETTINGS)
    missing = [
        f"for {backend.holds}, {_install(extra)}"
        for extra, backend in _BACKENDS.items()
        # What a repository holds is not known without downloading it.
        if extra not in installed and (download or _present(folder, [one[0] for one in backend.weights]))
    ]
    if missing:
        raise TextmaxentError(f"The encoder {name} needs, {'; or, '.join(missing)}.")
    raise TextmaxentError(
        f"{name} is no encoder that can be read. It should hold tokenizer.json with onnx/model.onnx or "
        "model.safetensors, or be a spaCy pipeline. Pickled weights can run code, and are never loaded."
    )


def _present(folder: Path, patterns: Sequence[str]) -> list[str]:
    return [path.relative_to(folder).as_posix() for one in patterns for path in sorted(folder.glob(one))]


def _extra_for(weights: str) -> str | None:
    backends = _BACKENDS.items()
    return next((extra for extra, backend in backends for one in backend.weights if one[0] == weights), None)


def _is_installed(extra: str) -> bool:
    return all(map(find_spec, _BACKENDS[extra].modules))


def _install(extra: str) -> str:
    return f'the extra [{extra}]: pip install ".[{extra}]" in the clone of textmaxent'
