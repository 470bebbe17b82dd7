"""Where apps run: on a loop of their own, so that their blocking code cannot hold up the calls it waits for.

Every task and thread there holds the tool guard, as one may outlive the episode that started it.
"""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from secondguess.integrations.app.guard import Guard

T = TypeVar("T")

# Threads wait for model calls and for each other, so a small pool would deadlock. They start on demand.
_MOST_THREADS = 4096

_starting = threading.Lock()


class _Threads(ThreadPoolExecutor):
    def __init__(self, guard: Guard) -> None:
        super().__init__(_MOST_THREADS, "secondguess-app")
        self._guard = guard

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        release = self._guard.hold()
        future = super().submit(fn, *args, **kwargs)
        future.add_done_callback(release)
        return future


@functools.cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    # One loop for the life of the process: an app's async clients keep connections that belong to a loop.
    loop, guard = asyncio.new_event_loop(), Guard()

    def guarded(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        task.add_done_callback(guard.hold())
        return task

    loop.set_task_factory(guarded)
    loop.set_default_executor(_Threads(guard))
    threading.Thread(target=loop.run_forever, name="secondguess-apps", daemon=True).start()
    return loop


async def on_app_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` there, in an empty context, so that it inherits nothing from a calling graph."""
    with _starting:
        loop = _loop(os.getpid())
    return await asyncio.wrap_future(contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop))
