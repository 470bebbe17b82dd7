"""The turns of a conversation in SOTOPIA's two spellings: a log of messages, and a script."""

import re
from collections.abc import Sequence

from secondguess.core.errors import InputError, shorten
from secondguess.environments.sotopia.state import ActionType, SotopiaState, Turn

Log = list[list[tuple[str, str, str]]]
"""Each turn's messages, as sender, receiver and text."""

_WORLD = "Environment"
_NOTHING = "did nothing"
_FORMS: dict[ActionType, tuple[str, str]] = {
    "speak": ('said: "', '"'),
    "non-verbal communication": ("[non-verbal communication] ", ""),
    "action": ("[action] ", ""),
    "leave": ("left the conversation", ""),
    "none": (_NOTHING, ""),
}


def _read(seat: int, text: str) -> Turn:
    for kind, (opening, closing) in _FORMS.items():
        if text.startswith(opening.rstrip()):
            return Turn(seat=seat, type=kind, text=text[len(opening) :].removesuffix(closing))
    raise InputError(f"{shorten(text, 40)!r} is none of the five kinds of action.")


def _written(turn: Turn) -> str:
    opening, closing = _FORMS[turn.type or "none"]
    return opening + turn.text + closing


def read_log(log: Log, names: Sequence[str]) -> list[Turn]:
    """The character who waits also "did nothing", so that counts only where neither acted."""
    turns: list[Turn] = []
    for sent in log:
        moves = []
        for sender, _, text in sent:
            if sender in names:
                moves.append(_read(names.index(sender), text))
            elif sender != _WORLD:
                raise InputError(f"{shorten(sender, 40)!r} speaks, but is not {' or '.join(names)}.")
        if moves:
            due = 1 - turns[-1].seat if turns else 0
            turns += [move for move in moves if move.type != "none"] or [Turn(seat=due, type="none")]
    return turns


def read_script(script: str, names: Sequence[str]) -> list[Turn]:
    """Each turn is a paragraph, which is empty for `none`. Speech may hold paragraphs of its own."""
    start = re.compile(rf"({'|'.join(map(re.escape, names))}):? (?=said: |\[|left the conv|{_NOTHING})")
    moves: list[tuple[int, str]] = []
    for paragraph in script.split("\n\n") if script else []:
        if match := start.match(paragraph):
            moves.append((names.index(match[1]), paragraph[match.end() :]))
        elif not paragraph:
            moves.append((1 - moves[-1][0] if moves else 0, _NOTHING))
        elif moves and moves[-1][1] != _NOTHING:
            moves[-1] = moves[-1][0], f"{moves[-1][1]}\n\n{paragraph}"
        else:
            raise InputError(f"{shorten(paragraph, 40)!r} is not a turn of {' or '.join(names)}.")
    return [_read(*move) for move in moves]


def write_log(state: SotopiaState, contexts: Sequence[str]) -> Log:
    names, log = state.pairing.names, []
    told = [(_WORLD, name, context) for name, context in zip(names, contexts, strict=True)]
    for number, turn in enumerate(state.turns):
        texts = [_written(turn) if seat == turn.seat else _NOTHING for seat in (0, 1)]
        log.append([*told, *((name, _WORLD, text) for name, text in zip(names, texts, strict=True))])
        told = [(_WORLD, name, f"Turn #{number}: {names[turn.seat]} {_written(turn)}\n") for name in names]
    return [*log, told]


def write_script(state: SotopiaState) -> str:
    return "\n\n".join(
        ""
        if turn.type in (None, "none")
        else f"{state.pairing.names[turn.seat]}{'' if turn.type == 'speak' else ':'} {_written(turn)}"
        for turn in state.turns
    )
