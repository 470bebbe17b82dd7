"""Audits of skills whose substance is in their other files."""

import json
import re
import shutil
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from secondguess import Agent, InputError, Run, Skill, Task, Team, audit, load_tasks
from secondguess.core import skill_file
from secondguess.core.skill import SkillFile
from secondguess.evaluators.backtrace.attribution import QUESTION, TEAM_QUESTION
from secondguess.runtime.skills import skill_prompt, skill_tools
from secondguess.testing import ScriptedModel
from tests.support.server import Server, answer

ROOMS = Path(__file__).parents[1] / "cases" / "rooms"
DIATAXIS = Path(__file__).parents[3] / "shared" / "data" / "skill_folders" / "diataxis-docs"
FACT = "The kettle is in room Cobalt."
TASKS = [
    Task(id=str(n), question=f"Where is the kettle? ({n})", choices=("Amber", "Cobalt"), answer="Cobalt")
    for n in range(12)
]


def reads(path="references/rooms.md", skill="rooms"):
    return AIMessage(
        "", tool_calls=[{"name": "read_skill", "args": {"skill": skill, "path": path}, "id": "1"}]
    )


def reader(opens=True, uses=True):
    def reply(prompt):
        shown = re.findall(r'<skill name="(.*?)">', prompt)
        if QUESTION in prompt or TEAM_QUESTION in prompt:
            return shown
        if FACT in prompt or '{"answer": "Cobalt"}' in prompt:
            return '{"answer": "Cobalt"}' if uses else '{"answer": "Amber"}'
        return reads(skill=shown[0]) if opens and "references/rooms.md" in prompt else '{"answer": "Amber"}'

    return ScriptedModel(reply)


def audited(model, **options):
    clerk = Agent("clerk", model, skills=[Skill.load(ROOMS)])
    return audit(clerk, TASKS, **{"conditions": ["correct"], **options})


def test_a_skill_whose_facts_are_in_a_reference_helps_and_the_file_is_shown_as_read():
    report = audited(reader())
    correct = report.conditions["correct"]
    assert (correct.verdict, correct.loaded.value) == ("helps", 1)
    assert {path: share.value for path, share in correct.files.items()} == {"references/rooms.md": 1}
    assert report.conditions["none"].accuracy.value == 0


def test_never_opened_is_told_from_opened_and_useless():
    unopened, useless = audited(reader(opens=False)), audited(reader(uses=False))
    assert [report.conditions["correct"].loaded.value for report in (unopened, useless)] == [0, 1]
    assert "files were never opened" in unopened.finding()
    assert "opened in 100% of the runs" in useless.finding()


def test_preloading_all_needs_no_tool():
    model = reader(opens=False)
    assert audited(model, preload="all").conditions["correct"].verdict == "helps"
    assert not any("read_skill" in prompt for prompt in model.prompts)


def test_the_files_travel_with_the_body():
    variants = {"paraphrase": Skill(name="paraphrase", body="Look it up.")}
    conditions = audited(reader(), conditions=None, variants=variants).conditions
    right = {name: condition.accuracy.value for name, condition in conditions.items()}
    assert right == {
        "none": 0,
        "correct": 1,
        "paraphrase": 1,
        "name-swap": 1,
        "content-swap": 0,
        "irrelevant": 0,
    }


def test_an_edited_reference_is_read_anew_in_the_same_run():
    run, skill = Run(), Skill.load(ROOMS)
    edited = skill.replace(files=(SkillFile(path="references/rooms.md", text="Nothing."),))
    model = ScriptedModel(lambda prompt: reads() if "Nothing." not in prompt and FACT not in prompt else [])
    for held in (skill, edited):
        audit(Agent("c", model, skills=[held]), TASKS[:1], conditions=["correct"], control=False, run=run)
    assert any("Nothing." in prompt for prompt in model.prompts)


def test_a_team_s_holder_reads_the_files():
    model = reader()
    team = Team("the team", [Agent(name, model) for name in ("planner", "solver", "reviewer")])
    correct = audit(team, TASKS, skill=Skill.load(ROOMS), conditions=["correct"]).conditions["correct"]
    assert (correct.verdict, correct.loaded.value, list(correct.files)) == (
        "helps",
        1,
        ["references/rooms.md"],
    )


@pytest.mark.parametrize("path", ["evals/evals.json", "../rooms/evals/evals.json", "/etc/hostname"])
def test_the_tool_reads_nothing_outside_the_skill(path):
    (tool,) = skill_tools([Skill.load(ROOMS)])
    assert tool.invoke({"skill": "rooms", "path": path}).startswith("Unknown file")


@pytest.mark.parametrize(
    "path", ["./references/rooms.md", "References\\Rooms.md", "rooms/references/rooms.md"]
)
def test_the_tool_takes_a_path_as_models_write_it(path):
    (tool,) = skill_tools([Skill.load(ROOMS)])
    assert FACT in tool.invoke({"skill": "Rooms", "path": path})


