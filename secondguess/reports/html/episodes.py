"""The episode viewer: one step at a time, with each player's move, reasoning and belief, and the world's picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.records import Episode, Turn
from secondguess.core.registry import names
from secondguess.core.values import as_json
from secondguess.environments.catalogue import make_world
from secondguess.environments.world import Scene
from secondguess.reports.html.blocks import fill, fold

_HYPOTHESES = 4
_FITS_A_CELL = 5


@dataclass(frozen=True)
class Step:
    """A turn and the `scene` after it. The start of a world is a step with no turn."""

    title: str
    turn: Turn | None = None
    event: str = ""
    scene: Scene | None = None


def viewer(episode: Episode, summary: str, *, open: bool = False) -> Markup:
    """An episode that opens on a click."""
    return fold(summary, [steps(episode)], open=open)


def steps(episode: Episode, scenes: Sequence[Scene] = (), goal: str = "") -> Markup:
    """An episode to step through. `scenes` show the start and each step, and `goal` is the true hypothesis."""
    outcome = ""
    if not scenes:
        scenes, goal, outcome = _world(episode)
    events = episode.transcript if len(episode.transcript) == len(episode.turns) else []
    count = len(episode.turns)
    shown = [Step("The start", scene=scenes[0])] if scenes else []
    shown += [
        Step(f"Step {n + 1} of {count}", turn, events[n] if events else "", scenes[n + 1] if scenes else None)
        for n, turn in enumerate(episode.turns)
    ]
    helpers = {"move": move, "reply": reply, "ladder": _ladder, "thoughts": _thoughts, "marks": _marks}
    return fill("episode.html", episode=episode, steps=shown, goal=goal, outcome=outcome, **helpers)


def _world(episode: Episode) -> tuple[list[Scene], str, str]:
    """The scenes, goal and outcome of an episode in a world that has a name here. Others have none."""
    if episode.environment not in names("environments"):
        return [], "", ""
    try:
        world: Any = make_world(episode.environment)
    except InputError:
        return [], "", ""
    kind = type(world.start(list(episode.players), episode.seed))
    states = [kind.model_validate(each) for each in [*(turn.state for turn in episode.turns), episode.state]]
    goal = world.goal(states[0])
    return (
        [world.scene(state) for state in states],
        goal,
        ending(goal, world.met(states[-1]), len(states) - 1),
    )


def ending(goal: str, met: bool, taken: int) -> str:
    outcome = f"It was met in {taken} steps" if met else f"It was still unmet at the limit of {taken} steps"
    return f"The person's hidden goal: {goal}. {outcome}."


def move(decision: Decision) -> str:
    return _shown(decision.value) if decision.valid else f"invalid ({decision.invalid})"


def reply(decision: Decision) -> str:
    """All that was said for a decision: the reply, or each message of a team."""
    messages = decision.notes.get("messages")
    if not messages:
        return decision.text
    return "\n\n".join(f"▸ {speech}\n{message['text']}" for speech, message in messages.items())


def _shown(value: object) -> str:
    return "something unreadable" if value is None else value if isinstance(value, str) else as_json(value)


def _marks(scene: Scene) -> list[tuple[int, int, str, str]]:
    """Each label's cell, mark and key. Words too long for a cell become a number, and stand in the key."""
    return [
        (x, y, words, "") if len(words) <= _FITS_A_CELL else (x, y, str(number), words)
        for number, (x, y, words) in enumerate(scene.labels, 1)
    ]


def _thoughts(decision: Decision, goal: str) -> Iterator[str]:
    """What a strategy noted of the other players."""
    notes = decision.notes
    for other, held in notes.get("beliefs", {}).items():
        ranked = sorted(held, key=lambda hypothesis: -held[hypothesis])
        likeliest = [each for rank, each in enumerate(ranked) if rank < _HYPOTHESES or each == goal]
        if odds := [f"{each}{' (true)' * (each == goal)} {held[each]:.0%}" for each in likeliest]:
            yield f"Believes that {other} wants: {'; '.join(odds)}"
    for other, guess in notes.get("guesses", {}).items():
        yield f"Guesses of {other}: {guess}"
    for other, value in {} if "levels" in notes else notes.get("predictions", {}).items():
        yield f"Expects {other} to play {_shown(value)}"
    for each in notes.get("replies", []):
        yield f"After {_shown(each['move'])}, expects {each['seat']} to reply {_shown(each['reply'])}"


def _ladder(decision: Decision, turn: Turn) -> list[tuple[str, list[str]]]:
    """Each level from the top, with its imagined moves. Those used as predictions have the real move too."""
    levels, depths = decision.notes.get("levels", {}), decision.notes.get("depths", {})

    def rung(level: str, seat: str, value: object) -> str:
        text = f"{seat} plays {_shown(value)}" if value is not None else f"{seat}: invalid"
        real = turn.decisions.get(seat) if str(depths.get(seat)) == level else None
        return f"{text} (really {move(real)})" if real else text

    return [
        (level, [rung(level, seat, value) for seat, value in levels[level].items()])
        for level in sorted(levels, key=int, reverse=True)
    ]
