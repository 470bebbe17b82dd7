"""What the SAELens, Gemma Scope and sparsify formats mean, in one set of terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from secondguess.core.errors import InputError, explain, shorten
from secondguess.core.files import read_text
from secondguess.models.sae_files import (
    CONFIG,
    CONFIGS,
    GEMMA_CONFIG,
    GEMMA_SCOPE_2,
    SAELENS,
    SPARSIFY,
    Floats,
    read_tensors,
)

TENSORS = ("W_enc", "b_enc", "W_dec", "b_dec")

_RESIDUAL_HOOK = re.compile(r"blocks\.(\d+)\.hook_resid_(pre|post)")
_MODULE = re.compile(r"(?:\w+\.)*(?:layers|h|blocks)\.(\d+)(\..+)?")
_EMBEDDINGS = ("embed_tokens", "embed_in", "wte", "embedding")

Config = TypeVar("Config", bound=BaseModel)


@dataclass(frozen=True)
class Stored:
    """Tensors under SAELens' names, and how to use them. `layer` is the block whose output they read."""

    tensors: dict[str, Floats]
    layer: int | None
    subtract_b_dec: bool
    k: int | None = None
    transcoder: bool = False


class _SaeLens(BaseModel):
    """Version 6, and the flat layout before it."""

    d_in: int
    d_sae: int
    architecture: Literal["standard", "jumprelu", "topk"] = "standard"
    activation_fn: Literal["relu", "topk"] = Field(
        default="relu", validation_alias=AliasChoices("activation_fn", "activation_fn_str")
    )
    k: int | None = Field(
        default=None, validation_alias=AliasChoices("k", AliasPath("activation_fn_kwargs", "k"))
    )
    hook: str | None = Field(
        default=None,
        validation_alias=AliasChoices(AliasPath("metadata", "hook_name"), "hook_name", "hook_point"),
    )
    transcoder: bool = Field(default=False, validation_alias=AliasPath("metadata", "transcoder"))
    apply_b_dec_to_input: bool = True
    rescale_acts_by_decoder_norm: bool = False
    normalize_activations: Literal["none", False] | None = None
    reshape_activations: Literal["none"] | None = None


class _Sparsify(BaseModel):
    d_in: int
    k: int
    num_latents: int = 0
    activation: Literal["topk"] = "topk"
    transcode: bool = False
    skip_connection: Literal[False] = False
    signed: Literal[False] = False


class _GemmaScope2(BaseModel):
    hf_hook_point_in: str
    architecture: Literal["jump_relu"]
    type: Literal["sae"] = "sae"
    affine_connection: Literal[False] = False


def read(weights: Path, folders: Sequence[str]) -> Stored:
    reader = {SAELENS: _sae_lens, SPARSIFY: _sparsify, GEMMA_SCOPE_2: _gemma_scope_2}.get(
        weights.name, _gemma_scope
    )
    return reader(weights, folders)


def _sae_lens(weights: Path, folders: Sequence[str]) -> Stored:
    config = _config(weights, _SaeLens)
    layer = _hook_layer(config.hook) if config.hook else None
    topk = "topk" in (config.architecture, config.activation_fn)
    if topk and config.k is None:
        raise InputError(f"{CONFIG} describes a TopK SAE and gives no k.")
    tensors = _tensors(weights, (*TENSORS, "threshold") if config.architecture == "jumprelu" else TENSORS)
    d, m = config.d_in, config.d_sae
    _check_shapes(tensors, {"W_enc": (d, m), "b_enc": (m,), "W_dec": (m, d)})
    if topk and config.rescale_acts_by_decoder_norm:
        norms = np.linalg.norm(tensors["W_dec"], axis=1)
        tensors["W_enc"] *= norms
        tensors["b_enc"] *= norms
        tensors["W_dec"] /= np.where(norms, norms, 1)[:, None]
    return Stored(tensors, layer, config.apply_b_dec_to_input, config.k if topk else None, config.transcoder)


def _sparsify(weights: Path, folders: Sequence[str]) -> Stored:
    config = _config(weights, _Sparsify)
    module = folders[-2] if re.fullmatch(r"seed\d+", folders[-1]) else folders[-1]
    layer = _module_layer(module)
    if layer is not None and config.transcode:
        layer = _before(layer, module)
    tensors = _tensors(weights, ("encoder.weight", "encoder.bias", "W_dec", "b_dec"))
    _check_shapes(
        tensors, {"encoder.weight": (config.num_latents or tensors["encoder.bias"].size, config.d_in)}
    )
    tensors["W_enc"], tensors["b_enc"] = tensors.pop("encoder.weight").T, tensors.pop("encoder.bias")
    return Stored(tensors, layer, not config.transcode, config.k, config.transcode)


