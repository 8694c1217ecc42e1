"""Chooses the back end for an encoder and the files that it reads, and opens them with it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from textmaxent.base import hub
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.encoders import recipe
from textmaxent.encoders.encoder import FILE_NAME, Embedder, RecipeVersion

_SETTINGS = (*recipe.TRANSFORMER_SETTINGS, *recipe.SENTENCE_SETTINGS, recipe.USUAL_POOLING)
_TOKENISER = ("tokenizer.json",)
# From these, transformers can build a tokenizer.json.
_OLDER_TOKENISER = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
_SPACY_VECTORS = ("vocab/vectors", "vocab/key2row", "vocab/vectors.cfg")
_SMALL_FILES = _SETTINGS + _TOKENISER
"""The small files that any transformer may have."""
_GIVE_FOLDER = "download it elsewhere and give its folder as the encoder"
_NO_PICKLES = "Pickled weights can run code, and are never loaded."


class _Backend(NamedTuple):
    modules: tuple[str, ...]
    weights: tuple[tuple[str, ...], ...]
    """The possible layouts. Each has the main file, then patterns for the files that go with it."""
    description: str
    """What error messages call these weights."""


# The keys are the names of the package's extras, with the faster back end first. Quantised ONNX files are
# not used, because with them a text's vector depends on the other texts in its batch.
_BACKENDS = {
    "onnx": _Backend(
        ("onnxruntime", "onnx", "tokenizers"),
        (("onnx/model.onnx",), ("model.onnx",)),
        "an ONNX file",
    ),
    "transformers": _Backend(
        ("transformers", "torch"),
        (("model.safetensors",), ("model.safetensors.index.json", "model-*.safetensors")),
        "safetensors weights",
    ),
}


def download_settings(repository: str, revision: str) -> Path:
    """Download only a repository's small files, and return their folder, which is named after the commit."""
    return hub.download(repository, revision or None, _SMALL_FILES, advice=_GIVE_FOLDER, is_large=False)


def download(repository: str, revision: str, files: Sequence[str]) -> Path:
    """Download the files that a model recorded, and return their folder."""
    return hub.download(repository, revision or None, files or _SMALL_FILES, advice=_GIVE_FOLDER)


def choose_files(name: str, path: Path, repository: str | None) -> list[str]:
    """Return the files to read, weights first. For a `repository`, they are also downloaded to `path`."""
    if not path.is_file():
        is_spacy = (path / _SPACY_VECTORS[0]).is_file()
        return (
            _existing_files(path, _SPACY_VECTORS) if is_spacy else _transformer_files(name, path, repository)
        )
    if path.suffix in (".onnx", ".safetensors", ".json"):
        raise TextmaxentError(f"{name} is one file of an encoder. Give the folder with its config.json.")
    return []


def can_read(files: Sequence[str]) -> bool:
    """Return whether any back end reads these files."""
    return not files or files[0] == _SPACY_VECTORS[0] or _extra_for(files[0]) is not None


def check_installed(name: str, files: Sequence[str]) -> None:
    """Refuse files whose back end is not installed."""
    if files and (extra := _extra_for(files[0])) and not _is_installed(extra):
        raise TextmaxentError(f"The model's encoder {name} needs {_install_hint(extra)}.")


