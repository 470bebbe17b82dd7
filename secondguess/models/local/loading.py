"""Loads a Hugging Face causal model, and says first what it will download."""

import sys
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from secondguess.core.errors import InputError, shorten, unknown

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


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
    return network.eval(), tokenizer


def _download(name: str) -> None:
    print(f"Downloading {name} from huggingface.co, once, to the Hugging Face cache.", file=sys.stderr)
    logging.enable_progress_bar()
    try:
        snapshot_download(
            name, allow_patterns=["*.json", "*.jinja", "model*.safetensors"], ignore_patterns="*/*"
        )
    finally:
        logging.disable_progress_bar()
