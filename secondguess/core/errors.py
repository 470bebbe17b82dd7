"""A user's mistake and a run that did not finish are different exceptions."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class SecondguessError(Exception):
    """The base of every error that secondguess raises on purpose."""


class InputError(SecondguessError, ValueError):
    """A file, name or option is wrong. The message says which, and how to mend it."""


class Unfinished(SecondguessError):
    """The run stopped early. Every finished call is stored, and the same command resumes it.

    `result` is the partial `Result`, or None when there is too little for one.
    """

    def __init__(self, cause: str, result: Any = None) -> None:
        super().__init__(cause)
        self.result = result


class CallFailed(Unfinished):
    """One call failed in transport. Its episode stays unfinished while the others go on."""


class RequirementNotMet(SecondguessError):
    """The work is done, and its `result` is not what an option such as `require` asks for."""

    def __init__(self, cause: str, result: Any = None) -> None:
        super().__init__(cause)
        self.result = result


class Unreadable(SecondguessError, ValueError):
    """A reply holds no legal answer."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest match."""
    names = list(known)
    nearest = difflib.get_close_matches(name[:100], names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f"Choose from: {', '.join(names)}." if names else "There are none."
    return InputError(f"Unknown {kind} {shorten(name)!r}.{hint} {listed}")


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the {extra!r} extra. In your clone of secondguess, run: pip install '.[{extra}]'"
    )


def explain(error: ValidationError) -> str:
    """A pydantic error on one line."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
        for e in error.errors()[:3]
    )


def shorten(text: str, width: int = 80) -> str:
    """The text on one line, cut to `width`."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"
