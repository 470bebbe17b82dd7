"""The rate limiter of one model: its share of concurrent requests, and the one retry layer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from secondguess.core.errors import CallFailed, SecondguessError, Unfinished
from secondguess.models import failures
from secondguess.models.model import Model

T = TypeVar("T")

_FAILURES_IN_A_ROW = 8
_TRIES_TO_CONNECT = 3


def concurrency(model: Model, default: int | None) -> int:
    """A local model wants many calls at once, since it batches them."""
    return model.concurrency or default or (64 if model.is_local else 8)


class RateLimiter:
    """Shared by every caller of a model, so that a request to slow down slows them all."""

    def __init__(self, width: int) -> None:
        self.slots = asyncio.Semaphore(width)
        self._paused_until = 0.0
        self._reached = False
        self._failures = 0

    async def send(self, model: Model, request: Callable[[], Awaitable[T]], stopped: Callable[[], bool]) -> T:
        """The request's result, retried within bounds. Raises our own errors only."""

        def enough(state: RetryCallState) -> bool:
            # A server that has never answered is more likely a wrong address than a passing fault.
            tries = model.retries + 1 if self._reached else min(model.retries + 1, _TRIES_TO_CONNECT)
            return stopped() or state.attempt_number >= tries

        retrying = AsyncRetrying(
            retry=retry_if_exception(failures.is_passing),
            stop=enough,
            wait=wait_random_exponential(multiplier=0.25, max=30),
            reraise=True,
        )
        try:
            result: T = await retrying(self._attempt, model, request)
        except Exception as error:
            raise self._failed(failures.translate(error, model)) from None
        self._reached, self._failures = True, 0
        return result

    async def _attempt(self, model: Model, request: Callable[[], Awaitable[T]]) -> T:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        try:
            async with asyncio.timeout(None if model.is_local else model.timeout):
                return await request()
        except Exception as error:
            self._reached |= failures.status(error) is not None or isinstance(error, TimeoutError)
            if failures.is_passing(error):
                pause = failures.retry_after(error) or (0.25 if failures.status(error) == 429 else 0)
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
            raise

    def _failed(self, error: SecondguessError) -> SecondguessError:
        if type(error) is CallFailed:
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW:
                return Unfinished(f"Stopped after {_FAILURES_IN_A_ROW} failed calls in a row. {error}")
        return error
