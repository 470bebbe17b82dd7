"""Opens a run's store and gateway for as long as anything works in it."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

from langchain_core.messages import AIMessage

from secondguess.models.budget import Budget
from secondguess.models.gateway import Gateway, Request
from secondguess.traces.store import Store


class Workers(Protocol):
    """Other processes, which send the requests in place of this one."""

    async def start(self) -> None: ...
    def prepare(self, request: Request, key: str) -> Callable[[], Awaitable[AIMessage]]: ...


class Access:
    """One store and one budget for all users, and a gateway for each event loop that they are on."""

    def __init__(
        self,
        folder: Path | None = None,
        budget: Budget | None = None,
        width: int | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._folder = folder
        self._budget = budget or Budget()
        self._width = width
        self._workers = workers
        self._store: Store | None = None
        self._gateways: dict[asyncio.AbstractEventLoop, Gateway] = {}
        self._users: Counter[Gateway] = Counter()
        self._guard = threading.Lock()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Gateway]:
        """The gateway. The folder is locked only while something runs in it."""
        if self._workers:
            await self._workers.start()
        loop, cancelled = asyncio.get_running_loop(), False
        with self._guard:
            self._store = self._store or Store(self._folder)
            if loop not in self._gateways:
                self._gateways[loop] = Gateway(self._store, self._budget, self._width)
                self._gateways[loop].courier = self._workers.prepare if self._workers else None
            gateway = self._gateways[loop]
            self._users[gateway] += 1
        try:
            yield gateway
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            self._users[gateway] -= 1
            try:
                if not self._users[gateway] and not cancelled:
                    await gateway.drain()
            finally:
                if not self._users[gateway] and self._gateways.get(loop) is gateway:
                    self._close(loop)

    def _close(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._guard:
            gateway = self._gateways.pop(loop)
            del self._users[gateway]
            if self._folder is not None and not self._gateways:
                self._store = None
                gateway.store.close()
        gateway.close()
