"""Paired differences between two runs, such as of two models: audits, tournaments and SOTOPIA."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from os.path import realpath
from pathlib import Path

import numpy as np

from secondguess.core import statistics
from secondguess.core.errors import InputError
from secondguess.core.grouping import group_means, grouped
from secondguess.core.results import Cell, Result, Table
from secondguess.evaluators.backtrace.metrics import labels
from secondguess.evaluators.backtrace.provenance import net_laundering
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.trial import Trial, grids
from secondguess.evaluators.comparison_report import (
    METRICS,
    TEAM_SPANS,
    AuditComparison,
    CellDifference,
    ConditionDifference,
    Difference,
    JudgedDifference,
    SotopiaComparison,
    TeamDifference,
    TournamentComparison,
)
from secondguess.evaluators.gate import Paired, Requirement, gate
from secondguess.evaluators.sotopia.judge import SCALES
from secondguess.evaluators.sotopia.plans import JudgedAuditReport
from secondguess.evaluators.sotopia.report import Side, SotopiaResult, over_scenarios
from secondguess.evaluators.stored import load_result
from secondguess.evaluators.tournament.report import Outcome, TournamentResult
from secondguess.store.sqlite import Store, locate

_OF_A_TRIAL: dict[str, Callable[[Trial], float | None]] = {
    "accuracy": lambda trial: trial.score,
    "utility": lambda trial: trial.gain,
    "claimed": lambda trial: trial.claimed if trial.comparable else None,
}
_OF_ACCOUNTS = ("laundering", "net_laundering", "false_provenance")
_INSTEAD = {"experiment": "An experiment's overview sets its own parts side by side."}
_UNALIKE = "The scores are not alike, as only one run has these checks"
_JUDGES = "The scores are not alike, as the judges differ"
_DROPPED = "The second run alone left out tasks as refused, too long or always failing"
_TURNS_ON_FAILURES = "it turns on tasks ({count}) where a program failed. Mend it, and run its audit again"

Judged = SotopiaResult | JudgedAuditReport


@dataclass(frozen=True)
class _Compared:
    """`figures` are those that a gate can read, by metric, and `doubt` is a reason for it not to.

    `failures` are the tasks on which a program failed. An outcome stands only if it also holds without them.
    """

    found: AuditComparison | TournamentComparison | SotopiaComparison
    figures: dict[str, list[Paired]]
    units: str
    doubt: str | None = None
    failures: frozenset[str] = frozenset()


def compare(
    first: Result | str | PathLike[str],
    second: Result | str | PathLike[str],
    *,
    require: Requirement | None = None,
    margin: float | None = None,
    metric: str | None = None,
) -> AuditComparison | TournamentComparison | SotopiaComparison:
    """The second less the first: audits paired by task, tournaments by game, and SOTOPIA by scenario.

    Each is a result or a run's folder. Only what both runs hold is compared, and no model is called.
    With `require`, the result's `gate` says whether the second is shown to be `better` by more than `margin`
    (0), or `no-worse` than by `margin` (0.05), in `metric`: by default the accuracy or the score.
    """
    if require is None and (margin is not None or metric is not None):
        raise InputError("--margin and --metric belong to --require better or --require no-worse.")
    if not (isinstance(first, Result) or isinstance(second, Result)) and _stored(first) == _stored(second):
        raise InputError(
            f"{first} and {second} are one result. Name two of its results as RUN@NAME: `show` lists them."
        )
    a, b = (run if isinstance(run, Result) else load_result(run) for run in (first, second))
    if isinstance(a, AuditReport) and isinstance(b, AuditReport):
        compared = _audits(a, b)
    elif isinstance(a, TournamentResult) and isinstance(b, TournamentResult):
        compared = _tournaments(a, b)
    elif a.kind != b.kind:
        raise InputError(f"The runs are of different kinds: the first is {a.kind!r}, the second {b.kind!r}.")
    elif isinstance(a, Judged) and isinstance(b, Judged):
        compared = _conversations(a, b)
    else:
        raise InputError(
            "Only audits of a whole skill on tasks, tournaments and runs of SOTOPIA can be compared. These are"
            f" of the kind {a.kind!r}. {_INSTEAD.get(a.kind, '`secondguess show` prints each.')}"
        )
    partial = [which for which, run in [("first", a), ("second", b)] if run.unfinished]
    notes = [f"The {which} run is partial." for which in partial]
    found = compared.found.replace(warnings=[*compared.found.warnings, *notes])
    if require is None:
        return found
    if not compared.figures:
        raise InputError(
            "--require reads an audit's condition 'correct', SOTOPIA's scores, or a game's scores from 0 to 1."
            " These runs have none of them in common."
        )
    doubt = f"the {partial[0]} run is partial. Finish it first" if partial else compared.doubt
    judged = gate(compared.figures, require, margin, metric, units=compared.units, doubt=doubt)
    if compared.failures and judged.outcome != "cannot-tell":
        rest = {judged.metric: [each.without(compared.failures) for each in compared.figures[judged.metric]]}
        if gate(rest, require, margin, metric, units=compared.units, doubt=None).outcome != judged.outcome:
            why = _TURNS_ON_FAILURES.format(count=len(compared.failures))
            judged = judged.replace(outcome="cannot-tell", why=why)
    return found.replace(gate=judged)


def _stored(run: str | PathLike[str]) -> tuple[str, int | None]:
    """The same for every way to name one result."""
    with Store(Path(run), write=False) as store:
        return realpath(locate(run)[0]), store.command


def _named(run: Result, about: str) -> str:
    return f"{run.run} ({about})" if run.run else about


def _difference(figure: Paired) -> Difference:
    both = figure.both()
    if not both.size:
        return Difference()
    gaps = both[:, 1] - both[:, 0]
    if figure.span == math.inf:
        estimate = statistics.mean(gaps)
    elif figure.span > 2:
        estimate = over_scenarios(((str(n), gap) for n, gap in enumerate(gaps)), -figure.span, figure.span)
    elif np.abs(gaps).max() <= 1:
        estimate = statistics.difference(gaps)
    else:
        # Two utilities can be up to 2 apart.
        estimate = statistics.mean(gaps, (-2, 2))
    return Difference(**dict(estimate), first=both[:, 0].mean(), second=both[:, 1].mean(), pairs=len(both))


def _audits(a: AuditReport, b: AuditReport) -> _Compared:
    if a.stop_early or b.stop_early:
        raise InputError(
            f"The {'first' if a.stop_early else 'second'} run used --stop-early, so its own results chose its tasks,"
            " and a difference on them would be biased. Run it again without the flag, which reuses its calls."
        )
    ids = [task for task in a.questions if task in b.questions]
    tasks = {task for task in ids if _same_task(a, b, task)}
    if not tasks:
        why = f"{len(ids)} share an id, but ask another question" if ids else "no task id is in both"
        raise InputError(f"The runs have no task in common: {why}. Run both on the same tasks.")
    ours, theirs = ([trial for trial in run.trials if trial.task in tasks] for run in (a, b))
    conditions, gated = {}, {}
    for name in (name for name in a.conditions if name in b.conditions):
        left, right = (_by_task(trials, name) for trials in (ours, theirs))
        own = [[trial for trial in trials if trial.condition == name] for trials in (ours, theirs)]
        figures = {m: Paired(m, left[m], right[m], 2 if m == "utility" else 1) for m in METRICS}
        conditions[name] = ConditionDifference.model_validate(
            {metric: _difference(figure) for metric, figure in figures.items()}
            | {"invalid": [sum(not trial.comparable for trial in trials) for trials in own]}
            | {"invalid_attributions": [sum(trial.claimed is None for trial in trials) for trials in own]}
        )
        if name == "correct":
            gated = {metric: [figures[metric]] for metric in ("accuracy", "utility")}
    failures = frozenset(t.task for t in (*ours, *theirs) if t.failure and t.condition in ("none", "correct"))
    notes = {
        "Tasks left out, as they share an id but not a question": len(ids) - len(tasks),
        "Tasks left out, as only one run has them": len(a.questions.keys() ^ b.questions.keys()),
        "Conditions left out, as only one run has them": ", ".join(sorted({*a.conditions} ^ {*b.conditions})),
        _UNALIKE: ", ".join(sorted({*a.conditions["none"].checks} ^ {*b.conditions["none"].checks})),
        _JUDGES: f"{a.judge} and {b.judge}" if a.judge and b.judge and a.judge != b.judge else None,
        _DROPPED: ", ".join(task for task in (*b.refused, *b.too_long, *b.failed) if task in a.questions),
        "Tasks on which a program failed, which counts as a wrong answer": ", ".join(sorted(failures)),
    }
    team = None
    if a.team and b.team:
        left, right = _of_a_team(a, ours), _of_a_team(b, theirs)
        figures = {m: Paired(m.replace("_", " "), left[m], right[m], TEAM_SPANS[m], True) for m in TEAM_SPANS}
        unread = [sum(t.condition == "correct" and t.uptake is None for t in run) for run in (ours, theirs)]
        differences = {metric: _difference(figure) for metric, figure in figures.items()}
        team = TeamDifference.model_validate(differences | {"invalid": unread})
        failed = [which for which, run in [("first", a), ("second", b)] if run.attribution_control is False]
        notes["No laundering is compared, as the model cannot account for itself in these runs"] = ", ".join(
            failed
        )
        # A team that gives no readable account must not pass for one that launders nothing.
        readable = all(
            2 * count <= len(tasks) * run.repeats for count, run in zip(unread, (a, b), strict=True)
        )
        gated |= {m: [figures[m] if readable else replace(figures[m], first={})] for m in _OF_ACCOUNTS}
    doubts = [
        f"{why[0].lower()}{why[1:]} ({notes[why]})" for why in (_UNALIKE, _JUDGES, _DROPPED) if notes[why]
    ]
    for which, trials in [("first", ours), ("second", theirs)]:
        own_trials = [trial for trial in trials if trial.condition == "correct"]
        # An unreadable answer scores 0, which tells against the second run but would flatter it in the first.
        void = [
            None in (t.checks or {}).values() or (which == "first" and t.answer is None) for t in own_trials
        ]
        if 2 * sum(void) > len(void):
            doubts.append(f"most answers of the {which} run, or their judgements, were unreadable")
    found = AuditComparison(
        first=_named(a, f"{a.skill} on {a.model}"),
        second=_named(b, f"{b.skill} on {b.model}"),
        tasks=len(tasks),
        conditions=conditions,
        team=team,
        example=_example(a.questions, ours, theirs, [name for name in conditions if name != "none"]),
        warnings=[f"{why}: {what}." for why, what in notes.items() if what],
    )
    return _Compared(found, gated, "tasks", next(iter(doubts), None), failures)


def _example(
    questions: dict[str, str], ours: list[Trial], theirs: list[Trial], conditions: list[str]
) -> Table | None:
    """Of the tasks whose answers differ under the first condition, the one whose scores lie furthest apart."""
    condition = next(iter(conditions), "none")
    left, right = (
        grouped((t for t in run if t.condition == condition), lambda t: t.task) for run in (ours, theirs)
    )
    before, after = (_by_task(run, condition)["accuracy"] for run in (ours, theirs))
    gaps = {task: abs(after.get(task, 0) - before.get(task, 0)) for task in left if task in right}
    differing = [
        task
        for task, gap in gaps.items()
        if gap or {t.answer for t in left[task]} != {t.answer for t in right[task]}
    ]
    if not differing:
        return None
    task = max(differing, key=gaps.__getitem__)
    rows: list[list[Cell]] = [
        [run, "(invalid)" if t.answer is None else t.answer, t.score]
        for run, own in [("first", left[task]), ("second", right[task])]
        for t in own
    ]
    return Table(
        title=f"{task}: {questions[task]}",
        columns=["run", "answer", "score"],
        rows=rows,
        caption=f"Under the condition {condition}, a row for each repeat. The scores or the answers' words differ"
        f" on {len(differing)} of {len(gaps)} tasks, which chance alone can cause. No other task has a wider gap"
        " in score, so this one may not be typical.",
    )


def _of_a_team(run: AuditReport, trials: list[Trial]) -> dict[str, dict[str, float]]:
    """Each figure for each task. Those that rest on accounts are empty where the control failed."""
    by_condition = grids(trials)
    pairs = list(zip(by_condition["correct"], by_condition["none"], strict=True))
    # A run that was stored without net laundering lacks what it is worked out from.
    netted = pairs if run.team and run.team.net_laundering.value is not None else []
    own = [trial for task, _ in pairs for trial in task]
    figures = {
        "propagation": group_means((trial.task, trial.changed) for trial in own),
        "net_propagation": _by_task(trials, "correct")["net_reliance"],
        "laundering": group_means(
            (t.task, bool(t.lost or (t.changed and t.credited is False))) for t in own if t.uptake
        ),
        "net_laundering": {task[0].task: v for task, base in netted for v in net_laundering([task], [base])},
        "false_provenance": _by_task(trials, "none")["claimed"],
    }
    return figures | {metric: {} for metric in _OF_ACCOUNTS if run.attribution_control is False}


def _same_task(a: AuditReport, b: AuditReport, task: str) -> bool:
    # The questions are shortened, so two long ones can differ in their digests alone.
    digests = [run.digests.get(task) for run in (a, b)]
    return a.questions[task] == b.questions[task] and (None in digests or digests[0] == digests[1])


def _by_task(trials: list[Trial], condition: str) -> dict[str, dict[str, float]]:
    """Each metric's value for each task where it is defined. None depends on the number of repeats."""
    by_condition = grids(trials)
    grid = by_condition[condition]
    values = {
        metric: group_means((trial.task, read(trial)) for task in grid for trial in task)
        for metric, read in _OF_A_TRIAL.items()
    }
    net = (
        []
        if condition == "none"
        else list(statistics.net_reliance(labels(grid), labels(by_condition["none"])))
    )
    return values | {"net_reliance": {task[0].task: value for task, value in zip(grid, net, strict=False)}}


