"""From trials to a verdict for each condition, with one error rate for the whole audit."""

from collections.abc import Mapping, Sequence

from secondguess.core import statistics
from secondguess.core.sequential import ConfidenceSequences
from secondguess.counterfactual.verdicts import (
    MOSTLY_INVALID,
    Test,
    anytime_test,
    corrected,
    gain_test,
    verdict,
)
from secondguess.evaluators.backtrace import failures
from secondguess.evaluators.backtrace.metrics import Condition, labels, measure, noise_floor, task_means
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
    " is, with output= in App or by having a program print it alone, or judge its prose with a rubric"
)
FAILED = "it turns on tasks ({count}) where the program failed. Mend it, and run the same command again"
BREAKS = (
    "it helps where the program ends, but on some tasks ({count}, such as task {task}) the program always fails"
    " with it and not without it. Mend that, and run the same command again"
)
ONE_REPEAT = "with one repeat, a changed answer cannot be told from noise. Use --repeats 2"
ALL_NOISE = (
    "the answers almost never match even without the skill, so a change cannot show. Say what matters in"
    " an answer with a rubric (--rubric) or a function (--decision)"
)


def intervals_for(repeats: int, anytime: bool) -> statistics.Intervals:
    if anytime:
        return ConfidenceSequences(repeats)
    return statistics


def weighted(tests: Mapping[tuple[str, str], Test]) -> dict[tuple[str, str], Test]:
    """An audit's tests, by condition and metric, each at its level."""
    rest = sum(name != "correct" for name, _ in tests)
    return corrected(tests, lambda test: OWN_WEIGHT if test[0] == "correct" else REST_WEIGHT / rest)


def judge(
    grids: Mapping[str, Grid], unmatched: Sequence[str] = (), *, anytime: bool = False
) -> dict[str, Condition]:
    """Every condition's metrics and verdict. `grids` must hold `none`.

    `unmatched` are the tasks with a long answer key that no reply matched. Where we could not make out an
    app's answers, or a command failed, a verdict stands only if it also holds without those tasks, and they
    are at most half. With `anytime`, the tests and intervals are valid wherever the tasks were cut off.
    """
    conditions, base = _judge(grids, unmatched, anytime), grids["none"]
    for name in list(conditions)[1:]:
        pairs = [(*task, *without) for task, without in zip(grids[name], base, strict=True)]
        kept = [n for n, pair in enumerate(pairs) if not any(t.unread or t.failure for t in pair)]
        readable = {each: [grid[n] for n in kept] for each, grid in grids.items()}
        if len(kept) < len(base) and (
            2 * len(kept) < len(base)
            or _judge(readable, unmatched, anytime)[name].verdict != conditions[name].verdict
        ):
            failed = sum(any(t.failure for t in pair) for pair in pairs)
            why = FAILED.format(count=failed) if failed else UNREAD.format(count=len(base) - len(kept))
            conditions[name] = conditions[name].replace(verdict="inconclusive", why=why)
        elif conditions[name].verdict == "helps" and (broken := failures.only_under(grids[name], base)):
            why = BREAKS.format(count=len(broken), task=broken[0])
            conditions[name] = conditions[name].replace(verdict="inconclusive", why=why)
    return conditions


def _judge(grids: Mapping[str, Grid], unmatched: Sequence[str], anytime: bool) -> dict[str, Condition]:
    base = grids["none"]
    repeats = len(base[0])
    intervals = intervals_for(repeats, anytime)
    conditions = {"none": measure(base, base, intervals)}
    tests: dict[tuple[str, str], Test] = {}
    for name, grid in grids.items():
        if name == "none":
            continue
        measured = conditions[name] = measure(grid, base, intervals)
        if gains := task_means(grid, lambda trial: trial.gain):
            tests[name, "utility"] = (anytime_test if anytime else gain_test)(
                "a utility", measured.utility, gains
            )
        if repeats > 1 and anytime:
            changes = statistics.net_reliance(labels(grid), labels(base))
            tests[name, "net"] = anytime_test("a net reliance", measured.net_reliance, changes, above=True)
        elif repeats > 1:
            # More repeats that only agree, or more on a single task, are no ground for finding nothing.
            varied = len(grid) > 1 and any(len({t.label for t in task}) > 1 for task in (*grid, *base))
            smallest = 0.5 ** (len(grid) * (repeats - 1 if varied else 1))
            p = statistics.swap_test(labels(grid), labels(base))
            tests[name, "net"] = Test("a net reliance", measured.net_reliance, p, smallest)
    tests = weighted(tests)

    for name, measured in list(conditions.items())[1:]:
        gain, change = tests.get((name, "utility")), tests.get((name, "net"))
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
