"""secondguess list"""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from typer import Option

from secondguess.core import registry, spec
from secondguess.core.results import Cell, Table
from secondguess.core.values import as_json
from secondguess.evaluators.evaluator import find_evaluator

SYNTAX = """Write name or name:key=value,key=value, with a nested value in parentheses: refine:base=(k-level:k=3).
… marks an option left unset. module:attribute names your own environment, strategy, player or team.
Any player takes name=, and a strategy also model= and skill=. A suite's name also stands for its skill."""

_PROPOSERS = {
    "auto": "The world's planner where there is one, and else the model.",
    "exact": "Every hypothesis that the world's planner knows.",
    "model": "The agent's model writes the hypotheses.",
    "DIR": "The folder that `mindzero train` wrote.",
}


def listing(json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False) -> None:
    """List the environments, suites, players and all else that a command names, with their options."""
    from secondguess.reports.terminal import console, print_table

    found = _everything()
    if json:
        print(as_json(found))
        return
    out = console()
    for kind, entries in filter(lambda each: each[1], found.items()):
        rows: list[list[Cell]] = [
            [name, entry["about"], ", ".join(f"{key}={_typed(v)}" for key, v in entry["options"].items())]
            for name, entry in entries.items()
        ]
        columns = ["name", "about", "options"][: 3 if any(row[2] for row in rows) else 2]
        print_table(Table(title=kind.capitalize(), columns=columns, rows=rows), out)
    out.print(f"\n{SYNTAX}")


def _typed(value: object) -> str:
    return "…" if value is None else value if isinstance(value, str) else as_json(value)


def _everything() -> dict[str, dict[str, Any]]:
    from secondguess.agents.catalogue import TeamOptions
    from secondguess.environments.catalogue import worlds
    from secondguess.evaluators.backtrace.conditions import CONDITIONS
    from secondguess.evaluators.commands.mindzero import MMTOM
    from secondguess.graphs.organisations import ROLES

    strategies = dict(registry.loaded("strategies"))
    names = {target: name for name, target in strategies.items()}

    def shown(default: object) -> object:
        if default is None or default is dataclasses.MISSING:
            return None
        return default if isinstance(default, str | int | float) else names.get(type(default), str(default))

    def entry(about: str, options: Mapping[str, object]) -> dict[str, Any]:
        return {"about": about, "options": {key: shown(v) for key, v in options.items() if key != "name"}}

    def entries(targets: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        return {
            name: entry((inspect.getdoc(target) or "").partition("\n")[0], spec.options_of(target))
            for name, target in targets
        }

    mmtom = entry("The questions of your MMToM-QA file, for `mindzero qa` alone.", {"data": None})
    return {
        "evaluators": entries(registry.loaded("evaluators", find_evaluator)),
        "environments": entries(registry.loaded("environments")),
        "suites": entries(registry.loaded("suites")),
        "strategies": entries(strategies.items()),
        "players": entries(each for each in registry.loaded("players") if each[0] not in strategies),
        "scorers": entries(registry.loaded("scorers")),
        "teams": {
            name: entry(", ".join(roles), spec.options_of(TeamOptions)) for name, roles in ROLES.items()
        },
        "conditions": {name: entry(about, {}) for name, about in CONDITIONS.items()},
        "worlds": entries(worlds().items()) | {MMTOM: mmtom},
        "proposers": {name: entry(about, {}) for name, about in _PROPOSERS.items()},
    }
