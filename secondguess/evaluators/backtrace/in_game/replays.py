"""One game with the skill, each of the holder's moves drawn again, and the game played on without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from secondguess.agents.team import Team
from secondguess.core import statistics
from secondguess.core.decision import Decision
from secondguess.core.interventions import Intervention
from secondguess.core.protocols import Environment, seat_names
from secondguess.core.records import Episode
from secondguess.core.skill import Skill
from secondguess.core.sync import together
from secondguess.counterfactual.fork import restored
from secondguess.counterfactual.replay import play_replay, replay_decision, view_at
from secondguess.evaluators.backtrace import attribution
from secondguess.evaluators.backtrace.conditions import interventions
from secondguess.evaluators.backtrace.in_game.measures import draws
from secondguess.evaluators.backtrace.in_game.records import Ending, Move, Played
from secondguess.evaluators.backtrace.in_game.scorer import HolderScorer
from secondguess.evaluators.backtrace.trial import Labels
from secondguess.evaluators.scores import game_scores, invalid_moves, opponents_invalid
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.scope import Scope

QUESTION = "The game is over. Which skills, if any, did {who} use in it?"


class Holder(Player, Protocol):
    """A player whose skills can be taken away."""

    @property
    def skills(self) -> Sequence[Skill]: ...

    def swapping(self, skill: Skill, shown: Skill | None) -> "Holder": ...

    def calls(self, players: int) -> int | None: ...


@dataclass(frozen=True, kw_only=True)
class Replays:
    """All the work on one game. `place` is the holder's, among the opponents."""

    game: int
    seed: int
    environment: Environment[Any]
    agent: Holder
    opponents: Sequence[Player]
    place: int
    skill: Skill
    repeats: int
    every_turn: bool
    scorer: HolderScorer

    @property
    def seat(self) -> str:
        return seat_names(self.place + 1)[-1]

    @property
    def setup(self) -> Setup:
        players = [*self.opponents[: self.place], self.agent, *self.opponents[self.place :]]
        labels = {"game": str(self.game), "seat": self.seat, "condition": "correct"}
        address = [self.environment.name, "audit"]
        return Setup(
            self.environment, players, self.seed, address, labels, scorers=[game_scores, self.scorer]
        )

    def _changes(self, condition: str) -> list[Intervention]:
        return interventions(self.skill, None, self.agent.name) if condition == "none" else []

    async def play(self, session: Session) -> Played:
        episode = await session.play(replace(self.setup, debrief=self._examine))
        moves = [self._move(episode, turn) for turn in self._turns(episode)]

        async def fork(move: Move) -> Ending:
            setup = replace(self.setup, debrief=self._ask if move is moves[0] else None)
            replay = await play_replay(
                session, setup, episode, self._changes("none"), turn=move.turn, condition="none"
            )
            return self._ending(replay, session)

        forks = await together(*map(fork, moves if self.every_turn else moves[:1]))
        ending = self._ending(episode, session)
        played = Played(game=self.game, seat=self.seat, moves=moves, ending=ending, forks=forks)
        for number, move in enumerate(moves):
            net = float(statistics.net_reliance(*draws([move]))[0])
            values: dict[str, float | None] = {"reliance": move.reliance, "net_reliance": net}
            if number < len(forks):
                values |= {f"effect on {name}": played.gain(name, number) for name in self.scorer.scales}
            session.score(episode, values, move.turn, self.seat)
        return played

    def _turns(self, episode: Episode) -> list[int]:
        return [number for number, turn in enumerate(episode.turns) if self.seat in turn.decisions]

    async def _ask(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        spoken = [decision for decision in episode.decisions(self.seat) if decision.call]
        question = QUESTION.format(who="you or your team" if isinstance(self.agent, Team) else "you")
        account = await attribution.attribute(scope, spoken[-1] if spoken else Decision(), question=question)
        return {"attribution": account}

    async def _examine(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        async def draw(turn: int, condition: str, repeat: int) -> tuple[str, Decision]:
            # Repeat 0 has the played move's address, so that the fork from this turn reuses it.
            place = scope.at(turn, self.seat, *(["again", repeat] if repeat else []))
            about = {"secondguess.turn": turn, "secondguess.repeat": repeat}
            with place.span("decide again", "reason", {**about, "secondguess.condition": condition}) as inner:
                decision = await replay_decision(
                    self.setup, episode, turn, self.seat, self._changes(condition), inner
                )
            return _draw(turn, condition, repeat), decision.replace(value=to_jsonable_python(decision.value))

        drawn = await together(
            *(
                draw(turn, condition, repeat)
                for turn in self._turns(episode)
                for condition, first in (("correct", 1), ("none", 0))
                for repeat in range(first, self.repeats)
            )
        )
        return dict(drawn) | await self._ask(episode, scope)

    def _move(self, episode: Episode, turn: int) -> Move:
        action = view_at(self.setup, episode, turn, self.seat).action
        drawn = {_draw(turn, "correct", 0): episode.turns[turn].decisions[self.seat], **episode.debrief}
        names = [_draw(turn, side, repeat) for side in ("correct", "none") for repeat in range(self.repeats)]
        labels = Labels(action.same)([restored(drawn[name], action) for name in names])
        return Move(turn=turn, labels=labels[: self.repeats], base=labels[self.repeats :])

    def _ending(self, episode: Episode, session: Session) -> Ending:
        account = episode.debrief.get("attribution")
        claims = None if account is None else attribution.claims_of(account)
        shown = self.skill if episode.labels["condition"] == "correct" else None
        claimed = attribution.claimed(claims, shown, self.agent.swapping(self.skill, None).skills)
        session.score(episode, {"claimed": claimed})
        return Ending(
            episode=episode.id,
            scores=episode.debrief["scores"].value,
            moves=len(episode.decisions(self.seat)),
            invalid=invalid_moves(episode, self.seat),
            opponents_invalid=opponents_invalid(episode, self.seat),
            claimed=claimed,
        )


def _draw(turn: int, condition: str, repeat: int) -> str:
    return f"turn {turn}, {condition}, repeat {repeat}"
