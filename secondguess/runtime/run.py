"""A run: the store, the budget and the rate limits that episodes share."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path

from secondguess.core.errors import InputError
from secondguess.runtime.budget import Budget
from secondguess.runtime.gateway import Gateway, Limits
from secondguess.runtime.ray.worker_pool import WorkerPool
from secondguess.store.sqlite import Store
from secondguess.traces.live import Live


class Run:
    """The record and the limits that calls share. Pass it as `run=` to any entry point.

    With a `folder`, every call is stored as it returns, and whatever is run there again reuses it. Without
    one, the record lasts as long as this object. `max_calls` and `max_cost` bound the new calls made through
    this object. `concurrency` is the number of calls in flight for each model that does not set its own.
    With `ray`, the HOST:PORT of a Ray cluster's head, its nodes make the calls, under the same limits.
    `timeout`, in seconds for one request, replaces that of every model. Threads and tasks may share a run.
    """

    def __init__(
        self,
        folder: str | PathLike[str] | None = None,
        *,
        max_calls: int | None = None,
        max_cost: float | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        ray: str | None = None,
        progress: bool = False,
    ) -> None:
        limits = {"max_calls": (max_calls, 0), "max_cost": (max_cost, 0), "concurrency": (concurrency, 1)}
        for name, (value, least) in (limits | {"timeout": (timeout, 1e-3)}).items():
            if value is not None and not value >= least:
                raise InputError(f"{name} must be at least {least}, not {value}.")
        self.folder = None if folder is None else Path(folder)
        self._budget = Budget(max_calls, max_cost)
        self._resources = RunResources(
            self.folder, self._budget, concurrency, None if ray is None else WorkerPool(ray), timeout
        )
        self._progress = progress


def resources_of(run: Run | None) -> "RunResources":
    """Those of a new run that is kept in memory, when there is none."""
    if not isinstance(run, Run | None):
        raise InputError(f"`run` is a Run, such as Run('runs/first'), not {run!r}.")
    return (run or Run())._resources


class RunResources:
    """One store and one budget for all users, on any thread, and a gateway for each of them."""

    def __init__(
        self,
        folder: Path | None = None,
        budget: Budget | None = None,
        width: int | None = None,
        workers: WorkerPool | None = None,
        timeout: float | None = None,
    ) -> None:
        self._folder = folder
        self._budget = budget or Budget()
        self._width = width
        self._workers = workers
        self._timeout = timeout
        self._store: Store | None = None
        self._shared: tuple[Limits, Live] | None = None
        self._users = 0
        self._guard = threading.Lock()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Gateway]:
        """A gateway. The folder is locked only while something runs in it."""
        if self._workers:
            await self._workers.start()
        with self._guard:
            limits, live = self._shared or (Limits(self._width, self._timeout), Live())
            self._store = self._store or Store(self._folder)
            self._shared, self._users = (limits, live), self._users + 1
            gateway = Gateway(self._store, self._budget, limits, live=live)
        gateway.transport = self._workers.prepare if self._workers else None
        cancelled = False
        try:
            yield gateway
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            try:
                if not cancelled:
                    await gateway.drain()
            finally:
                self._leave(gateway)

    def _leave(self, gateway: Gateway) -> None:
        gateway.cancel()
        with self._guard:
            self._users -= 1
            if self._users:
                return
            self._shared = None
            if self._folder is not None:
                self._store = None
                gateway.store.close()
        gateway.close()