@contextmanager
def reporting_errors(name: str) -> Iterator[None]:
    """Report any error from a back end's library as a `TextmaxentError` that names the encoder."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = str(error).strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__
        raise TextmaxentError(f"Cannot use the encoder {name}: {reason}.") from error


def open_embedder(path: Path, files: Sequence[str], version: RecipeVersion) -> Embedder:
    from textmaxent.encoders.static import read_spacy_vectors, read_word2vec
    from textmaxent.encoders.transformer import Transformer
    from textmaxent.encoders.word_pieces import WordPieces

    if not files:
        return read_word2vec(path)
    if files[0] == _SPACY_VECTORS[0]:
        return read_spacy_vectors(path)
    if _TOKENISER[0] in files:
        tokeniser = json.loads((path / _TOKENISER[0]).read_bytes())
    else:
        from textmaxent.encoders.torch_network import converted_tokeniser

        tokeniser = json.loads(converted_tokeniser(path))
    steps = recipe.read_recipe(path, files, tokeniser, version)
    pieces = WordPieces(steps.tokeniser)
    if _extra_for(files[0]) == "onnx":
        from textmaxent.encoders.onnx_network import OnnxNetwork

        return Transformer(pieces, steps, OnnxNetwork(path / files[0]))
    from textmaxent.encoders.torch_network import TorchNetwork

    return Transformer(pieces, steps, TorchNetwork(path))


def _transformer_files(name: str, folder: Path, repository: str | None) -> list[str]:
    """Return the files for the fastest installed back end that can read this transformer."""

    def fetch(patterns: Sequence[str]) -> list[str]:
        if repository is not None and patterns:
            hub.download(repository, folder.name, patterns, advice=_GIVE_FOLDER)
        return _existing_files(folder, patterns)

    def require(files: Sequence[str]) -> list[str]:
        present = fetch([file for file in files if re.fullmatch(FILE_NAME, file)])
        if absent := [file for file in files if file not in present]:
            hint = f" {_NO_PICKLES}" * absent[-1].endswith(".safetensors")
            raise TextmaxentError(f"The encoder {name} lacks {listing(absent)}.{hint}")
        return present

    if repository is not None:
        # A settings file that is missing from the cache would silently change the vectors.
        is_sentence_model = (folder / recipe.MODULES).is_file()
        settings = recipe.TRANSFORMER_SETTINGS + recipe.SENTENCE_SETTINGS * is_sentence_model
        hub.check_nothing_missing(repository, folder, settings, advice=_GIVE_FOLDER)
    with reporting_errors(repository or folder.name):
        modules = recipe.module_files(folder)
    settings_and_layers = list(dict.fromkeys(_existing_files(folder, _SETTINGS) + require(modules)))
    installed = list(filter(_is_installed, _BACKENDS))
    for extra in installed:
        tokeniser = fetch(_TOKENISER) or (fetch(_OLDER_TOKENISER) if extra == "transformers" else [])
        for patterns in _BACKENDS[extra].weights if tokeniser else ():
            if patterns[0] in (weights := fetch(patterns)):
                beside = (
                    _external_data(repository or folder.name, folder, weights[0]) if extra == "onnx" else []
                )
                return weights + require(beside) + tokeniser + settings_and_layers
    missing = [
        f"for {backend.description}, {_install_hint(extra)}"
        for extra, backend in _BACKENDS.items()
        # What a repository holds is not known without downloading it.
        if extra not in installed
        and (repository or _existing_files(folder, [one[0] for one in backend.weights]))
    ]
    if missing:
        raise TextmaxentError(f"The encoder {name} needs, {'; or, '.join(missing)}.")
    raise TextmaxentError(
        f"{name} is no encoder that can be read. It should hold tokenizer.json with onnx/model.onnx or "
        f"model.safetensors, or be a spaCy pipeline. {_NO_PICKLES}"
    )


def _external_data(name: str, folder: Path, onnx_file: str) -> list[str]:
    from textmaxent.encoders.onnx_network import external_files

    with reporting_errors(name):
        return [
            Path(onnx_file).parent.joinpath(file).as_posix() for file in external_files(folder / onnx_file)
        ]


def _existing_files(folder: Path, patterns: Sequence[str]) -> list[str]:
    return [path.relative_to(folder).as_posix() for one in patterns for path in sorted(folder.glob(one))]


def _extra_for(weights: str) -> str | None:
    """Return the extra whose back end reads this file of weights."""
    backends = _BACKENDS.items()
    return next((extra for extra, backend in backends for one in backend.weights if one[0] == weights), None)


def _is_installed(extra: str) -> bool:
    return all(map(find_spec, _BACKENDS[extra].modules))


def _install_hint(extra: str) -> str:
    return f'the extra [{extra}]: pip install ".[{extra}]" in the clone of textmaxent'
