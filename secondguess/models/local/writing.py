"""One reply as it is written: free text first if that is wanted, then an answer held to its schema."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer

from secondguess.core.actions import Schema
from secondguess.core.errors import InputError, shorten
from secondguess.models.local.pool import Strand

OPENING = '{"answer":'
ANSWER_TOKENS = 1024

_LONGEST_STRING = 200
_LONGEST_ARRAY = 10


@dataclass(frozen=True)
class Order:
    """What to write. `free_tokens` bounds the free text, and is 0 for an answer alone.

    `alternatives` is the number of likeliest first tokens to report.
    """

    prompt: list[int]
    schema: Schema | None
    free_tokens: int
    temperature: float
    seed: int
    alternatives: int = 0


class Writing:
    def __init__(self, order: Order, vocabulary: LLTokenizer, ends: Collection[int], context: int) -> None:
        self.order = order
        self.strand = Strand(list(order.prompt))
        self.finish_reason: str | None = None
        self.first_tokens: list[tuple[str, float]] = []
        self._vocabulary = vocabulary
        self._ends = ends
        self._context = context
        self._random = torch.Generator().manual_seed(order.seed)
        self._matcher: LLMatcher | None = None
        self._grammar = _grammar(json.dumps(order.schema)) if order.schema is not None else None
        if self._grammar and not order.free_tokens:
            self._open_answer("")

    @property
    def written(self) -> list[int]:
        return self.strand.tokens[len(self.order.prompt) :]

    @property
    def text(self) -> str:
        return str(self._vocabulary.decode_str(self.written))

    def take(self, logits: torch.Tensor) -> None:
        """Choose the next token, and add those that must follow it."""
        logits = logits.float().cpu()
        if self.order.alternatives and not self.first_tokens:
            logs, tokens = (part.tolist() for part in logits.log_softmax(-1).topk(self.order.alternatives))
            self.first_tokens = [
                (self._vocabulary.decode_str([t]), log) for t, log in zip(tokens, logs, strict=True)
            ]
        if self._matcher:
            self._take_answer(self._matcher, logits)
        else:
            self._take_free(self._draw(logits))
        limit = min(self._context, len(self.order.prompt) + self.order.free_tokens + ANSWER_TOKENS)
        if len(self.strand.tokens) >= limit:
            self.finish_reason = self.finish_reason or "length"

    def _draw(self, logits: torch.Tensor) -> int:
        if not self.order.temperature:
            return int(logits.argmax())
        weights = torch.softmax((logits - logits.max()) / self.order.temperature, -1)
        return int(torch.multinomial(weights, 1, generator=self._random))

    def _take_free(self, token: int) -> None:
        ended = token in self._ends
        if not ended:
            self.strand.tokens.append(token)
        full = len(self.written) >= self.order.free_tokens
        if not self._grammar:
            self.finish_reason = "stop" if ended else "length" if full else None
            return
        text = self.text
        thinking = text.rfind("<think>") > text.rfind("</think>")
        if not thinking and text.endswith(OPENING):
            self._open_answer(None)
        elif ended or full:
            self._open_answer("\n</think>\n" if thinking else "\n" if text else "")

    def _open_answer(self, gap: str | None) -> None:
        """Hold what follows to the schema. Unless the model has opened its answer, open it after `gap`."""
        if gap is not None:
            self.strand.tokens += self._vocabulary.tokenize_str(gap + OPENING)
        self._matcher = LLMatcher(self._vocabulary, self._grammar, log_level=0)
        self._follow(self._matcher)

    def _take_answer(self, matcher: LLMatcher, logits: torch.Tensor) -> None:
        bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
        allowed = torch.from_numpy(bits[: len(logits)].astype(bool))
        token = self._draw(logits[: len(allowed)].masked_fill(~allowed, -torch.inf))
        self.strand.tokens.append(token)
        matcher.consume_token(token)
        self._follow(matcher)
        if matcher.is_stopped() or matcher.is_accepting():
            self.finish_reason = "stop"

    def _follow(self, matcher: LLMatcher) -> None:
        """Tokens that the schema forces need no pass of their own."""
        forced = matcher.compute_ff_tokens()
        matcher.consume_tokens(forced)
        self.strand.tokens += forced
        if matcher.is_accepting():
            self.finish_reason = "stop"


@lru_cache(256)
def _grammar(schema: str) -> str:
    style = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
    value = json.dumps(_bounded(json.loads(schema)) | {"x-guidance": style})
    grammar = str(LLMatcher.grammar_from_lark(f'start: " " value "}}"\nvalue: %json {value}'))
    if problem := LLMatcher.validate_grammar(grammar):
        raise InputError(f"The local engine cannot hold answers to this schema: {shorten(problem, 200)}")
    return grammar


def _bounded(schema: Any) -> Any:
    """The schema with an end to every string, array and number, since a small model may never stop."""
    if isinstance(schema, list):
        return [_bounded(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    bounded = {key: part if key in ("enum", "const") else _bounded(part) for key, part in schema.items()}
    kind = schema.get("type")
    if kind == "string" and not {"enum", "const", "format", "pattern"} & set(schema):
        bounded.setdefault("maxLength", max(_LONGEST_STRING, schema.get("minLength", 0)))
    elif kind == "array":
        bounded.setdefault("maxItems", max(_LONGEST_ARRAY, schema.get("minItems", 0)))
    elif kind == "object" and "properties" in schema:
        bounded.setdefault("additionalProperties", False)
    elif kind == "integer":
        bounded = {"minimum": -(10**15), "maximum": 10**15} | bounded
    return bounded
