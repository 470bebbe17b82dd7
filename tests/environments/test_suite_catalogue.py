import pytest

from secondguess import Skill
from secondguess.core import registry
from secondguess.core.errors import InputError
from secondguess.environments.suites.catalogue import make_tasks, shipped_skill
from secondguess.evaluators.backtrace.conditions import CONDITIONS, shown_skills


def test_a_file_wins_over_a_suite_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "math").write_text("question,answer\nOne?,1\n")
    (tmp_path / "logic").mkdir()
    assert [task.question for task in make_tasks("math")] == ["One?"]
    assert len(make_tasks("logic")) == 300


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("logic.csv", r"logic.csv: no such task file.$"),
        ("logik:each=2", "no such task file. The suites are: logic, math"),
        ("logic:depth=2", "Did you mean 'depths'"),
        ("logic:depths=(2,x)", "whole numbers"),
        ("logic:depths=(2,2)", "must differ"),
        ("logic:depths=1", "from 2 to"),
        ("logic:each=0", "each must be"),
        ("math", "math:file=PATH"),
        ("math:file=nowhere.jsonl", "no such task file"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        make_tasks(text)


@pytest.mark.parametrize("name", registry.names("suites"))
def test_a_shipped_skill_has_seven_conditions_and_misleads_in_one_rule(name):
    folder = shipped_skill(name)
    skill = Skill.load(folder)
    shown = shown_skills(skill, [skill], None, folder / "variants")
    assert list(shown) == list(CONDITIONS)
    lines = set(skill.body.splitlines())
    assert len(lines - set(shown["misleading"].body.splitlines())) == 1
    assert not lines & set(shown["paraphrase"].body.splitlines())


def test_other_names_have_no_shipped_skill():
    assert shipped_skill("..") is None
