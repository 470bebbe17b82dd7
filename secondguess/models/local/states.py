"""Reads the residual stream and log-probabilities from the network that the engine has loaded."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import tee
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from secondguess.core.errors import InputError
from secondguess.models.local import attention
from secondguess.models.local.chat import LocalChat
from secondguess.models.local.engine import Engine
from secondguess.models.local.pool import PlainPool
from secondguess.models.model import Model

BATCH_TOKENS = 512
BATCH_SEQUENCES = 64


class _DeepEnough(Exception):
    """Ends a forward pass early."""


class _Batch:
    """Sequences as one row of tokens, in which a common beginning appears once."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.places: list[int] = []
        self.paths: list[attention.Path] = []
        self._children: dict[tuple[int, int], int] = {}

    def add(self, sequence: list[int]) -> None:
        rows: list[int] = []
        new = []
        for place, token in enumerate(sequence):
            row = self._children.setdefault((rows[-1] if rows else -1, token), len(self.tokens))
            if row == len(self.tokens):
                self.tokens.append(token)
                self.places.append(place)
                new.append(place)
            rows.append(row)
        self.paths.append((rows, new))

    def inputs(self, device: Any) -> dict[str, Any]:
        inputs = {
            "input_ids": torch.tensor([self.tokens], device=device),
            "position_ids": torch.tensor([self.places], device=device),
            "use_cache": False,
        }
        if len(self.paths) > 1:
            size = len(self.tokens)
            groups = attention.group((path for path in self.paths if path[1]), device)
            inputs["pooled"] = attention.Pass({}, size, torch.arange(size, device=device), groups)
        return inputs


class Reader:
    """Looks inside a network of `layers` blocks, counted from 0, whose residual stream is `width` wide.

    Sequences are taken a batch at a time as results are asked for, so memory does not grow with their number.
    """

    def __init__(self, engine: Engine) -> None:
        config = engine.network.config.get_text_config()
        self.width: int = config.hidden_size
        self.layers: int = config.num_hidden_layers
        self.tokenizer = engine.tokenizer
        self._engine = engine
        self._network = engine.network
        stacks = (m for m in engine.network.get_decoder().modules() if isinstance(m, torch.nn.ModuleList))
        self._blocks: Any = next((stack for stack in stacks if len(stack) == self.layers), [])
        if not self._blocks:
            raise InputError(f"Cannot find the {self.layers} blocks of a {type(engine.network).__name__}.")

    @classmethod
    def of(cls, model: Model) -> "Reader":
        if not (model.is_local and isinstance(model.source, str)):
            raise InputError(
                f"{model} gives only its replies, and this needs a model's hidden states."
                " Use an open model that runs in this process, written local:NAME."
            )
        return cls(LocalChat.create(model.name, dict(model.settings)).engine)

    def read(
        self, sequences: Iterable[list[int]], layers: Iterable[int]
    ) -> Iterator[dict[int, NDArray[np.float32]]]:
        """For each sequence in order, the residual stream after each block in `layers`: (tokens, width)."""
        wanted = sorted(set(layers))
        if not wanted:
            raise InputError("Name at least one layer to read.")
        for layer in wanted:
            if not 0 <= layer < self.layers:
                raise InputError(f"The model has layers 0 to {self.layers - 1}, and no layer {layer}.")
        return (states for batch in self._batches(sequences) for states in self._states(batch, wanted))

    def log_probs(self, pairs: Iterable[tuple[list[int], list[int]]]) -> Iterator[float]:
        """For each prompt and continuation in order, log P(continuation | prompt), summed over tokens."""
        ahead, behind = tee(pairs)
        for batch in self._batches(_before_last(*pair) for pair in ahead):
            ends = [next(behind)[1] for _ in batch.paths]
            rows = [path[0][-len(end) :] for path, end in zip(batch.paths, ends, strict=True)]
            kept = {row: index for index, row in enumerate(sorted(set().union(*rows)))}
            device = self._network.device
            with self._engine.turn, torch.inference_mode():
                keep = torch.tensor(list(kept), device=device)
                logits = self._network(**batch.inputs(device), logits_to_keep=keep).logits[0]
            for own, end in zip(rows, ends, strict=True):
                logs = logits[[kept[row] for row in own]].float().log_softmax(-1)
                yield float(logs[list(range(len(end))), end].sum())

    def _batches(self, sequences: Iterable[list[int]]) -> Iterator[_Batch]:
        most = 1 if isinstance(self._engine.pool, PlainPool) else BATCH_SEQUENCES
        batch = _Batch()
        for sequence in sequences:
            if not 0 < len(sequence) <= self._engine.context:
                raise InputError(
                    f"The model reads 1 to {self._engine.context} tokens, and a text has {len(sequence)}."
                )
            batch.add(sequence)
            if len(batch.tokens) >= BATCH_TOKENS or len(batch.paths) == most:
                yield batch
                batch = _Batch()
        if batch.paths:
            yield batch

    def _states(self, batch: _Batch, layers: list[int]) -> Iterator[dict[int, NDArray[np.float32]]]:
        found = {}

        def keep(layer: int, block: Any, inputs: Any, output: Any) -> None:
            stream = output[0] if isinstance(output, tuple) else output
            found[layer] = stream[0].to("cpu", torch.float32, copy=True).numpy()
            if layer == layers[-1]:
                raise _DeepEnough

        with self._engine.turn, torch.inference_mode(), ExitStack() as hooks, suppress(_DeepEnough):
            for layer in layers:
                hooks.enter_context(self._blocks[layer].register_forward_hook(partial(keep, layer)))
            self._network(**batch.inputs(self._network.device))
        for rows, _ in batch.paths:
            yield {layer: found[layer][rows] for layer in layers}


def _before_last(prompt: list[int], continuation: list[int]) -> list[int]:
    if not (prompt and continuation):
        raise InputError("A log-probability needs at least one token of prompt and one of continuation.")
    return [*prompt, *continuation[:-1]]
