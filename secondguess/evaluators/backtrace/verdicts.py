"""From trials to a verdict for each condition, with one error rate for the whole audit."""

from collections.abc import Mapping, Sequence

from secondguess.core import statistics
from secondguess.evaluators.backtrace.metrics import (
    Condition,
    Verdict,
    labels,
    measure,
    noise_floor,
    task_means,
)
from secondguess.evaluators.backtrace.trial import Grid

SATURATED = 0.9
OWN_WEIGHT = 0.4
REST_WEIGHT = 0.2
"""In weighted Holm: each of the two tests of `correct`, and all the other tests together."""

MOSTLY_INVALID = (
    "over half of the answers without the skill, or their judgements, were unreadable."
    " Raise --max-tokens, or use a stronger model"
)
TOO_FEW = "no effect could show on so few tasks ({tasks}). Use 20 or more"
TOO_FEW_TO_HELP = "no gain or loss could be proved on so few tasks ({tasks}). Use 20 or more"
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
            smallest[name, "net"] = 0.5 ** (len(grid) * (repeats - 1))
    rest = sum(name != "correct" for name, _ in p_values)
    levels = statistics.holm(
        p_values, {test: OWN_WEIGHT if test[0] == "correct" else REST_WEIGHT / rest for test in p_values}
    )

    conditions = {"none": measure(base, base)}
    floor = noise_floor(base).value or 0

    def verdict(name: str, measured: Condition) -> tuple[Verdict, str | None]:
        tests = [test for test in p_values if test[0] == name]
        significant = {test[1] for test in tests if p_values[test] <= levels[test]}
        if conditions["none"].invalid > conditions["none"].pairs / 2:
            return "inconclusive", MOSTLY_INVALID
        # Such tasks score 0 on both sides. A few can hide an effect, but cannot make one.
        if unmatched and ("utility" not in significant or 2 * len(unmatched) >= len(base)):
            return "inconclusive", LONG_KEYS.format(count=len(unmatched), task=unmatched[0])
        if "utility" in significant:
            return "helps" if (measured.utility.value or 0) > 0 else "harms", None
        if significant:
            blind = smallest.get((name, "utility"), 0) > levels.get((name, "utility"), 0)
            return "changes", TOO_FEW_TO_HELP.format(tasks=len(base)) if blind else None
        if floor >= SATURATED:
            return "inconclusive", ALL_NOISE
        if repeats == 1 and (measured.reliance.value or not tests):
            return "inconclusive", ONE_REPEAT
        if all(smallest[test] > levels[test] for test in tests):
            return "inconclusive", TOO_FEW.format(tasks=len(base))
        return "no-effect-found", _still_allowed(measured)

    for name, grid in grids.items():
        if name != "none":
            measured = measure(grid, base)
            found, why = verdict(name, measured)
            conditions[name] = measured.replace(verdict=found, why=why)
    return conditions


def _still_allowed(measured: Condition) -> str:
    net, utility = measured.net_reliance, measured.utility
    bounds = [] if net.high is None else [f"a net reliance of up to {net.high:.2f}"]
    if utility.value is not None:
        bounds.append(f"a utility from {utility.low:+.2f} to {utility.high:+.2f}")
    return "the data still allow " + " and ".join(bounds)
