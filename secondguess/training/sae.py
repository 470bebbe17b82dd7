"""Trains a small TopK sparse autoencoder on a model's own activations."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.functional import embedding_bag, linear, normalize

from secondguess.core.errors import InputError
from secondguess.models.sae import Sae, ordinary

BATCH_TOKENS = 128


def train_sae(
    activations: ArrayLike,
    *,
    layer: int | None,
    latents: int = 1024,
    k: int = 32,
    seed: int = 0,
    steps: int = 400,
) -> Sae:
    """Minimise the squared error of rebuilding `activations`, of shape (tokens, width), from `k` latents each.

    Rows of outsize norm, such as a text's first token, are left out. The same seed gives the same SAE.
    """
    if not 1 <= k <= latents:
        raise InputError(f"k must be from 1 to the {latents} latents, not {k}.")
    if steps < 1:
        raise InputError(f"Training takes at least 1 step, not {steps}.")
    rows = ordinary(activations)
    if not np.ptp(rows, axis=0).any():
        raise InputError("Training an SAE needs activations that differ from each other.")
    mean = rows.mean(0)
    data = torch.from_numpy(rows - mean)
    # At a mean squared norm of 1, one learning rate suits every model and layer.
    scale = float(data.norm()) / len(data) ** 0.5
    with torch.inference_mode(False), torch.enable_grad():
        encoder, b_enc, decoder = _fit(data / scale, latents, k, steps, torch.Generator().manual_seed(seed))
    return Sae(np.ascontiguousarray(encoder.T), b_enc * scale, decoder, mean, k=k, layer=layer)


def _fit(data: Any, latents: int, k: int, steps: int, random: Any) -> list[Any]:
    def draw(count: int) -> Any:
        return data[torch.randint(len(data), (count,), generator=random)]

    # Starting from examples, and not from noise, is what lets a few hundred steps suffice.
    width = data.shape[1]
    noise = torch.randn(latents, width, generator=random) / width**0.5
    decoder = normalize(normalize(draw(latents)) + 0.3 * noise)
    encoder, b_enc = decoder.clone(), torch.zeros(latents)

    def rebuild(x: Any) -> Any:
        values, chosen = linear(x, encoder, b_enc).topk(k, sorted=False)
        return embedding_bag(chosen, decoder, per_sample_weights=values.relu(), mode="sum")

    # Similar examples add up to too much, so shrink the encoder to the best fit.
    sample = draw(4 * BATCH_TOKENS)
    rebuilt = rebuild(sample)
    encoder *= (rebuilt * sample).sum() / rebuilt.square().sum().clamp(min=1e-12)

    weights = [tensor.requires_grad_() for tensor in (encoder, b_enc, decoder)]
    optimiser = torch.optim.Adam(weights, fused=True)
    for step in range(steps):
        warm, cool = (step + 1) / 20, 2 * (1 - step / steps)
        optimiser.param_groups[0]["lr"] = 0.05 / width**0.5 * min(warm, 1, cool)
        batch = draw(BATCH_TOKENS)
        optimiser.zero_grad()
        (rebuild(batch) - batch).square().sum(1).mean().backward()
        optimiser.step()
        with torch.no_grad():
            decoder /= decoder.norm(dim=1, keepdim=True)
    return [tensor.detach().numpy() for tensor in weights]
