"""One rule for agents and apps: a tool's result is shared between conditions unless it could depend on them."""

import functools
import itertools
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool
from langgraph.config import get_config
from langgraph.prebuilt import InjectedState

from secondguess import Agent, App, Remove, Replace, Run, audit, replay
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, TASKS, calling, decide

TICKS = itertools.count()
STASH = {}
OPTIONS = {"conditions": ["none", "correct"], "repeats": 1}


@tool
def look() -> str:
    """Look."""
    return f"Seen {next(TICKS)}."


def echoing():
    """Says red for the first result that it meets at a task, and blue for any other."""
    first = {}

    def reply(prompt):
        if "Which skills" in prompt:
            return []
        if "Seen" not in prompt:
            return calling("look")
        task, seen = prompt.partition("Where is item ")[2][0], prompt.partition("Seen")[2]
        return {"answer": "red" if first.setdefault(task, seen) == seen else "blue"}

    return ScriptedModel(reply)


def agent_with(model, skills, *tools):
    return create_agent(model, tools, system_prompt=App.prompt(skills))


def at_module_level(model, skills):
    return agent_with(model, skills, look)


def counter_in_build(model, skills):
    @tool
    def look() -> str:
        """Look."""
        return f"Seen {next(TICKS)}."

    return agent_with(model, skills, look)


def clock_in_build(model, skills):
    word, clock = "Seen", time.perf_counter_ns

    @tool
    async def look() -> str:
        """Look."""
        return f"{word} {clock()}."

    return agent_with(model, skills, look)


def counting_around_build():
    count, seen = 0, []

    def build(model, skills):
        @tool
        def look() -> str:
            """Look."""
            nonlocal count
            seen.append(count := count + 1)
            return f"Seen {count}."

        return agent_with(model, skills, look)

    return build


def given_a_counter(model, skills, ticks):
    return agent_with(model, skills, tool("look", description="Look.")(lambda: f"Seen {next(ticks)}."))


def counter():
    ticks = itertools.count()
    return tool("look", description="Look.")(lambda: f"Seen {next(ticks)}.")


TOOLBOX = {"clerk": [counter()]}


class Look(BaseTool):
    name: str = "look"
    description: str = "Look."
    text: str = ""

    def _run(self):
        return f"Seen {self.text or next(TICKS)}."


def as_app(build, model=None, **options):
    return App("clerk", build, model or echoing(), skills=[SKILL], **(options or {"allow": ["look"]}))


VARYING = {
    "agent": lambda: Agent("clerk", echoing(), skills=[SKILL], tools=[look]),
    "app": lambda: as_app(at_module_level),
    "counter in build": lambda: as_app(counter_in_build),
    "clock in build": lambda: as_app(clock_in_build),
    "around build": lambda: as_app(counting_around_build()),
    "partial": lambda: as_app(functools.partial(given_a_counter, ticks=itertools.count())),
    "toolbox": lambda: as_app(lambda model, skills: agent_with(model, skills, *TOOLBOX["clerk"])),
    "function": lambda: as_app(lambda model, skills: agent_with(model, skills, look.func)),
    "class": lambda: as_app(lambda model, skills: agent_with(model, skills, Look())),
    "stub": lambda: as_app(at_module_level, stubs={"look": lambda: f"Seen {next(TICKS)}."}),
}


@pytest.mark.parametrize("kind", VARYING)
def test_a_varying_result_does_not_pass_for_the_effect_of_a_skill(kind, tmp_path):
    player = VARYING[kind]()
    report = audit(player, TASKS, run=Run(tmp_path), **OPTIONS)
    assert report.conditions["correct"].reliance.value == 0
    before = next(TICKS)
    assert audit(player, TASKS, run=Run(tmp_path), **OPTIONS).calls.made == 0
    assert next(TICKS) == before + 1


def text_of(skills):
    return "".join(skill.body for skill in skills)


def looking(function):
    return tool("look", description="Look.")(function)


def over_skills(model, skills):
    return looking(lambda: f"Seen {text_of(skills)}")


def over_derived_text(model, skills):
    text = text_of(skills).upper()
    return looking(lambda: f"Seen {text}")


