"""The steps from a text to its vector, read from the files that sentence-transformers saves with a model.

    prompt + text → transformer → poolings, side by side → Dense and Normalize layers → first dimensions

A model with any other step is refused, since leaving the step out would give another model's vectors.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.encoders.encoder import Float32s, RecipeVersion

MODULES = "modules.json"
TRANSFORMER_SETTINGS = ("config.json", "tokenizer_config.json", MODULES)
SENTENCE_SETTINGS = ("sentence_bert_config.json", "config_sentence_transformers.json")
USUAL_POOLING = "1_Pooling/config.json"

_MAX_WINDOW = 512
# Each takes the pieces' states and their positions from 1. sentence-transformers joins them in this order.
_POOLINGS: dict[str, Callable[[Float32s, Any], Float32s]] = {
    "cls": lambda states, positions: states[0],
    "max": lambda states, positions: states.max(axis=0),
    "mean": lambda states, positions: states.mean(axis=0),
    "mean_sqrt_len": lambda states, positions: states.sum(axis=0) / len(states) ** 0.5,
    "weightedmean": lambda states, positions: np.average(states, axis=0, weights=positions),
    "lasttoken": lambda states, positions: states[-1],
}
_ACTIVATIONS: dict[str, Callable[[Float32s], Any]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "Sigmoid": lambda values: (1 + np.tanh(values / 2)) / 2,
    "GELU": lambda values: values * (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2,
}
# Maps a setting's name in tokenizer_config.json to its name in tokenizer.json.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_DENSE_WEIGHTS = "model.safetensors"
# Each of these settings must be empty or have the value given here.
_SUPPORTED_TRANSFORMER = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    **dict.fromkeys(("processing_kwargs", "model_args", "tokenizer_args", "config_args")),
    **dict.fromkeys(("model_kwargs", "processor_kwargs", "config_kwargs")),
}
_SUPPORTED_LAYER = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")

Layer = Callable[[Float32s], Float32s]


@dataclass(frozen=True)
class Recipe:
    tokeniser: Mapping[str, Any]
    """The content of tokenizer.json, as transformers would use it."""
    window: int
    """The most word pieces that the transformer reads at once."""
    lowers: bool
    """Whether text is put in lower case first."""
    poolings: Sequence[str]
    sums_poolings: bool = False
    prompt: str = ""
    pools_prompt: bool = True
    layers: Sequence[Layer] = ()
    kept_dimensions: int | None = None

    def pool(self, states: Float32s, first: int) -> Float32s:
        """Return one vector for a window, from the states of its pieces from position `first` on."""
        positions = np.arange(first, len(states)) + 1
        parts = [_POOLINGS[name](states[first:], positions) for name in self.poolings]
        return np.asarray(sum(parts) if self.sums_poolings else np.concatenate(parts), np.float32)

    def finish(self, pooled: Float32s) -> Float32s:
        """Apply the layers after the pooling, and keep the first dimensions."""
        for layer in self.layers:
            pooled = layer(pooled)
        return pooled[: self.kept_dimensions]


def module_files(folder: Path) -> list[str]:
    """Return the files of the steps after the transformer. Refuse a step that is not supported."""
    if not (folder / MODULES).is_file():
        return []
    needed = {"Pooling": ["config.json"], "Dense": ["config.json", _DENSE_WEIGHTS]}
    modules = _modules(json.loads((folder / MODULES).read_bytes()))
    return [f"{path}/{name}" for kind, path in modules for name in needed.get(kind, ())]


def read_recipe(
    folder: Path, files: Sequence[str], tokeniser: Mapping[str, Any], version: RecipeVersion
) -> Recipe:
    """Read the recipe from `files` only, because the model's checksum covers no others.

    `tokeniser` is the content of tokenizer.json.
    """

    def settings(name: str) -> Any:
        return json.loads((folder / name).read_bytes()) if name in files else {}

    if version == 1:
        return _recipe_version_1(settings, tokeniser)
    config, (sentence, model) = settings("config.json"), map(settings, SENTENCE_SETTINGS)
    _check_supported(sentence, _SUPPORTED_TRANSFORMER, SENTENCE_SETTINGS[0])
    layers: list[Layer] = []
    if MODULES in files:
        (_, path), *later = _modules(settings(MODULES))
        pooling = settings(f"{path}/config.json")
        for kind, path in later:
            own = settings(f"{path}/config.json")
            layers.append(_dense(folder / path, own) if kind == "Dense" else _normalise)
    else:
        is_causal = any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())
        usual = "lasttoken" if is_causal and config.get("is_causal", True) else "mean"
        pooling = settings(USUAL_POOLING) or {"pooling_mode": usual}
    # The truncation in tokenizer.json is ignored: it is left over from the last call before saving.
    limit = sentence.get("max_seq_length") or settings("tokenizer_config.json").get("model_max_length")
    return Recipe(
        tokeniser=_apply_tokeniser_config(tokeniser, settings("tokenizer_config.json")),
        window=_window(config, limit),
        lowers=bool(sentence.get("do_lower_case")),
        poolings=_poolings(pooling),
        prompt=_default_prompt(model, tokeniser),
        pools_prompt=pooling.get("include_prompt", True),
        # Every vector is scaled to length 1 in the end, so a last Normalize has no effect.
        layers=layers[:-1] if layers[-1:] == [_normalise] else layers,
        kept_dimensions=model.get("truncate_dim"),
    )


def _recipe_version_1(settings: Callable[[str], Any], tokeniser: Mapping[str, Any]) -> Recipe:
    """Version 1 has no prompt or layers, sums the poolings, and obeys the tokeniser's truncation."""
    sentence, truncation = settings(SENTENCE_SETTINGS[0]), tokeniser.get("truncation") or {}
    limits = (
        sentence.get("max_seq_length") or truncation.get("max_length"),
        settings("tokenizer_config.json").get("model_max_length"),
    )
    poolings = _poolings(settings(USUAL_POOLING))
    window = _window(settings("config.json"), *limits)
    return Recipe(tokeniser, window, bool(sentence.get("do_lower_case")), poolings, sums_poolings=True)


