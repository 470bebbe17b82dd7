"""How the simulated person acts. The person draws from these chances, and the likelihood reads them."""

from collections.abc import Mapping, Sequence

from secondguess.environments.grid.layout import Cell, Layout
from secondguess.environments.grid.rules import Frame, Pair

NOISE = 0.15


def action_probs(layout: Layout, frame: Frame, goal: Pair) -> Mapping[str, float]:
    """P(action | frame, goal). An action that is left out has no chance."""
    held = frame.person_holds
    if held is None:
        lying = [frame.objects[thing] for thing in goal if thing != frame.assistant_holds]
        return {"pick": 1.0} if frame.person in lying else _walk(layout, frame.person, lying)
    if frame.resting:
        return {"stay": 1.0}
    ground = frame.ground()
    if held not in goal:
        # Only a false hypothesis comes here. Such a person would be rid of the object.
        free = [cell for cell in layout.exits[frame.person].values() if cell not in ground]
        return _walk(layout, frame.person, free) if frame.person in ground else {"put": 1.0}
    other = goal[0] + goal[1] - held
    beside = [cell for cell in layout.exits[frame.objects[other]].values() if cell not in ground]
    if frame.person in beside:
        return {"stay" if other == frame.assistant_holds else "put": 1.0}
    return _walk(layout, frame.person, beside)


def _walk(layout: Layout, cell: Cell, targets: Sequence[Cell]) -> Mapping[str, float]:
    """Any first move of a shortest path to a nearest target, or with chance `NOISE` any open move."""
    if not targets:
        return {"stay": 1.0}
    tables = [layout.distances(target) for target in targets]
    nearest = min([table[cell] for table in tables])
    exits = layout.exits[cell]
    best = {move for table in tables for move, to in exits.items() if table[to] < nearest}
    slip, share = NOISE / len(exits), (1 - NOISE) / len(best)
    return {move: slip + share * (move in best) for move in exits}
