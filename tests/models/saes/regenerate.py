"""Writes the tiny SAEs in this folder with their own libraries, and what those libraries compute from them.

Run it in an environment of its own, with sae-lens 6.57.2 and eai-sparsify 1.3.3. Nothing is downloaded.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import sae_lens
import sparsify
import torch
from sae_lens.loading import pretrained_sae_loaders as loaders
from sae_lens.saes.sae import SAEMetadata

HERE = Path(__file__).parent
WIDTH, LATENTS = 6, 12

torch.manual_seed(0)
torch.set_grad_enabled(False)
x = torch.randn(16, WIDTH)
expected = {"x": x}


def scramble(sae):
    for name, tensor in sae.named_parameters():
        tensor.copy_(torch.rand_like(tensor) if name == "threshold" else torch.randn_like(tensor) / 2)
    return sae


def note(name, sae):
    expected[f"{name}:latents"] = sae.encode(x)
    expected[f"{name}:decoded"] = sae.decode(sae.encode(x))


for name, kind, options in [
    ("standard", "Standard", {}),
    ("standard-raw", "Standard", {"apply_b_dec_to_input": False}),
    ("jumprelu", "JumpReLU", {}),
    ("jumprelu-raw", "JumpReLU", {"apply_b_dec_to_input": False}),
    ("topk", "TopK", {"k": 5}),
    ("topk-raw", "TopK", {"k": 5, "apply_b_dec_to_input": False}),
    ("topk-rescaled", "TopK", {"k": 5, "rescale_acts_by_decoder_norm": True}),
]:
    metadata = SAEMetadata(hook_name="blocks.3.hook_resid_post")
    config = getattr(sae_lens, f"{kind}SAEConfig")(d_in=WIDTH, d_sae=LATENTS, metadata=metadata, **options)
    scramble(getattr(sae_lens, f"{kind}SAE")(config)).save_model(HERE / "saelens" / name)
    note(f"saelens/{name}", sae_lens.SAE.load_from_disk(HERE / "saelens" / name))

for name, transcode in [("sparsify/layers.3", False), ("sparsify/layers.4", True)]:
    config = sparsify.SparseCoderConfig(num_latents=LATENTS, k=5, transcode=transcode)
    scramble(sparsify.SparseCoder(WIDTH, config)).save_to_disk(HERE / name)
    coder = sparsify.SparseCoder.load_from_disk(HERE / name)
    values, chosen, _ = coder.encode(x)
    expected[f"{name}:latents"] = torch.zeros(len(x), LATENTS).scatter(1, chosen, values)
    expected[f"{name}:decoded"] = coder.decode(values, chosen)

# Gemma Scope has no library of its own, so SAELens' loader reads a file of that layout in place of a download.
name = "gemma-scope/layer_3"
(HERE / name).mkdir(parents=True, exist_ok=True)
weights = scramble(sae_lens.JumpReLUSAE(sae_lens.JumpReLUSAEConfig(d_in=WIDTH, d_sae=LATENTS))).state_dict()
np.savez(HERE / name / "params.npz", **{key: tensor.numpy() for key, tensor in weights.items()})
with patch.object(loaders, "hf_hub_download", return_value=HERE / name / "params.npz"):
    config, weights, _ = loaders.gemma_2_sae_huggingface_loader(
        "google/gemma-scope-2b-pt-res", "layer_3/width_16k/average_l0_59"
    )
gemma = sae_lens.SAE.from_dict(loaders.handle_config_defaulting(config | {"d_in": WIDTH, "d_sae": LATENTS}))
gemma.load_state_dict(weights)
note(name, gemma)

np.savez(HERE / "expected.npz", **{key: tensor.numpy() for key, tensor in expected.items()})
