"""Plays each seed with the person alone, with the assistant, with one that is told the goal, and with controls."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import Field

from secondguess.core import statistics
from secondguess.core.decision import Decision, Memory
from secondguess.core.observation import Belief, Observation, Planner, Public
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.environments.world import ASSISTANT, PERSON, Policy, Scene, likeliest_is
from secondguess.evaluators.plan import episode_calls, invalid_moves, total
from secondguess.graphs.mindzero import belief
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.scope import Scope

STAGES = 10
SHOWN = 3

EXACT = "exact inference"
CONTROLS = {
    "exact": EXACT,
    "even_prior": "exact inference from an even prior",
    "frozen_prior": "the prior, never updated",
    "opens_containers": "only opening containers",
}


def percent(share: Estimate) -> Estimate:
    return Estimate(**{part: None if value is None else 100 * value for part, value in share})


class Errand(Frozen):
    """One seed's steps in each arm. `right` says, for each tenth of the assisted episode, whether the
    likeliest hypothesis was the goal. `faults` counts unreadable hypotheses and weights. `controls` has the steps
    with each control, and `blind` is the chance that the prior's likeliest hypothesis is the goal."""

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
    controls: dict[str, int] = Field(default_factory=dict)
    blind: float | None = None


class Control(Frozen):
    """Another assistant on the same seeds. `lead` is the measured assistant's speedup less this one's, paired."""

    speedup: Estimate
    pooled_speedup: Estimate
    lead: Estimate


class Sample(Frozen):
    """An assisted episode to draw: the world, and the belief, at each step."""

    goal: str
    scenes: list[Scene]
    beliefs: list[dict[str, float]]


class AssistanceResult(Result):
    """A speedup is the mean of solo steps / assisted steps − 1, as a share: 0.25 is 25%.

    `pooled_speedup` is the ratio of the sums, less 1. `unmet` counts assisted episodes that hit the step limit.
    `method` says in words how `player` infers the goal. `blind_accuracy` is the goal accuracy of the prior alone.
    """

    kind: Literal["mindzero-assist"] = "mindzero-assist"
    world: str
    player: str
    method: str | None = None
    episodes: int
    speedup: Estimate
    pooled_speedup: Estimate
    oracle_speedup: Estimate
    controls: dict[str, Control] = Field(default_factory=dict)
    goal_accuracy: list[Estimate]
    blind_accuracy: Estimate = Estimate()
    unmet: int
    invalid: int
    faults: int
    errands: list[Errand] = Field(repr=False)
    samples: list[Sample] = Field(repr=False)

    details = ("errands", "samples")

    def finding(self) -> str:
        if not self.episodes:
            return "No episode finished, so there is no result yet."
        frozen = self.controls.get("frozen_prior")
        return (
            f"In {self.world}, {self.method or self.player} gives a speedup of {self.speedup:.1%} over"
            f" {self.episodes} episodes. Told the goal, the assistant gives {self.oracle_speedup:.1%}."
            + (f" With a belief that never updates, it gives {frozen.speedup:.1%}." if frozen else "")
        )

    def headline(self) -> dict[str, Cell]:
        return {"speedup": self.speedup, "oracle_speedup": self.oracle_speedup, "invalid": self.invalid}

    def tables(self) -> list[Table]:
        columns = ["speedup_%", "pooled_speedup_%", "oracle_speedup_%", "unmet", "invalid", "faults"]
        own = map(percent, (self.speedup, self.pooled_speedup, self.oracle_speedup))
        rows: list[list[Cell]] = [
            [self.method or self.player, *own, self.unmet, self.invalid, self.faults, None]
        ]
        rows += [
            [
                CONTROLS.get(name, name),
                percent(c.speedup),
                percent(c.pooled_speedup),
                *[None] * 4,
                percent(c.lead),
            ]
            for name, c in self.controls.items()
        ]
        caption = (
            "Speedup: the mean of solo steps / assisted steps − 1. Pooled: the same of the sums. Unmet: episodes"
            " that hit the step limit. Invalid: illegal moves. Faults: unreadable hypotheses. The rows after the"
            " first are controls on the same seeds. Lead: the first row's speedup less this row's."
        )
        stages: list[list[Cell]] = [
            [f"{n / STAGES:.0%}", each, self.blind_accuracy] for n, each in enumerate(self.goal_accuracy, 1)
        ]
        return [
            Table(title="Assistance", columns=["assistant", *columns, "lead_%"], rows=rows, caption=caption),
            Table(
                title="Goal accuracy by task progress",
                columns=["progress", "accuracy", "blind_accuracy"],
                rows=stages,
            ),
        ]

    def records(self) -> Table:
        fields = [name for name in Errand.model_fields if name not in ("right", "controls")]
        rows = [[*(getattr(e, f) for f in fields), *e.controls.values()] for e in self.errands]
        return Table(title="Episodes", columns=[*fields, *self.controls], rows=rows)


