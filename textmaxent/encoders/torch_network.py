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
from textmaxent.base.forking import fork_safe_lock
from textmaxent.encoders.encoder import Float32s
from textmaxent.encoders.word_pieces import Ids

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_IMPORTING_PROCESS = os.getpid()
_thread_count_lock = fork_safe_lock()


class TorchNetwork:
    # PyTorch multiplies a matrix with fewer rows by other code, which rounds differently.
    min_batch_pieces = 32

    def __init__(self, folder: Path) -> None:
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self.pieces_per_batch = 1024 if self._device.type == "cpu" else 16384
        with _quietly(), _one_thread_after_fork():
            config = AutoConfig.from_pretrained(folder, **_LOCAL)
            # A T5 saved without its decoder no longer says that it is an encoder-decoder.
            has_encoder_class = config.is_encoder_decoder or type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
            loader: Any = AutoModelForTextEncoding if has_encoder_class else AutoModel
            # The attention is fixed, because a config could otherwise name a kernel to run from the hub.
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
        self.n_layers: int = self._model.config.num_hidden_layers

    def map(self, work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        return map(work, batches)  # PyTorch uses every core itself.

    def layers(self, ids: Ids, numbers: Sequence[int]) -> list[Float32s]:
        given, needs_all = torch.from_numpy(ids).to(self._device), min(numbers) < self.n_layers
        with torch.inference_mode(), _one_thread_after_fork():
            found = self._model(
                input_ids=given, attention_mask=torch.ones_like(given), output_hidden_states=needs_all
            )
        chosen = (
            found.last_hidden_state if at == self.n_layers else found.hidden_states[at] for at in numbers
        )
        return [states.cpu().numpy() for states in chosen]


def converted_tokeniser(folder: Path) -> bytes:
    """Build the content of tokenizer.json for a model that has only the older tokeniser files."""
    with _quietly():
        return AutoTokenizer.from_pretrained(folder, **_LOCAL).backend_tokenizer.to_str().encode()


@contextmanager
def _one_thread_after_fork() -> Iterator[None]:
    """In a forked child, PyTorch would wait for ever for the parent's OpenMP threads, so it must use none."""
    if os.getpid() == _IMPORTING_PROCESS:
        yield
        return
    with _thread_count_lock:
        n_threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(n_threads)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence transformers' report on the heads that an encoder leaves unused, within this context only."""
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
