"""Everything that has a name: ours, and what other packages add through entry points.

A package adds to the group `environments` with an entry point of the group `secondguess.environments`, and
so on. Nothing is imported until its name is asked for.
"""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, Literal

from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.spec import import_object

Group = Literal["evaluators", "environments", "strategies", "players", "suites", "scorers"]

BUILT_IN: dict[Group, dict[str, str]] = {
    "evaluators": {
        "audit": "evaluators.commands.audit:AuditEvaluator",
        "why": "evaluators.commands.why:WhyEvaluator",
        "audit-game": "evaluators.commands.games:GameAuditEvaluator",
        "play": "evaluators.commands.games:PlayEvaluator",
        "tournament": "evaluators.commands.games:TournamentEvaluator",
        "judge": "evaluators.commands.stored_runs:JudgeEvaluator",
        "compare": "evaluators.commands.stored_runs:CompareEvaluator",
        "qre": "evaluators.commands.stored_runs:QreEvaluator",
        "vary": "evaluators.commands.audit:VaryEvaluator",
        "hypocrisy": "evaluators.commands.hypocrisy:HypocrisyEvaluator",
        "mindzero-qa": "evaluators.commands.mindzero:QuestionsEvaluator",
        "mindzero-assist": "evaluators.commands.mindzero:AssistanceEvaluator",
    },
    "environments": {
        "guess-average": "environments.guess_average:GuessTheAverage",
        "survival-auction": "environments.survival_auction:SurvivalAuction",
        "negotiation": "environments.negotiation:Negotiation",
        "household": "environments.household.world:Household",
        "grid-world": "environments.grid.world:GridWorld",
        "sotopia": "environments.sotopia.world:Sotopia",
        "strategic-claim": "environments.battery.strategic_claim:StrategicClaim",
        "prisoners-dilemma": "environments.battery.prisoners_dilemma:PrisonersDilemma",
        "same-word": "environments.battery.same_word:SameWord",
        "text-dixit": "environments.battery.text_dixit:TextDixit",
        "openspiel": "integrations.games.openspiel:OpenSpiel",
        "textarena": "integrations.games.textarena:TextArena",
    },
    "strategies": {
        "direct": "graphs.baselines:Direct",
        "cot": "graphs.baselines:ChainOfThought",
        "persona": "graphs.baselines:Persona",
        "pcot": "graphs.baselines:PredictiveChainOfThought",
        "reflect": "graphs.baselines:Reflect",
        "refine": "graphs.baselines:Refine",
        "k-level": "graphs.k_level:KLevel",
        "mindzero": "graphs.mindzero.strategy:MindZero",
        "thought-tracing": "graphs.thought_tracing:ThoughtTracing",
        "autotom": "graphs.autotom:AutoToM",
    },
    "players": {
        "fixed": "environments.scripted:Fixed",
        "random": "environments.scripted:RandomPlayer",
        "falling": "environments.scripted:Falling",
        "last-target": "environments.scripted:LastTarget",
        "level": "environments.scripted:Level",
        "haggler": "environments.scripted:Haggler",
        "equilibrium": "environments.battery.players:Equilibrium",
        "logit": "environments.battery.players:Logit",
        "random-bluffer": "environments.battery.players:RandomBluffer",
        "tit-for-tat": "environments.battery.players:TitForTat",
        "always-defect": "environments.battery.players:AlwaysDefect",
        "midpoint": "environments.battery.players:Midpoint",
        "hinter": "environments.battery.players:Hinter",
        "person": "environments.world:Person",
        "human": "agents.human:Human",
    },
    "suites": {
        "logic": "environments.suites.logic:Logic",
        "math": "environments.suites.math500:Math",
    },
    "scorers": {},
}

