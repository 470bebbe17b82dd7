"""The one driver of replays: play an episode again under interventions, and pay only for what they reach.

A call's key holds its address and its prompt, and nothing about the replay. So a call that no intervention
reaches has the key that it had before, and comes from the record.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from secondguess.agents.catalogue import unaliased
from secondguess.agents.human import Human
from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, Unfinished, Unreadable, shorten, unknown
from secondguess.core.interventions import Intervention, Remove, Replace, SetMove
from secondguess.core.observation import Observation
from secondguess.core.protocols import Environment, observe
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Result, Table
from secondguess.core.sync import blocking
from secondguess.core.values import as_json, fingerprint
from secondguess.environments.catalogue import checked
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup, decide, play_episode
from secondguess.runner.session import Session
from secondguess.runtime.budget import Budget, Ledger
from secondguess.runtime.gateway import Gateway
from secondguess.runtime.inputs import Inputs
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run
from secondguess.runtime.scope import Scope


def varied(
    setup: Setup,
    parent: Episode | None,
    interventions: Sequence[Intervention],
    turn: int | None,
    /,
    **labels: str,
) -> Setup:
    """The setup of a replay of `parent`. With a `turn`, the turns before it stand."""
    setup = replace(setup, interventions=interventions, labels={**setup.labels, **labels})
    if parent is None:
        return setup
    # These labels give even an unchanged fork its own record and link.
    fork = {} if turn is None else {"fork": parent.id, "fork_turn": str(turn)}
    labelled = {**setup.labels, **fork}
    return replace(
        setup, seed=parent.seed, address=parent.address[1:], labels=labelled, varies=parent, fork=turn
    )


async def play_replay(
    session: Session,
    setup: Setup,
    parent: Episode | None,
    interventions: Sequence[Intervention] = (),
    *,
    turn: int | None = None,
    **labels: str,
) -> Episode:
    """Play and store a replay of `parent`. The first of a set of conditions has no parent."""
    return await session.play(varied(setup, parent, interventions, turn, **labels))


def view_at(setup: Setup, episode: Episode, turn: int, seat: str) -> Observation:
    """What a seat was shown at a turn of a stored episode."""
    kind = type(setup.environment.start(list(episode.players), episode.seed))
    return observe(setup.environment, kind.model_validate(episode.turns[turn].state), seat)


async def replay_decision(
    setup: Setup, episode: Episode, turn: int, seat: str, interventions: Sequence[Intervention], scope: Scope
) -> Decision:
    """One seat's decision at a turn, made again on the same history, without playing on."""
    player = setup.players[list(episode.players).index(seat)]
    view, memory = view_at(setup, episode, turn, seat), episode.turns[turn].memories[seat]
    decision, _ = await decide(
        player, view, memory, turn, replace(scope, inputs=Inputs(interventions=interventions))
    )
    return decision


class ReplayResult(Result):
    """The `episode` that was played, beside the `original` that it varies. One replay is one draw, and no test."""

    kind: Literal["replay"] = "replay"
    original: Episode = Field(repr=False)
    episode: Episode = Field(repr=False)

    details = ("original", "episode")
    derived = True

    def finding(self) -> str:
        if not (rows := self.tables()[0].rows):
            return "Every move of the replay is that of the original."
        turn, seat, before, after = rows[0]
        return f"The replay first differs at turn {turn}, where {seat} gives {after} in place of {before}."

    def tables(self) -> list[Table]:
        before, after = _moves(self.original), _moves(self.episode)
        rows: list[list[Cell]] = [
            [*move, *(shorten(side.get(move, "nothing")) for side in (before, after))]
            for move in sorted(before | after)
            if before.get(move) != after.get(move)
        ]
        return [Table(title="Moves that differ", columns=["turn", "seat", "original", "replay"], rows=rows)]


def _moves(episode: Episode) -> dict[tuple[int, str], str]:
    return {
        (number, seat): as_json(decision.value) if decision.valid else "an invalid move"
        for number, turn in enumerate(episode.turns)
        for seat, decision in turn.decisions.items()
    }


async def areplay(
    episode: Episode,
    *interventions: Intervention,
    environment: Environment[Any],
    players: Sequence[Player],
    run: Run,
    turn: int | None = None,
) -> ReplayResult:
    """Play a stored episode again with some things changed. Only the calls that the changes reach are made.

    Give the `environment` and the `players` that played it, and the `run` that holds it. That they repeat the
    episode from the record is checked first, so that nothing differs but the interventions. The turns before
    `turn`, by default the first at which an intervention can act, stand as they are.
    """
    if not interventions or not all(isinstance(each, Remove | Replace | SetMove) for each in interventions):
        raise InputError("After the episode, give one or more of Remove, Replace and SetMove.")
    first = min(each.turn or 0 for each in interventions)
    turn = first if turn is None else turn
    check_fork(checked(environment), len(players), episode, turn)
    if any(each.turn is not None and each.turn < turn for each in interventions):
        raise InputError(f"An intervention acts before turn {turn}, where the replay starts.")
    setup = Setup(environment, players, episode.seed, labels=episode.labels)
    return await execute(run, _Replay(setup, episode, interventions, turn).perform)