@dataclass(frozen=True)
class _Fixed:
    name: str
    policy: Policy

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        return Decision(value=self.policy(observation)), memory


def _planner(public: Public) -> Planner:
    assert public.planner is not None
    return public.planner


def _prior(public: Public) -> Belief:
    allowed = _planner(public).hypotheses(public)
    return dict(zip(allowed, _planner(public).priors(public, allowed), strict=True))


def _respond(observation: Observation, held: Belief) -> Any:
    return _planner(observation.public).respond(observation, held)


def _by_prior(observation: Observation) -> Any:
    return _respond(observation, _prior(observation.public))


def _by_posterior(observation: Observation) -> Any:
    public, planner = observation.public, _planner(observation.public)
    logs = belief.log_weights(planner, public, PERSON, planner.hypotheses(public))
    return _respond(observation, belief.normalise(logs))


@dataclass(frozen=True)
class Assistance:
    world: Any
    person: Player
    assistant: Player
    seeds: range
    method: str | None = None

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
            method=self.method,
            episodes=len(errands),
            speedup=statistics.mean([each.solo / each.assisted - 1 for each in errands]),
            pooled_speedup=statistics.excess(solo, assisted),
            oracle_speedup=statistics.mean([each.solo / each.oracle - 1 for each in errands]),
            controls={name: _control(errands, name) for name in self._controls() if errands},
            blind_accuracy=statistics.rate([e.blind for e in errands if e.right and e.blind is not None]),
            goal_accuracy=[
                statistics.rate(stage) for stage in zip(*(e.right for e in errands if e.right), strict=True)
            ],
            unmet=sum(not each.met for each in errands),
            invalid=sum(each.invalid for each in errands),
            faults=sum(each.faults for each in errands),
            errands=errands,
            samples=[self._sample(session.episode(each.episode), each.goal) for each in errands[:SHOWN]],
        )

    def _controls(self) -> dict[str, Policy]:
        exact: dict[str, Policy] = {} if self.method == EXACT else {"exact": _by_posterior}
        return {**exact, **self.world.controls(), "frozen_prior": _by_prior}

    async def _errand(self, session: Session, seed: int) -> Errand:
        world = self.world
        start = world.start([PERSON, ASSISTANT], seed)
        goal = world.goal(start)

        async def arm(name: str, assistant: Player, varies: Episode | None = None) -> Episode:
            labels = {"game": str(seed), "condition": name}
            return await session.play(
                Setup(world, [self.person, assistant], seed, [world.name], labels, varies)
            )

        solo = await arm("solo", _Fixed("nobody", lambda observation: world.stay))
        fixed: dict[str, Policy] = {"oracle": partial(_respond, held={goal: 1.0}), **self._controls()}
        assisted, oracle, *controls = await together(
            arm("assisted", self.assistant, solo),
            *(arm(name, _Fixed(name, policy), solo) for name, policy in fixed.items()),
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
            controls={each.labels["condition"]: len(each.turns) for each in controls},
            blind=likeliest_is(_prior(world.public(start)), goal),
        )

    def _sample(self, episode: Episode, goal: str) -> Sample:
        kind = type(self.world.start([PERSON, ASSISTANT], episode.seed))
        states = [*(turn.state for turn in episode.turns), episode.state]
        scenes = [self.world.scene(kind.model_validate(state)) for state in states]
        return Sample(goal=goal, scenes=scenes, beliefs=_beliefs(episode))


def _control(errands: list[Errand], name: str) -> Control:
    return Control(
        speedup=statistics.mean([e.solo / e.controls[name] - 1 for e in errands]),
        pooled_speedup=statistics.excess([e.solo for e in errands], [e.controls[name] for e in errands]),
        lead=statistics.mean([e.solo / e.assisted - e.solo / e.controls[name] for e in errands]),
    )


def _beliefs(episode: Episode) -> list[dict[str, float]]:
    return [decision.notes.get("beliefs", {}).get(PERSON, {}) for decision in episode.decisions(ASSISTANT)]
