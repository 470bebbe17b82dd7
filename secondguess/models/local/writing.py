"""One reply as it is written: free text if that is wanted, then an answer or tool calls, held to a schema."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer

from secondguess.core.actions import Schema
from secondguess.models.local import grammars
from secondguess.models.local.pool import Strand
from secondguess.models.local.tool_format import Calling

OPENING = '{"answer":'
ANSWER_TOKENS = 1024


@dataclass(frozen=True)
class Order:
    """What to write. `free_tokens` bounds the free text, and is 0 for an answer alone.

    `alternatives` is the number of likeliest first tokens to report. A `bare` answer is the value alone,
    with no `{"answer": ...}` around it. The free text ends before any of `stop`. If `thinking`, the prompt
    ends inside a think block.
    """

    prompt: list[int]
    schema: Schema | None
    free_tokens: int
    temperature: float
    seed: int
    alternatives: int = 0
    calling: Calling | None = None
    bare: bool = False
    stop: tuple[str, ...] = ()
    thinking: bool = False
    show: Callable[[str], object] | None = None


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
        self._grammar: str | None = None
        if order.schema is not None:
            self._grammar = (grammars.document if order.bare else grammars.answer)(order.schema)
        calling = order.calling or Calling((), None)
        self._call_grammar = calling.grammar
        self._markers = {
            marker: vocabulary.tokenize_str(marker, parse_special=True) for marker in calling.markers
        }
        self._said: str | None = None  # the text, once a stop or a call has ended it
        self._calls: tuple[str, int] | None = None  # the calls' start, and the place of their next token
        if calling.required:
            self._begin_calls(calling.markers[0])
        elif self._grammar and not order.free_tokens and not calling.grammar:
            self._open_answer("")

    @property
    def written(self) -> list[int]:
        return self.strand.tokens[len(self.order.prompt) :]

    @property
    def text(self) -> str:
        return str(self._vocabulary.decode_str(self.written)) if self._said is None else self._said

    @property
    def calls(self) -> str | None:
        """The JSON of the tool calls, which is incomplete if the reply was cut off."""
        if self._calls is None:
            return None
        start, place = self._calls
        return start + str(self._vocabulary.decode_str(self.written[place:]))

    @property
    def share_done(self) -> float:
        """A rough share of the work. Reading the prompt is most of it, and the reply's length is unknown."""
        read, written = len(self.strand.slots) / len(self.strand.tokens), len(self.written)
        return 0.7 * read + 0.3 * read * written / (written + 16)

    @property
    def most_tokens(self) -> int:
        return min(self._context, len(self.order.prompt) + self.order.free_tokens + ANSWER_TOKENS)

    def take(self, logits: torch.Tensor) -> None:
        """Choose the next token, and add those that must follow it."""
        logits = logits.float().cpu()
        if self.order.alternatives and not self.first_tokens:
            logs, tokens = (part.tolist() for part in logits.log_softmax(-1).topk(self.order.alternatives))
            self.first_tokens = [
                (self._vocabulary.decode_str([t]), log) for t, log in zip(tokens, logs, strict=True)
            ]
        if self._matcher:
            self._take_held(self._matcher, logits)
        elif self._grammar and not self.order.free_tokens:
            self._choose(logits)
        else:
            if not self._call_grammar:
                banned = [tokens[0] for tokens in self._markers.values() if len(tokens) == 1]
                logits = logits.index_fill(0, torch.tensor(banned, dtype=torch.long), -torch.inf)
            self._take_free(self._draw(logits))
        if len(self.strand.tokens) >= self.most_tokens:
            self.finish_reason = self.finish_reason or "length"
        if self.order.show:
            self.order.show("<think>" * self.order.thinking + self.text)

    def _draw(self, logits: torch.Tensor) -> int:
        if not self.order.temperature:
            return int(logits.argmax())
        weights = torch.softmax((logits - logits.max()) / self.order.temperature, -1)
        return int(torch.multinomial(weights, 1, generator=self._random))

    def _choose(self, logits: torch.Tensor) -> None:
        """With no free text, the first token decides between a tool call and the answer."""
        markers = {tokens[0]: marker for marker, tokens in self._markers.items()}
        # A model may leave out the marker, and start on its list of calls.
        markers.setdefault(self._vocabulary.tokenize_str('[{"')[0], next(iter(self._markers)))
        answers = {self._vocabulary.tokenize_str(start)[0] for start in (OPENING, "{", "```")}
        tokens = sorted({*markers, *answers})
        token = tokens[self._draw(logits[tokens])]
        if token in markers:
            self._begin_calls(markers[token])
        else:
            self._open_answer("")

    def _take_free(self, token: int) -> None:
        ended = token in self._ends
        if not ended:
            self.strand.tokens.append(token)
        full = len(self.written) >= self.order.free_tokens
        text = self.text
        thinking = text.rfind("<think>") > text.rfind("</think>")
        thought, close, spoken = text.rpartition("</think>")
        thinking |= self.order.thinking and not close
        for marker, tokens in self._markers.items() if self._call_grammar and not thinking else ():
            if marker in spoken or tokens == [token]:
                before, _, after = spoken.partition(marker)
                self._open_calls(thought + close + before, after)
                return
        if not self._grammar:
            if stops := [text.index(stop) for stop in self.order.stop if stop in text]:
                self._said = text[: min(stops)]
            self.finish_reason = "stop" if ended or stops else "length" if full else None
        elif not thinking and text.endswith(OPENING):
            self._open_answer(None)
        elif ended or full:
            self._open_answer("\n</think>\n" if thinking else "\n" if text else "")

    def _open_answer(self, gap: str | None) -> None:
        """Hold what follows to the schema. Unless the model has opened its answer, open it after `gap`."""
        if gap is not None and not self.order.bare:
            self.strand.tokens += self._vocabulary.tokenize_str(gap + OPENING)
        self._matcher = LLMatcher(self._vocabulary, self._grammar, log_level=0)
        self._follow(self._matcher)

    def _begin_calls(self, marker: str) -> None:
        self.strand.tokens += self._markers[marker]
        self._open_calls("", "")

    def _open_calls(self, said: str, after: str) -> None:
        """Hold what follows to the tools' schemas. The marker's last token may have run on into `after`."""
        self._matcher = LLMatcher(self._vocabulary, self._call_grammar, log_level=0)
        tokens = self._vocabulary.tokenize_str(after)
        taken = self._matcher.try_consume_tokens(tokens)
        self._said = said.strip()
        self._calls = self._vocabulary.decode_str(tokens[:taken]), len(self.written)
        self._follow(self._matcher)

    def _take_held(self, matcher: LLMatcher, logits: torch.Tensor) -> None:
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
