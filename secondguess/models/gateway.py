"""The one door that every model call passes: it replays from the record, or pays and records."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage

from secondguess.core.actions import Schema
from secondguess.core.errors import CallFailed, InputError, SecondguessError
from secondguess.core.results import Usage
from secondguess.core.values import fingerprint
from secondguess.models import messages as convert
from secondguess.models.budget import Budget, Ledger
from secondguess.models.line import Line, concurrency
from secondguess.models.model import Model
from secondguess.models.providers import connect
from secondguess.traces.live import Live
from secondguess.traces.records import Call, Message
from secondguess.traces.store import Store

_BROKEN_OFF = {"error", "abort", "failed", "cancelled"}
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")

_clients: dict[asyncio.AbstractEventLoop, dict[str, BaseChatModel]] = {}


@dataclass(frozen=True)
class Request:
    """One call. `schema` and `reason` guide the local engine; `options` go to the provider as they are."""

    model: Model
    messages: Sequence[Message]
    schema: Schema | None = None
    reason: bool = False
    tools: Sequence[Schema] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def key(self, address: Sequence[str]) -> str:
        guide = (self.schema, self.reason) if self.model.is_local else None
        return fingerprint(self.model.identity, self.messages, address, self.tools, self.options, guide)

    def with_tools_off(self) -> "Request":
        """The tools stay declared, since Anthropic refuses tool calls in a history without them."""
        if not self.tools:
            return self
        # LangChain's Anthropic client would take the plain word for a tool's name.
        none = {"type": "none"} if "anthropic" in self.model.provider else "none"
        return replace(self, options=self.options | {"tool_choice": none})


Courier = Callable[[Request, str], Callable[[], Awaitable[AIMessage]]]
"""Given a request and its key, gives one attempt at sending it from somewhere other than this process."""


def usage(model: Model, call: Call) -> Usage:
    cost = model.cost(call.input_tokens, call.output_tokens)
    return Usage(calls=1, input_tokens=call.input_tokens, output_tokens=call.output_tokens, cost=cost)


class Gateway:
    """What all calls of a run share, for as long as it has work on one event loop."""

    def __init__(self, store: Store, budget: Budget | None = None, width: int | None = None) -> None:
        self.store = store
        self.budget = budget or Budget()
        self.live = Live()
        self.stopped: SecondguessError | None = None
        self.courier: Courier | None = None
        self._width = width
        self._models: dict[str, Model] = {}
        self._tools: dict[str, Sequence[Schema]] = {}
        self._lines: dict[tuple[str, str], Line] = {}
        self._flying: dict[str, asyncio.Task[Call]] = {}

    def width(self) -> int:
        """How many calls may be in flight, over the models met so far."""
        widths = {(str(m), m.endpoint): concurrency(m, self._width) for m in self._models.values()}
        return sum(widths.values()) or self._width or 8

    def model_of(self, call: Call) -> Model:
        """The model that made a call, with which its conversation can be continued."""
        return self._models[call.model]

    def tools_of(self, call: Call) -> Sequence[Schema]:
        """The tools that were declared in a call."""
        return self._tools.get(call.key, ())

    async def call(self, request: Request, key: str, ledger: Ledger) -> tuple[Call, bool]:
        """The call with this key, and whether it was reused."""
        model = self._models[request.model.identity] = request.model
        if request.tools:
            self._tools[key] = request.tools
        call, reused = await self.once(key, lambda: self._pay(request, key, ledger))
        ledger.reused += reused
        if call.version:
            ledger.versions.setdefault(str(model), set()).add(call.version)
        return call, reused

    async def once(self, key: str, make: Callable[[], Awaitable[Call]]) -> tuple[Call, bool]:
        """The recorded call, or else `make`'s, committed before anyone sees it, and made once for all."""
        if key in self._flying:
            return await asyncio.shield(self._flying[key]), True
        if recorded := self.store.call(key):
            return recorded, True

        async def commit() -> Call:
            try:
                call = await make()
                self.store.add_call(call)
                return call
            except SecondguessError as error:
                if not isinstance(error, CallFailed):
                    self.stop(error)
                raise
            finally:
                del self._flying[key]

        # A task of its own: a paid reply is recorded even if the episode that asked for it is cancelled.
        task = self._flying[key] = asyncio.create_task(commit())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task), False

    def stop(self, cause: SecondguessError) -> None:
        """Start no more calls."""
        self.stopped = self.stopped or cause

    def refuse_if_stopped(self) -> None:
        if self.stopped:
            raise type(self.stopped)(str(self.stopped))

    async def _pay(self, request: Request, key: str, ledger: Ledger) -> Call:
        model = request.model
        place = str(model), model.endpoint
        if place not in self._lines:
            self._lines[place] = Line(concurrency(model, self._width))
        line = self._lines[place]
        async with line.slots:
            self.refuse_if_stopped()
            self.budget.start(model)
            send = (self.courier or _prepare)(request, key)
            try:
                reply = await line.send(model, send, lambda: self.stopped is not None)
            except SecondguessError:
                ledger.failed += 1
                raise
            call = _record(request, key, reply)
            spent = usage(model, call)
            self.budget.pay(model, spent.cost)
            ledger.spent += spent
            return call

    async def drain(self) -> None:
        """Let the calls in flight finish and be recorded."""
        if self._flying:
            await asyncio.wait(list(self._flying.values()))

    def close(self) -> None:
        for task in self._flying.values():
            task.cancel()
        self.live.close()


