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
_DIGITS = 1000


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    text = re.sub(r"√\s*(\d+|[a-z])", r"\\sqrt{\1}", text).replace("√", "sqrt")
    text = re.sub(r"π|(?<![\\A-Za-z])pi(?![A-Za-z])", r"\\pi ", text)
    text = re.sub(r"^\\[(\[](.*)\\[)\]]$", r"\1", text, flags=re.DOTALL)
    found = parse(f"\\boxed{{{text}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=0)
    return [each if isinstance(each, str) else _without_floats(each) for each in found]


def _without_floats(expression: Any) -> Any:
    from sympy import Float, Rational

    return expression.xreplace({number: Rational(str(number)) for number in expression.atoms(Float)})


def _exactly_equal(a: Any, b: Any, *_: int) -> bool:
    """In place of math-verify's numeric test, which rounds, takes all tiny numbers for 0 and 9% for 9."""
    from sympy import MatrixBase, PrecisionExhausted

    if isinstance(a, MatrixBase) and isinstance(b, MatrixBase):
        return a.shape == b.shape and all(map(_exactly_equal, a.flat(), b.flat()))
    try:
        return bool((a.doit() - b.doit()).evalf(strict=True, maxn=_DIGITS) == 0)
    except PrecisionExhausted:
        # No digit of the difference could be found. simplify would miss such identities of roots and angles.
        return bool((a - b).is_number)
    except Exception:
        # Sets, relations and the like have no difference, and math-verify compares them next.
        return False


def _equal(a: str, b: str) -> bool:
    from math_verify import grader, verify

    grader.sympy_numeric_eq = _exactly_equal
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
