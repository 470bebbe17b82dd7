"""Trains the proposer that a plan names, and keeps the result as a run."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from secondguess.core.errors import InputError, Unfinished, missing_extra
from secondguess.graphs.mindzero.trained import Ablation, TrainingTask
from secondguess.store.sqlite import Store
from secondguess.training.plan import TrainingPlan
from secondguess.training.report import TrainingReport


def _trainer(plan: TrainingPlan) -> Callable[[TrainingPlan, Callable[[str], None]], TrainingReport]:
    """A trainer resumes from `plan.manifest()`, saves checkpoints in `plan.out`, and says its progress."""
    try:
        if plan.proposer == "compact":
            from secondguess.training.compact import Trainer

            return lambda plan, say: Trainer(plan).train(say)
        if plan.task == "ranking":
            from secondguess.training import ranking

            return lambda plan, say: ranking.Trainer(plan).train(say)
        from secondguess.training.language import train_language

        return train_language
    except ModuleNotFoundError as error:
        raise missing_extra("train", "Training a proposer") from error


def train_proposer(
    world: str,
    *,
    out: str | PathLike[str],
    proposer: str = "compact",
    ablation: Ablation | None = None,
    task: TrainingTask = "hypotheses",
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    log: Callable[[str], None] = lambda line: None,
) -> TrainingReport:
    """Train a proposer of hypotheses for `world` with no labels, or go on from the checkpoint in `out`.

    `proposer` is "compact" or "local:NAME". Training ends after `steps` updates or `minutes` of them, in all.
    `log` is given lines of progress.
    """
    plan = TrainingPlan(world, Path(out), proposer, ablation, steps, minutes, seed, task)
    plan.make_world()
    plan.manifest()
    trainer = _trainer(plan)
    with Store(plan.out) as store:
        command = store.begin()
        try:
            report = trainer(plan, log).replace(run=str(plan.out))
        except InputError:
            store.abandon(command)
            raise
        except KeyboardInterrupt:
            raise Unfinished(f"Interrupted. The latest checkpoint is in {plan.out}.") from None
        except OSError as error:
            raise Unfinished(f"Cannot write to {plan.out}: {error}. Is the disk full?") from error
        store.finish(command, report)
    return report
