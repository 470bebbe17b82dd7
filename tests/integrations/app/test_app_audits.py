import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from secondguess import App, Run, Skill, audit
from secondguess.core.sync import wait
from secondguess.models.messages import record
from secondguess.runtime.asking import question
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, TASKS, decide


def clerk(tool_name, when, unless, **args):
    def reply(prompt):
        if "Which skills" in prompt:
            return [{"skill": "rooms"}] if SKILL.body in prompt else []
        if when in prompt and unless not in prompt:
            return AIMessage("", tool_calls=[{"name": tool_name, "args": args, "id": "call-1"}])
        return '{"answer": "red"}' if SKILL.body in prompt else '{"answer": "blue"}'

    return Watched(reply)


class Watched(ScriptedModel):
    sent: list = []  # noqa: RUF012

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        self.sent.append(([record(message) for message in messages], kwargs.get("tools")))
        return await super()._agenerate(messages)


async def run_directly(build, model):
    text = question(TASKS[0].prompt, TASKS[0].space)["content"]
    await build(model, [SKILL]).ainvoke({"messages": [("user", text)]})


@tool
def stock(item: str) -> str:
    """Count an item."""
    return "Seven in stock."


def build_agent(model, skills):
    return create_agent(model, [stock], system_prompt="\n".join(["Be brief.", *(s.body for s in skills)]))


def build_deep(model, skills):
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend

    backend = FilesystemBackend(root_dir=App.folder(skills), virtual_mode=True)
    return create_deep_agent(model, backend=backend, skills=["/"])


def agent_app():
    model = clerk("stock", "Where", "Seven", item="x")
    return App("clerk", build_agent, model, skills=[SKILL], allow=["stock"])


def deep_app():
    pytest.importorskip("deepagents")
    model = clerk("read_file", "/rooms/SKILL.md", SKILL.body, file_path="/rooms/SKILL.md")
    return App("clerk", build_deep, model, skills=[SKILL], allow=["read_file"])


@pytest.mark.parametrize("make", [agent_app, deep_app])
def test_a_real_app_is_audited_and_resumes_with_no_new_call(make, tmp_path):
    app, options = make(), {"conditions": ["none", "correct"], "repeats": 1}
    report = audit(app, TASKS, run=Run(tmp_path), **options)
    correct = report.conditions["correct"]
    assert (correct.reliance.value, correct.utility.value, correct.claimed.value) == (1, 1, 1)
    rerun = audit(app, TASKS, run=Run(tmp_path), **options)
    assert (rerun.calls.made, rerun.trials) == (0, report.trials)


@pytest.mark.parametrize("make", [agent_app, deep_app])
def test_prompts_and_tools_are_those_sent_without_us(make):
    with_us, without = make(), make()
    decide(with_us)
    wait(run_directly(without.build, without.model.source))
    assert len(without.model.source.sent) == 2
    assert with_us.model.source.sent == without.model.source.sent


def test_a_skill_is_loaded_only_if_its_body_was_read(tmp_path):
    app = deep_app()
    assert decide(app, tmp_path).decisions[0].notes["loaded"] == ["rooms"]
    lazy = ScriptedModel(['{"answer": "blue"}'])
    assert decide(App("lazy", build_deep, lazy, skills=[SKILL])).decisions[0].notes["loaded"] == []
    assert SKILL.description in lazy.prompts[0]


def test_a_variant_under_the_same_path_is_not_answered_from_the_record(tmp_path):
    pytest.importorskip("deepagents")
    model = clerk("read_file", "Where", "Everything", file_path="/rooms/SKILL.md")
    app = App("clerk", build_deep, model, skills=[SKILL], allow=["read_file"])
    wrong = app.swapping(SKILL, SKILL.replace(body="Everything is blue."))
    assert [decide(each, tmp_path).values for each in (app, wrong)] == [["red"], ["blue"]]


def test_a_folder_holds_its_own_skills_alone_at_a_steady_path():
    other = SKILL.replace(body="Other: text\n\n---\nmore", description="a: [b")
    assert App.folder([SKILL]) == App.folder([SKILL.replace()])
    assert [Skill.load(App.folder([skill]) / "rooms") for skill in (SKILL, other)] == [SKILL, other]
    assert list(App.folder([]).iterdir()) == []
