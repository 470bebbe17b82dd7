"""Loads a Hugging Face causal model, and says first what it will download."""

import ctypes
import platform
import re
import sys
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from secondguess.core.errors import InputError, shorten, unknown

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_PACKED = re.compile(r"lm_head|.*\.(self_attn|mlp)\.\w+_proj")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def best_dtype(device: str) -> str:
    """Half precision where the hardware has it. Emulated, it is slower than float32."""
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported() else "float16"
    if device == "mps":
        return "float16"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def load(name: str, device: str, dtype: str) -> tuple[Any, Any]:
    """The network and its tokenizer. No code from the model's repository is run, and no pickle is read."""
    if dtype not in _DTYPES:
        raise unknown("dtype", dtype, _DTYPES)
    logging.disable_progress_bar()
    if device == "cpu":
        _keep_freed_memory()
    try:
        if not Path(name).is_dir() and not try_to_load_from_cache(name, "config.json"):
            _download(name)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = AutoModelForCausalLM.from_pretrained(
            name, dtype=_DTYPES[dtype], trust_remote_code=False, use_safetensors=True
        ).to(device)
    except Exception as error:
        raise InputError(f"Cannot load local:{name}: {shorten(str(error), 240)}") from error
    if not tokenizer.chat_template:
        raise InputError(f"local:{name} has no chat template. Use an instruction-tuned model.")
    if device == "cpu" and dtype == best_dtype(device) == "bfloat16":
        _pack(network)
    return network.eval(), tokenizer


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting it in again takes a fifth of a pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)


class _PackedLinear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer with its weight in oneDNN's layout. A plain one reorders the weight at every pass."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
        self.bias = layer.bias

    def forward(self, inputs: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def _pack(network: Any) -> None:
    """Pack the projections of attention and feed-forward blocks, which their models only ever call."""
    if not hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
        return
    for path, layer in list(network.named_modules()):
        if type(layer) is torch.nn.Linear and _PACKED.fullmatch(path):
            network.set_submodule(path, _PackedLinear(layer))
    # While any weight points into the checkpoint, all of the file stays mapped beside the packed copy.
    for weight in network.parameters():
        weight.data = weight.data.clone()


def _download(name: str) -> None:
    print(f"Downloading {name} from huggingface.co, once, to the Hugging Face cache.", file=sys.stderr)
    logging.enable_progress_bar()
    try:
        snapshot_download(
            name, allow_patterns=["*.json", "*.jinja", "model*.safetensors"], ignore_patterns="*/*"
        )
    finally:
        logging.disable_progress_bar()
