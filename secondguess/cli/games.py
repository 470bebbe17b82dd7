"""secondguess play, tournament and run"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from secondguess.cli.flags import Judge, ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform, say
from secondguess.core.errors import InputError
from secondguess.core.spec import parse
from secondguess.models.model import Model

Environment = Annotated[
    str, Argument(metavar="ENVIRONMENT", help="Such as guess-average:rounds=5. See `secondguess list`.")
]


@with_flags
def play(
    environment: Environment,
    players: Annotated[list[str], Argument(metavar="PLAYER...", help="One a seat, such as k-level:k=3.")],
    models: ModelFlags,
    flags: RunFlags,
    judge: Judge = None,
) -> None:
    """Play one game, with a live transcript."""
    from secondguess.agents.catalogue import Alias
    from secondguess.agents.human import Human
    from secondguess.core.protocols import seat_names
    from secondguess.evaluators.jobs import PlayJob

    plan = PlayJob(environment=environment, players=players, judge=judge).plan(models.read, flags.seed, say)
    # The transcript tells a person the history.
    seated = [
        Human(player.name, shows_history=False)
        if isinstance(player, Alias) and isinstance(player.player, Human)
        else player
        for player in plan.players
    ]
    if not flags.dry_run:
        seats = zip(seat_names(len(seated)), seated, strict=True)
        say(", ".join(f"{seat} is {player.name}" for seat, player in seats) + ".\n")
    perform(replace(plan, players=seated), models, flags, "play", parse(environment)[0], models.read().name)


@with_flags
def tournament(
    environment: Environment,
    players: Annotated[list[str], Argument(metavar="PLAYER...", help="The table's rows.")],
    models: ModelFlags,
    flags: RunFlags,
    opponent: Annotated[
        list[str] | None,
        Option(metavar="PLAYER", help="A column. May be repeated. [default: the players; direct in sotopia]"),
    ] = None,
    games: Annotated[int, Option(min=1, help="Seeds in each cell, or pairings in sotopia.")] = 10,
    judge: Judge = None,
) -> None:
    """Play each player against each kind of opponent."""
    from secondguess.evaluators.jobs import TournamentJob

    job = TournamentJob(
        environment=environment, players=players, opponents=opponent, games=games, judge=judge
    )
    perform(
        job.plan(models.read, flags.seed),
        models,
        flags,
        "tournament",
        parse(environment)[0],
        models.read().name,
    )


@with_flags
def run(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml")], models: ModelFlags, flags: RunFlags
) -> None:
    """Run an experiment file: a grid of models, players, environments and conditions."""
    from secondguess.experiments.experiment_file import read_experiment

    flags_used = False

    def read(name: str | None) -> Model:
        nonlocal flags_used
        flags_used = True
        return models.read(name)

    plan = read_experiment(experiment, read, flags.seed)
    if models != ModelFlags() and not flags_used:
        raise InputError(
            f"--model and its flags reach no model of {experiment}. Set these in its [models.NAME] tables."
        )
    perform(plan, models, flags, "run", experiment.stem)
