"""`audit_game`: what a skill does to a player's moves and to its score."""

from collections.abc import Sequence
from typing import Any

from secondguess.agents.catalogue import Alias, free_name
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment
from secondguess.core.skill import Skill
from secondguess.core.sync import blocking
from secondguess.environments.catalogue import checked
from secondguess.environments.game import require_scores, traits
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.backtrace.conditions import held_skill
from secondguess.evaluators.backtrace.control import Control
from secondguess.evaluators.backtrace.in_game.audit import GameAudit, Holder, HolderScorer, Replays
from secondguess.evaluators.backtrace.in_game.report import GameAuditReport
from secondguess.evaluators.backtrace.options import GameAuditOptions
from secondguess.evaluators.evaluator import taking
from secondguess.evaluators.plan import check_players, game_seed, refuse_judge
from secondguess.evaluators.sotopia.plans import JudgedAudit, JudgedScore, first_pairings
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runner.loop import seat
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
    judged = None
    if options.judge is not None and isinstance(environment, Sotopia):
        environments: Sequence[Environment[Any]] = first_pairings(environment, options.games)
        judged = JudgedScore(judge=Model.of(options.judge))
    else:
        refuse_judge(options.judge, checked(environment).name)
        require_scores(environment, "audit_game with judge=MODEL")
        environments = [environment] * options.games
    if not all(hasattr(agent, part) for part in ("name", "act", "skills", "swapping")):
        raise InputError(f"The audited player is an Agent or a Team, not a {type(agent).__name__}.")
    if opponents not in ([], ()):
        check_players(opponents)
    audited = held_skill(agent.skills, skill, agent.name)
    games = []
    for game, environment in enumerate(environments):
        others = _table(agent, opponents, traits(environment).seats)
        replays = Replays(
            game=game,
            seed=game_seed(seed, game),
            environment=environment,
            agent=agent,
            opponents=others,
            place=game % (len(others) + 1),
            skill=audited,
            repeats=options.repeats,
            every_turn=options.every_turn,
            scorer=judged or HolderScorer({"score": traits(environment).bounds}),
        )
        seat(environment, replays.setup.players, replays.seed)
        games.append(replays)
    control = Control.of(agent, seed) if options.control else Control()
    return JudgedAudit(games, control, judged) if judged else GameAudit(games, control)


def _table(agent: Holder, opponents: Sequence[Player], seats: int) -> list[Player]:
    """A lone opponent takes every other seat."""
    others = list(opponents)
    while len(opponents) == 1 and len(others) < seats - 1:
        others.append(Alias(free_name(others[0].name, {p.name for p in [agent, *others]}), others[0]))
    return others
