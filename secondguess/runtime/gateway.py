"""The one door that every model call passes: it replays from the record, or pays and records."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from secondguess.core.actions import Schema
from secondguess.core.errors import CallFailed, SecondguessError
from secondguess.core.records import Call, SpanId
from secondguess.core.results import Usage
from secondguess.models import transport
from secondguess.models.model import Model
from secondguess.models.transport import Request, Transport
from secondguess.runtime.budget import Budget, Ledger
from secondguess.runtime.rate_limiter import RateLimiter, concurrency
from secondguess.store.sqlite import Store
from secondguess.traces.live import Live


def usage(model: Model, call: Call) -> Usage:
    cost = model.cost(call.input_tokens, call.output_tokens)
    return Usage(calls=1, input_tokens=call.input_tokens, output_tokens=call.output_tokens, cost=cost)


class Gateway:
    """What all calls of a run share, for as long as it has work on one event loop."""

    def __init__(
        self, store: Store, budget: Budget | None = None, width: int | None = None, *, silent: bool = False
    ) -> None:
        self.store = store
        self.budget = budget or Budget()
        self.live = Live(silent)
        self.stopped: SecondguessError | None = None
        self.transport: Transport | None = None
        self._width = width
        self._models: dict[str, Model] = {}
        self._tools_with_secrets: dict[str, Sequence[Schema]] = {}
        self._limiters: dict[tuple[str, str], RateLimiter] = {}
        self._flying: dict[str, asyncio.Task[Call]] = {}

    def width(self) -> int:
        """How many calls may be in flight, over the models met so far."""
        widths = {(str(m), m.endpoint): concurrency(m, self._width) for m in self._models.values()}
        return sum(widths.values()) or self._width or 8

    def request_of(self, call: Call) -> Request:
        """The request of a call that passed here, with the credentials that its record leaves out."""
        request = Request.from_call(call, self._models[call.model])
        return replace(request, tools=self._tools_with_secrets.get(call.key, request.tools))

    async def call(
        self,
        request: Request,
        key: str,
        ledger: Ledger,
        author: str | None = None,
        span: SpanId | None = None,
    ) -> tuple[Call, bool]:
        """The call with this key, and whether it was reused."""
        model = self._models[request.model.identity] = request.model

        async def make() -> Call:
            return request.recorded_in(await self._pay(request, key, ledger)).replace(
                author=author, span=span
            )

        call, reused = await self.once(key, make)
        if call.model_name is None:
            # Format 1 kept only the messages. The same key means the same request.
            call = request.recorded_in(call).replace(author=author)
            self.store.add_call(call, overwrite=True)
        if call.tools != list(request.tools):
            self._tools_with_secrets[key] = request.tools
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
        if place not in self._limiters:
            self._limiters[place] = RateLimiter(concurrency(model, self._width))
        limiter = self._limiters[place]
        async with limiter.slots:
            self.refuse_if_stopped()
            self.budget.start(model)
            send = (self.transport or transport.prepare)(request, key)
            try:
                reply = await limiter.send(model, send, lambda: self.stopped is not None)
            except SecondguessError:
                ledger.failed += 1
                raise
            call = transport.record(request, key, reply)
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
