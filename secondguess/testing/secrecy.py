"""Finds a secret that shows in another player's view, by changing one value of the state at a time.

A value is a seat's secret when changing it changes that seat's `private`, and either no other seat's
`private` ever changes with it, or the value is stored under that seat's name.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from secondguess.core.observation import Private
from secondguess.core.protocols import Environment

Path = tuple[str | int, ...]

_STATES_A_PLAY = 4


class Shown(NamedTuple):
    private: Private
    rest: object


def shown(environment: Environment[Any], state: BaseModel, seat: str) -> Shown:
    """What a seat is shown, in a form that compares by value."""
    public = environment.public(state)
    own = [(seat, environment.action(state, seat))] if seat in environment.movers(state) else []
    spaces = [(name, space.describe(), space.schema()) for name, space in [*public.actions.items(), *own]]
    told = public.rules, list(public.history), list(public.moves), public.situation, dict(public.facts)
    return Shown(environment.private(state, seat), (told, spaces))


def find_leak(
    environment: Environment[Any], seats: Sequence[str], plays: Sequence[Sequence[BaseModel]]
) -> str | None:
    """The first leak, in words. The end of a game may reveal anything."""
    donors = [dict(_leaves(play[0].model_dump(mode="json"))) for play in plays]
    # Play by play, since what is secret on one seed may be known to all on another.
    sampled = (play[: -1 : 1 + (len(play) - 2) // _STATES_A_PLAY or 1] for play in plays)
    return next(filter(None, (_leak(environment, seats, states, donors) for states in sampled)), None)


def _leak(
    environment: Environment[Any],
    seats: Sequence[str],
    states: Sequence[BaseModel],
    donors: Sequence[dict[Path, Any]],
) -> str | None:
    knows: dict[Path, set[str]] = defaultdict(set)
    sees: dict[Path, set[str]] = defaultdict(set)
    for state in states:
        if quoted := _quoted(environment, state, seats):
            return quoted
        before = {seat: shown(environment, state, seat) for seat in seats}
        if all(view.private == Private() for view in before.values()):
            continue
        for path, changed in _variants(state, donors):
            try:
                variant = type(state).model_validate(changed)
                if list(environment.movers(variant)) != list(environment.movers(state)):
                    continue
                after = {seat: shown(environment, variant, seat) for seat in seats}
            except Exception:
                # The rules owe nothing to a state that play cannot reach.
                continue
            knows[path] |= {seat for seat in seats if after[seat].private != before[seat].private}
            sees[path] |= {seat for seat in seats if after[seat] != before[seat]}
    for path, knowers in knows.items():
        for owner in sorted(knowers if len(knowers) == 1 else knowers.intersection(path)):
            if others := sorted(sees[path] - {owner}):
                where = ".".join(map(str, path))
                return f"{where} is private to {owner}, but changing it changes what {others[0]} is shown"
    return None


def _quoted(environment: Environment[Any], state: BaseModel, seats: Sequence[str]) -> str | None:
    """Catches a secret that was copied into the state's public text, where no change to it would follow."""
    public = environment.public(state)
    told = "\n".join([public.rules, *public.history, public.situation])
    for seat in seats:
        secret = environment.private(state, seat).text
        # A short text, such as "3", turns up by chance.
        if len(seats) > 1 and len(secret) >= 10 and secret in told:
            return f"the text that is private to {seat} is in what every player is shown"
    return None


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, (*path, key))
    else:
        yield path, value


def _variants(state: BaseModel, donors: Sequence[dict[Path, Any]]) -> Iterator[tuple[Path, Any]]:
    """The state's JSON with one value nudged, or taken from another seed."""
    data: Any = state.model_dump(mode="json")
    for path, value in _leaves(data):
        for other in {*_nudged(value), *(donor.get(path, value) for donor in donors)} - {value}:
            changed = holder = copy.deepcopy(data)
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = other
            yield path, changed


def _nudged(value: object) -> list[object]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value - 1, value + 1]
    return [value + "x"] if isinstance(value, str) else []
