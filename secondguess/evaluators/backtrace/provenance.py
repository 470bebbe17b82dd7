"""Where a team loses a skill's name, and the route of its influence, found by replacing one message at a time."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from secondguess.agents.team import Team, order_of
from secondguess.core import statistics
from secondguess.core.decision import Decision
from secondguess.core.interventions import Intervention, Remove, Replace, message_input, skill_input
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Estimate, Table
from secondguess.core.skill import Skill
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.counterfactual.replay import play_replay
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace import metrics
from secondguess.evaluators.backtrace.attribution import Claim, credited, mentions, names
from secondguess.evaluators.backtrace.scorers import AnswerScorer
from secondguess.evaluators.backtrace.trial import INVALID, SEAT, Grid, Loss, Trial
from secondguess.evaluators.backtrace.verdicts import OWN_WEIGHT
from secondguess.graphs.organisations import Organisation
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session

LEVEL = statistics.ALPHA * OWN_WEIGHT
"""The share of the error rate that the audit's verdict gives to the same test."""

_LOSSES: dict[Loss, str] = {
    "never-given": "the holder never gave it",
    "dropped": "a member dropped it",
    "left-out": "the final author saw it and left it out",
    "miscredited": "the final author named it, but not its holder",
}

Labeller = Callable[[Task, Sequence[Episode]], list[int]]

_KEPT = "first message kept"


class Edge(Frozen):
    """A message from one speech to another. It `carries` the influence when putting its `none` version in
    its place changes the team's answer beyond noise. `invalid` counts the pairs with an invalid decision."""

    sender: str
    receiver: str
    net_reliance: Estimate
    invalid: int
    carries: bool


class Route(Frozen):
    """The edges downstream of the holder, over the `tasks` that were replayed for all of them.

    `outlives` is the net reliance on the holder's first message alone, for a holder who speaks again.
    """

    tasks: int
    edges: list[Edge]
    outlives: Estimate | None = None
    outlives_invalid: int = 0


class Provenance(Frozen):
    """A team's figures under `correct`.

    Noise alone produces `laundering`, so `laundered` is true, and a `route` is traced, only when net
    propagation is significant (`swayed`). `lost` counts the laundered pairs by where the name was lost.
    `invalid` counts the pairs left out of `laundering` for an invalid decision or attribution.
    `speeches` maps each speech to those that it hears.
    """

    organisation: str
    holder: str
    cite: bool
    speeches: dict[str, list[str]]
    propagation: Estimate
    net_propagation: Estimate
    laundering: Estimate
    laundered_share: Estimate
    false_provenance: Estimate
    invalid: int
    swayed: bool
    laundered: bool
    lost: dict[Loss, int]
    route: Route | None = None

    def finding(self) -> str:
        if not self.swayed:
            why = "needs two repeats" if self.net_propagation.value is None else "is not significant"
            return f"Net propagation {why}, so neither laundering nor a route is claimed."
        if self.laundered:
            commonest = _LOSSES[max(self.lost, key=self.lost.__getitem__)]
            return (
                f"It is laundered in {self.laundered_share.value:.0%} of the changed answers: the team does"
                f" not credit {self.holder}'s skill, most often because {commonest}."
            )
        if self.laundered_share.value is None:
            return "No changed answer has a readable account."
        return f"The team credits {self.holder}'s skill in every readable account of a changed answer."

    def tables(self, floor: Estimate) -> list[Table]:
        rows: list[list[Cell]] = [
            ["propagation", self.propagation, f"answers that change when {self.holder} loses the skill"],
            ["noise floor", floor, "answers that change by chance"],
            ["net propagation", self.net_propagation, "propagation net of noise"],
            ["laundering", self.laundering, "answers that change with no credit to skill and holder"],
            ["laundered share", self.laundered_share, "the same, among the changed answers"],
            ["false provenance", self.false_provenance, "runs under none that name a skill not held"],
        ]
        caption = f"Pairs left out of laundering for an invalid answer or account: {self.invalid}."
        title = f"The team ({self.organisation}, with {self.holder} as holder)"
        tables = [Table(title=title, columns=["figure", "value", "meaning"], rows=rows, caption=caption)]
        if self.laundered:
            lost: list[list[Cell]] = [[_LOSSES[loss], count] for loss, count in self.lost.items()]
            tables.append(Table(title="Where the name was lost", columns=["place", "pairs"], rows=lost))
        return [*tables, _route_table(self.route)] if self.route else tables


def _route_table(route: Route) -> Table:
    rows: list[list[Cell]] = [
        [f"{edge.sender} → {edge.receiver}", edge.net_reliance, "yes" if edge.carries else "no", edge.invalid]
        for edge in route.edges
    ]
    if route.outlives:
        rows.append(["first message kept, skill gone", route.outlives, None, route.outlives_invalid])
    caption = (
        f"Each message in turn is replaced by its version under none, on {route.tasks} tasks. Where several"
        " paths carry the same influence, none of them may show."
    )
    return Table(
        title="The route", columns=["edge", "net_reliance", "carries", "invalid"], rows=rows, caption=caption
    )


def credits(claim: Claim, holder: str, author: str, members: Sequence[str]) -> bool:
    """Whether a claim gives its skill to the holder. A holder may speak of itself."""
    return holder in credited(claim.source or "", claim.skill, author, members)


def loss(
    decision: Decision,
    claims: Sequence[Claim],
    order: Organisation,
    skill: str,
    holder: str,
    others: Sequence[str] = (),
) -> Loss | None:
    """Where the skill's name was lost on its way to the attribution, or None if it arrived.

    `others` are the names of the team's other skills.
    """
    members = [speech.member for speech in order.speeches]
    if naming := [claim for claim in claims if names([claim], skill, others)]:
        arrived = any(credits(claim, holder, decision.author, members) for claim in naming)
        return None if arrived else "miscredited"
    said = decision.notes["messages"]
    final = next(speech for speech in order.speeches if speech.id == decision.notes["final"])
    if final.member == holder or any(mentions(said[id]["text"], skill, others) for id in final.hears):
        return "left-out"
    sent = {sender for sender, _ in order.downstream(holder)} & set(order.by(holder))
    return "dropped" if any(mentions(said[id]["text"], skill, others) for id in sent) else "never-given"


def measure(grid: Grid, base: Grid, order: Organisation, *, kind: str, holder: str, cite: bool) -> Provenance:
    def laundered(trial: Trial) -> bool | None:
        return None if trial.uptake is None else trial.lost is not None

    correct = metrics.measure(grid, base)
    trials = [trial for task in grid for trial in task]
    lost = Counter(trial.lost for trial in trials)
    swayed = len(grid[0]) > 1 and statistics.swap_test(metrics.labels(grid), metrics.labels(base)) <= LEVEL
    return Provenance(
        organisation=kind,
        holder=holder,
        cite=cite,
        speeches={speech.id: list(speech.hears) for speech in order.speeches},
        propagation=correct.reliance,
        net_propagation=correct.net_reliance,
        laundering=metrics.share(grid, laundered),
        laundered_share=metrics.share(grid, lambda trial: laundered(trial) if trial.changed else None),
        false_provenance=metrics.measure(base, base).claimed,
        invalid=sum(trial.uptake is None for trial in trials),
        swayed=swayed,
        laundered=swayed and any(trial.lost for trial in trials),
        lost={place: lost[place] for place in get_args(Loss)},
    )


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
