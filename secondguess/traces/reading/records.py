"""What is read from someone else's trace."""

from pydantic import Field

from secondguess.core.records import Call, SpanId
from secondguess.core.values import Frozen


class TracedCall(Frozen):
    """One model call of a trace. `name` is its span's, and `start` is in nanoseconds since 1970.

    `missing` says why the call cannot be sent again, with the setting that records what it lacks.
    `warnings` say how `call` may differ from what was sent. A reply that was not recorded is empty.
    """

    call: Call
    name: str
    start: int
    missing: str | None = None
    warnings: list[str] = Field(default_factory=list)


class ToolRun(Frozen):
    """One run of a tool. `call_id` is the id of the tool call that asked for it, where that was recorded."""

    name: str
    span: SpanId
    call_id: str | None
    output: str
    start: int


class Trace(Frozen):
    """The model calls and tool runs of a source, each in order of start. They may belong to many traces."""

    calls: list[TracedCall]
    tools: list[ToolRun]