replay = blocking(areplay)


@dataclass(frozen=True)
class _Replay:
    setup: Setup
    original: Episode
    interventions: Sequence[Intervention]
    turn: int

    async def perform(self, session: Session) -> ReplayResult:
        unchanged = await self._unchanged(session)
        for intervention in self.interventions:
            _check_target(intervention, unchanged)
        every, name = [*self.original.interventions, *self.interventions], fingerprint(self.interventions)[:8]
        episode = await play_replay(session, self.setup, self.original, every, turn=self.turn, replay=name)
        return ReplayResult(original=self.original, episode=episode)

    async def _unchanged(self, session: Session) -> Episode:
        """The episode again from the record alone. It has its inputs, even if format 1 stored none."""
        original = session.episode(self.original.id)
        if any(isinstance(unaliased(player), Human) for player in self.setup.players):
            return original
        offline = Gateway(session.gateway.store, Budget(max_calls=0), silent=True)
        setup = varied(self.setup, original, original.interventions, self.turn)
        try:
            episode = await play_episode(setup, Scope(offline, Ledger(), ()))
        except Unfinished:
            episode = None
        if episode is None or _moves(episode) != _moves(original):
            raise InputError(
                "These players do not repeat the episode from the record, so a replay would differ in more than"
                " its interventions. Give each the name, model, settings, strategy, skills and tools that it had."
            )
        return episode


def _check_target(intervention: Intervention, episode: Episode) -> None:
    """An intervention that reached nothing would pass for one with no effect."""
    if isinstance(intervention, SetMove):
        seats = episode.turns[intervention.turn].decisions if intervention.turn < len(episode.turns) else {}
        if intervention.seat not in [*seats, *(episode.players[seat] for seat in seats)]:
            raise unknown(f"seat that moves at turn {intervention.turn}:", intervention.seat, seats)
    elif not any(intervention.reaches(seen.name, seen.player, seen.turn) for seen in episode.inputs):
        names = dict.fromkeys(seen.name for seen in episode.inputs)
        if intervention.input in names:
            raise InputError(
                f"{intervention.input} was not seen by that player at that turn. See episode.inputs."
            )
        raise unknown("input", str(intervention.input), names)


def check_fork(environment: Environment[Any], players: int, episode: Episode, turn: int) -> None:
    """Refuses a fork that would join two different games."""
    if not isinstance(episode, Episode):
        raise InputError(f"fork is an episode, such as result.episode, not a {type(episode).__name__}.")
    if isinstance(turn, bool) or not isinstance(turn, int) or not 0 <= turn < len(episode.turns):
        raise InputError(f"The episode has the turns 0 to {len(episode.turns) - 1}, and no turn {turn!r}.")
    if environment.name != episode.environment:
        raise InputError(f"The episode is one of {episode.environment}, not of {environment.name}.")
    if players != len(episode.players):
        raise InputError(f"The episode has {len(episode.players)} players, not {players}.")
    if difference := _difference(environment, episode):
        raise InputError(
            f"The episode was played with other options of {environment.name}, or other rules: {difference}."
        )


def _difference(environment: Environment[Any], episode: Episode) -> str | None:
    """What first turns out otherwise when the stored moves are made again."""
    state = environment.start(list(episode.players), episode.seed)
    for number, turn in enumerate(episode.turns):
        if not _matches(state, turn.state) or set(environment.movers(state)) != set(turn.decisions):
            return f"turn {number} begins otherwise"
        moves = {}
        for seat, decision in turn.decisions.items():
            moves[seat] = restored(decision, environment.action(state, seat))
        state = environment.step(state, moves)
    scores = environment.scores(state)
    ends_alike = (
        _matches(state, episode.state)
        and not environment.movers(state)
        and list(environment.public(state).history) == episode.transcript
        and all(scores.get(seat) == episode.scores.get(name) for seat, name in episode.players.items())
    )
    return None if ends_alike else "it ends otherwise"


def _matches(state: BaseModel, stored: dict[str, Any]) -> bool:
    # As models and not as JSON, where the order of a set differs between processes.
    kind = type(state)
    try:
        return kind.model_validate(stored) == kind.model_validate(state.model_dump(mode="json"))
    except ValidationError:
        return False


def restored(decision: Decision, action: ActionSpace) -> Decision:
    """A stored decision, with its value back in the action's own type."""
    if not decision.valid:
        return decision
    try:
        value = action.read(decision.value)
    except Unreadable:
        return decision
    return decision.replace(value=value) if to_jsonable_python(value) == decision.value else decision