def _apply_tokeniser_config(tokeniser: Mapping[str, Any], config: Mapping[str, Any]) -> Mapping[str, Any]:
    """transformers lets tokenizer_config.json overrule how a BERT's tokenizer.json normalises text."""
    normaliser = tokeniser.get("normalizer") or {}
    is_generic = config.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend")
    if normaliser.get("type") != "BertNormalizer" or is_generic:
        return tokeniser
    changes = {own: config[name] for name, own in _BERT_SETTINGS.items() if name in config}
    return {**tokeniser, "normalizer": normaliser | changes}


def _modules(described: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Return the kind and folder of each step from the pooling on. Dropout only acts in training."""
    steps = []
    for at, module in enumerate(described):
        kind, path = module["type"].rpartition(".")[2], module["path"]
        expected = [("Transformer",), ("Pooling",), ("Dense", "Normalize", "Dropout")][min(at, 2)]
        if kind not in expected or not module["type"].startswith("sentence_transformers."):
            raise TextmaxentError(
                f"its step {module['type']} is not supported. {MODULES} may list a Transformer, "
                "a Pooling, and then Dense and Normalize layers"
            )
        if at == 0 and path not in ("", "."):
            raise TextmaxentError(f"its transformer must be in its top folder, not in {path}")
        if at > 0 and kind != "Dropout":
            steps.append((kind, path))
    if not steps:
        raise TextmaxentError(f"its {MODULES} lists no Pooling")
    return steps


def _check_supported(settings: Mapping[str, Any], supported: Mapping[str, Any], file: str) -> None:
    for name, value in supported.items():
        if settings.get(name) and settings[name] != value:
            raise TextmaxentError(f"its {file} sets {name} to {settings[name]!r:.80}, which is not supported")


def _window(config: Mapping[str, Any], *limits: int | None) -> int:
    """Return the most pieces that the model reads at once: the smallest of all the limits that are set."""
    positions = max(config.get("max_position_embeddings") or 0, 0)
    # Models like RoBERTa number positions from after the padding id, and so have two more than they use.
    usable = positions - 2 if positions % 8 == 2 else positions
    return int(min(filter(None, [_MAX_WINDOW, usable, config.get("n_positions"), *limits])))


def _poolings(config: Mapping[str, Any]) -> list[str]:
    """sentence-transformers writes either a list of names, one name, or a flag for each."""

    def short(name: str) -> str:
        return name.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")

    flagged = [short(key) for key, is_set in config.items() if key.startswith("pooling_mode_") and is_set]
    named = config.get("pooling_mode") or []
    names = [short(named)] if isinstance(named, str) else list(map(short, named))
    if unknown := [name for name in names or flagged if name not in _POOLINGS]:
        raise TextmaxentError(f"its pooling {unknown[0]!r} is none of {listing(_POOLINGS)}")
    return names or [name for name in _POOLINGS if name in flagged] or ["mean"]


def _default_prompt(model: Mapping[str, Any], tokeniser: Mapping[str, Any]) -> str:
    name, prompts = model.get("default_prompt_name"), model.get("prompts") or {}
    if name is not None and name not in prompts:
        raise TextmaxentError(f"its default prompt {name!r} is not among its prompts")
    prompt = prompts.get(name) or ""
    for token in tokeniser.get("added_tokens") or ():
        if token["special"] and token["content"] in prompt:
            raise TextmaxentError(
                f"its prompt has the special token {token['content']}, which is not supported"
            )
    return prompt


def _normalise(vector: Float32s) -> Float32s:
    return vector / max(np.sqrt((vector * vector).sum()), np.float32(1e-12))


def _dense(folder: Path, config: Mapping[str, Any]) -> Layer:
    _check_supported(config, _SUPPORTED_LAYER | {"use_residual": False}, f"{folder.name}/config.json")
    name = config.get("activation_function", "torch.nn.Tanh")
    activation = _ACTIVATIONS.get(name.rpartition(".")[2]) if name.startswith("torch.nn.") else None
    if activation is None:
        raise TextmaxentError(
            f"the activation {name} of its {folder.name} is none of {listing(_ACTIVATIONS)}"
        )
    weights = _read_weights(folder / _DENSE_WEIGHTS)
    matrix, bias = weights["linear.weight"], weights["linear.bias"] if config.get("bias", True) else 0
    # einsum does not call BLAS, whose rounding depends on the number of threads.
    return lambda vector: np.asarray(activation(np.einsum("oi,i->o", matrix, vector) + bias), np.float32)


def _read_weights(path: Path) -> dict[str, Float32s]:
    from safetensors import deserialize

    weights = {}
    for name, tensor in deserialize(path.read_bytes()):
        if tensor["dtype"] == "BF16":  # NumPy lacks this type, which is the upper half of a float32.
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(
                tensor["data"], {"F16": "<f2", "F32": "<f4", "F64": "<f8"}[tensor["dtype"]]
            )
        weights[name] = values.astype(np.float32).reshape(tensor["shape"])
    return weights
