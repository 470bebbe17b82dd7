"""Finds the route that a skill's influence took through a team, by replacing one message at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from secondguess.agents.team import Team, order_of
from secondguess.core import statistics
from secondguess.core.interventions import Intervention, Remove, Replace, message_input, skill_input
from secondguess.core.records import Episode
from secondguess.core.skill import Skill
from secondguess.core.sync import together
from secondguess.counterfactual.replay import play_replay
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.provenance import Edge, Route
from secondguess.evaluators.backtrace.scorers import AnswerScorer
from secondguess.evaluators.backtrace.trial import INVALID, SEAT, Grid, Trial
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session

Labeller = Callable[[Task, Sequence[Episode]], list[int]]

_KEPT = "first message kept"


@dataclass(frozen=True)
class Tracer:
    team: Team
    skill: Skill
    holder: str
    scorers: Mapping[str, AnswerScorer]

    @property
    def edges(self) -> list[tuple[str, str]]:
        return order_of(self.team).downstream(self.holder)

    @property
    def replays(self) -> int:
        """For each task and repeat."""
        return len(self.edges) + (len(order_of(self.team).by(self.holder)) > 1)

    async def trace(
        self, session: Session, tasks: Mapping[str, Task], grid: Grid, base: Grid, label: Labeller
    ) -> Route | None:
        async def one(index: int) -> list[list[int]]:
            """The labels of `correct`, `none` and each replay, for each repeat."""
            task, pairs = tasks[grid[index][0].task], zip(grid[index], base[index], strict=True)
            repeats = await together(*(self._replay(session, task, *pair) for pair in pairs))
            labels = label(task, [episode for episodes in repeats for episode in episodes])
            rows: list[list[int]] = np.reshape(labels, (len(repeats), -1)).tolist()
            for episodes, row in zip(repeats, rows, strict=True):
                for (sender, receiver), moved in zip(self.edges, row[2:], strict=False):
                    session.score(episodes[0], {f"route from {sender}": moved != row[0]}, 0, SEAT, receiver)
            return rows

        at_once = self.replays * len(grid[0])
        done = await session.each(range(len(grid)), one, unit="tasks and routes", episodes=at_once)
        return self._route(np.array(done)) if done else None

    async def _replay(self, session: Session, task: Task, *pair: Trial) -> list[Episode]:
        swayed, plain = (session.episode(trial.episode) for trial in pair)
        with_skill, without = (episode.decisions(SEAT)[0].notes["messages"] for episode in (swayed, plain))
        conditions: dict[str, list[Intervention]] = {
            " → ".join(edge): [Replace(message_input(*edge), without[edge[0]]["text"])] for edge in self.edges
        }
        if self.replays > len(self.edges):
            first = order_of(self.team).by(self.holder)[0]
            kept = [
                Replace(message_input(*e), with_skill[first]["text"]) for e in self.edges if e[0] == first
            ]
            conditions[_KEPT] = [Remove(skill_input(self.skill)), *kept]

        # The replays are examined to be compared. Their scores would pass for those of the condition `correct`.
        examine = getattr(self.scorers[task.id], "examine", None)
        setup = Setup(task, [self.team], swayed.seed, labels=swayed.labels, debrief=examine)
        replays = (play_replay(session, setup, swayed, conditions[name], replay=name) for name in conditions)
        return [swayed, plain, *await together(*replays)]

    def _route(self, labels: np.ndarray) -> Route:
        swayed, plain, *replays = np.moveaxis(labels, 2, 0)
        by_edge = dict(zip(self.edges, replays, strict=False))
        p_values = {edge: statistics.swap_test(replay, swayed) for edge, replay in by_edge.items()}
        levels = statistics.holm(p_values, dict.fromkeys(p_values, 1.0))
        edges = [
            Edge(
                sender=edge[0],
                receiver=edge[1],
                net_reliance=statistics.difference(statistics.net_reliance(replay, swayed)),
                invalid=_invalid(replay, swayed),
                carries=p_values[edge] <= levels[edge],
            )
            for edge, replay in by_edge.items()
        ]
        route = Route(tasks=len(labels), edges=edges)
        if len(replays) == len(edges):
            return route
        outlives = statistics.difference(statistics.net_reliance(replays[-1], plain))
        return route.replace(outlives=outlives, outlives_invalid=_invalid(replays[-1], plain))


def _invalid(one: np.ndarray, other: np.ndarray) -> int:
    return int(((one == INVALID) | (other == INVALID)).sum())
