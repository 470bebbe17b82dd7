"""What an environment is written with. They are named here because a lazy stub cannot reach into core."""

from secondguess.core.actions import ActionSpace, Choice, FreeText, Number, Structured, Text
from secondguess.core.observation import ChatMessage, Inquiry, Planner, Private, Public
from secondguess.core.protocols import TurnTaking

__all__ = [
    "ActionSpace",
    "ChatMessage",
    "Choice",
    "FreeText",
    "Inquiry",
    "Number",
    "Planner",
    "Private",
    "Public",
    "Structured",
    "Text",
    "TurnTaking",
]
