"""Linear layers for a CPU, which keep their weights in 16 bits and compute in what the CPU is fast at."""

import ctypes
import mmap
import re
import sys
from collections import Counter
from typing import Any

import torch

# The projections of attention and feed-forward blocks, which their models only ever call.
_PROJECTION = re.compile(r"lm_head|.*\.(self_attn|mlp)\.\w+_proj")
_BLOCK_WEIGHTS = 1 << 19


def _projections(network: Any) -> list[str]:
    return [
        path
        for path, layer in network.named_modules()
        if type(layer) is torch.nn.Linear and _PROJECTION.fullmatch(path)
    ]


class _UpcastLinear(torch.nn.Module):  # type: ignore[misc]
    """Computes in float32, on a block of the weight at a time, so that the copy stays in the CPU's cache."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias

    def forward(self, inputs: Any) -> Any:
        blocks = self.weight.detach().split(max(1, _BLOCK_WEIGHTS // self.weight.shape[1]))
        scratch = inputs.new_empty(blocks[0].shape)
        products = [torch.nn.functional.linear(inputs, scratch[: len(b)].copy_(b)) for b in blocks]
        outputs = torch.cat(products, -1)
        return outputs if self.bias is None else outputs + self.bias


def upcast(network: Any) -> None:
    """Compute in float32, and leave the large weights as the checkpoint stores them."""
    if network.dtype == torch.float32:
        return
    kept = set()
    for path in _projections(network):
        layer = _UpcastLinear(network.get_submodule(path))
        network.set_submodule(path, layer)
        kept.add(id(layer.weight))
    # The two embeddings may be one weight.
    if isinstance(network.get_output_embeddings(), _UpcastLinear):
        embedding = network.get_input_embeddings()
        embedding.register_forward_hook(lambda layer, inputs, output: output.float())
        kept.add(id(embedding.weight))
    for weight in (*network.parameters(), *network.buffers()):
        if id(weight) not in kept and weight.is_floating_point():
            weight.data = weight.data.float()


class _PackedLinear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer with its weight in oneDNN's layout. A plain one reorders the weight at every pass."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
        self.bias = layer.bias

    def forward(self, inputs: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def pack(network: Any) -> None:
    """Compute in bfloat16, on a CPU that has instructions for it."""
    uses = Counter(weight.data_ptr() for _, weight in network.named_parameters(remove_duplicate=False))
    for path in _projections(network):
        layer = network.get_submodule(path)
        network.set_submodule(path, _PackedLinear(layer))
        if uses[layer.weight.data_ptr()] == 1:
            _discard(layer.weight)
    # While any weight points into the checkpoint, all of the file stays mapped beside the packed copy.
    for weight in network.parameters():
        weight.data = weight.data.clone()


def _discard(weight: Any) -> None:
    """Give back a weight's pages now. The mapped checkpoint would hold them until packing ends."""
    first = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    size = (weight.data_ptr() + weight.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and size > 0 and weight.is_contiguous():
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
