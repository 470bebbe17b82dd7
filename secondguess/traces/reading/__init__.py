"""Other people's traces, read into our calls."""

from secondguess.traces.reading.records import ToolRun, Trace, TracedCall
from secondguess.traces.reading.sources import read_trace

__all__ = ["ToolRun", "Trace", "TracedCall", "read_trace"]
