"""What a player is shown when it must move, and what a world may know of how its players act."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from secondguess.core.actions import ActionSpace, FreeText, Structured, Text
from secondguess.core.errors import InputError, unknown
from secondguess.core.image import Image
from secondguess.core.values import Frozen, as_json

SUPPOSE = "Suppose that {player} then plays {move}, and that play goes on."
ANSWER_IT = (
    "Give your next move after that. Use no more of what is supposed than the rules would let you see."
)


class ChatMessage(Frozen):
    """One message of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str


class RecordedMessage(ChatMessage):
    """A message as a call records it: also a tool's call or result, or content in blocks."""

    model_config = ConfigDict(extra="allow")

    role: str  # type: ignore[assignment]
    content: Any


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
    `images` go with each question that a player's model is asked.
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
    images: Sequence[Image] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.images, list | tuple) and all(isinstance(i, Image) for i in self.images)):
            raise InputError("`images` is a list of Image objects. Use Image.load(path) for a file.")

    def text(self, window: int | None = None) -> str:
        """The rules, the history or its latest `window` lines, and the situation."""
        history = self.history[-window:] if window else self.history
        return "\n\n".join(filter(None, [self.rules, "\n".join(history), self.situation]))


@dataclass(frozen=True)
class Private:
    """What one player alone knows: as text for models, and as `facts` for scripted players."""

    text: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """One player's view. `notes` are what its own strategy or team has added.

    With a `window`, the text holds only that many of the latest lines of history. With `turn_taking`, this
    player alone moves now, and `lookahead`, if the environment gives one, does the work of `after`.
    In a conversation, `message` is the one to answer. It takes the place of the public part in the text, since
    the model is sent the earlier messages with their roles.
    """

    player: str
    public: Public
    private: Private
    action: ActionSpace
    notes: tuple[str, ...] = ()
    window: int | None = None
    turn_taking: bool = False
    lookahead: Callable[[Observation, Any], Observation | None] | None = field(
        default=None, compare=False, repr=False
    )
    message: str | None = None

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
        turn_taking: bool = False,
        images: Sequence[Image] = (),
    ) -> Observation:
        """An observation with no environment behind it.

        Without `action` the answer is free text. The `others` have the same action, unless a mapping gives
        each its own. `moves` lists the turns so far, for strategies that learn from them. With
        `turn_taking`, the others answer this move, and do not move at the same time. All see the `images`.
        """
        if isinstance(others, str) or player in others:
            raise InputError(f"`others` must be a list of names without {player!r}, not {others!r}.")
        own = _space(action)
        theirs = {name: _space(others[name]) if isinstance(others, Mapping) else own for name in others}
        public = Public(situation, {player: own, **theirs}, moves=moves, images=images)
        return cls(player, public, Private(private), own, turn_taking=turn_taking)

    @property
    def others(self) -> list[str]:
        """The other seats still in play."""
        return [seat for seat in self.public.actions if seat != self.player]

    def imagine(self, other: str, private: Private | None = None) -> Observation:
        """The view from another seat. It is made of the public part alone, so that no secret can leak."""
        if other not in self.public.actions:
            raise unknown("player", other, self.public.actions)
        action = self.public.actions[other]
        # A conversation holds this player's own system messages and tool results.
        public = replace(self.public, conversation=()) if self.public.conversation else self.public
        return Observation(other, public, private or Private(), action, window=self.window)

    def after(self, move: Any) -> Observation | None:
        """The public view of the player who would answer `move`, or None if no other player would."""
        return self.lookahead(self, move) if self.lookahead else self.supposing(move)

    def supposing(self, move: Any) -> Observation | None:
        """The next seat's view, with the move supposed in words, for where its outcome cannot be worked out."""
        if not self.others:
            return None
        seats = list(self.public.actions)
        view = self.imagine(seats[(seats.index(self.player) + 1) % len(seats)])
        supposed = SUPPOSE.format(player=self.player, move=as_json(move))
        public = replace(view.public, situation=f"{view.public.situation}\n\n{supposed}".strip())
        if public.facts.get("perfect_information"):
            # There the public list of this player's moves is that of the position which is left behind.
            public = replace(public, actions={**public.actions, self.player: Text()})
        return replace(view, public=public, notes=(ANSWER_IT,), turn_taking=True)

    def noting(self, note: str) -> Observation:
        """A copy that ends with one more paragraph."""
        return replace(self, notes=(*self.notes, note))

    def text(self) -> str:
        """The view as a prompt. What players and turns share comes first, so that it is computed once."""
        public = self.public
        identity = f"You are {self.player}." if self.others or public.history else ""
        parts = [public.text(self.window), identity] if self.message is None else [self.message]
        return "\n\n".join(part for part in (*parts, self.private.text, *self.notes) if part)


def _space(action: ActionSpace | type[BaseModel] | None) -> ActionSpace:
    if action is None:
        return FreeText()
    if isinstance(action, ActionSpace):
        return action
    if isinstance(action, type) and issubclass(action, BaseModel):
        return Structured(action)
    raise InputError(f"An action is a pydantic model class or an ActionSpace, not {action!r}.")


Belief = Mapping[str, float]
"""Probabilities by hypothesis. A hypothesis is short text, such as "red star and blue square"."""

LEAST_CHANCE = 1e-6
"""The floor of one action's probability, so that an action which nothing explains rules nothing out."""


class Planner(ABC):
    """Works from what is public alone, so that no true goal can reach it."""

    @abstractmethod
    def describe(self, public: Public) -> str:
        """The words that complete "A hypothesis is ..." in a prompt, with the form to write one in."""

    @abstractmethod
    def hypotheses(self, public: Public) -> Sequence[str]:
        """Every hypothesis that the prior allows, in canonical form."""

    @abstractmethod
    def read(self, public: Public, text: str) -> str | None:
        """The canonical form of a hypothesis that a model wrote, or None if it is malformed."""

    def explains(self, player: str) -> bool:
        """Whether this seat has a hidden goal that the planner models."""
        return True

    def priors(self, public: Public, hypotheses: Sequence[str]) -> Sequence[float]:
        """P(hypothesis). It may be 0."""
        return [1 / len(self.hypotheses(public))] * len(hypotheses)

    @abstractmethod
    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """P(action | state, hypothesis), with a row for each action of `player` so far."""

    def respond(self, observation: Observation, belief: Belief) -> Any | None:
        """The best legal move given a belief about the other player, or None to leave that to a model."""
        return None

    def summary(self, public: Public, belief: Belief) -> str | None:
        """The belief in words, where its few likeliest hypotheses would say too little."""
        return None

    def private(self, public: Public, belief: Belief) -> Private | None:
        """What the other player would know if the belief were true, for imagining its view."""
        return None


@dataclass(frozen=True)
class Inquiry:
    """A question about the mind of `subject`. Each legal answer stands for one of the `hypotheses`.

    Where there is no planner, `context` and `actions` are the scene and what the subject did in it.
    """

    subject: str
    hypotheses: Mapping[str, str]
    context: str = ""
    actions: str = ""
