"""Trains the proposer that a plan names, and keeps the result as a run."""

from collections.abc import Callable

from secondguess.core.errors import Unfinished, missing_extra
from secondguess.traces.store import Store
from secondguess.training.plan import TrainingPlan
from secondguess.training.report import TrainingReport


def _trainer(plan: TrainingPlan) -> Callable[[TrainingPlan, Callable[[str], None]], TrainingReport]:
    """A trainer resumes from `plan.manifest()`, saves checkpoints in `plan.out`, and says its progress."""
    try:
        if plan.proposer == "compact":
            from secondguess.training.compact import train_compact

            return train_compact
        from secondguess.training.language import train_language

        return train_language
    except ModuleNotFoundError as error:
        raise missing_extra("train", "Training a proposer") from error
