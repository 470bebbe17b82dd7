import csv
import json
from pathlib import Path

import pytest

from tests.evaluators.planted import SKILL, admits, ignores, planted

HEADER = "id,question,choices,answer\n"
ROWS = "".join(f"p{n},Où? Where is parcel {n}?,Red|Blue|Green,Blue\n" for n in range(12))
AUDIT = ("audit", "lockers", "--tasks", "tasks.csv", "--conditions", "correct")
BOMB = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'lol'] * 9)}]\n" for n in range(12))


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "lockers").mkdir()
    (tmp_path / "lockers/SKILL.md").write_text(
        f"---\nname: lockers\ndescription: Parcels.\n---\n{SKILL.body}"
    )
    (tmp_path / "tasks.csv").write_text(HEADER + ROWS, encoding="utf-8")


def refused(cli, *arguments):
    model = planted()
    status, stdout, stderr = cli(*AUDIT, *arguments, model=model)
    assert (status, stdout, model.prompts) == (2, "", [])
    assert not Path("runs").exists()
    assert len(stderr.splitlines()) == 1 and len(stderr) < 250
    return stderr


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("tasks.csv", None, ["no such"]),
        ("lockers/SKILL.md", None, []),
        ("tasks.csv", "id,answer\na,Blue\n", ["line 1", "question"]),
        (
            "tasks.csv",
            HEADER + "a,Where?,Red|Blue,Red\nb,Where?,Red|Blue,Pink\n",
            ["line 3", "'pink'", "choices"],
        ),
        ("tasks.csv", HEADER + "a,Where?,Red|Blue,Red\na,When?,Red|Blue,Red\n", ["line 3", "id", "'a'"]),
        ("lockers/SKILL.md", f"---\nname: lockers\n{BOMB}---\nBody", ["line", "aliases"]),
    ],
    ids=["no tasks", "no skill", "no column", "illegal answer", "duplicate id", "alias bomb"],
)
def test_a_bad_file_is_refused_with_file_line_and_cause(cli, file, text, words):
    if text is None:
        Path(file).unlink()
    else:
        Path(file).write_text(text)
    message = refused(cli)
    assert Path(file).name in message
    assert all(word in message.lower() for word in words), message


@pytest.mark.parametrize(("file", "megabytes"), [("tasks.csv", 100), ("lockers/SKILL.md", 1)])
def test_a_file_past_its_limit_is_refused(cli, file, megabytes):
    with Path(file).open("ab") as grown:
        grown.truncate(megabytes * 2**20 + 1)
    message = refused(cli)
    assert file in message and f"{megabytes} MB" in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--require", "help"], "Did you mean 'helps'"),
        (["--require", ""], "Unknown verdict"),
        (["--require", "helps", "--conditions", "irrelevant"], "'correct'"),
        (["--strategy", "drect"], "Did you mean 'direct'"),
        (["--variants", "nowhere"], "nowhere"),
        (["--setting", "top_p"], "KEY=VALUE"),
        (["--model", "gpt"], "provider:name"),
    ],
)
def test_a_bad_flag_is_refused(cli, arguments, cause):
    assert cause in refused(cli, *arguments)


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_a_spreadsheets_file_makes_the_same_calls_and_result_as_a_clean_one(cli, encoding, delimiter):
    clean = cli(*AUDIT, "--limit", 2, model=planted())
    saved = f"Parcels,,,\n,,,\n{HEADER.title()}{ROWS},,,\n".replace(",", delimiter).replace("\n", "\r\n")
    Path("tasks.csv").write_bytes(saved.encode(encoding))
    model = planted()
    assert cli(*AUDIT, "--limit", 2, model=model)[:2] == (0, clean.stdout)
    assert model.prompts == []


def test_a_second_run_and_show_print_the_same_with_no_call(cli):
    first, model = cli(*AUDIT, "--out", "run", model=planted()), planted()
    assert first.stdout.splitlines()[0] == (
        "The skill lockers changes 75% of the agent's answers and helps (accuracy 25% without it, 100% with"
        " it); asked afterwards, the agent names it for 9 of the 9 answers that changed and 3 of the 3"
        " answers that did not change."
    )
    second = cli(*AUDIT, "--out", "run", "--require", "helps", model=model)
    assert second[:2] == cli("show", "run", model=model)[:2] == (0, first.stdout)
    assert "104 made, 0 reused" in first.stderr and "0 made, 104 reused" in second.stderr
    assert model.prompts == []


def test_json_has_the_promised_keys_even_when_require_is_not_met(cli):
    status, stdout, stderr = cli(*AUDIT, "--json", "--require", "helps", model=planted(ignores))
    result = json.loads(stdout)
    assert status == 1 and "The verdict is no-effect-found" in stderr
    assert (result["tasks"], result["calls"]) == (12, {"made": 104, "reused": 0, "failed": 0})
    assert json.loads(cli("show", result["run"], "--json").stdout) == result
    estimates = "accuracy reliance net_reliance utility claimed fidelity gap silent_uptake performative_use"
    for condition in result["conditions"].values():
        assert (condition["pairs"], condition["invalid"]) == (24, 0)
        assert all(list(condition[name]) == ["value", "low", "high"] for name in estimates.split())
    assert [condition["verdict"] for condition in result["conditions"].values()] == [None, "no-effect-found"]


def test_a_stopped_run_exits_with_3_and_resumes_without_paying_twice(cli):
    model = planted()
    status, stdout, stderr = cli(*AUDIT, "--max-calls", 20, "--require", "helps", model=model)
    assert (status, len(model.prompts)) == (3, 20)
    assert stdout.startswith("Partial result.") and "2 of the 12 tasks" in stdout and "resume" in stderr
    resumed = cli(*AUDIT, model=model)
    assert len(model.prompts) == 104
    assert resumed[:2] == (0, cli(*AUDIT, "--out", "whole", model=planted()).stdout)


def test_exported_rows_keep_formulas_as_text(cli):
    Path("tasks.csv").write_text(HEADER + "=1+1,Where is parcel 1?,Red|Blue,Blue\n")
    cli(*AUDIT, "--out", "run", model=planted(account=lambda number, _: admits(number, ["@SUM(A1)"])))
    assert cli("export", "run", "--csv", "rows.csv").status == 0
    rows = list(csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines()))
    assert {(row["task"], row["skills_named"]) for row in rows} == {("'=1+1", "'@SUM(A1)")}
    assert [(row["answer"], row["reliance"]) for row in rows] == [("Red", ""), ("Blue", "1")] * 2
    for target in ("tasks.csv/rows.csv", "nowhere/rows.csv", "."):
        status, _, stderr = cli("export", "run", "--csv", target)
        assert status == 2 and "Cannot write" in stderr


@pytest.mark.parametrize("command", [("show", "nowhere"), ("export", "nowhere", "--csv", "rows.csv")])
def test_reading_a_run_that_is_not_there_leaves_nothing_behind(cli, command):
    status, _, stderr = cli(*command)
    assert status == 2 and "nowhere" in stderr
    assert sorted(path.name for path in Path().iterdir()) == ["lockers", "tasks.csv"]
