"""math-verify in a process of its own, where a comparison that would never end can be stopped.

Its own time limits use signals, which reach only the main thread and cannot stop one huge power.
"""

import atexit
import functools
import importlib.util
import json
import subprocess
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

from secondguess.core.errors import InputError, missing_extra, shorten

SECONDS = 5.0


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        atexit.register(self.stop)

    def start(self) -> subprocess.Popen[bytes]:
        if importlib.util.find_spec("math_verify") is None:
            raise missing_extra("math", "The math suite")
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                command = [sys.executable, "-P", str(Path(__file__).with_name("grader_process.py"))]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
                if (said := self._hear()) != "ready":
                    self.stop()
                    raise InputError(f"math-verify cannot start ({said}). Install the 'math' extra again.")
            return self._process

    def compare(self, a: str, b: str) -> bool | None:
        """None when the comparison ran out of time or memory."""
        with self._lock:
            requests, said = self.start().stdin, ""
            assert requests
            try:
                with suppress(OSError):
                    requests.write(json.dumps([a, b, SECONDS]).encode() + b"\n")
                    requests.flush()
                said = self._hear()
            finally:
                # After an interrupt too, since a late reply would be taken for the next one.
                if not said:
                    self.stop()
            return said == "True" if said else None

    def _hear(self) -> str:
        assert self._process and self._process.stdout
        return self._process.stdout.readline().decode(errors="replace").strip()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_WORKER = _Worker()


def start() -> None:
    """Raises `InputError` when math-verify is missing or broken."""
    _WORKER.start()


def equal(a: str, b: str) -> bool:
    """Whether math-verify finds either equal to the other. False, with a warning, when it cannot finish."""
    # Trying each against 0 first makes a monstrous answer cost one time-out, not one for each of its rivals.
    return all(_compare(each, "0") is not None for each in (a, b)) and bool(_compare(*sorted((a, b))))


@functools.lru_cache(maxsize=2**16)
def _compare(a: str, b: str) -> bool | None:
    found = _WORKER.compare(a, b)
    if found is None:
        pair = f"{shorten(a, 40)} with {shorten(b, 40)}"
        warnings.warn(
            f"math-verify could not finish comparing {pair}, so they count as unequal.", stacklevel=1
        )
    return found
