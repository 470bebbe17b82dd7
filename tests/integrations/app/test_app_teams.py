"""Apps of several agents, whose members and messages are read from their calls."""

import json
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph_supervisor import create_supervisor

from secondguess import App, Replace, Run, audit, play, replay, write_report
from secondguess.reports.html.audit import route
from secondguess.testing import ScriptedModel
from tests.support.apps import calling
from tests.support.teams import SKILL, holds, tasks

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

HANDOFFS = ["transfer_to_librarian", "transfer_to_poet"]


def supervised(model, skills):
    librarian = create_agent(model, name="librarian", system_prompt=f"You look up. {App.prompt(skills)}")
    poet = create_agent(model, name="poet", system_prompt="You rhyme.")
    return create_supervisor([librarian, poet], model=model, prompt="You supervise.").compile()


def office(prompt):
    if "Which skills" in prompt:
        return []
    if prompt.startswith("You look up."):
        return "My shelves say blue." if holds(prompt) else "My shelves are bare."
    if prompt.startswith("You rhyme."):
        return "A verse on the sea." if "say blue" in prompt else "A verse on dust."
    for worker, sign in [("librarian", "My shelves"), ("poet", "A verse")]:
        if sign not in prompt:
            return calling(f"transfer_to_{worker}")
    return json.dumps({"answer": "blue" if "say blue" in prompt else "red"})


def test_a_supervisors_route_names_the_worker_that_carried_the_skill(tmp_path):
    app = App("office", supervised, ScriptedModel(office), skills=[SKILL], allow=HANDOFFS)
    report = audit(app, tasks(6), conditions=["correct"], control=False, run=Run(tmp_path))
    team = report.team
    assert team.speeches == {"supervisor": ["librarian", "poet"], "librarian": [], "poet": ["librarian"]}
    assert (team.holders, team.net_laundering.value, team.fault) == (["librarian"], 1, "organisation")
    assert [(e.sender, e.receiver) for e in team.route.edges if e.carries] == [("librarian", "supervisor")]
    assert [path.speeches for path in team.route.paths if path.sufficient] == [["librarian", "supervisor"]]
    assert "librarian → supervisor" in report.finding() and "thick orange" in route(team)
    page = write_report(tmp_path).read_text("utf-8")
    assert '"librarian"' in page and '"holds the skill|carried its influence|name lost here"' in page
    # The supervisor gives each hand-back a random id.
    assert audit(app, tasks(1), conditions=["correct"], control=False, run=Run(tmp_path)).calls.made == 0


def test_stopping_early_leaves_out_the_teams_figures_and_says_so():
    app = App("office", supervised, ScriptedModel(office), skills=[SKILL], allow=HANDOFFS)
    report = audit(app, tasks(1), conditions=["correct"], repeats=1, control=False, stop_early=True)
    assert report.team is None and any("several agents" in warning for warning in report.warnings)


def replaced(app, name, text, folder):
    (task,), run = tasks(1), Run(folder)
    episode = play(task, [app], run=run).episode
    again = replay(episode, Replace(name, text), environment=task, players=[app], run=run).episode
    return [each.decisions("Player 1")[0].value for each in (episode, again)]


def test_a_message_to_an_agent_inside_a_tool_is_replaced(tmp_path):
    def build(model, skills):
        finder = create_agent(model, name="finder", system_prompt="You find.")

        @tool
        def ask(brief: str) -> str:
            """Ask the finder."""
            return finder.invoke({"messages": [brief]})["messages"][-1].text

        return create_agent(model, [ask], name="boss")

    def script(prompt):
        if prompt.startswith("You find."):
            return f"I found it {'at sea' if 'the sea' in prompt else 'on land'}."
        if "I found" not in prompt:
            return calling("ask", brief="Look in the sea.")
        return json.dumps({"answer": "blue" if "at sea" in prompt else "red"})

    app = App("office", build, ScriptedModel(script), allow=["ask"])
    assert replaced(app, "message:boss->finder", "Look in the barn.", tmp_path) == ["blue", "red"]
    assert replaced(app, "message:finder->boss", "I found nothing.", tmp_path) == ["blue", "red"]


class Notes(TypedDict):
    task: str
    plan: str
    answer: str


def two_nodes(passed):
    def build(model, skills):
        graph = StateGraph(Notes)
        graph.add_node(
            "plan", lambda s: {"plan": model.invoke(f"Plan. {App.prompt(skills)} {s['task']}").text}
        )
        graph.add_node(
            "solve", lambda s: {"answer": model.invoke(f"{s['task']} Hint: {passed(s['plan'])}").text}
        )
        return graph.add_edge(START, "plan").add_edge("plan", "solve")

    def script(prompt):
        if "Which skills" in prompt:
            return []
        return "blue" if holds(prompt) or "hint: blue" in prompt.lower() else "red"

    model = ScriptedModel(script)
    adapters = {"input": lambda task: {"task": task}, "output": lambda state: state["answer"]}
    return App("chain", build, model, skills=[SKILL], **adapters), model


def test_a_short_reply_is_replaced_and_the_same_word_in_the_task_is_not(tmp_path):
    app, model = two_nodes(str)
    assert replaced(app, "message:plan->solve", "green", tmp_path) == ["blue", "red"]
    assert model.prompts[-1].endswith('"red", "blue" Hint: green')


def test_a_message_that_the_app_rewrites_gives_a_reason_and_no_route():
    report = audit(two_nodes(str.upper)[0], tasks(6), conditions=["correct"], control=False)
    assert report.team.swayed and report.team.route.edges == []
    assert "word for word" in report.finding()