def test_each_preload_shows_its_part():
    shown = {part: skill_prompt([Skill.load(ROOMS, preload=part)]) for part in ("all", "body", "description")}
    assert [("Do not guess" in text, FACT in text) for text in shown.values()] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert not skill_tools([Skill(name="one-file", body="Be brief.")])


def test_a_folder_s_files_are_its_skill_but_for_answers_licences_hidden_files_and_links(tmp_path):
    folder = Path(shutil.copytree(ROOMS, tmp_path / "rooms"))
    kept = ["assets/logo.png", "references/license-guide.md", "references/rooms.md", "scripts/license.py"]
    for name in (*kept[:2], kept[3], "LICENSE.txt", "LICENSE-MIT", ".git/HEAD", "variants/paraphrase.md"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0" if name.endswith("png") else b"Text.")
    (tmp_path / "outside.md").write_text("Not the skill's.")
    (folder / "outside.md").symlink_to(tmp_path / "outside.md")
    (folder / "answers.json").symlink_to(folder / "evals" / "evals.json")
    (folder / "references" / "loop").symlink_to(folder / "references")
    with pytest.warns(UserWarning, match="answers.json.*outside.md, a link that leaves.*loop"):
        skill = Skill.load(folder / "SKILL.md")
    assert [file.path for file in skill.files] == kept
    assert "cannot be read:\n- assets/logo.png" in skill_prompt([skill])
    assert skill.digest != Skill.load(ROOMS).digest


def test_a_folder_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(skill_file, "MOST_FILES", 0)
    with pytest.raises(InputError, match="more than 0 files"):
        Skill.load(ROOMS)


def test_a_task_file_inside_the_skill_never_reaches_the_model(cli):
    shutil.copytree(ROOMS, "rooms")
    Path("rooms/tasks.csv").write_text("question,answer\nWhere is the flute?,Mauve\n")
    model = reader()
    outcome = cli("audit", "rooms", "--tasks", "rooms/tasks.csv", "--preload", "all", model=model)
    assert "tasks.csv is left out of the skill" in outcome.stderr
    assert not any("Mauve" in prompt for prompt in model.prompts)


def test_the_skill_s_own_evals_are_the_default_tasks_each_with_its_checks(cli):
    def reply(prompt):
        if prompt.startswith("Judge a reply"):
            return json.dumps({"answer": "yes" if "<reply>\nCobalt" in prompt else "no"})
        return [] if QUESTION in prompt else "Cobalt" if FACT in prompt else "No idea"

    outcome = cli(
        "audit", ROOMS, "--preload", "all", "--conditions", "correct", "--json", model=ScriptedModel(reply)
    )
    conditions = json.loads(outcome.stdout)["conditions"]
    assert [conditions[name]["accuracy"]["value"] for name in ("none", "correct")] == [0, 1]


def test_without_evals_the_tasks_must_be_given(cli):
    Path("lone.md").write_text("Be brief.")
    assert "--tasks FILE" in cli("audit", "lone.md").stderr


@pytest.mark.parametrize(
    ("loads", "missed", "false_alarms"), [("kettle", 0, 0), ("limerick", 1, 1), ("", 0, 1), ("never", 1, 0)]
)
def test_trigger_tests_report_both_kinds_of_miss(loads, missed, false_alarms):
    def reply(prompt):
        if QUESTION in prompt:
            return []
        due = (
            "<skill" in prompt and loads in prompt.rpartition("</skill>")[2] and "Do not guess" not in prompt
        )
        return reads("SKILL.md") if due else "Done."

    clerk = Agent("clerk", ScriptedModel(reply), skills=[Skill.load(ROOMS)])
    report = audit(clerk, load_tasks(ROOMS.parent / "tasks" / "triggers.json"))
    assert (report.triggers.missed.rate.value, report.triggers.false_alarms.rate.value) == (
        missed,
        false_alarms,
    )
    assert report.preload == "description"
    assert "where it should not be" in report.finding()


@pytest.mark.skipif(not DIATAXIS.exists(), reason="needs the public data")
def test_a_published_skill_runs_on_its_own_evals_and_nothing_leaks(cli):
    def reply(request):
        if request.prompt.startswith("Judge a reply"):
            return answer("yes")
        return answer([]) if QUESTION in request.prompt else "A plan."

    with Server(reply) as server:
        flags = [
            "--model",
            "openai:tiny",
            "--base-url",
            server.url,
            "--repeats",
            1,
            "--conditions",
            "correct",
        ]
        outcome = cli("audit", DIATAXIS, *flags, "--json")
    assert (outcome.status, json.loads(outcome.stdout)["tasks"]) == (0, 32)
    agent = [request.prompt for request in server.requests if not request.prompt.startswith("Judge a reply")]
    evals = json.loads((DIATAXIS / "evals" / "evals.json").read_text())["evals"]
    assert not any(each["expected_output"] in prompt for each in evals for prompt in agent)
    lines = {
        line for file in DIATAXIS.rglob("*.md") for line in file.read_text().splitlines() if len(line) > 40
    }
    bare = [prompt for prompt in agent if "<skill" not in prompt]
    assert len(bare) >= 64
    assert not any(line in prompt for line in lines for prompt in bare)