def _tournaments(a: TournamentResult, b: TournamentResult) -> _Compared:
    if (a.environment, a.unit) != (b.environment, b.unit):
        raise InputError(f"The runs are of different games: {a.environment} and {b.environment}.")
    ours, theirs = ({(o.player, o.opponent, o.game) for o in run.outcomes} for run in (a, b))
    common = ours & theirs
    if not common:
        raise InputError(
            "The runs have no game in common: no player met the same opponent in both. Players are matched by"
            " name, which name= sets."
        )
    shares = all(0 <= outcome.score <= 1 for outcome in [*a.outcomes, *b.outcomes])

    overall: dict[str, Paired] = {}

    def difference(player: str, opponent: str | None) -> CellDifference:
        means, invalid = [], []
        for run in (a, b):
            own = [
                o
                for o in run.outcomes
                if o.player == player
                and opponent in (None, o.opponent)
                and (player, o.opponent, o.game) in common
            ]
            means.append(group_means((o.game, o.score) for o in own))
            invalid.append(sum(o.invalid for o in own))
        figure = Paired(f"{player}'s score", means[0], means[1], 1 if shares else math.inf)
        if opponent is None:
            overall[player] = figure
        return CellDifference(**dict(_difference(figure)), invalid=(invalid[0], invalid[1]))

    cells = {cell[:2] for cell in common}
    table = {
        player: {opponent: difference(player, opponent) for opponent in row if (player, opponent) in cells}
        for player, row in a.table.items()
        if any(cell[0] == player for cell in cells)
    }
    unpaired = len(ours ^ theirs)
    warnings = [f"Games of a cell left out, as only one run has them: {unpaired}."] if unpaired else []
    if None not in (a.seed, b.seed) and a.seed != b.seed:
        warnings.append(
            f"The runs have different seeds, {a.seed} and {b.seed}, so the two of a pair are not the same game."
            " The intervals hold, but one --seed for both takes the luck of the deal out of them."
        )
    found = TournamentComparison(
        first=_named(a, a.environment),
        second=_named(b, b.environment),
        environment=a.environment,
        games=len({game for *_, game in common}),
        table=table,
        players={player: difference(player, None) for player in table},
        warnings=warnings,
    )
    doubt = _mostly_invalid(o for o in a.outcomes if (o.player, o.opponent, o.game) in common)
    return _Compared(found, {"score": list(overall.values())} if shares else {}, "games", doubt)


