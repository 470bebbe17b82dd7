"""What an audit says of a command that crashed, hung or went past the recorder."""

from secondguess.core.errors import shorten
from secondguess.core.grouping import grouped
from secondguess.evaluators.backtrace.trial import Grid


def only_under(grid: Grid, base: Grid) -> list[str]:
    """The tasks that fail in every repeat of a condition, and not in every repeat of its `base`."""
    return [
        task[0].task
        for task, without in zip(grid, base, strict=True)
        if all(trial.failure for trial in task) and not all(trial.failure for trial in without)
    ]


def first(tasks: Grid) -> str:
    trial = next(trial for trials in tasks for trial in trials if trial.failure)
    return f"On task {trial.task} under {trial.condition}, {trial.failure}."


def warnings(tasks: Grid) -> list[str]:
    """`tasks` has each task's trials under every condition."""
    trials, said = [trial for trials in tasks for trial in trials], []
    if failed := [trial for trial in trials if trial.failure]:
        where = "; ".join(
            f"{condition}: {shorten(', '.join(dict.fromkeys(trial.task for trial in own)), 100)}"
            for condition, own in grouped(failed, lambda trial: trial.condition).items()
        )
        said.append(
            f"{len(failed)} of {len(trials)} episodes failed, and gave no answer ({where}). {first(tasks)}"
            " The same command tries them again."
        )
    if unrecorded := sum(trial.unrecorded for trial in trials):
        said.append(
            f"In {unrecorded} of {len(trials)} episodes the program made no call through the recorder. If it calls"
            " a model, have it use OPENAI_BASE_URL or ANTHROPIC_BASE_URL. Other calls are not recorded, budgeted"
            " or answered by the audit's model, and the program cannot be asked which skills it used."
        )
    return said
