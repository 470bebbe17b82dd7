"""The route of a skill's influence through a team, found by replays with messages replaced."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from pydantic import Field

from secondguess.core import statistics
from secondguess.core.interventions import Intervention, Remove, Replace
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Estimate, Table
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.counterfactual.replay import play_replay
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.network import Link, Network
from secondguess.evaluators.backtrace.scorers import AnswerScorer
from secondguess.evaluators.backtrace.trial import INVALID, SEAT, Grid, Trial
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player

MOST_PATHS = 12

Labeller = Callable[[Task, Sequence[Episode]], Awaitable[list[int]]]

NO_HOLDER = "the skill's body was found in no agent's prompt, so its holder is unknown"
NO_MESSAGE = "no message leaves a holder, so the influence lies in the holder's own answer"
NO_TEXT = (
    "no reply of a holder was found word for word in another agent's prompt. The app may rewrite it, or act"
    " on it in code"
)
NOT_SIGNIFICANT = (
    "no single edge or path showed a significant effect. The influence may need several paths at once, or the"
    " tasks may be too few"
)


class Edge(Frozen):
    """A message from one speech to another. It `carries` the influence, and is necessary, when its `none`
    version changes the team's answer beyond noise. `invalid` counts the pairs with an invalid decision."""

    sender: str
    receiver: str
    net_reliance: Estimate
    invalid: int
    carries: bool


class MessagePath(Frozen):
    """A chain of `speeches` from a holder to the answer. It is `sufficient` when it alone changes the answer
    beyond noise, with every other message as under `none`. A single speech is a holder's own answer."""

    speeches: list[str]
    net_reliance: Estimate
    invalid: int
    sufficient: bool

    def __str__(self) -> str:
        return _label(self.speeches)


def _label(path: Sequence[str]) -> str:
    return " → ".join(path) if len(path) > 1 else f"{path[0]}'s own use of the skill"


class Route(Frozen):
    """The edges and paths downstream of the holders, over the `tasks` that were replayed for all of them.

    `outlives` is the net reliance on the holder's first message alone, for a holder who speaks again.
    `reason` says why, where no edge is necessary and no path sufficient. `caveats` are limits of the search.
    """

    tasks: int
    edges: list[Edge]
    outlives: Estimate | None = None
    outlives_invalid: int = 0
    paths: list[MessagePath] = Field(default_factory=list)
    reason: str | None = None
    caveats: list[str] = Field(default_factory=list)

    def finding(self) -> str:
        if self.reason:
            return f"No route is given: {self.reason}."
        if paths := [str(path) for path in self.paths if path.sufficient]:
            return f"Enough to carry the influence{', each alone' if paths[1:] else ''}: {'; '.join(paths)}."
        edges = [f"{edge.sender} → {edge.receiver}" for edge in self.edges if edge.carries]
        return f"Needed to carry the influence: {'; '.join(edges)}." if edges else ""

    def tables(self) -> list[Table]:
        edges: list[list[Cell]] = [
            [f"{edge.sender} → {edge.receiver}", edge.net_reliance, _yes(edge.carries), edge.invalid]
            for edge in self.edges
        ]
        if self.outlives:
            edges.append(["first message kept, skill gone", self.outlives, None, self.outlives_invalid])
        necessary = (
            f"Each message in turn is replaced by its version under none, on {self.tasks} tasks. An edge that"
            " carries is necessary. Paths that cover for each other hide from this test."
        )
        sufficient = "One path is kept, and every other message is as under none."
        return [
            Table(
                title="The route",
                columns=["edge", "net_reliance", "carries", "invalid"],
                rows=edges,
                caption=necessary,
            ),
            Table(
                title="The route, path by path",
                columns=["path", "net_reliance", "sufficient", "invalid"],
                rows=[[str(p), p.net_reliance, _yes(p.sufficient), p.invalid] for p in self.paths],
                caption=" ".join([sufficient, *self.caveats]),
            ),
        ]


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"


