import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from secondguess import App, InputError, Skill
from secondguess.core.skill import SkillFile
from secondguess.testing import ScriptedModel
from tests.integrations.app.test_app_audits import build_agent, build_deep
from tests.support.apps import SKILL, calling, decide

HEADER = "This page is part of the handbook of the stockroom, and is kept by its clerks.\n"
FACT = "Every item is in the red room."
FOLDER = Skill(
    name="rooms",
    description="Says where things are.",
    body="Look the item up in references/rooms.md.",
    files=[
        SkillFile(path="assets/plan.png", data=b"\x89PNG\0"),
        SkillFile(path="references/hours.md", text=f"{HEADER}We open at nine."),
        SkillFile(path="references/rooms.md", text=f"{HEADER}{FACT}"),
    ],
)
READ = {"rooms": ["references/rooms.md"]}


def build_reader(model, skills):
    return create_agent(model, App.tools(skills), system_prompt=App.prompt(skills))


def test_deepagents_reads_a_reference_on_demand(tmp_path):
    pytest.importorskip("deepagents")
    asked = [{"file_path": f"/rooms/{path}"} for path in ("SKILL.md", "references/rooms.md")]
    model = ScriptedModel([*(calling("read_file", **args) for args in asked), "red"])
    app = App("a", build_deep, model, skills=[FOLDER], allow=["read_file"])
    calls = [{"name": "read_file", "args": args} for args in asked]
    for _ in range(2):
        assert decide(app, tmp_path).decisions[0].notes == {
            "loaded": ["rooms"],
            "files": READ,
            "tool_calls": calls,
        }
    assert [FACT in prompt for prompt in model.prompts] == [False, False, True]


def test_deepagents_finds_nothing_of_the_skill_under_none(tmp_path):
    pytest.importorskip("deepagents")

    def run(skills):
        asked = [
            calling("read_file", file_path="/rooms/references/rooms.md"),
            calling("grep", pattern="item", output_mode="content"),
        ]
        model = ScriptedModel([*asked, calling("ls", path="/"), "blue"])
        notes = (
            decide(App("a", build_deep, model, skills=skills, allow=["read_file", "grep", "ls"]), tmp_path)
            .decisions[0]
            .notes
        )
        return [text in model.prompts[-1] for text in (FACT, FOLDER.body, FOLDER.description)], notes.get(
            "files"
        )

    assert [run([FOLDER]), run([])] == [([True] * 3, READ), ([False] * 3, None)]


@pytest.mark.parametrize(("preload", "loaded"), [("body", ["rooms"]), ("description", [])])
def test_our_own_tool_needs_no_allow(preload, loaded):
    model = ScriptedModel([calling("read_skill", skill="rooms", path="references/rooms.md"), "red"])
    notes = decide(App("a", build_reader, model, skills=[FOLDER.preloading(preload)])).decisions[0].notes
    assert (notes["loaded"], notes["files"]) == (loaded, READ)
    assert [FACT in prompt for prompt in model.prompts] == [False, True]


def test_another_tool_of_that_name_does():
    @tool
    def read_skill() -> str:
        """Read a skill."""
        return FACT

    with pytest.raises(InputError, match="neither allowed nor stubbed"):
        decide(App("a", lambda m, s: create_agent(m, [read_skill]), ScriptedModel([calling("read_skill")])))


@pytest.mark.parametrize("build", [build_agent, build_reader])
@pytest.mark.parametrize(("preload", "times"), [("all", 1), ("body", 0)])
def test_with_all_preloaded_each_file_is_in_the_prompt_once(build, preload, times):
    model = ScriptedModel(["red"])
    notes = decide(App("a", build, model, skills=[FOLDER.preloading(preload)])).decisions[0].notes
    assert model.prompts[0].count(FACT) == times
    assert notes == {
        "loaded": ["rooms"],
        "files": {"rooms": ["references/hours.md", "references/rooms.md"] * times},
    }


@pytest.mark.parametrize("preload", ["all", "body"])
def test_a_folder_holds_the_whole_skill(preload):
    folders = []

    def build(model, skills):
        folders.append(App.folder(skills))
        return model

    decide(App("a", build, ScriptedModel(["red"]), skills=[FOLDER.preloading(preload)]))
    assert Skill.load(folders[0] / "rooms") == FOLDER


def test_the_folder_of_a_one_file_skill_keeps_its_path():
    assert App.folder([SKILL]).parent.name == "a5e4bb547b73cfb5"


@pytest.mark.parametrize("path", ["../x", "a/../../x", "a\\..\\..\\x", "", "SKILL.md"])
def test_a_file_cannot_leave_its_skill(path):
    with pytest.raises(InputError, match="no path for another file"):
        App.folder([SKILL.replace(files=(SkillFile(path=path, text="x"),))])
