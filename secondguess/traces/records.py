"""The records that `secondguess.traces` exports. A lazy stub cannot reach into core."""

from secondguess.core.records import Episode, Turn

__all__ = ["Episode", "Turn"]