def _client(model: Model) -> BaseChatModel:
    if not isinstance(model.source, str):
        return connect(model)
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    # A key that is mended in a running notebook needs a new client.
    secret = os.environ.get(model.key_variable or f"{model.provider.partition('_')[0].upper()}_API_KEY")
    key = fingerprint(model.identity, model.base_url, model.key_variable, repr(model.settings), secret)
    if key not in clients:
        for ended in [loop for loop in list(_clients) if loop.is_closed()]:
            _clients.pop(ended, None)
        clients[key] = connect(model)
    return clients[key]


def _prepare(request: Request, key: str) -> Callable[[], Awaitable[AIMessage]]:
    model, options = request.model, dict(request.options)
    chat: Any = _client(model)
    if model.is_local:
        options |= {"answer_schema": request.schema, "reason": request.reason}
    asked_seed = model.settings.get("seed", getattr(model.source, "seed", None))
    if model.is_local or asked_seed is not None:
        options["seed"] = int(fingerprint(key, asked_seed)[:7], 16)
    if request.tools:
        choice = {name: options.pop(name) for name in _TOOL_OPTIONS if name in options}
        try:
            chat = chat.bind_tools(list(request.tools), **choice)
        except NotImplementedError:
            raise InputError(
                f"{model} cannot call tools. Use a model that can, or give the agent none."
            ) from None

    async def send() -> AIMessage:
        # The tag keeps a calling graph from streaming our inner replies as its own.
        config = {"tags": ["nostream"]}
        reply: AIMessage = await chat.ainvoke(convert.restore(request.messages), config, **options)
        if (finish := _finish_reason(reply)) in _BROKEN_OFF:
            # Some servers report their own failure with status 200 and half a reply.
            raise ConnectionAbortedError(f"the server broke off its reply ({finish})")
        return reply

    return send


def _finish_reason(reply: AIMessage) -> str | None:
    names = ("finish_reason", "stop_reason", "done_reason", "stopReason", "status")
    return next((str(reason).lower() for reason in map(reply.response_metadata.get, names) if reason), None)


def _record(request: Request, key: str, reply: AIMessage) -> Call:
    about, tokens = reply.response_metadata, reply.usage_metadata
    version = about.get("model_name") or about.get("model")
    # Some servers send zeros for usage that they do not count.
    known = tokens if tokens and tokens["input_tokens"] else None
    return Call(
        key=key,
        model=request.model.identity,
        messages=list(request.messages),
        reply=convert.record(reply),
        text=convert.encodable(reply.text),
        finish_reason=_finish_reason(reply),
        version=str(version) if version else None,
        input_tokens=known["input_tokens"] if known else None,
        output_tokens=known["output_tokens"] if known else None,
        first_tokens=_first_tokens(about.get("logprobs")),
    )


def _first_tokens(logprobs: Any) -> list[tuple[str, float]] | None:
    tokens = logprobs.get("content") if isinstance(logprobs, dict) else None
    alternatives = tokens[0].get("top_logprobs") if tokens else None
    # JSON has no minus infinity.
    return [(convert.encodable(a["token"]), max(a["logprob"], -9999.0)) for a in alternatives or []] or None