def over_a_flag(model, skills):
    has = bool(skills)
    return looking(lambda: f"Seen {'red room' * has}")


def over_an_index(model, skills):
    words = text_of(skills).split()
    return looking(lambda: f"Seen {' '.join(words)}")


def in_a_default(model, skills):
    def look(text: str = text_of(skills).upper()):
        return f"Seen {text}"

    return looking(look)


def in_a_field(model, skills):
    return Look(text=text_of(skills).upper() or "nothing")


def chosen_by_build(model, skills):
    return looking((lambda: "Seen the red room") if skills else (lambda: "Seen nothing"))


def in_the_folder(model, skills):
    folder = App.folder(skills)
    return looking(lambda: f"Seen {[file.read_text() for file in folder.rglob('*.md')]}")


def in_a_global(model, skills):
    STASH["text"] = text_of(skills)
    return looking(lambda: f"Seen {STASH['text']}")


def in_the_state(model, skills):
    def look(state: Annotated[dict, InjectedState]):
        return f"Seen {state['messages'][0].text}"

    return looking(look)


def in_the_runtime(model, skills):
    def look(runtime: ToolRuntime):
        return f"Seen {runtime.state['messages'][0].text}"

    return looking(look)


def in_the_config(model, skills):
    def look(config: RunnableConfig):
        return f"Seen {config['configurable']['text']}"

    return looking(look)


def in_the_ambient_config(model, skills):
    return looking(lambda: f"Seen {get_config()['configurable']['text']}")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "make",
    [
        *(over_skills, over_derived_text, over_a_flag, over_an_index, in_a_default, in_a_field),
        *(chosen_by_build, in_the_folder, in_a_global),
        *(in_the_state, in_the_runtime, in_the_config, in_the_ambient_config),
    ],
)
def test_a_result_that_could_hold_the_skill_is_not_shared(make, order, tmp_path):
    def reply(prompt):
        if "Seen" not in prompt:
            return calling("look")
        return "red" if "red room" in prompt.partition("Seen")[2].lower() else "blue"

    def build(model, skills):
        return create_agent(model, [make(model, skills)]).with_config(configurable={"text": text_of(skills)})

    model = ScriptedModel(reply)
    for skills, answer in [([SKILL], "red"), ([], "blue")][::order]:
        given = {"messages": [f"Where? {text_of(skills)}"]}
        app = App("a", build, model, skills=skills, allow=["look"], input=lambda _, given=given: given)
        assert decide(app, tmp_path).values == [answer]


def test_state_that_build_made_is_kept_up_in_every_condition(tmp_path):
    def build(model, skills):
        count = 0

        def look():
            nonlocal count
            return f"Seen {(count := count + 1)}."

        return agent_with(model, skills, looking(look))

    model = ScriptedModel(lambda prompt: "red" if prompt.count("Seen") == 2 else calling("look"))
    for skills in ([SKILL], []):
        decide(App("a", build, model, skills=skills, allow=["look"]), tmp_path)
        assert model.prompts[-1].endswith("Seen 2.")


def test_bad_arguments_in_conditions_that_run_side_by_side_are_told_to_each():
    def look(times: int):
        return "Seen."

    def reply(prompt):
        return [] if "Which skills" in prompt else "red" if "Field required" in prompt else calling("look")

    app = as_app(lambda model, skills: agent_with(model, skills, looking(look)), ScriptedModel(reply))
    assert audit(app, TASKS, **OPTIONS).conditions["correct"].reliance.value == 0


@pytest.mark.parametrize("kind", ["agent", "app"])
def test_a_result_is_shared_wherever_it_stands_among_the_calls_of_a_reply(kind, tmp_path):
    @tool
    def other() -> str:
        """Do something else."""
        return "Done."

    def reply(prompt):
        names = ["other"] * ("red room" in prompt) + ["look", "look"]
        calls = [call for name in names for call in calling(name).tool_calls]
        return '{"answer": "red"}' if "Seen" in prompt else AIMessage("", tool_calls=calls)

    model, seen = ScriptedModel(reply), []
    for skills in ([], [SKILL]):
        agent = Agent("a", model, skills=skills, tools=[look, other])
        app = App(
            "a", lambda m, s: agent_with(m, s, look, other), model, skills=skills, allow=["look", "other"]
        )
        decide(agent if kind == "agent" else app, tmp_path)
        seen.append([message.text for message in model.conversations[-1][-2:]])
    assert seen[0] == seen[1]
    assert len(set(seen[0])) == 2


