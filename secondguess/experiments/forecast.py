"""What a plan would take, and what it could find, without a model call."""

from typing import Literal

from secondguess.core.errors import shorten
from secondguess.core.grouping import grouped
from secondguess.core.results import Cell, Result, Table, Usage
from secondguess.core.values import Frozen
from secondguess.evaluators.backtrace import power
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.evaluator import Plan, Unplanned
from secondguess.experiments.dry_run import PROSE_TOKENS, UNKNOWN, FakeGateway, Opaque, Sent, sample_calls
from secondguess.experiments.experiment import Experiment, title
from secondguess.models.messages import CHARACTERS
from secondguess.runtime.budget import money
from secondguess.store.sqlite import Store


class Share(Usage):
    """One model's part of an estimate."""

    model: str


class Effects(Frozen):
    """None where no effect of any size would be found often enough, or where the test is not run."""

    utility: float | None
    net_reliance: float | None


class Detectable(Frozen):
    """The smallest effects that one audit finds, when answers never slip and when one in ten does."""

    audit: str
    tasks: int
    repeats: int
    steady: Effects
    noisy: Effects


class Forecast(Result):
    """What `--dry-run` prints. `estimate` is None unless every part could be simulated."""

    kind: Literal["dry-run"] = "dry-run"
    most_calls: int | None
    estimate: Usage | None
    models: list[Share]
    assumptions: list[str]
    detectable: list[Detectable]

    def finding(self) -> str:
        bound = "Bound the run with --max-calls or --max-cost."
        if self.most_calls is not None:
            bound = f"With a repair for every reply, it makes at most {self.most_calls:,} model calls."
        if self.estimate is None:
            return f"This cannot be simulated in full, so its cost is unknown. {bound}"
        tokens = (self.estimate.input_tokens or 0) + (self.estimate.output_tokens or 0)
        unpriced = ", ".join(dict.fromkeys(share.model for share in self.models if share.cost is None))
        cost = f"; a cost needs the price of {unpriced}"
        if self.estimate.cost is not None:
            cost = f", and cost about {money(self.estimate.cost)}"
        return f"This should take about {self.estimate.calls:,} calls and {tokens:,} tokens{cost}. {bound}"

    def tables(self) -> list[Table]:
        columns = ["model", *Usage.model_fields]
        spending = Table(
            title="Estimate",
            columns=columns,
            rows=[[getattr(share, column) for column in columns] for share in self.models],
            caption="\n".join(self.assumptions),
        )
        rows: list[list[Cell]] = [
            [each.audit, each.tasks, each.repeats, noise, effects.utility, effects.net_reliance]
            for each in self.detectable
            for noise, effects in [("none", each.steady), (f"{power.SLIP:.0%} of answers slip", each.noisy)]
        ]
        reach = Table(
            title="Smallest effect that can be detected",
            columns=["audit", "tasks", "repeats", "noise", "utility", "net_reliance"],
            rows=rows,
            caption=f"Found {power.POWER:.0%} of the time by the audit's tests, for a skill that mends"
            " some tasks and breaks none. A dash: too few tasks, no right answers (utility) or one repeat"
            " (net reliance).",
        )
        return [table for table in (spending, reach) if table.rows]


async def forecast(plan: Plan[Result]) -> Forecast:
    steps = [("", plan)]
    if isinstance(plan, Experiment):
        steps = [(title(step.name, step.settings), step.plan) for step in plan.steps]
    calls: list[Sent] = []
    warnings, detectable = [], []
    with Store() as store:
        gateway = FakeGateway(store)
        for name, part in steps:
            why = UNKNOWN if part.most_calls() is None and not isinstance(part, Unplanned) else None
            try:
                calls += [] if why else await sample_calls(part, gateway, len(steps))
            except Opaque:
                why = UNKNOWN
            except Exception as error:
                # The user's own game or function may rightly reject a made-up answer.
                why = f"made-up answers led to {type(error).__name__}: {shorten(str(error), 200)}"
            gateway.stopped = None
            if why:
                warnings.append(f"{name or 'This'} cannot be simulated: {why}.")
            if isinstance(part, Audit):
                detectable.append(_detectable(name or part.skill.name, part))
    shares = _shares(calls)
    return Forecast(
        most_calls=plan.most_calls(),
        estimate=None if warnings else sum(shares, Usage()),
        models=shares,
        assumptions=_assumptions(getattr(plan, "prose_tokens", PROSE_TOKENS)),
        detectable=detectable,
        warnings=warnings,
    )


def _shares(calls: list[Sent]) -> list[Share]:
    by_model = grouped(calls, lambda sent: (sent.model.identity, sent.model.price))
    return list(map(_share, by_model.values()))


def _share(calls: list[Sent]) -> Share:
    model = calls[0].model
    read = round(sum(sent.weight * sent.input_tokens for sent in calls))
    written = round(sum(sent.weight * sent.output_tokens for sent in calls))
    return Share(
        model=str(model),
        calls=round(sum(sent.weight for sent in calls)),
        input_tokens=read,
        output_tokens=written,
        cost=model.cost(read, written),
    )


def _assumptions(prose_tokens: int) -> list[str]:
    return [
        "A sample of the work was played with random legal answers. Real games may differ in length.",
        f"A token is {CHARACTERS} characters. A reply that reasons or writes freely is {prose_tokens} tokens,"
        " or the model's limit if that is lower.",
        "No reply needs a repair or calls a tool, and the run holds no calls yet.",
        "Hidden reasoning tokens are not counted, and can multiply the cost of a model that uses them.",
    ]


def _detectable(name: str, audit: Audit) -> Detectable:
    tasks = len(audit.tasks)
    scored = sum(scorer.gives_score for scorer in audit.scorers.values())
    correct, others = "correct" in audit.shown, len(audit.shown.keys() - {"none", "correct"})

    def smallest(metric: power.Metric, count: int, slip: float) -> float | None:
        return power.smallest_effect(
            metric, count, audit.repeats, slip, scored=scored > 0, correct=correct, others=others
        )

    steady, noisy = (
        Effects(utility=smallest("utility", scored, slip), net_reliance=smallest("net", tasks, slip))
        for slip in (0, power.SLIP)
    )
    return Detectable(audit=name, tasks=tasks, repeats=audit.repeats, steady=steady, noisy=noisy)
