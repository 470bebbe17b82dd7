"""A yes-or-no check on an output, in a rubric or on one task."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from secondguess.core.errors import InputError


@dataclass(frozen=True)
class Check:
    """A `pattern` to search for, a `function` from the output to a bool, a `question` for the judge, an
    answer that the output `equals`, or a `tool` that is called with at least these `arguments`.

    It passes when the outcome is `expect`.
    """

    name: str
    _: KW_ONLY
    pattern: str | None = None
    function: Callable[[str], Any] | None = None
    question: str | None = None
    equals: str | None = None
    tool: str | None = None
    arguments: Mapping[str, Any] | None = field(default=None, hash=False)
    expect: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise InputError("A check needs a name.")
        kinds = (self.pattern, self.function, self.question, self.equals, self.tool)
        given = [kind for kind in kinds if kind is not None]
        if len(given) != 1 or not given[0]:
            raise InputError(
                f"The check {self.name!r} needs exactly one of pattern, function, question, equals and tool."
            )
        if self.function is not None and not callable(self.function):
            raise InputError(f"The function of the check {self.name!r} cannot be called.")
        if self.arguments is not None and not (self.tool and isinstance(self.arguments, Mapping)):
            raise InputError(f"The arguments of the check {self.name!r} are a mapping, and go with a tool.")
        try:
            re.compile(self.pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"The pattern of the check {self.name!r} is faulty: {error}.") from None
