from langchain.agents import create_agent
from langchain_core.tools import tool

from secondguess import Agent, App, Run, audit, play
from secondguess.environments import GuessTheAverage
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from secondguess.traces.otlp import stored_spans
from tests.support import apps, teams

RED = '{"answer": "red"}'


def exported(folder):
    """The spans of the first episode by name, and all spans."""
    with Store(folder, write=False) as store:
        spans = list(stored_spans(store, content=True))
    return {s.name: s.attributes for s in spans if s.trace_id == spans[0].trace_id}, spans


def test_a_team_shows_the_question_and_its_answer_and_not_the_later_account(tmp_path):
    team = teams.team("pipeline", teams.script(lambda prompt: teams.speaker(prompt) == "reviewer"))
    audit(team, teams.tasks(1), skill=teams.SKILL, conditions=["correct"], repeats=1, run=Run(tmp_path))
    named, spans = exported(tmp_path)
    for name in ("invoke_workflow task", "invoke_agent team"):
        assert "Task 0?" in named[name]["input.value"]
        assert "<message" not in named[name]["input.value"]
    assert named["invoke_workflow task"]["output.value"] == 'team: "blue"'
    assert named["invoke_agent solver"]["output.value"].strip() == RED
    assert all(span.attributes["output.value"] for span in spans)
    assert {s.name for s in spans if "gen_ai.input.messages" in s.attributes} == {"chat scripted"}


def test_a_game_shows_its_transcript_and_a_repaired_move_its_first_question(tmp_path):
    model = ScriptedModel(lambda prompt: '{"answer": 40}' if "Hmm" in prompt else "Hmm")
    game = GuessTheAverage(seats=2, rounds=1)
    result = play(game, [Agent("a", model), Agent("b", model)], run=Run(tmp_path))
    named, _ = exported(tmp_path)
    assert named["invoke_workflow guess-average"]["output.value"].splitlines() == result.episode.transcript
    first = model.conversations[0][-1].text
    assert first in {named[f"invoke_agent {name}"]["input.value"] for name in "ab"}


def test_an_app_exports_its_model_and_tool_calls_and_none_of_our_bookkeeping(tmp_path):
    @tool
    def look(item: int) -> str:
        """Says where an item is."""
        return "On the red shelf."

    def reply(prompt):
        if "Which skills" in prompt:
            return []
        return RED if "red shelf" in prompt else apps.calling("look", item=0)

    def build(model, skills):
        return create_agent(model, [look], system_prompt=" ".join(["Work.", *(s.body for s in skills)]))

    app = App("clerk", build, ScriptedModel(reply), skills=[apps.SKILL], allow=["look"])
    report = audit(app, apps.TASKS[:1], conditions=["correct"], repeats=1, run=Run(tmp_path))
    named, spans = exported(tmp_path)
    assert sum(span.name == "chat scripted" for span in spans) == report.calls.made == 6 + len(report.control)
    assert "app:last" not in str(spans)
    assert named["execute_tool look"]["output.value"] == "On the red shelf."
    assert "Where is item 0?" in named["invoke_agent clerk"]["input.value"]
    assert named["invoke_agent clerk"]["output.value"] == RED
    names = {span.span_id: span.name for span in spans}
    assert {names[s.parent_id] for s in spans if s.name == "execute_tool look"} == {"invoke_agent clerk"}