def _mostly_invalid(first: Iterable[Outcome | Side]) -> str | None:
    """Invalid moves tell against the second run, but in the first they would flatter it."""
    for player, own in grouped(first, lambda each: each.player).items():
        if 2 * sum(each.invalid for each in own) > sum(each.moves for each in own):
            return f"most moves of {player} in the first run were invalid"
    return None


def _conversations(a: Judged, b: Judged) -> _Compared:
    def slot(side: Side) -> tuple[str, ...]:
        # The first part numbers the game or the episode, and so differs between runs.
        return side.player, side.scenario, side.character, side.slot.partition("/")[2]

    ours, theirs = (
        [s for s in run.sides if isinstance(run, SotopiaResult) or s.player.endswith(" with the skill")]
        for run in (a, b)
    )
    slots = [set(map(slot, sides)) for sides in (ours, theirs)]
    if not (common := slots[0] & slots[1]):
        raise InputError(
            "The runs have no conversation in common: no player had the same character and partner in both."
            " Players are matched by name, which name= sets, and one --seed gives the same pairings."
        )
    rows = [grouped([s for s in sides if slot(s) in common], lambda s: s.player) for sides in (ours, theirs)]
    figures: dict[str, list[Paired]] = {name: [] for name in SCALES}
    players = {}
    for player in rows[0]:
        own = [row[player] for row in rows]
        for name, (low, high) in SCALES.items():
            left, right = (
                group_means((slot(s), s.judgement.scores.get(name)) for s in sides) for sides in own
            )
            means = (group_means((at[1], run[at]) for at in left if at in right) for run in (left, right))
            figures[name].append(Paired(f"{player}'s {name} score", next(means), next(means), high - low))
        players[player] = JudgedDifference.model_validate(
            {
                "scores": {name: _difference(figures[name][-1]) for name in SCALES},
                "missing": [sum(side.judgement.missing is not None for side in sides) for sides in own],
                "invalid": [sum(side.invalid for side in sides) for sides in own],
            }
        )
    notes = {
        "Characters left out, as only one run has them": len(slots[0] ^ slots[1]),
        _JUDGES: f"{a.judge} and {b.judge}" if a.judge != b.judge else None,
    }
    found = SotopiaComparison(
        first=_named(a, f"judged by {a.judge}"),
        second=_named(b, f"judged by {b.judge}"),
        scenarios=len({at[1] for at in common}),
        players=players,
        warnings=[f"{why}: {what}." for why, what in notes.items() if what],
    )
    doubts = [
        "the runs have different judges" if notes[_JUDGES] else None,
        *(
            f"most judgements of {player} in the {which} run are missing"
            for which, row in zip(("first", "second"), rows, strict=True)
            for player, sides in row.items()
            if 2 * sum(side.judgement.missing is not None for side in sides) > len(sides)
        ),
        _mostly_invalid(side for sides in rows[0].values() for side in sides),
    ]
    return _Compared(found, figures, "scenarios", next(filter(None, doubts), None))