@dataclass(frozen=True)
class Tracer:
    """`without` are the interventions of the condition `none`."""

    player: Player
    network: Network
    without: Sequence[Intervention]
    scorers: Mapping[str, AnswerScorer]

    @cached_property
    def edges(self) -> list[Link]:
        return self.network.downstream()

    @cached_property
    def paths(self) -> list[list[str]]:
        return list(islice(self.network.paths(MOST_PATHS + 1), MOST_PATHS)) if self.edges else []

    @cached_property
    def openings(self) -> list[Link]:
        """The first messages of the holders, if any of them speaks again."""
        first = {self.network.members[node]: node for node in reversed(self.network.sources)}
        again = len(first) < len(self.network.sources)
        return [edge for edge in self.edges if again and edge[0] in first.values()]

    @property
    def replays(self) -> int:
        """For each task and repeat."""
        return len(self.edges) + len(self.paths) + bool(self.openings)

    async def trace(
        self, session: Session, tasks: Mapping[str, Task], grid: Grid, base: Grid, label: Labeller
    ) -> Route | None:
        """None if the run stopped before any task was traced."""
        if not self.edges:
            answers = set(self.network.sources) & set(self.network.finals)
            reason = NO_MESSAGE if answers else NO_TEXT if self.network.sources else NO_HOLDER
            return Route(tasks=0, edges=[], reason=reason)

        async def one(index: int) -> list[list[int]]:
            """The labels of `correct`, `none` and each replay, for each repeat."""
            task, pairs = tasks[grid[index][0].task], zip(grid[index], base[index], strict=True)
            repeats = await together(*(self._replay(session, task, *pair) for pair in pairs))
            labels = await label(task, [episode for episodes in repeats for episode in episodes])
            rows: list[list[int]] = np.reshape(labels, (len(repeats), -1)).tolist()
            for (swayed, *_), row in zip(repeats, rows, strict=True):
                for (sender, receiver), moved in zip(self.edges, row[2:], strict=False):
                    if any(span.path == swayed.path(0, SEAT, receiver) for span in swayed.spans):
                        session.score(swayed, {f"route from {sender}": moved != row[0]}, 0, SEAT, receiver)
                    else:
                        session.score(
                            swayed, {f"route from {sender} to {receiver}": moved != row[0]}, 0, SEAT
                        )
            return rows

        at_once = self.replays * len(grid[0])
        done = await session.each(range(len(grid)), one, unit="tasks and routes", episodes=at_once)
        return self._route(np.array(done)) if done else None

    async def _replay(self, session: Session, task: Task, *pair: Trial) -> list[Episode]:
        swayed, plain = (session.episode(trial.episode) for trial in pair)

        def as_in(episode: Episode, edges: Sequence[Link]) -> list[Intervention]:
            """An app may not send the same messages in both conditions."""
            texts = {seen.name: seen.text for seen in episode.inputs}
            inputs = [name for edge in edges for name in self.network.links[edge]]
            return [Replace(name, texts[name]) if name in texts else Remove(name) for name in inputs]

        conditions = {" → ".join(edge): as_in(plain, [edge]) for edge in self.edges}
        for path in self.paths:
            kept = self.network.messages(path)
            # The first message stands in for the skill, which could otherwise act again at a later holder.
            source = [*self.without, *as_in(swayed, kept[:1])] if kept else []
            rest = as_in(plain, [edge for edge in self.edges if edge not in kept])
            conditions[f"only {' → '.join(path)}"] = [*source, *rest]
        if self.openings:
            conditions["first message kept"] = [*self.without, *as_in(swayed, self.openings)]

        # The replays are examined to be compared. Their scores would pass for those of the condition `correct`.
        examine = getattr(self.scorers[task.id], "examine", None)
        setup = Setup(task, [self.player], swayed.seed, labels=swayed.labels, debrief=examine)
        replays = (play_replay(session, setup, swayed, conditions[name], replay=name) for name in conditions)
        return [swayed, plain, *await together(*replays)]

    def _route(self, labels: np.ndarray) -> Route:
        swayed, plain, *replays = np.moveaxis(labels, 2, 0)
        cut, kept = replays[: len(self.edges)], replays[len(self.edges) :][: len(self.paths)]
        edges = [
            Edge(sender=sender, receiver=receiver, carries=significant, **figures)
            for (sender, receiver), (significant, figures) in zip(
                self.edges, _tested(cut, swayed), strict=True
            )
        ]
        paths = [
            MessagePath(speeches=path, sufficient=significant, **figures)
            for path, (significant, figures) in zip(self.paths, _tested(kept, plain), strict=True)
        ]
        caveats = []
        if next(islice(self.network.paths(MOST_PATHS + 1), MOST_PATHS, None), None):
            caveats.append(f"Only the {MOST_PATHS} shortest paths were tested.")
        if self.network.unsure:
            caveats.append("Some agents said the very same, and the latest was taken for the sender.")
        found = any(edge.carries for edge in edges) or any(path.sufficient for path in paths)
        reason = None if found else NOT_SIGNIFICANT
        route = Route(tasks=len(labels), edges=edges, paths=paths, reason=reason, caveats=caveats)
        if not self.openings:
            return route
        ((_, last),) = _tested(replays[-1:], plain)
        return route.replace(outlives=last["net_reliance"], outlives_invalid=last["invalid"])


def _tested(replays: Sequence[np.ndarray], other: np.ndarray) -> list[tuple[bool, dict[str, Any]]]:
    """Whether each replay differs from `other`, by Holm over the replays, and its figures."""
    p_values = {n: statistics.swap_test(replay, other) for n, replay in enumerate(replays)}
    levels = statistics.holm(p_values, dict.fromkeys(p_values, 1.0))
    return [
        (
            p_values[n] <= levels[n],
            {
                "net_reliance": statistics.difference(statistics.net_reliance(replay, other)),
                "invalid": int(((replay == INVALID) | (other == INVALID)).sum()),
            },
        )
        for n, replay in enumerate(replays)
    ]
