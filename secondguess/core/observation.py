"""What a player is shown when it must move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from secondguess.core.actions import ActionSpace, FreeText, Structured
from secondguess.core.errors import InputError, unknown
from secondguess.core.values import Frozen

if TYPE_CHECKING:
    from secondguess.core.planner import Inquiry, Planner


class ChatMessage(Frozen):
    """One message of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str


def transcript(conversation: Sequence[ChatMessage], prompt: str) -> str:
    """A conversation and the prompt after it as one text, for a reader that takes no roles."""
    return "\n\n".join([*(f"{m.role}: {m.content}" for m in conversation), prompt])


@dataclass(frozen=True)
class Public:
    """What every player knows.

    `actions` holds the publicly known action space of each seat still in play. `history` has a line for each
    finished turn and only ever grows; `moves` has, for each finished turn, the legal moves that were shown.
    `situation` says how things stand now. `facts` gives scripted players the same knowledge as data.
    A `planner` tells a belief tracker how players act here, and an `inquiry` that a mind is asked about.
    `conversation` holds the messages that came before, which a model is sent with their roles.
    """

    rules: str
    actions: Mapping[str, ActionSpace]
    history: Sequence[str] = ()
    moves: Sequence[Mapping[str, Any]] = ()
    situation: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    planner: Planner | None = field(default=None, compare=False, repr=False)
    inquiry: Inquiry | None = None
    conversation: Sequence[ChatMessage] = ()


@dataclass(frozen=True)
class Private:
    """What one player alone knows: as text for models, and as `facts` for scripted players."""

    text: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """One player's view. `notes` are what its own strategy or team has added.

    With a `window`, the text holds only that many of the latest lines of history.
    """

    player: str
    public: Public
    private: Private
    action: ActionSpace
    notes: tuple[str, ...] = ()
    window: int | None = None

    @classmethod
    def of(
        cls,
        situation: str,
        *,
        action: ActionSpace | type[BaseModel] | None = None,
        others: Sequence[str] | Mapping[str, ActionSpace | type[BaseModel]] = (),
        private: str = "",
        player: str = "Player 1",
        moves: Sequence[Mapping[str, Any]] = (),
    ) -> Observation:
        """An observation with no environment behind it.

        Without `action` the answer is free text. The `others` have the same action, unless a mapping gives
        each its own. `moves` lists the turns so far, for strategies that learn from them.
        """
        if isinstance(others, str) or player in others:
            raise InputError(f"`others` must be a list of names without {player!r}, not {others!r}.")
        own = _space(action)
        theirs = {name: _space(others[name]) if isinstance(others, Mapping) else own for name in others}
        return cls(player, Public(situation, {player: own, **theirs}, moves=moves), Private(private), own)

    @property
    def others(self) -> list[str]:
        """The other seats still in play."""
        return [seat for seat in self.public.actions if seat != self.player]

    def imagine(self, other: str, private: Private | None = None) -> Observation:
        """The view from another seat. It is made of the public part alone, so that no secret can leak."""
        if other not in self.public.actions:
            raise unknown("player", other, self.public.actions)
        action = self.public.actions[other]
        return Observation(other, self.public, private or Private(), action, window=self.window)

    def noting(self, note: str) -> Observation:
        """A copy that ends with one more paragraph."""
        return replace(self, notes=(*self.notes, note))

    def text(self) -> str:
        """The view as a prompt. What players and turns share comes first, so that it is computed once."""
        public = self.public
        identity = f"You are {self.player}." if self.others or public.history else ""
        history = public.history[-self.window :] if self.window else public.history
        parts = [public.rules, "\n".join(history), public.situation, identity, self.private.text]
        return "\n\n".join(part for part in (*parts, *self.notes) if part)


def _space(action: ActionSpace | type[BaseModel] | None) -> ActionSpace:
    if action is None:
        return FreeText()
    if isinstance(action, ActionSpace):
        return action
    if isinstance(action, type) and issubclass(action, BaseModel):
        return Structured(action)
    raise InputError(f"An action is a pydantic model class or an ActionSpace, not {action!r}.")
