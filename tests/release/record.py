"""Wrote the snapshot in `aaad1d7/`. It reads private modules of that release, and runs only in its checkout:

    git worktree add ../release aaad1d7
    git archive cbfe9af tests | tar -x -C ../release
    cd ../release && python -m tests.release.record

Never record the snapshot from later code.
"""

import ast
import json
import re
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import typer

from tests.release.interface import HERE, describe, key_paths, members, objects, returned, usage
from tests.stored.record import COMMANDS, RUNS, command, perform, serve

ROOT = HERE.absolute().parents[1]
READERS = [
    "compare audit audit-app",
    "compare tournament tournament-again",
    "show audit --episode condition=correct",
    "show play --episode 0",
    "list",
]


def names():
    found = set()
    for stub in (ROOT / "secondguess").glob("**/__init__.pyi"):
        package = ".".join(stub.parent.relative_to(ROOT).parts)
        found |= {(package, line.names[0].asname) for line in ast.parse(stub.read_text()).body}
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.*")]:
        for module, listed in re.findall(r"from (secondguess[\w.]*) import (\w[\w, ]*)", page.read_text()):
            found |= {(module, name.strip()) for name in listed.split(",")}
    return {
        f"{module}:{name}": describe(getattr(import_module(module), name)) for module, name in sorted(found)
    }


def results():
    first = {}
    for path, value in objects(returned(RUNS)):
        first.setdefault(type(value), path)
    return {
        kind.__name__ + f" in {path[0]}": {"path": path, "members": members(kind)}
        for kind, path in first.items()
    }


def commands(group, words=()):
    for name, each in group.commands.items():
        if hasattr(each, "commands"):
            yield from commands(each, (*words, name))
            continue
        options = [option for option in each.params if option.param_type_name == "option"]
        flags = {flag: "switch" if option.is_flag else "value" for option in options for flag in option.opts}
        yield " ".join([*words, name]), usage(command(*words, name, "--help")) | {"flags": flags}


def experiment_keys():
    from secondguess.experiments.experiment_file import JOBS, ModelTable

    jobs = {kind: getattr(import_module(job.split(":")[0]), job.split(":")[1]) for kind, job in JOBS.items()}
    tables = {kind: ["name", "model", "seed", *job.model_fields] for kind, job in jobs.items()}
    return tables | {"models": list(ModelTable.model_fields)}


def keys(printed):
    return sorted({path for path, _ in key_paths(printed)})


def snapshot(patch):
    from secondguess.cli import app

    found = {"names": names(), "results": results(), "experiment-keys": experiment_keys()}
    found["commands"] = dict(commands(typer.main.get_command(app)))
    shutil.copytree("tournament", "tournament-again")
    episode = next(iter(json.loads(Path("play/expected.json").read_text())["episodes"]))
    readers = [line.replace("--episode 0", f"--episode {episode}") for line in READERS]
    readers += [f"{COMMANDS[run]} --dry-run" for run in ("audit", "experiment")]
    found["readers"] = {line: keys(json.loads(command(*line.split(), "--json"))) for line in readers}
    found["fresh-runs"], found["folders"] = {}, {}
    for run in RUNS:
        serve(patch, run)
        result = perform(run)
        found["fresh-runs"][run], found["folders"][run] = keys(result), result["run"]
        shutil.rmtree(result["run"])
    return found


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch), pytest.MonkeyPatch.context() as patch:
        for folder in ("inputs", "format-1"):
            shutil.copytree(ROOT / "tests/stored" / folder, scratch, dirs_exist_ok=True)
        for name, entries in snapshot(patch).items():
            lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
            (ROOT / "tests/release/aaad1d7" / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
