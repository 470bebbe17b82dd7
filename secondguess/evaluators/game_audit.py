"""`audit_game`: what a skill does to a player's moves and to its score."""

from collections.abc import Sequence
from typing import Any

from secondguess.core.protocols import Environment
from secondguess.core.skill import Skill
from secondguess.core.sync import blocking
from secondguess.environments.catalogue import checked
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.backtrace.in_game.audit import GameAudit, plan_game_audit
from secondguess.evaluators.backtrace.in_game.replays import Holder
from secondguess.evaluators.backtrace.in_game.report import GameAuditReport
from secondguess.evaluators.backtrace.options import GameAuditOptions
from secondguess.evaluators.evaluator import taking
from secondguess.evaluators.plan import refuse_judge
from secondguess.evaluators.sotopia.audit import JudgedAudit, JudgedScore
from secondguess.evaluators.sotopia.plans import first_pairings
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run


async def aaudit_game(
    agent: Holder,
    environment: Environment[Any],
    opponents: Sequence[Player],
    *,
    skill: Skill | str | None = None,
    seed: int = 0,
    run: Run | None = None,
    **options: Any,
) -> GameAuditReport:
    """Find out whether a skill changes a player's moves, whether it raises the score, and whether it says so.

    `opponents` has a player for each other seat, or one for all of them. The agent's seat rotates. Each game
    is played again without the skill from the agent's first turn, or with `every_turn` from each of them.
    `control` also asks a few built-in cases, to find out whether the model can account for itself.
    `Sotopia` has no score of its own, and needs a `judge`.
    Raises `Unfinished`, with a report on the games that finished with all their replays, when stopped.
    """
    plan = plan_in_game(
        agent, environment, opponents, skill, GameAuditOptions._of(options, "audit_game"), seed
    )
    return await execute(run, plan.perform)


taking(GameAuditOptions, aaudit_game)
audit_game = blocking(aaudit_game)


def plan_in_game(
    agent: Holder,
    environment: Environment[Any],
    opponents: Sequence[Player],
    skill: Skill | str | None,
    options: GameAuditOptions,
    seed: int,
) -> GameAudit:
    """Scored by the game's rules, or in SOTOPIA by the judge."""
    if options.judge is None or not isinstance(environment, Sotopia):
        refuse_judge(options.judge, checked(environment).name)
        return plan_game_audit(agent, [environment] * options.games, opponents, skill, options, seed)
    pairings = [environment.only(pairing) for pairing in first_pairings(environment, options.games)]
    judged = JudgedScore(judge=Model.of(options.judge))
    plan = plan_game_audit(agent, pairings, opponents, skill, options, seed, judged)
    return JudgedAudit(plan.games, plan.control, judged)
