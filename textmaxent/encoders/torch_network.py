"""The back end for safetensors weights: transformers and PyTorch, on a GPU if there is one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
)
from transformers.utils import logging

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.encoders.encoder import States
from textmaxent.encoders.transformer import middle
from textmaxent.encoders.word_pieces import Ids

_LOCAL = {"local_files_only": True, "trust_remote_code": False}

if hasattr(os, "register_at_fork"):
    # A forked child would wait for ever on the parent's OpenMP threads, which it does not have.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class TorchNetwork:
    # A matrix of fewer rows is multiplied by other code, which rounds otherwise.
    fewest_pieces = 32

    def __init__(self, folder: Path) -> None:
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self.pieces_a_batch = 1024 if self._device.type == "cpu" else 16384
        with _quietly():
            config = AutoConfig.from_pretrained(folder, **_LOCAL)
            # A T5 saved without its decoder no longer says that it is an encoder-decoder.
            has_encoder_class = config.is_encoder_decoder or type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
            loader: Any = AutoModelForTextEncoding if has_encoder_class else AutoModel
            # Left open, the attention could be a kernel that the config names, which is code from the hub.
            model, report = loader.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,
                attn_implementation="eager",
                output_loading_info=True,
                **_LOCAL,
            )
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise TextmaxentError(f"its weights lack {listing(missing, 3)}")
        self._model = model.to(self._device).eval()

    def map(self, work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        return map(work, batches)  # PyTorch uses every core itself.

    def last_layer(self, ids: Ids) -> States:
        return self._forward(ids).last_hidden_state.cpu().numpy()

    def middle_layers(self, ids: Ids) -> States:
        layers = self._forward(ids, output_hidden_states=True).hidden_states
        chosen = [layers[number] for number in middle(len(layers) - 1)]
        return (sum(chosen[1:], chosen[0]) / len(chosen)).cpu().numpy()

    def _forward(self, ids: Ids, **options: bool) -> Any:
        given = torch.from_numpy(ids).to(self._device)
        with torch.inference_mode():
            return self._model(input_ids=given, attention_mask=torch.ones_like(given), **options)


def converted_tokeniser(folder: Path) -> bytes:
    """The tokenizer.json of a model that has only the older files."""
    with _quietly():
        return AutoTokenizer.from_pretrained(folder, **_LOCAL).backend_tokenizer.to_str().encode()


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' report on the heads that an encoder leaves unused."""
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
