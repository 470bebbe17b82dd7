"""The legal moves of those TextArena games in which they can be listed. The library itself lists none."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Choice
from secondguess.environments.move_log import UnlistedMove

# From a game object, and what the game has told its mover.
Lister = Callable[[Any, Sequence[str]], Sequence[str]]

_ANNOUNCED = re.compile(r"(?:available|valid) (?:moves|actions)(?: are)?:(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class BracketedChoice(Choice):
    """Options such as "[4]". The brackets may be left out, and a letter stands for no option."""

    def read(self, value: JsonValue) -> str:
        bare = type(value) in (str, int) and "[" not in str(value)
        return super().read(f"[{str(value).strip()}]" if bare else value)


def legal_moves(env: Any, told: Sequence[str]) -> ActionSpace:
    lister = _EVERY_TURN.get(_family(env)) or _DECISIONS.get(_family(env))
    moves = lister(env, told) if lister else ()
    return BracketedChoice(tuple(dict.fromkeys(moves))) if moves else UnlistedMove()


def always_listed(env: Any, now: ActionSpace) -> bool:
    """A variant may withhold the list that its game otherwise gives."""
    return _family(env) in _EVERY_TURN and isinstance(now, Choice)


def order_is_public(env: Any) -> bool:
    """Whether the open moves alone decide who moves next and when the game ends, and no secret or chance."""
    return _family(env) in _PUBLIC_ORDER


def _family(env: Any) -> str:
    """The folder of a game's code, which its variants share."""
    return str(env.entry_point).removeprefix("textarena.envs.").partition(".")[0]


def _announced(env: Any, told: Sequence[str]) -> Sequence[str]:
    latest = next((found[-1] for text in reversed(told) if (found := _ANNOUNCED.findall(text))), "")
    return re.findall(r"\[[^\[\]]+\]", latest)


def _always(*moves: str) -> Lister:
    return lambda env, told: [f"[{move}]" for move in moves]


def _connect_four(env: Any, told: Sequence[str]) -> Sequence[str]:
    if not env.is_open:
        # Which columns are full is for the player to remember.
        return []
    return [f"[col {column}]" for column, top in enumerate(env.state.game_state["board"][0]) if top == "."]


def _nim(env: Any, told: Sequence[str]) -> Sequence[str]:
    piles = enumerate(env.state.game_state["piles"])
    return [f"[{pile} {taken}]" for pile, size in piles for taken in range(1, size + 1)]


def _cards_in_hand(env: Any, told: Sequence[str]) -> Sequence[str]:
    faces = {1: "A", 11: "J", 12: "Q", 13: "K"}
    return [
        f"[{faces.get(card, card)}]"
        for card in env.state.game_state["player_hands"][env.state.current_player_id]
    ]


def _dilemma(env: Any, told: Sequence[str]) -> Sequence[str]:
    return ["[Cooperate]", "[Defect]"] if env.state.game_state["phase"] == "decision" else []


def _three_way_dilemma(env: Any, told: Sequence[str]) -> Sequence[str]:
    others = [player for player in range(3) if player != env.state.current_player_id]
    each = [[f"[{other} cooperate]", f"[{other} defect]"] for other in others]
    return list(map(" ".join, itertools.product(*each))) if _dilemma(env, told) else []


_EVERY_TURN: dict[str, Lister] = {
    "Blackjack": _always("Hit", "Stand"),
    "ConnectFour": _connect_four,
    "Crusade": _announced,
    "GameOfPureStrategy": _cards_in_hand,
    "IteratedMatchingPennies": _always("heads", "tails"),
    "IteratedRockPaperScissors": _always("rock", "paper", "scissors"),
    "KuhnPoker": _announced,
    "Nim": _nim,
    "Othello": _announced,
    "PigDice": _always("roll", "hold"),
    "SimpleTak": _announced,
    "Snake": _always("up", "down", "left", "right"),
    "Surround": _always("up", "down", "left", "right"),
    "ThreePlayerTicTacToe": _announced,
    "TicTacToe": _announced,
    "WildTicTacToe": _announced,
}

_PUBLIC_ORDER = {
    "ConnectFour", "Crusade", "KuhnPoker", "Nim", "Othello", "SimpleTak", "ThreePlayerTicTacToe", "TicTacToe",
    "WildTicTacToe",
}  # fmt: skip

# Between their turns of talk, these games would take any text that they cannot read for cooperation.
_DECISIONS: dict[str, Lister] = {"IteratedPrisonersDilemma": _dilemma, "ThreePlayerIPD": _three_way_dilemma}
