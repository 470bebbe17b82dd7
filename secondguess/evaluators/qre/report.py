"""The result of fitting λ to a game file."""

import os
from typing import Any, Literal

from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.evaluators.qre.estimate import fit_qre
from secondguess.evaluators.qre.game_file import read_game
from secondguess.evaluators.qre.likelihood import Fit
from secondguess.evaluators.qre.posterior import Prior


def lambda_text(estimate: Estimate) -> str:
    """λ and its interval to three figures, whatever its size, with ∞ where it is unbounded."""
    parts = (estimate.value, estimate.low, estimate.high)
    return "{} [{}, {}]".format(*("∞" if part is None else f"{part:.3g}" for part in parts))


def better_model(fit: Fit) -> Literal["logit", "propensities", "neither"]:
    """By BIC, in which a gap under 2 is no evidence."""
    if abs(fit.bic - fit.propensity_bic) < 2:
        return "neither"
    return "logit" if fit.bic < fit.propensity_bic else "propensities"


class QreResult(Result):
    kind: Literal["qre"] = "qre"
    fit: Fit
    counts: list[list[float]]

    def finding(self) -> str:
        fit = self.fit
        how = {"logit": "better than", "propensities": "worse than", "neither": "about as well as"}
        return (
            f"λ is {lambda_text(fit.likelihood)} per {fit.unit}, by the {fit.method} method, "
            f"from {fit.choices:,.10g} choices. "
            f"The logit model fits {how[better_model(fit)]} fixed propensities, by BIC."
        )

    def tables(self) -> list[Table]:
        fit = self.fit
        precision = Table(
            title=f"λ per {fit.unit}, by the {fit.method} method",
            columns=["estimate", "λ"],
            rows=[
                ["maximum likelihood", lambda_text(fit.likelihood)],
                ["posterior mean", lambda_text(fit.posterior)],
            ],
            caption=(
                "With the 95% likelihood interval, and the 95% highest-density interval under a Gamma prior of "
                f"shape {fit.prior[0]:g} and rate {fit.prior[1]:g}. Multiplying the payoffs by c divides λ by c."
            ),
        )
        models = Table(
            title="Against fixed propensities",
            columns=["model", "BIC"],
            rows=[["logit", fit.bic], ["fixed propensities", fit.propensity_bic]],
            caption=f"Lower is better. The logit model's log-likelihood is {fit.log_likelihood:.2f}.",
        )
        return [precision, models, self.records()]

    def records(self) -> Table:
        rows: list[list[Cell]] = []
        for player, (counts, probs) in enumerate(zip(self.counts, self.fit.profile, strict=True), 1):
            total = sum(counts)
            for action, (count, chance) in enumerate(zip(counts, probs, strict=True), 1):
                shown = int(count) if count.is_integer() else count
                rows.append([player, action, shown, count / total if total else None, chance])
        return Table(title="Choices", columns=["player", "action", "count", "observed", "fitted"], rows=rows)

    def summary(self) -> dict[str, Any]:
        fields = super().summary()
        fit = fields.pop("fit")
        del fit["density"], fit["warnings"]
        return {**fields, "lambda": self.fit.likelihood.value, **fit}


def qre_of_file(path: str | os.PathLike[str], method: str, prior: Prior) -> QreResult:
    game = read_game(path)
    fit = fit_qre(game.payoffs, game.counts, method=method, unit=game.unit, prior=prior)
    return QreResult(fit=fit, counts=[each.tolist() for each in game.counts], warnings=fit.warnings)
