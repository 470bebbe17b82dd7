"""secondguess vary"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from secondguess.cli.audit import SkillPath
from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform
from secondguess.core.errors import InputError


@with_flags
def vary(
    skill: SkillPath,
    folder: Annotated[Path, Argument(metavar="DIR", help="Gets paraphrase.md and misleading.md.")],
    models: ModelFlags,
    flags: RunFlags,
) -> None:
    """Have a model draft a skill's paraphrase and misleading variant, for you to review."""
    from secondguess.core.skill import Skill
    from secondguess.evaluators.vary import Vary

    plan = Vary(Skill.load(skill), folder, models.read(), flags.seed)
    if refused := perform(plan, models, flags, "vary", plan.skill.name, plan.model.name).refused:
        causes = "; ".join(f"{name}.md, as {why}" for name, why in refused.items())
        raise InputError(
            f"Not written: {causes}. Try a higher --max-tokens, another --seed or another --model."
        )
