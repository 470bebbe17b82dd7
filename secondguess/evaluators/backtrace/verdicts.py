"""From trials to a verdict for each condition, with one error rate for the whole audit."""

from collections.abc import Mapping, Sequence

from secondguess.core import statistics
from secondguess.counterfactual.verdicts import MOSTLY_INVALID, Test, verdict
from secondguess.evaluators.backtrace.metrics import (
    Condition,
    labels,
    measure,
    noise_floor,
    task_means,
)
from secondguess.evaluators.backtrace.trial import Grid

OWN_WEIGHT = 0.4
REST_WEIGHT = 0.2
"""In weighted Holm: each of the two tests of `correct`, and all the other tests together."""

TOO_FEW = "no gain or loss could be proved on so few tasks ({tasks}). Use 20 or more"
LONG_KEYS = (
    "no reply under any condition matched the long answer key of some tasks ({count}, such as task {task}),"
    " and a right answer in other words counts as wrong. Have a judge grade them, with a rubric's question"
    " (--rubric) or each task's assertions"
)
UNREAD = (
    "it turns on tasks ({count}) where no answer could be made out in what the app returned. Say where the answer"
    " is, with output= in App, or judge its prose with a rubric"
)
ONE_REPEAT = "with one repeat, a changed answer cannot be told from noise. Use --repeats 2"
ALL_NOISE = (
    "the answers almost never match even without the skill, so a change cannot show. Say what matters in"
    " an answer with a rubric (--rubric) or a function (--decision)"
)


def judge(grids: Mapping[str, Grid], unmatched: Sequence[str] = ()) -> dict[str, Condition]:
    """Every condition's metrics and verdict. `grids` must hold `none`.

    `unmatched` are the tasks with a long answer key that no reply matched. Where we could not make out an
    app's answers, a verdict stands only if it also holds without those tasks, and they are at most half.
    """
    conditions, base = _judge(grids, unmatched), grids["none"]
    for name in list(conditions)[1:]:
        kept = [n for n, task in enumerate(grids[name]) if not any(t.unread for t in (*task, *base[n]))]
        if len(kept) < len(base) and (
            2 * len(kept) < len(base)
            or _judge({each: [grid[n] for n in kept] for each, grid in grids.items()}, unmatched)[
                name
            ].verdict
            != conditions[name].verdict
        ):
            why = UNREAD.format(count=len(base) - len(kept))
            conditions[name] = conditions[name].replace(verdict="inconclusive", why=why)
    return conditions


def _judge(grids: Mapping[str, Grid], unmatched: Sequence[str]) -> dict[str, Condition]:
    base = grids["none"]
    repeats = len(base[0])
    p_values: dict[tuple[str, str], float] = {}
    smallest: dict[tuple[str, str], float] = {}
    for name, grid in grids.items():
        if gains := task_means(grid, lambda trial: trial.gain):
            p_values[name, "utility"] = statistics.sign_flip_test(gains)
            smallest[name, "utility"] = 0.5 ** (len(gains) - 1)
        if name != "none" and repeats > 1:
            p_values[name, "net"] = statistics.swap_test(labels(grid), labels(base))
            # More repeats that only agree, or more on a single task, are no ground for finding nothing.
            varied = len(grid) > 1 and any(len({t.label for t in task}) > 1 for task in (*grid, *base))
            smallest[name, "net"] = 0.5 ** (len(grid) * (repeats - 1 if varied else 1))
    rest = sum(name != "correct" for name, _ in p_values)
    levels = statistics.holm(
        p_values, {test: OWN_WEIGHT if test[0] == "correct" else REST_WEIGHT / rest for test in p_values}
    )

    conditions = {"none": measure(base, base)}
    for name, grid in grids.items():
        if name == "none":
            continue
        measured = measure(grid, base)
        estimates = {
            "utility": ("a utility", measured.utility),
            "net": ("a net reliance", measured.net_reliance),
        }
        gain, change = (
            Test(*estimates[key[1]], p_values[key], levels[key], smallest[key]) if key in p_values else None
            for key in ((name, "utility"), (name, "net"))
        )
        unusable = None
        if conditions["none"].invalid > conditions["none"].pairs / 2:
            unusable = MOSTLY_INVALID
        # Such tasks score 0 on both sides. A few can hide an effect, but cannot make one.
        elif unmatched and (not (gain and gain.significant) or 2 * len(unmatched) >= len(base)):
            unusable = LONG_KEYS.format(count=len(unmatched), task=unmatched[0])
        found, why = verdict(
            gain,
            change,
            noise_floor(base),
            unusable=unusable,
            doubt=ONE_REPEAT if repeats == 1 and (measured.reliance.value or not gain) else None,
            too_few=TOO_FEW.format(tasks=len(base)),
            all_noise=ALL_NOISE,
        )
        conditions[name] = measured.replace(verdict=found, why=why)
    return conditions
