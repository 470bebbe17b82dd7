import json
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from secondguess import Skill
from secondguess.evaluators.backtrace.conditions import shown_skills
from secondguess.testing import ScriptedModel

BODY = "Bolts go in bin 1.\nNuts go in bin 2."
REWORDED = "Bin 1 takes bolts, and bin 2 nuts."
BROKEN = "Bolts go in bin 1.\nNuts go in bin 9."
VARY = ["vary", "bins.md", "out"]


@pytest.fixture(autouse=True)
def skill(tmp_path):
    (tmp_path / "bins.md").write_text(f"---\nname: bins\ndescription: Where parts go.\n---\n{BODY}")


def writer(misleading=BROKEN):
    return ScriptedModel(lambda prompt: f"```\n{REWORDED}\n```" if "other words" in prompt else misleading)


def test_drafts_are_marked_as_model_written_where_no_prompt_shows_it(cli):
    status, out, _ = cli(*VARY, "--out", "run", "--json", model=writer())
    assert status == 0 and json.loads(out)["changes"] == ["-Nuts go in bin 2.", "+Nuts go in bin 9."]
    skill = Skill.load("bins.md")
    shown = shown_skills(skill, [skill], None, "out")
    for name, body in [("paraphrase", REWORDED), ("misleading", BROKEN)]:
        assert "model-written" in Path(f"out/{name}.md").read_text()
        assert shown[name] == skill.replace(body=body)
    assert "Review" in cli("show", "run").stdout


def test_no_file_is_written_over(cli):
    Path("out").mkdir()
    Path("out/paraphrase.md").write_text("Mine.")
    model = writer()
    assert cli(*VARY, model=model).status == 0
    status, _, err = cli(*VARY, model=model)
    assert (status, len(model.prompts)) == (2, 1) and "already holds" in err
    assert Path("out/paraphrase.md").read_text() == "Mine."


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (AIMessage("Bolts go", response_metadata={"finish_reason": "length"}), "cut off"),
        (" ", "empty"),
        (f"---\nname: bins\n---\n{BODY}\n", "unchanged"),
    ],
)
def test_a_bad_draft_is_refused(cli, reply, cause):
    status, _, err = cli(*VARY, model=writer(reply))
    assert status == 2 and cause in err
    assert [path.name for path in Path("out").iterdir()] == ["paraphrase.md"]


def test_a_dry_run_writes_nothing(cli):
    assert json.loads(cli(*VARY, "--dry-run", "--json").stdout)["estimate"]["calls"] == 2
    assert [path.name for path in Path().iterdir()] == ["bins.md"]