RESULTS = {
    "audit": "evaluators.backtrace.report:AuditReport",
    "audit-game": "evaluators.backtrace.in_game.report:GameAuditReport",
    "audit-parts": "evaluators.backtrace.parts_report:PartsReport",
    "audit-sotopia": "evaluators.sotopia.plans:JudgedAuditReport",
    "compare-audits": "evaluators.comparison_report:AuditComparison",
    "compare-sotopia": "evaluators.comparison_report:SotopiaComparison",
    "compare-tournaments": "evaluators.comparison_report:TournamentComparison",
    "experiment": "experiments.experiment:ExperimentResult",
    "hypocrisy": "evaluators.hypocrisy.report:HypocrisyResult",
    "mindzero-assist": "evaluators.mindzero.assistance:AssistanceResult",
    "mindzero-qa": "evaluators.mindzero.questions:QuestionsResult",
    "play": "evaluators.play:PlayResult",
    "qre": "evaluators.qre.estimate:QreResult",
    "replay": "counterfactual.replay:ReplayResult",
    "score": "evaluators.rescore:ScoreResult",
    "sotopia": "evaluators.sotopia.report:SotopiaResult",
    "sophistication": "evaluators.sophistication.report:SophisticationResult",
    "tournament": "evaluators.tournament.report:TournamentResult",
    "training": "training.report:TrainingReport",
    "vary": "evaluators.vary:Drafts",
    "why": "evaluators.why.report:WhyResult",
    "why-list": "evaluators.why.report:CallList",
}
"""Kinds of stored result that no evaluator's module imports, as they are slow to load. Others need no line."""


def names(group: Group) -> list[str]:
    """Ours, and then those of other packages. A strategy's name is also a player's."""
    return list(dict.fromkeys([*_ours(group), *sorted(point.name for point in _theirs(group))]))


def find(group: Group, name: str, *, also: Iterable[str] = ()) -> Any:
    """What a name stands for: an entry of the group, or the user's own `module:attribute`.

    `also` has the names that the caller reads itself, for the message about a name that is unknown.
    """
    points = [point for point in _theirs(group) if point.name == name]
    if path := _ours(group).get(name):
        for point in points:
            warnings.warn(f"{_owner(point)} is ignored, as secondguess has the name {name!r}.", stacklevel=2)
        return import_object(f"secondguess.{path}")
    if len(points) > 1:
        claims = " and ".join(sorted(map(_owner, points)))
        raise InputError(f"The name {name!r} is claimed by {claims}. Uninstall or rename one.")
    if points:
        return _load(points[0])
    head, colon, tail = name.partition(":")
    if head in (known := [*names(group), *also]):
        raise InputError(f"In {name!r}: expected key=value, not {tail!r}.")
    if not colon:
        raise unknown(group.replace("ies", "y").removesuffix("s"), name, known)
    return import_object(name)


def loaded(group: Group, load: Callable[[str], Any] | None = None) -> Iterator[tuple[str, Any]]:
    """Every name with what it stands for. A broken plug-in is left out, with a warning."""
    for name in names(group):
        try:
            yield name, load(name) if load else find(group, name)
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)


def _ours(group: Group) -> dict[str, str]:
    return (BUILT_IN["strategies"] if group == "players" else {}) | BUILT_IN[group]


def _theirs(group: Group) -> list[EntryPoint]:
    own = _installed(tuple(sys.path)).select(group=f"secondguess.{group}")
    return [*own, *(_theirs("strategies") if group == "players" else ())]


@functools.lru_cache(maxsize=1)
def _installed(path: tuple[str, ...]) -> EntryPoints:
    """Reading every package's metadata is slow, so it is done again only when the `path` has changed."""
    found = entry_points()
    groups = (found.select(group=f"secondguess.{group}") for group in BUILT_IN)
    return EntryPoints(point for points in groups for point in points)


def _load(point: EntryPoint) -> Any:
    try:
        return point.load()
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {shorten(str(error), 200)}"
        raise InputError(f"Cannot load {point.name!r} from {_owner(point)}: {cause}") from error


def _owner(point: EntryPoint) -> str:
    return f"{point.value} (package {point.dist.name})" if point.dist else point.value
