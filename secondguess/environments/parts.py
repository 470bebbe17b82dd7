"""What an environment is written with. They are named here because a lazy stub cannot reach into core."""

from secondguess.core.actions import ActionSpace, Choice, Number, Text
from secondguess.core.observation import Private, Public

__all__ = ["ActionSpace", "Choice", "Number", "Private", "Public", "Text"]
