"""A sparse autoencoder (SAE) of the residual stream."""

import json
import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from secondguess.core.errors import InputError
from secondguess.models import sae_files, sae_formats
from secondguess.models.sae_files import Floats

OUTLIER_NORM = 10


@dataclass(frozen=True, eq=False, repr=False)
class Sae:
    """With pre = (x − b_dec)·w_enc + b_enc, the latents are ReLU(pre).

    Of these, JumpReLU keeps those above `threshold` and TopK the `k` largest. `b_dec` is taken from x only if
    `subtract_b_dec`. x is the residual stream after block `layer`, counted from 0, or None when that is unknown.
    A `transcoder` decodes to the next block's output and not to x.
    """

    w_enc: Floats
    b_enc: Floats
    w_dec: Floats
    b_dec: Floats
    _: KW_ONLY
    threshold: Floats | None = None
    k: int | None = None
    subtract_b_dec: bool = True
    transcoder: bool = False
    layer: int | None = None

    def __post_init__(self) -> None:
        if self.w_enc.ndim != 2 or not self.w_enc.size:
            raise InputError(f"An SAE's W_enc is a matrix, and this one has shape {self.w_enc.shape}.")
        d, m = self.w_enc.shape
        shapes = {"W_enc": (d, m), "b_enc": (m,), "W_dec": (m, d), "b_dec": (d,), "threshold": (m,)}
        for name, tensor in self._tensors().items():
            if tensor.shape != shapes[name]:
                raise InputError(
                    f"{name} has shape {tensor.shape}, but width {d} and {m} latents need {shapes[name]}."
                )
            if not np.isfinite(tensor).all():
                raise InputError(f"{name} holds values that are not finite.")
        if self.k is not None and not 1 <= self.k <= m:
            raise InputError(f"k must be from 1 to the {m} latents, not {self.k}.")
        if self.k is not None and self.threshold is not None:
            raise InputError("An SAE has a k or a threshold, not both.")
        if self.layer is not None and self.layer < 0:
            raise InputError(f"Layers count from 0, so there is no layer {self.layer}.")

    def __repr__(self) -> str:
        return f"Sae({self.architecture}, width={self.width}, latents={self.latents}, layer={self.layer})"

    @property
    def width(self) -> int:
        return int(self.w_enc.shape[0])

    @property
    def latents(self) -> int:
        return int(self.w_enc.shape[1])

    @property
    def architecture(self) -> str:
        return "topk" if self.k else "standard" if self.threshold is None else "jumprelu"

    def encode(self, x: ArrayLike) -> Floats:
        """From (..., width) to (..., latents)."""
        stream = np.asarray(x, dtype=np.float32)
        self._check_width(stream.shape[-1])
        pre: Floats = (stream - self.b_dec if self.subtract_b_dec else stream) @ self.w_enc + self.b_enc
        if self.threshold is not None:
            pre[pre <= self.threshold] = 0
        if self.k is not None:
            np.put_along_axis(pre, np.argpartition(pre, -self.k)[..., : -self.k], 0, axis=-1)
        return pre.clip(min=0, out=pre)

    def decode(self, latents: ArrayLike) -> Floats:
        """From (..., latents) to (..., width)."""
        return np.asarray(latents, dtype=np.float32) @ self.w_dec + self.b_dec

    def variance_explained(self, x: ArrayLike) -> float | None:
        """1 − Σ‖x − x̂‖² / Σ‖x − mean‖² over the `ordinary` rows of x, which is (tokens, width).

        None for a transcoder, which does not rebuild x, and for rows that do not vary.
        """
        rows = ordinary(x)
        total = np.square(rows - rows.mean(0, dtype=np.float64)).sum()
        if self.transcoder or not total:
            return None
        parts = np.array_split(rows, len(rows) // 1024 + 1)
        lost = sum(np.square(part - self.decode(self.encode(part))).sum(dtype=np.float64) for part in parts)
        return float(1 - lost / total)

    def check(self, width: int, layers: int) -> None:
        """Raise InputError unless this fits a model of that width and that number of layers."""
        self._check_width(width)
        if self.layer is not None and self.layer >= layers:
            raise InputError(
                f"The SAE reads layer {self.layer}, but the model has layers 0 to {layers - 1}."
                " Use an SAE trained on this model."
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the SAELens format."""
        hook = None if self.layer is None else f"blocks.{self.layer}.hook_resid_post"
        config = {
            "architecture": self.architecture,
            "d_in": self.width,
            "d_sae": self.latents,
            "dtype": "float32",
            "apply_b_dec_to_input": self.subtract_b_dec,
            "normalize_activations": "none",
            # Without a version, SAELens takes the file for one of its older layout.
            "metadata": {"sae_lens_version": "6.0.0", "hook_name": hook, "transcoder": self.transcoder},
        } | ({"k": self.k} if self.k else {})
        sae_files.write(Path(folder), json.dumps(config, indent=2), self._tensors())

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise InputError(
                f"The SAE has width {self.width}, but the model's hidden states have width {width}."
                " Use an SAE trained on this model."
            )

    def _tensors(self) -> dict[str, Floats]:
        tensors = {"W_enc": self.w_enc, "b_enc": self.b_enc, "W_dec": self.w_dec, "b_dec": self.b_dec}
        return tensors if self.threshold is None else tensors | {"threshold": self.threshold}


def ordinary(x: ArrayLike) -> Floats:
    """The rows within 10 times the median norm. A text's first token is far larger, and would swamp the rest."""
    rows = np.asarray(x, dtype=np.float32)
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"Activations are a matrix with a row for each token, not of shape {rows.shape}.")
    norms = np.linalg.norm(rows, axis=1)
    if not np.isfinite(norms).all():
        raise InputError("The activations hold values that are not finite. Try the model in float32.")
    kept: Floats = rows[norms <= OUTLIER_NORM * np.median(norms)]
    return kept


def load_sae(source: str | os.PathLike[str], *, layer: int | None = None) -> Sae:
    """A SAELens, Gemma Scope or sparsify SAE from a folder, a file, or `owner/repository/subfolder` on the hub.

    `layer` is for an SAE that does not say which it reads. One that says otherwise is refused.
    """
    try:
        stored = sae_formats.read(*sae_files.locate(os.fspath(source)))
        if layer is not None and stored.layer not in (None, layer):
            raise InputError(f"It reads the output of layer {stored.layer}, not of layer {layer}.")
        tensors = stored.tensors
        return Sae(
            *(tensors[name] for name in sae_formats.TENSORS),
            threshold=tensors.get("threshold"),
            k=stored.k,
            subtract_b_dec=stored.subtract_b_dec,
            transcoder=stored.transcoder,
            layer=stored.layer if layer is None else layer,
        )
    except (InputError, OSError) as error:
        raise InputError(f"Cannot load the SAE {source}: {error}") from error