def in_a_subagent(model, skills):
    def ask():
        return f"Told {create_agent(model, [look]).invoke({'messages': ['Go.']})['messages'][-1].text}"

    return create_agent(model, [tool("ask", description="Ask.")(ask)])


@pytest.mark.parametrize("kind", ["agent", "app", "subagent"])
@pytest.mark.parametrize(
    ("edit", "shown"), [(Replace("tool:look", "Gone."), "Gone."), (Remove("tool:look({})"), "(no result)")]
)
def test_a_replay_changes_a_result_and_runs_no_tool(kind, edit, shown, tmp_path):
    def reply(prompt):
        if shown in prompt:
            return f'{shown} {{"answer": "blue"}}'
        if "Seen" in prompt or "Told" in prompt:
            return '{"answer": "red"}'
        return calling("ask" if kind == "subagent" and "Where" in prompt else "look")

    model = ScriptedModel(reply)
    if kind == "agent":
        player = Agent("clerk", model, tools=[look])
    else:
        player = App(
            "clerk", at_module_level if kind == "app" else in_a_subagent, model, allow=["look", "ask"]
        )
    (episode,) = decide(player, tmp_path).episodes
    before = next(TICKS)
    for made in (2 if kind == "subagent" else 1, 0):
        result = replay(episode, edit, environment=TASKS[0], players=[player], run=Run(tmp_path))
        assert (result.tables()[0].rows[0][2:], result.calls.made) == (['"red"', '"blue"'], made)
    assert "Seen" not in model.prompts[-1]
    assert next(TICKS) == before + 1
    assert decide(player, tmp_path).values == ["red"]


def test_a_replay_runs_only_the_tools_that_its_change_reaches(tmp_path):
    ran = []

    def build(model, skills):
        @tool
        def recall(when: str, runtime: ToolRuntime) -> str:
            """Say what was heard last."""
            ran.append(when)
            return f"Recalled {when}: {runtime.state['messages'][-2].text}"

        return create_agent(model, [look, recall])

    def reply(prompt):
        if "Recalled late" in prompt:
            return "blue" if "late: Gone." in prompt else "red"
        if "Seen" in prompt or "Gone." in prompt:
            return calling("recall", when="late")
        return calling("look") if "Recalled early" in prompt else calling("recall", when="early")

    app = App("a", build, ScriptedModel(reply), allow=["look", "recall"])
    (episode,) = decide(app, tmp_path).episodes
    for _ in range(2):
        edit = Replace("tool:look", "Gone.")
        result = replay(episode, edit, environment=TASKS[0], players=[app], run=Run(tmp_path))
        assert result.tables()[0].rows[0][2:] == ['"red"', '"blue"']
    assert decide(app, tmp_path).values == ["red"]
    assert ran == ["early", "late", "late"]


def test_a_deep_agent_shares_its_clock_and_not_its_files(tmp_path):
    deepagents = pytest.importorskip("deepagents")

    def build(model, skills):
        backend = deepagents.backends.FilesystemBackend(root_dir=App.folder(skills), virtual_mode=True)
        return deepagents.create_deep_agent(model, [look], backend=backend)

    def reply(prompt):
        calls = [*calling("look").tool_calls, *calling("ls", path="/").tool_calls]
        return "red" if "Seen" in prompt else AIMessage("", tool_calls=calls)

    model, seen = ScriptedModel(reply), []
    for skills in ([], [SKILL]):
        decide(App("a", build, model, skills=skills, allow=["look", "ls"]), tmp_path)
        seen.append([message.text for message in model.conversations[-1][-2:]])
    assert seen[0][0] == seen[1][0]
    assert ["rooms" in files for _, files in seen] == [False, True]
