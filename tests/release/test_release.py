"""A program written against release aaad1d7 keeps working. Mend the code, and leave the snapshot as it is."""

import json
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from tests.release.interface import (
    HERE,
    describe,
    follow,
    losses,
    lost_keys,
    members,
    recorded,
    returned,
    usage,
)
from tests.stored.record import RUNS, decisions, perform, serve


@pytest.fixture
def stored(cli, tmp_path):
    for folder in ("inputs", "format-1"):
        shutil.copytree(HERE.parent / "stored" / folder, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", NAMES := recorded("names"))
def test_a_name_is_imported_and_called_as_it_was(name):
    module, attribute = name.split(":")
    assert list(losses(NAMES[name], describe(getattr(import_module(module), attribute)))) == []


def test_results_and_their_parts_keep_their_fields_and_methods(stored):
    found, lost = returned(RUNS), []
    for name, old in recorded("results").items():
        new = {"members": members(type(follow(found, old["path"])))}
        lost += [f"{name}: {loss}" for loss in losses(old, new)]
    assert lost == []


@pytest.mark.parametrize("name", COMMANDS := recorded("commands"))
def test_a_command_takes_its_arguments_and_flags(cli, name):
    old = COMMANDS[name]
    # Flags are parsed before help is shown, so a flag passes even if the help no longer lists it.
    for kind, ending in (("switch", ""), ("value", "=1")):
        flags = [flag + ending for flag in old["flags"] if old["flags"][flag] == kind]
        status, text, errors = cli(
            *name.split(), *(word for flag in flags for word in (flag, "--help")), "--help"
        )
        assert status == 0, errors
    new = usage(text)
    assert set(new["required"]) <= set(old["required"])
    # An argument's name is never typed. Their order is checked by the runs below.
    for was, now in zip(old["arguments"], new["arguments"][: len(old["arguments"])], strict=True):
        assert now["many"] >= was["many"] and now["required"] <= was["required"]
    assert not any(each["required"] for each in new["arguments"][len(old["arguments"]) :])


def test_an_experiment_file_takes_every_key(cli, stored):
    tables = tomllib.loads(Path(shutil.copy(HERE / "every-key.toml", ".")).read_text())
    tables["models"] = tables["models"].values()
    for kind, keys in recorded("experiment-keys").items():
        assert {key for table in tables[kind] for key in table} == set(keys)
    status, _, errors = cli("run", "every-key.toml", "--dry-run")
    assert status == 0, errors


@pytest.mark.parametrize("line", READERS := recorded("readers"))
def test_a_command_that_calls_no_model_prints_every_key(cli, stored, line):
    shutil.copytree("tournament", "tournament-again")
    status, printed, errors = cli(*line.split(), "--json")
    assert status == 0, errors
    assert lost_keys(READERS[line], json.loads(printed)) == []


@pytest.mark.parametrize("run", FRESH := recorded("fresh-runs"))
def test_a_fresh_run_has_every_key_and_the_same_folder(stored, monkeypatch, run):
    requests = serve(monkeypatch, run)
    result = perform(run)
    assert lost_keys(FRESH[run], result) == []
    assert Path(result["run"]) == Path(recorded("folders")[run])
    # Otherwise the tests of resuming would pass by recognising no decision at all.
    assert bool(decisions(run, requests)) == bool(requests)


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: 0, False),
        (lambda a=0, b=1, c=2: 0, False),
        (lambda a, b=1, **others: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, b, *, c=2: 0, True),
        (lambda a, b=5, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
    ],
)
def test_only_an_addition_to_a_signature_passes(later, breaks):
    assert any(losses(describe(lambda a, b=1, *, c=2: 0), describe(later))) == breaks


def test_only_an_addition_to_json_passes():
    paths = [".a", ".a[].b"]
    assert lost_keys(paths, {"a": [{"b": 1, "c": 2}]}) == lost_keys(paths, {"a": None}) == []
    assert lost_keys(paths, {"a": [{"c": 1}]}) == [".a[].b"]
    assert lost_keys(paths, {}) == paths
