"""A pool of attention keys and values in which sequences share their common beginnings.

Each computed token takes one slot, and the slots form a tree. One forward pass takes the new tokens of many
sequences as a single row with no padding, and each token attends to its own ancestors only.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache

from secondguess.models.local import attention

STEP_TOKENS = 256
FIRST_SLOTS = 8192


@dataclass(eq=False)
class Strand:
    """A sequence's tokens, and the slots of those that are computed."""

    tokens: list[int]
    slots: list[int] = field(default_factory=list)
    cache: Any = None

    @property
    def behind(self) -> int:
        return len(self.tokens) - len(self.slots)


class Pool:
    """Slots that no sequence holds keep their content until the least recently used is needed again.

    A CPU's memory is taken only as it is written to, so there a part of the slots stays closed until one
    sequence needs them.
    """

    def __init__(self, network: Any, capacity: int) -> None:
        self.capacity = capacity
        self.computed = 0
        self._network = network
        self._stores: attention.Stores = {}
        self._children: dict[tuple[int, int], int] = {}
        self._edges: dict[int, tuple[int, int]] = {}
        self._holders = [0] * capacity
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._opened = 0
        self.open(max(FIRST_SLOTS, capacity // 4) if network.device.type == "cpu" else capacity)

    def open(self, slots: int) -> None:
        """Have at least this many slots in use, as far as the capacity goes."""
        slots = min(slots, self.capacity)
        for slot in reversed(range(self._opened, slots)):
            self._idle[slot] = None
            self._idle.move_to_end(slot, last=False)
        self._opened = max(self._opened, slots)

    @property
    def free(self) -> int:
        return len(self._idle)

    def release(self, strand: Strand) -> None:
        # Leaves first, so that a slot is never reused while one of its children can still be found.
        for slot in reversed(strand.slots):
            self._holders[slot] -= 1
            if not self._holders[slot]:
                self._idle[slot] = None
        strand.slots = []

    def _hold(self, parent: int, token: int) -> tuple[int, bool] | None:
        """The slot of `token` after `parent` and whether it is new, or None when the pool is full."""
        edge = parent, token
        slot = self._children.get(edge)
        new = slot is None
        if slot is None:
            if not self._idle:
                return None
            slot = next(iter(self._idle))
            if slot in self._edges:
                del self._children[self._edges[slot]]
            self._children[edge], self._edges[slot] = slot, edge
        self._idle.pop(slot, None)
        self._holders[slot] += 1
        return slot, new

    def advance(self, strands: Sequence[Strand]) -> dict[Strand, torch.Tensor]:
        """Compute what fits in one pass. Returns the next token's logits for each strand that caught up."""
        rows: dict[int, tuple[Strand, int]] = {}
        for strand in sorted(strands, key=lambda strand: strand.tokens):
            while strand.behind and len(rows) < STEP_TOKENS:
                position = len(strand.slots)
                held = self._hold(strand.slots[-1] if position else -1, strand.tokens[position])
                if held is None:
                    break
                strand.slots.append(held[0])
                # Logits are not kept, so a last token is computed even when it is in the pool.
                if held[1] or not strand.behind:
                    rows.setdefault(held[0], (strand, position))
        if not rows:
            return {}
        done = [strand for strand in strands if not strand.behind]
        order = {slot: row for row, slot in enumerate(rows)}
        logits = self._forward(rows, [order[strand.slots[-1]] for strand in done] or [0])
        return dict(zip(done, logits, strict=False))

    def _forward(self, rows: dict[int, tuple[Strand, int]], wanted: list[int]) -> torch.Tensor:
        positions: dict[Strand, list[int]] = {}
        for strand, position in rows.values():
            positions.setdefault(strand, []).append(position)
        device = self._network.device
        groups = attention.group(((strand.slots, new) for strand, new in positions.items()), device)
        tokens, places = zip(*((strand.tokens[place], place) for strand, place in rows.values()), strict=True)
        self.computed += len(rows)
        return self._network(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([places], device=device),
            use_cache=False,
            logits_to_keep=torch.tensor(wanted, device=device),
            pooled=attention.Pass(
                self._stores,
                self.capacity,
                torch.tensor(list(rows), device=device),
                groups,
                self._network.dtype,
            ),
        ).logits[0]


class PlainPool(Pool):
    """One sequence at a time on its own cache, for networks whose layers are not all full attention."""

    def release(self, strand: Strand) -> None:
        strand.slots, strand.cache = [], None

    def advance(self, strands: Sequence[Strand]) -> dict[Strand, torch.Tensor]:
        strand = strands[0]
        new = torch.tensor([strand.tokens[len(strand.slots) :]], device=self._network.device)
        output = self._network(input_ids=new, cache=strand.cache, use_cache=True, logits_to_keep=1)
        self.computed += strand.behind
        strand.slots, strand.cache = list(strand.tokens), output.cache
        return {strand: output.logits[0, -1]}


def make_pool(network: Any, memory: float) -> Pool:
    """A pool of about `memory` bytes, of the kind that suits the network."""
    config = network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
    capacity = min(65_536, int(memory // (2 * config.num_hidden_layers * width * network.dtype.itemsize)))
    layers = DynamicCache(config=config).layers
    full = all(type(layer).__name__ == "DynamicLayer" for layer in layers)
    ordinary = network.config._attn_implementation in ("sdpa", attention.NAME)
    if not (full and ordinary and network._supports_attention_backend):
        return PlainPool(network, capacity)
    network.set_attn_implementation(attention.NAME)
    return Pool(network, capacity)
