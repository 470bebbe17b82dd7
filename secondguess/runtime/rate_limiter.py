"""The rate limiter of one model: its share of concurrent requests, and the one retry layer."""

import asyncio
import errno
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from secondguess.core.errors import CallFailed, InputError
from secondguess.models import failures
from secondguess.models.model import Model

T = TypeVar("T")

_TRIES_TO_CONNECT = 3


class Rejected(CallFailed):
    """The server is up, and turns this request down, as with status 400."""


def concurrency(model: Model, default: int | None) -> int:
    """A local model wants many calls at once, since it batches them."""
    return model.concurrency or default or (64 if model.is_local else 8)


class Semaphore:
    """Like asyncio's, for callers on any number of event loops."""

    def __init__(self, free: int) -> None:
        self._free = free
        self._waiting: deque[Future[None]] = deque()
        self._guard = threading.Lock()

    async def __aenter__(self) -> None:
        with self._guard:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn := Future[None]())
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():
                await self.__aexit__()
            raise

    async def __aexit__(self, *error: object) -> None:
        with self._guard:
            while self._waiting:
                if (turn := self._waiting.popleft()).set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1


class RateLimiter:
    """Shared by every caller of a model, so that a request to slow down slows them all."""

    def __init__(self, width: int, timeout: float | None = None) -> None:
        self.slots = Semaphore(width)
        self._width = width
        self._timeout = timeout
        self._paused_until = 0.0
        self._reached = False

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
            ours = failures.translate(error, model)
            if type(ours) is CallFailed and failures.status(error) and not failures.is_passing(error):
                ours = Rejected(str(ours))
            raise ours from None
        self._reached = True
        return result

    async def _attempt(self, model: Model, request: Callable[[], Awaitable[T]]) -> T:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        seconds = None if model.is_local else self._timeout or model.timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                return await request()
        except Exception as error:
            if _out_of_files(error):
                raise InputError(
                    f"Too many open files: each of up to {self._width} calls in flight to {model} needs one."
                    " Lower --concurrency, or raise the limit with `ulimit -n`. Finished calls are kept."
                ) from None
            self._reached |= failures.status(error) is not None or isinstance(error, TimeoutError)
            if limit.expired():
                raise TimeoutError(f"no reply within the time-out of {seconds:g} s (--timeout)") from None
            if failures.is_passing(error):
                pause = failures.retry_after(error) or (0.25 if failures.status(error) == 429 else 0)
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
            raise


def _out_of_files(error: BaseException | None) -> bool:
    """HTTP clients report it as a failure to connect, with the real cause some layers down."""
    if error is None or getattr(error, "errno", None) == errno.EMFILE:
        return error is not None
    return any(map(_out_of_files, [*getattr(error, "exceptions", ()), error.__cause__ or error.__context__]))
