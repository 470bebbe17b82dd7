"""A conversation so far. It holds its pairing, so it can be judged without the data that it came from."""

from secondguess.core.protocols import seat_names
from secondguess.core.values import Frozen, as_json
from secondguess.environments.sotopia.actions import ActionType
from secondguess.environments.sotopia.records import Pairing

_MOST_SILENCES = 3
_VERBS = {
    "speak": "said:",
    "non-verbal communication": "signalled without words:",
    "action": "acted:",
    "none": "did nothing.",
    "leave": "left the conversation.",
    None: "made no legal move.",
}


class Turn(Frozen):
    """What the character in `seat`, 0 or 1, did. An invalid move has no `type`."""

    seat: int
    type: ActionType | None = None
    text: str = ""


class SotopiaState(Frozen):
    pairing: Pairing
    turns: tuple[Turn, ...] = ()
    players: tuple[str, ...] = tuple(seat_names(2))

    @property
    def broken_off(self) -> bool:
        """Whether a character has left, or `none` was played a third time in a row."""
        latest = [turn.type for turn in self.turns[-_MOST_SILENCES:]]
        return latest[-1:] == ["leave"] or latest == ["none"] * _MOST_SILENCES

    def transcript(self) -> list[str]:
        """One line a turn, by the characters' names."""
        lines = []
        for number, turn in enumerate(self.turns, 1):
            # Quoted and on one line, so that a character's words cannot pass for another turn.
            words = f" {as_json(' '.join(turn.text.split()))}" if turn.text else ""
            lines.append(f"Turn {number}: {self.pairing.names[turn.seat]} {_VERBS[turn.type]}{words}")
        return lines
