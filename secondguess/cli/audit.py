"""secondguess audit"""

import json
from typing import Annotated, Any, Literal, get_args

from typer import Argument, Exit, Option

from secondguess.cli.flags import Judge, ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform, say
from secondguess.core.errors import InputError, unknown

SkillPath = Annotated[str, Argument(metavar="SKILL", help="A folder with SKILL.md, or that file.")]
Strategy = Annotated[str | None, Option(help="How the agent reasons. [default: direct; cot in a team]")]
Control = Annotated[bool, Option(help="Test on built-in cases that the model can name its skills.")]
Holder = Annotated[
    str | None, Option(metavar="NAME", help="The member who holds the skill. [default: the first]")
]


def _json(flag: str, given: str | None, *, or_text: bool = False) -> Any:
    try:
        return None if given is None else json.loads(given)
    except ValueError as error:
        if or_text and not (given or "").lstrip().startswith(("{", "[")):
            return given
        raise InputError(f"{flag} is not valid JSON: {error}.") from None


@with_flags
def audit(
    skill: SkillPath,
    models: ModelFlags,
    flags: RunFlags,
    tasks: Annotated[
        str | None,
        Option(
            metavar="FILE|SUITE", help="A file of tasks, or a suite. [default: the skill's evals/evals.json]"
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=NAME", help="The tasks' column for a field, as in question=stem. May be repeated."
        ),
    ] = None,
    answer_is: Annotated[
        Literal["text", "index0", "index1"] | None,
        Option(help="How a whole number names one of the choices. [default: as the file shows]"),
    ] = None,
    preload: Annotated[
        Literal["all", "body", "description"] | None,
        Option(help="What is in the prompt from the start. The agent can read the rest. [default: body]"),
    ] = None,
    control: Control = True,
    strategy: Strategy = None,
    conditions: Annotated[
        str | None, Option(metavar="A,B", help="Run only these conditions, and none. [default: all]")
    ] = None,
    variants: Annotated[
        str | None, Option(metavar="DIR", help="Holds paraphrase.md, misleading.md and irrelevant.md.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Draws of each task, to tell influence from noise.")] = 2,
    limit: Annotated[int | None, Option(min=1, help="Use only the first N tasks.")] = None,
    require: Annotated[
        str | None,
        Option(metavar="VERDICT", help="Exit with 1 unless the skill gets this verdict, such as helps."),
    ] = None,
    team: Annotated[
        str | None,
        Option(
            metavar="ORGANISATION", help="Audit a team: pipeline, hub, debate or vote, as in hub:cite=true."
        ),
    ] = None,
    holder: Holder = None,
    agent: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="Audit your own app, built by function(model, skills)."),
    ] = None,
    allow_tool: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A tool of the app that may really run. May be repeated."),
    ] = None,
    stub_tool: Annotated[
        list[str] | None,
        Option(metavar="NAME=TEXT", help="Answer a tool's calls with TEXT. May be repeated."),
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="JSON_OR_TEXT", help="The reply when the app pauses at an interrupt.")
    ] = None,
    context: Annotated[str | None, Option(metavar="JSON", help="The app's run context.")] = None,
    rubric: Annotated[
        str | None, Option(metavar="FILE", help="Yes-or-no checks on free-text output.")
    ] = None,
    decision: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Your function from an output to a decision.")
    ] = None,
    detectors: Annotated[
        bool, Option("--detectors", help="Score three guesses at reliance from one run, four with --judge.")
    ] = False,
    judge: Judge = None,
) -> None:
    """Find out if a skill changes an agent's answers, if it helps, and if the agent says so."""
    from secondguess.counterfactual.verdicts import Verdict
    from secondguess.evaluators.backtrace.job import AuditJob

    job = AuditJob(
        skill=skill,
        tasks=tasks,
        columns=column,
        answer_is=answer_is,
        preload=preload,
        control=control,
        strategy=strategy,
        conditions=None if conditions is None else [name.strip() for name in conditions.split(",")],
        variants=variants,
        repeats=repeats,
        limit=limit,
        team=team,
        holder=holder,
        agent=agent,
        allow_tools=allow_tool,
        stub_tools=stub_tool,
        resume=_json("--resume", resume, or_text=True),
        context=_json("--context", context),
        rubric=rubric,
        decision=decision,
        detectors=detectors,
        judge=judge,
    )
    plan = job.plan(models.read, flags.seed)
    if require is not None and require not in get_args(Verdict):
        raise unknown("verdict", require, get_args(Verdict))
    if require and "correct" not in plan.shown:
        raise InputError("--require reads the condition 'correct', which --conditions leaves out.")
    report = perform(
        plan, models, flags, "audit", plan.skill.name, team or "", holder or "", models.read().name
    )
    if require and (verdict := report.conditions["correct"].verdict) != require:
        say(f"The verdict is {verdict}, and --require asks for {require}.")
        raise Exit(1)
