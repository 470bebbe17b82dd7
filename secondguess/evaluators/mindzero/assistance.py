"""Plays each seed three times: the person alone, with the assistant, and with one that is told the goal."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from secondguess.core import statistics
from secondguess.core.decision import Decision, Memory
from secondguess.core.observation import Observation
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.environments.world import ASSISTANT, PERSON, Scene, World
from secondguess.evaluators.plan import episode_calls, invalid_moves, total
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.scope import Scope

STAGES = 10
SHOWN = 3

_SPEEDUPS = ("speedup", "pooled_speedup", "oracle_speedup")


def percent(share: Estimate) -> Estimate:
    return Estimate(**{part: None if value is None else 100 * value for part, value in share})


class Errand(Frozen):
    """One seed's steps in each arm. `right` says, for each tenth of the assisted episode, whether the
    likeliest hypothesis was the goal. `faults` counts unreadable hypotheses and weights."""

    seed: int
    goal: str
    solo: int
    assisted: int
    oracle: int
    met: bool
    invalid: int
    faults: int
    right: list[bool]
    episode: str


class Sample(Frozen):
    """An assisted episode to draw: the world, and the belief, at each step."""

    goal: str
    scenes: list[Scene]
    beliefs: list[dict[str, float]]


class AssistanceResult(Result):
    """A speedup is the mean of solo steps / assisted steps − 1, as a share: 0.25 is 25%.

    `pooled_speedup` is the ratio of the sums, less 1. `unmet` counts assisted episodes that hit the step limit.
    """

    kind: Literal["mindzero-assist"] = "mindzero-assist"
    world: str
    player: str
    episodes: int
    speedup: Estimate
    pooled_speedup: Estimate
    oracle_speedup: Estimate
    goal_accuracy: list[Estimate]
    unmet: int
    invalid: int
    faults: int
    errands: list[Errand] = Field(repr=False)
    samples: list[Sample] = Field(repr=False)

    details = ("errands", "samples")

    def finding(self) -> str:
        if not self.episodes:
            return "No episode finished, so there is no result yet."
        return (
            f"In {self.world}, {self.player} gives a speedup of {self.speedup:.1%} over {self.episodes} episodes."
            f" Told the goal, the assistant gives {self.oracle_speedup:.1%}."
        )

    def headline(self) -> dict[str, Cell]:
        return {"speedup": self.speedup, "oracle_speedup": self.oracle_speedup, "invalid": self.invalid}

    def tables(self) -> list[Table]:
        speedups = {f"{name}_%": percent(getattr(self, name)) for name in _SPEEDUPS}
        row: dict[str, Cell] = {
            **speedups,
            "unmet": self.unmet,
            "invalid": self.invalid,
            "faults": self.faults,
        }
        caption = (
            "Speedup: the mean of solo steps / assisted steps − 1. Pooled: the same of the sums. Unmet: episodes"
            " that hit the step limit. Invalid: illegal moves. Faults: unreadable hypotheses."
        )
        stages: list[list[Cell]] = [
            [f"{n / STAGES:.0%}", each] for n, each in enumerate(self.goal_accuracy, 1)
        ]
        return [
            Table(title="Assistance", columns=list(row), rows=[list(row.values())], caption=caption),
            Table(title="Goal accuracy by task progress", columns=["progress", "accuracy"], rows=stages),
        ]

    def records(self) -> Table:
        fields = [name for name in Errand.model_fields if name != "right"]
        return Table(
            title="Episodes", columns=fields, rows=[[getattr(e, f) for f in fields] for e in self.errands]
        )


@dataclass(frozen=True)
class _Told:
    """The planner's assistant, sure of `goal`. With none, it stays where it is."""

    name: str
    world: World
    goal: str | None = None

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        planner = observation.public.planner
        move = planner.respond(observation, {self.goal: 1.0}) if planner and self.goal else self.world.stay
        return Decision(value=move), memory


@dataclass(frozen=True)
class Assistance:
    world: Any
    person: Player
    assistant: Player
    seeds: range

    def most_calls(self) -> int | None:
        return total([episode_calls(self.world, [self.person, self.assistant])], len(self.seeds))

    async def perform(self, session: Session) -> AssistanceResult:
        async def one(seed: int) -> Errand:
            return await self._errand(session, seed)

        errands = await session.each(self.seeds, one, unit="episodes", episodes=2)
        solo, assisted = [each.solo for each in errands], [each.assisted for each in errands]
        return AssistanceResult(
            world=self.world.name,
            player=self.assistant.name,
            episodes=len(errands),
            speedup=statistics.mean([each.solo / each.assisted - 1 for each in errands]),
            pooled_speedup=statistics.excess(solo, assisted),
            oracle_speedup=statistics.mean([each.solo / each.oracle - 1 for each in errands]),
            goal_accuracy=[
                statistics.rate(stage) for stage in zip(*(e.right for e in errands if e.right), strict=True)
            ],
            unmet=sum(not each.met for each in errands),
            invalid=sum(each.invalid for each in errands),
            faults=sum(each.faults for each in errands),
            errands=errands,
            samples=[self._sample(session.episode(each.episode), each.goal) for each in errands[:SHOWN]],
        )

    async def _errand(self, session: Session, seed: int) -> Errand:
        world = self.world
        start = world.start([PERSON, ASSISTANT], seed)
        goal = world.goal(start)

        async def arm(name: str, assistant: Player, varies: Episode | None = None) -> Episode:
            labels = {"game": str(seed), "condition": name}
            return await session.play(
                Setup(world, [self.person, assistant], seed, [world.name], labels, varies)
            )

        solo = await arm("solo", _Told("nobody", world))
        assisted, oracle = await together(
            arm("assisted", self.assistant, solo), arm("oracle", _Told("oracle", world, goal), solo)
        )
        beliefs, steps = _beliefs(assisted), len(assisted.turns)
        best = [max(held, key=held.__getitem__, default=None) for held in beliefs]
        session.score(assisted, {"speedup": len(solo.turns) / steps - 1})
        return Errand(
            seed=seed,
            goal=goal,
            solo=len(solo.turns),
            assisted=steps,
            oracle=len(oracle.turns),
            met=world.met(type(start).model_validate(assisted.state)),
            invalid=invalid_moves(assisted, ASSISTANT),
            faults=sum(decision.notes.get("faults", 0) for decision in assisted.decisions(ASSISTANT)),
            right=[best[(steps - 1) * stage // STAGES] == goal for stage in range(1, STAGES + 1)]
            if any(best)
            else [],
            episode=assisted.id,
        )

    def _sample(self, episode: Episode, goal: str) -> Sample:
        kind = type(self.world.start([PERSON, ASSISTANT], episode.seed))
        states = [*(turn.state for turn in episode.turns), episode.state]
        scenes = [self.world.scene(kind.model_validate(state)) for state in states]
        return Sample(goal=goal, scenes=scenes, beliefs=_beliefs(episode))


def _beliefs(episode: Episode) -> list[dict[str, float]]:
    return [decision.notes.get("beliefs", {}).get(PERSON, {}) for decision in episode.decisions(ASSISTANT)]
