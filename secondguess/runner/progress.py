"""Shows on stderr how far a command has come, and its calls so far."""

import sys
import threading
import time
from typing import Self

from secondguess.models.budget import Ledger


class Progress:
    """A line that is redrawn on a terminal, and in a log is printed now and then."""

    def __init__(self, ledger: Ledger, shown: bool) -> None:
        self.total = 0
        self.done = 0
        self.unit = ""
        self.shown = shown
        self._ledger = ledger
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

    def _report(self) -> None:
        terminal, start = sys.stderr.isatty(), time.monotonic()
        while not self._over.wait(0.5 if terminal else 15):
            if self.shown:
                minutes, seconds = divmod(int(time.monotonic() - start), 60)
                line = (
                    f"{minutes}:{seconds:02}  {self.done} of {self.total} {self.unit},"
                    f" {self._ledger.spent.calls} calls made, {self._ledger.reused} reused"
                )
                print(f"\x1b[K{line}\r" if terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
        if terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
