"""secondguess list"""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from secondguess.core import spec
from secondguess.core.results import Table
from secondguess.core.values import as_json

SYNTAX = (
    "Write name or name:key=value,key=value, with a nested value in parentheses: refine:base=(k-level:k=3).\n"
    "module:attribute names your own environment or player. Any player takes name=, and a strategy also model= and skill=."
)


def listing(json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False) -> None:
    """List the environments, suites, strategies and other players, with their options."""
    from secondguess.agents.catalogue import PLAYERS, TeamOptions
    from secondguess.environments.catalogue import ENVIRONMENTS
    from secondguess.environments.suites.catalogue import SUITES
    from secondguess.graphs.catalogue import STRATEGIES
    from secondguess.graphs.organisations import ROLES
    from secondguess.reports.terminal import console, print_table

    catalogues = {
        "environments": ENVIRONMENTS,
        "suites": SUITES,
        "strategies": STRATEGIES,
        "players": {name: path for name, path in PLAYERS.items() if name not in STRATEGIES},
    }
    found = {kind: _entries(catalogue, STRATEGIES) for kind, catalogue in catalogues.items()}
    found["teams"] = {
        name: {
            "about": ", ".join(roles),
            "options": {"strategy": TeamOptions.strategy, "cite": False, "holder": "…"},
        }
        for name, roles in ROLES.items()
    }
    if json:
        print(as_json(found))
        return
    out = console()
    for kind, entries in found.items():
        rows = [
            [name, entry["about"], ", ".join(f"{key}={value}" for key, value in entry["options"].items())]
            for name, entry in entries.items()
        ]
        print_table(Table(title=kind.capitalize(), columns=["name", "about", "options"], rows=rows), out)
    out.print(f"\n{SYNTAX}")


def _entries(catalogue: Mapping[str, str], strategies: Mapping[str, str]) -> dict[str, Any]:
    names = {spec.import_object(path): name for name, path in strategies.items()}

    def shown(default: object) -> object:
        if default is None or default is dataclasses.MISSING:
            return "…"
        return default if isinstance(default, str | int | float) else names.get(type(default), str(default))

    entries = {}
    for name, path in catalogue.items():
        target = spec.import_object(path)
        options = {key: shown(value) for key, value in spec.options_of(target).items() if key != "name"}
        entries[name] = {"about": (inspect.getdoc(target) or "").partition("\n")[0], "options": options}
    return entries
