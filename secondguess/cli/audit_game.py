"""secondguess audit-game"""

from typing import Annotated

from typer import Option

from secondguess.cli.audit import Control, Holder, SkillPath, Strategy
from secondguess.cli.flags import Judge, ModelFlags, RunFlags, with_flags
from secondguess.cli.games import Environment
from secondguess.cli.output import perform


@with_flags
def audit_game(
    skill: SkillPath,
    environment: Environment,
    opponent: Annotated[
        list[str], Option(metavar="PLAYER", help="One for all the other seats, or repeated with one a seat.")
    ],
    models: ModelFlags,
    flags: RunFlags,
    strategy: Strategy = None,
    games: Annotated[int, Option(min=1, help="Games with the skill. Each is played again without.")] = 10,
    repeats: Annotated[int, Option(min=2, help="Draws of each move, to tell influence from noise.")] = 2,
    every_turn: Annotated[
        bool, Option("--every-turn", help="Play on from each turn. Calls grow with the square of the turns.")
    ] = False,
    team: Annotated[
        str | None, Option(metavar="ORGANISATION", help="Audit a team: pipeline, hub, debate or vote.")
    ] = None,
    holder: Holder = None,
    judge: Judge = None,
    control: Control = True,
) -> None:
    """Find out if a skill changes an agent's moves in a game, and if it raises the score."""
    from secondguess.evaluators.audit_game_job import GameAuditJob

    plan = GameAuditJob(
        skill=skill,
        environment=environment,
        opponents=opponent,
        strategy=strategy,
        team=team,
        holder=holder,
        games=games,
        repeats=repeats,
        every_turn=every_turn,
        judge=judge,
        control=control,
    ).plan(models.read, flags.seed)
    first = plan.games[0]
    perform(
        plan,
        models,
        flags,
        "audit-game",
        first.skill.name,
        first.environment.name,
        team or "",
        models.read().name,
    )
