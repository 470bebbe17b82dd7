"""Shows on stderr how far a command has come, its calls so far, and about how long the rest will take."""

import math
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from secondguess.models.local import activity
from secondguess.runtime.budget import Ledger

_WARM_UP_SECONDS = 10

_item: ContextVar[list[int]] = ContextVar("item")


@dataclass
class Batch:
    """Items that advance together, so that their calls tell how far they are long before any is done.

    `before` is the number of calls that came before it, and `planned` its own, if the plan can tell.
    The lists hold the calls of the episodes and the items that have finished.
    """

    items: int
    episodes_each: int
    before: int
    planned: float | None = None
    started: int = 0
    episodes: list[int] = field(default_factory=list)
    finished: list[int] = field(default_factory=list)

    def calls(self, asked: int) -> float:
        """An estimate of all its calls, when `asked` have been begun."""
        if any(self.finished):
            each = fmean(self.finished)
        elif self.planned:
            each = self.planned / self.items
        else:
            each = max(self.episodes_each * fmean(self.episodes or [1]), asked / max(self.started, 1))
        return max(each * self.items, asked + each * (self.items - self.started))


class Progress:
    """A line that is redrawn on a terminal, and in a log is printed now and then."""

    def __init__(self, ledger: Ledger, shown: bool) -> None:
        self.total = 0
        self.done = 0
        self.unit = ""
        self.shown = shown
        self.most_calls: int | None = None
        self._ledger = ledger
        self._batch = Batch(0, 1, 0)
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        if self.shown:
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def begin(self, items: int, unit: str, episodes: int) -> None:
        """Start on `items`, each of about `episodes` episodes."""
        # A plan allows a repair for each call, and few are needed.
        planned = self.most_calls / 2 if self.most_calls and not self.total else None
        self.total += items
        self.unit = unit
        self._batch = Batch(items, episodes, self._ledger.spent.calls + self._ledger.reused, planned)

    @contextmanager
    def item(self) -> Iterator[None]:
        """Around the work on one item, in a task of its own."""
        batch = self._batch
        batch.started += 1
        _item.set([])
        yield
        batch.finished.append(sum(_item.get()))
        self.done += 1

    def played(self, calls: int) -> None:
        """An episode of the current item has ended."""
        _item.get([]).append(calls)
        self._batch.episodes.append(calls)

    def line(self, working: float) -> str:
        """Where the command stands after `working` seconds, in which loading a model does not count."""
        if loading := sorted(activity.loading):
            return f"loading {', '.join(loading)}"
        made, reused, batch = self._ledger.spent.calls, self._ledger.reused, self._batch
        counts = f"{self.done} of {self.total} {self.unit}, {made} calls made, {reused} reused"
        engines = list(activity.in_flight.values())
        ended, partly = made + reused - batch.before, sum(share for _, share in engines)
        if len(batch.finished) >= batch.items:
            return counts
        # An unfinished batch has at least one call to come.
        total = max(ended + 1, batch.calls(ended + sum(calls for calls, _ in engines)))
        share = f"{min(99, math.floor(100 * (ended + partly) / total))}%"
        if working < _WARM_UP_SECONDS or made + partly < 1:
            return f"{share}, {counts}"
        left = max(1.0, total - ended - partly) * working / (made + partly)
        bound = "about" if any(batch.finished) or batch.planned else "at least"
        return f"{share}, {bound} {_clock(5 * math.ceil(left / 5))} left, {counts}"

    def _report(self) -> None:
        terminal, start = sys.stderr.isatty(), time.monotonic()
        working, last, ticks = 0.0, start, 0
        while not self._over.wait(0.5):
            now, ticks = time.monotonic(), ticks + 1
            working, last = working + (0 if activity.loading else now - last), now
            if self.shown and (terminal or not ticks % 30):
                line = f"{_clock(now - start)}  {self.line(working)}"
                # A line that wraps cannot be redrawn.
                shown = (
                    f"\x1b[K{line[: shutil.get_terminal_size().columns - 1]}\r" if terminal else f"{line}\n"
                )
                print(shown, end="", file=sys.stderr, flush=True)
        if terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"
