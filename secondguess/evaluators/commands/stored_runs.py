"""`judge`, `compare` and `qre`, which read what was played before."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from secondguess.core.errors import InputError, RequirementNotMet
from secondguess.core.results import Result
from secondguess.evaluators.evaluator import Evaluator, Flag
from secondguess.models.model import Models

if TYPE_CHECKING:
    from secondguess.evaluators.comparison_report import Comparison
    from secondguess.evaluators.sotopia.plans import Rejudging
    from secondguess.runner.session import Session


@dataclass(frozen=True)
class Known:
    """A result that takes no call, and so is worked out while the input is checked."""

    result: Result

    def most_calls(self) -> int:
        return 0

    async def perform(self, session: Session) -> Result:
        return self.result


class JudgeEvaluator(Evaluator):
    """Score stored or imported SOTOPIA episodes, without playing them again."""

    model_option = "judge"

    source: Annotated[Path, Flag("RUN|FILE", positional=True)]
    """A run's folder, or SOTOPIA's episodes."""
    judge: Annotated[str | None, Flag("MODEL")] = None
    """The model that judges. [default: --model; with neither, show the stored scores]"""
    data: Annotated[Path | None, Flag("DIR")] = None
    """SOTOPIA's profiles, for the ids in FILE."""

    def plan(self, models: Models, seed: int) -> Rejudging:
        from secondguess.evaluators.sotopia.plans import plan_judging

        return plan_judging(self.source, models(self.judge) if self.judge else None, self.data, seed)

    def check_folder(self, folder: Path) -> None:
        from secondguess.evaluators.sotopia.plans import check_apart

        check_apart(self.source, folder)

    def words(self, plan: Rejudging, models: Models) -> list[str]:
        return [self.source.resolve().name, plan.judge.name if plan.judge else ""]


class _Analysis(Evaluator):
    calls_models = False

    def check_folder(self, folder: Path) -> None:
        from secondguess.store.sqlite import Store

        # This result would take the place of the episodes' own as the run's latest.
        with Store(folder) as store:
            if any(store.episodes()):
                raise InputError(f"{folder} holds a run's episodes. Choose another folder for --out.")


class CompareEvaluator(_Analysis):
    """Print the paired differences between two runs, and require that the second is no worse."""

    first: Annotated[Path, Flag("RUN", positional=True)]
    """The run to compare against."""
    second: Annotated[Path, Flag("RUN", positional=True)]
    """Differences are this run less the first."""
    require: Literal["better", "no-worse"] | None = None
    """Exit with 1 unless the second run is shown to be so."""
    margin: Annotated[float | None, Flag("M")] = None
    """The loss that no-worse allows, or the gain that better needs. [default: 0.05, or 0]"""
    metric: Annotated[str | None, Flag("NAME")] = None
    """The figure that --require reads, such as net_laundering. [default: the accuracy or score]"""

    def plan(self, models: Models, seed: int) -> Known:
        from secondguess.evaluators.comparison import compare

        return Known(
            compare(self.first, self.second, require=self.require, margin=self.margin, metric=self.metric)
        )

    def verify(self, result: Comparison) -> None:
        if result.gate and result.gate.outcome != "met":
            raise RequirementNotMet(result.gate.finding(), result)


def _prior(text: str) -> tuple[float, float]:
    try:
        shape, rate = map(float, text.split(","))
    except ValueError:
        raise InputError("--prior takes a shape and a rate, as in --prior 2,1.") from None
    return shape, rate


class QreEvaluator(_Analysis):
    """Estimate λ, how closely choices follow their expected payoffs."""

    source: Annotated[Path, Flag("FILE|RUN", positional=True)]
    """A game with its choice counts as JSON, or a stored run."""
    method: str | None = None
    """fixed-point or empirical. [default: fixed-point for a FILE, empirical for a RUN]"""
    prior: Annotated[tuple[float, float], Flag("SHAPE,RATE", read=_prior)] = (2.0, 1.0)
    """The Gamma prior of λ. [default: 2,1]"""

    def plan(self, models: Models, seed: int) -> Known:
        from secondguess.evaluators.qre.estimate import qre_of_file
        from secondguess.evaluators.qre.likelihood import check_prior
        from secondguess.evaluators.sophistication.stored import qre_of_run
        from secondguess.store.sqlite import locate

        check_prior(self.prior)
        if not locate(self.source)[0].is_dir():
            return Known(qre_of_file(self.source, self.method or "fixed-point", self.prior))
        if self.method not in (None, "empirical"):
            raise InputError("A run is fitted by the empirical method only. Leave out --method.")
        return Known(qre_of_run(self.source, self.prior))
