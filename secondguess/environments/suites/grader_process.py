"""The grader's process: reads `[a, b, seconds]` lines, prints True or False, and exits when time is up."""

import faulthandler
import functools
import json
import re
import signal
import sys
from contextlib import suppress
from typing import Any

_MEMORY = 2**31


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    text = re.sub(r"√\s*(\d+|[a-z])", r"\\sqrt{\1}", text).replace("√", "sqrt")
    text = re.sub(r"π|(?<![\\A-Za-z])pi(?![A-Za-z])", r"\\pi ", text)
    text = re.sub(r"^\\[(\[](.*)\\[)\]]$", r"\1", text, flags=re.DOTALL)
    return parse(f"\\boxed{{{text}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=0)


def _equal(a: str, b: str) -> bool:
    from math_verify import verify

    x, y = _parse(a), _parse(b)
    return bool(verify(x, y, timeout_seconds=0) or verify(y, x, timeout_seconds=0))


def _serve() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        _equal("x + 1", r"\frac{1}{2}")  # so that no answer's time goes on imports
    except Exception as error:
        print(ascii(error)[:200], file=replies, flush=True)
        return
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        a, b, seconds = json.loads(line)
        # This watchdog is a C thread, so it fires even while one operation holds the interpreter.
        faulthandler.dump_traceback_later(seconds, exit=True)
        found = _equal(a, b)
        faulthandler.cancel_dump_traceback_later()
        print(found, file=replies, flush=True)


if __name__ == "__main__":
    _serve()
