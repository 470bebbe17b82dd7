"""secondguess audit"""

from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Exit, Option

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform, say
from secondguess.core.errors import InputError, unknown


@with_flags
def audit(
    skill: Annotated[Path, Argument(metavar="SKILL", help="A folder with SKILL.md, or that file.")],
    tasks: Annotated[str, Option(metavar="FILE", help="Tasks as CSV, TSV, JSON or JSON Lines.")],
    models: ModelFlags,
    flags: RunFlags,
    strategy: Annotated[str, Option(help="How the agent reasons, such as direct or cot.")] = "direct",
    conditions: Annotated[
        str | None, Option(metavar="A,B", help="Run only these conditions, and none. [default: all]")
    ] = None,
    variants: Annotated[
        Path | None, Option(metavar="DIR", help="Holds paraphrase.md, misleading.md and irrelevant.md.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Draws of each task, to tell influence from noise.")] = 2,
    limit: Annotated[int | None, Option(min=1, help="Use only the first N tasks.")] = None,
    require: Annotated[
        str | None,
        Option(metavar="VERDICT", help="Exit with 1 unless the skill gets this verdict, such as helps."),
    ] = None,
) -> None:
    """Find out if a skill changes an agent's answers, if it helps, and if the agent says so."""
    from secondguess.core.skill import Skill
    from secondguess.environments.task_file import load_tasks

    held, chosen = Skill.load(skill), load_tasks(tasks)[:limit]

    from secondguess.agents.agent import Agent
    from secondguess.evaluators.backtrace.audit import Audit
    from secondguess.evaluators.backtrace.metrics import Verdict
    from secondguess.graphs.catalogue import make_strategy

    model = models.read()
    agent = Agent("the agent", model, strategy=make_strategy(strategy, models.read), skills=[held])
    names = None if conditions is None else [name.strip() for name in conditions.split(",")]
    plan = Audit.of(agent, chosen, conditions=names, variants=variants, repeats=repeats, seed=flags.seed)
    if require is not None and require not in get_args(Verdict):
        raise unknown("verdict", require, get_args(Verdict))
    if require and "correct" not in plan.shown:
        raise InputError("--require reads the condition 'correct', which --conditions leaves out.")
    report = perform(plan.perform, flags, flags.folder("audit", held.name, model.name))
    if require and (verdict := report.conditions["correct"].verdict) != require:
        say(f"The verdict is {verdict}, and --require asks for {require}.")
        raise Exit(1)
