"""Attention over a pool of slots, for the new tokens of many sequences in one row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

NAME = "secondguess_pool"

Stores = dict[tuple[int, int], torch.Tensor]
"""Keys and values by layer, each of shape (slots, heads, head size)."""

Path = tuple[list[int], list[int]]
"""A sequence's slots, and the positions among them that are computed in this pass."""


@dataclass(frozen=True)
class Group:
    """Rows that attend together: the slots that any of them sees, and which of those each one sees."""

    rows: slice
    slots: torch.Tensor
    sees: torch.Tensor


@dataclass(frozen=True)
class Pass:
    stores: Stores
    capacity: int
    write: torch.Tensor
    groups: list[Group]
    dtype: torch.dtype | None = None  # of the stores, if not the one that the network computes in


def _cost(rows: int, slots: int) -> int:
    """In multiply-adds for each dimension. Gathering a slot costs about as much as 16 rows reading it."""
    return slots * (rows + 16) + 2000


def group(paths: Iterable[Path], device: Any) -> list[Group]:
    """Neighbouring sequences attend together when they share enough slots to make that cheaper."""
    bundles: list[tuple[list[Path], set[int], int]] = []
    for path in paths:
        members, slots, rows = [path], set(path[0]), len(path[1])
        if bundles:
            others, their_slots, their_rows = bundles[-1]
            both = slots | their_slots
            if _cost(rows + their_rows, len(both)) < _cost(rows, len(slots)) + _cost(
                their_rows, len(their_slots)
            ):
                bundles.pop()
                members, slots, rows = [*others, path], both, rows + their_rows
        bundles.append((members, slots, rows))
    groups, first = [], 0
    for members, slots, rows in bundles:
        visible = np.array(sorted(slots))
        sees, row = np.zeros((rows, len(visible)), dtype=bool), 0
        for own, positions in members:
            columns = np.searchsorted(visible, own)
            sees[row : row + len(positions), columns] = np.arange(len(own)) <= np.array(positions)[:, None]
            row += len(positions)
        groups.append(
            Group(slice(first, first + rows), *(torch.as_tensor(a, device=device) for a in (visible, sees)))
        )
        first += rows
    return groups


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, *, pooled: Pass | None = None, **kwargs: Any
) -> Any:
    if pooled is None:
        return sdpa_attention_forward(module, query, key, value, mask, **kwargs)
    stores = []
    for kind, new in enumerate((key, value)):
        rows = new[0].transpose(0, 1).to(pooled.dtype or new.dtype)
        if (module.layer_idx, kind) not in pooled.stores:
            pooled.stores[module.layer_idx, kind] = rows.new_empty(pooled.capacity, *rows.shape[1:])
        stores.append(pooled.stores[module.layer_idx, kind].index_copy_(0, pooled.write, rows))
    # On a CPU, attention for a few rows is several times faster in float32.
    dtype = torch.float32 if query.is_cpu else query.dtype
    outputs = [
        torch.nn.functional.scaled_dot_product_attention(
            query[:, :, part.rows].to(dtype),
            *(store.index_select(0, part.slots).to(dtype).transpose(0, 1)[None] for store in stores),
            attn_mask=part.sees,
            scale=kwargs.get("scaling"),
            enable_gqa=True,
        )
        for part in pooled.groups
    ]
    return torch.cat(outputs, 2).transpose(1, 2).to(query.dtype), None


AttentionInterface.register(NAME, _attend)