def _gemma_scope(weights: Path, folders: Sequence[str]) -> Stored:
    """There is no configuration: the repository's name gives the site, and a folder's name the layer."""
    for name in folders:
        if re.search(r"gemma-scope-.*-(mlp|att|transcoders)\b", name):
            raise _not_residual(name)
    near = folders[-3:]
    if "embedding" in near:
        raise _not_residual("embedding")
    layers = [int(found[1]) for name in near if (found := re.fullmatch(r"layer_(\d+)", name))]
    return Stored(_tensors(weights, (*TENSORS, "threshold")), layers[-1] if layers else None, False)


def _gemma_scope_2(weights: Path, folders: Sequence[str]) -> Stored:
    layer = _gemma_scope_2_layer(weights, folders)
    tensors = _tensors(weights, ("w_enc", "b_enc", "w_dec", "b_dec", "threshold"))
    tensors["W_enc"], tensors["W_dec"] = tensors.pop("w_enc"), tensors.pop("w_dec")
    return Stored(tensors, layer, False)


def _gemma_scope_2_layer(weights: Path, folders: Sequence[str]) -> int | None:
    """Not every SAE is published with a configuration. Then the path tells: `resid_post/layer_5_width_16k_l0_big`."""
    if weights.with_name(GEMMA_CONFIG).is_file():
        hook = _config(weights, _GemmaScope2).hf_hook_point_in
        return _hook_layer(hook.removesuffix(".output"))
    for name in folders[-2:]:
        if re.fullmatch(r"(attn_out|mlp_out|transcoder|crosscoder|clt)(_all)?", name):
            raise _not_residual(name)
    found = re.match(r"layer_(\d+)_width_", folders[-1])
    return int(found[1]) if found else None


def _hook_layer(hook: str) -> int:
    if found := _RESIDUAL_HOOK.fullmatch(hook):
        return int(found[1]) if found[2] == "post" else _before(int(found[1]), hook)
    layer = _module_layer(hook)
    if layer is None:
        raise _not_residual(hook)
    return layer


def _module_layer(name: str) -> int | None:
    """The block that a module's name means, such as 5 for `model.layers.5`. None for any other kind of name."""
    found = _MODULE.fullmatch(name)
    if (found and found[2]) or name.rpartition(".")[2] in _EMBEDDINGS:
        raise _not_residual(name)
    return int(found[1]) if found else None


def _before(block: int, site: str) -> int:
    """What goes into a block came out of the one before."""
    if not block:
        raise _not_residual(f"the embeddings that enter {site}")
    return block - 1


def _not_residual(site: str) -> InputError:
    return InputError(f"It reads {shorten(site)}, and not the residual stream after a block.")


def _config(weights: Path, kind: type[Config]) -> Config:
    path = weights.with_name(CONFIGS[weights.name])
    if not path.is_file():
        raise InputError(f"There is no {path.name} beside {weights.name}.")
    try:
        return kind.model_validate_json(read_text(path, limit=1 << 20, what="an SAE's configuration"))
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "literal_error":
                option = shorten(f"{problem['loc'][0]} = {problem['input']!r}")
                raise InputError(f"{path.name} has {option}, which is not supported.") from error
        raise InputError(f"{path.name} is not valid: {explain(error)}") from error


def _tensors(weights: Path, names: Sequence[str]) -> dict[str, Floats]:
    tensors = read_tensors(weights)
    # Older SAELens files carry a scale of ones, which changes nothing.
    if "scaling_factor" in tensors and (tensors["scaling_factor"] == 1).all():
        del tensors["scaling_factor"]
    if missing := [name for name in names if name not in tensors]:
        raise InputError(f"{weights.name} lacks {', '.join(missing)}.")
    if extra := sorted(set(tensors) - set(names)):
        raise InputError(f"{weights.name} also holds {shorten(', '.join(extra))}, which is not supported.")
    return tensors


def _check_shapes(tensors: dict[str, Floats], shapes: dict[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            raise InputError(f"{name} has shape {tensors[name].shape}, but {CONFIG} says {shape}.")
