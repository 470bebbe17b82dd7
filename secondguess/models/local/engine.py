"""Runs one network on a thread of its own, and batches whatever calls are waiting."""

import atexit
import functools
import queue
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import torch
from langchain_core.exceptions import ContextOverflowError
from llguidance.hf import from_tokenizer

from secondguess.models.local import activity
from secondguess.models.local.loading import load
from secondguess.models.local.pool import STEP_TOKENS, make_pool
from secondguess.models.local.tool_format import ToolFormat
from secondguess.models.local.writing import Order, Writing

POOL_BYTES = 3e9

_loading = threading.Lock()


class Engine:
    def __init__(self, network: Any, tokenizer: Any, memory: float | None = None) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.tool_format = ToolFormat.of(tokenizer)
        self.turn = threading.Lock()  # held for each pass, so that a reader's hooks see only its own
        if memory is None:
            cuda = network.device.type == "cuda"
            memory = torch.cuda.mem_get_info(network.device)[0] / 2 if cuda else POOL_BYTES
        self._memory = memory
        self.pool = make_pool(network, memory)
        config = network.config.get_text_config()
        self.context = min(self.pool.capacity, getattr(config, "max_position_embeddings", self.pool.capacity))
        ends = network.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._vocabulary = from_tokenizer(tokenizer, n_vocab=max(config.vocab_size, len(tokenizer)))
        self._inbox: queue.SimpleQueue[tuple[Writing, Future[Writing]] | None] = queue.SimpleQueue()
        self._waiting: dict[Writing, Future[Writing]] = {}
        self._running: dict[Writing, Future[Writing]] = {}
        self._thread = threading.Thread(target=self._serve, name="secondguess-engine", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def submit(self, order: Order) -> Future[Writing]:
        if len(order.prompt) + 16 > self.context:
            raise ContextOverflowError(
                f"It has {len(order.prompt)} tokens, and there is room for {self.context}."
            )
        writing = Writing(order, self._vocabulary, self._ends, self.context)
        future: Future[Writing] = Future()
        self._inbox.put((writing, future))
        return future

    def close(self) -> None:
        """End the thread. Python aborts if it exits in the middle of a forward pass."""
        self._inbox.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while self._receive():
            try:
                with self.turn, torch.inference_mode():
                    self._admit()
                    self._step()
            except Exception as error:
                # Slots of the failed pass hold nothing, so the whole pool is unsafe.
                self.pool = make_pool(self.network, self._memory)
                for future in self._running.values():
                    with suppress(InvalidStateError):
                        future.set_exception(error)
                self._running.clear()
            self._report()

    def _report(self) -> None:
        calls = len(self._running) + len(self._waiting)
        activity.in_flight[id(self)] = calls, sum(writing.share_done for writing in self._running)

    def _receive(self) -> bool:
        """Take in new orders, waiting if there is nothing else to do. False once closed."""
        idle = not self._waiting and not self._running
        while idle or not self._inbox.empty():
            order = self._inbox.get()
            if order is None:
                return False
            self._waiting[order[0]] = order[1]
            if idle:
                time.sleep(0.01)  # calls come in bursts, and a pass costs much the same for one as for many
            idle = False
        return True

    def _admit(self) -> None:
        self.pool.open(max((writing.most_tokens for writing in self._waiting), default=0))
        room = self.pool.free - sum(writing.strand.behind + 32 for writing in self._running)
        for writing in list(self._waiting):
            room -= writing.strand.behind + 32
            if room < 0 and self._running:
                return
            self._running[writing] = self._waiting.pop(writing)

    def _step(self) -> None:
        for writing, future in list(self._running.items()):
            if writing.finish_reason or future.cancelled():
                self._finish(writing)
        if not self._running:
            return
        # Prompts go first, so that replies are then written side by side.
        reading = [writing for writing in self._running if writing.strand.behind > 8]
        batch = reading if sum(w.strand.behind for w in reading) > STEP_TOKENS else list(self._running)
        before = self.pool.computed
        logits = self.pool.advance([writing.strand for writing in batch])
        for writing in batch:
            if writing.strand in logits:
                writing.take(logits[writing.strand])
                if writing.finish_reason:
                    self._finish(writing)
        if self.pool.computed == before:
            # The pool is full. The newest reply gives up its slots, and computes them again later.
            writing, future = self._running.popitem()
            self.pool.release(writing.strand)
            self._waiting = {writing: future, **self._waiting}

    def _finish(self, writing: Writing) -> None:
        self.pool.release(writing.strand)
        with suppress(InvalidStateError):
            self._running.pop(writing).set_result(writing)


@functools.cache
def _engine(name: str, device: str, dtype: str, weights: tuple[str, ...]) -> Engine:
    activity.loading.add(name)
    try:
        return Engine(*load(name, device, dtype))
    finally:
        activity.loading.discard(name)


def engine(name: str, device: str, dtype: str, weights: tuple[str, ...] = ()) -> Engine:
    """The process's one engine for these weights."""
    with _loading:
        return _engine(name, device, dtype, weights)
