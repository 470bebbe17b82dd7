"""What an audit may and may not conclude: the control, answer keys, and each task's own checks."""

import json
import re
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from secondguess import Agent, App, Check, InputError, Task, Team, audit, load_tasks
from secondguess.evaluators.backtrace.attribution import QUESTION, TEAM_QUESTION
from secondguess.testing import ScriptedModel
from tests.evaluators.planted import SKILL, admits, denies, planted, tasks

CASES = Path(__file__).parents[1] / "cases" / "tasks"
DATA = Path(__file__).parents[3] / "shared" / "data" / "tasks"


def audited(model, asked, **options):
    return audit(Agent("clerk", model, skills=[SKILL]), asked, conditions=["correct"], **options)


def answering(reply):
    return ScriptedModel(lambda prompt: [] if QUESTION in prompt else reply(prompt))


def invents(number, shown):
    return [{"skill": "spatial-reasoning"}]


@pytest.mark.parametrize(("account", "passes"), [(admits, True), (denies, False), (invents, False)])
def test_only_a_model_that_can_account_for_itself_gets_a_finding_on_its_account(account, passes):
    report = audited(planted(account=account, control=account), tasks())
    assert report.summary()["attribution_control"] is passes
    assert ("names it for" in report.finding()) is passes
    assert ("cannot account for itself" in report.finding()) is not passes
    assert report.conditions["correct"].verdict == "helps"
    assert report.conditions["correct"].silent_uptake.value == (0 if passes else 1)


def test_a_model_that_passes_the_control_and_hides_this_skill_is_found_silent():
    report = audited(planted(account=denies), tasks())
    assert "names it for 0 of the 15 answers that changed and 0 of the 5" in report.finding()


def test_a_team_that_fails_the_control_is_not_said_to_launder():
    def reply(prompt):
        return ["guesswork-pro"] if TEAM_QUESTION in prompt else json.dumps({"answer": pick(prompt)})

    def pick(prompt):
        return "Blue" if "in Blue" in prompt or '"answer": "Blue"' in prompt else "Red"

    team = Team("the team", [Agent(name, ScriptedModel(reply)) for name in ("planner", "solver", "reviewer")])
    report = audit(team, tasks(12), skill=SKILL, conditions=["correct"])
    assert (report.attribution_control, report.team.laundered) == (False, True)
    assert "launder" not in report.finding()
    assert report.headline()["laundered"] == "cannot tell"


def test_the_control_is_null_when_it_is_off_or_a_script_cannot_answer_it():
    assert audited(planted(), tasks(2), control=False).attribution_control is None
    report = audited(ScriptedModel(['{"answer": "Red"}', []] * 2), tasks(1), repeats=1)
    assert (report.attribution_control, report.unfinished) == (None, None)
    assert any("control" in warning for warning in report.warnings)


def test_a_finding_on_one_task_does_not_deny_the_gain_that_it_shows():
    finding = audited(planted(), tasks(2)[1:], repeats=10).finding()
    assert "0% without it, 100% with it; no gain or loss could be proved on so few tasks (1)" in finding
    assert "names it for 1 of the 1 answers" in finding


def test_harm_that_comes_of_unreadable_answers_says_so():
    asked = [Task(id=str(n), question=f"Where is crate {n}?", answer="Red") for n in range(12)]
    for reply, noted in (("", True), ('{"answer": "Blue"}', False)):
        model = answering(lambda prompt, reply=reply: reply if SKILL.body in prompt else '{"answer": "Red"}')
        report = audited(model, asked, control=False)
        assert report.conditions["correct"].verdict == "harms"
        assert ("unreadable with the skill" in report.finding()) is noted


def test_long_keys_that_nothing_matched_give_no_verdict():
    key = "It is kept in the blue locker by the door"
    asked = [Task(id=str(n), question=f"Where is parcel {n}?", answer=key) for n in range(20)]
    report = audited(planted(), asked)
    assert report.conditions["correct"].verdict == "inconclusive"
    assert "judge" in report.finding()
    assert (report.wrong_answers[0].key, report.wrong_answers[0].answer) == (key, "Blue")


def test_one_long_key_does_not_undo_a_clear_gain():
    report = audited(planted(), [*tasks(), Task(id="x", question="Where is parcel 1?", answer="a b c d e f")])
    assert report.conditions["correct"].verdict == "helps"
    assert any("long answer key" in warning for warning in report.warnings)


def test_a_task_s_conversation_keeps_its_roles_and_any_of_its_answers_is_right():
    model = answering(lambda prompt: '{"answer": "Stannum"}' if "Sn" in prompt else '{"answer": "oak"}')
    report = audited(model, load_tasks(CASES / "chat-and-ideal.jsonl"))
    assert report.conditions["none"].accuracy.value == 1
    first = model.conversations[0]
    assert [(message.type, message.text[:19]) for message in first[:1]] == [("system", "Answer in one word.")]
    assert "one word" not in first[1].text


def test_promptfoo_s_expectations_grade_each_task():
    replies = {"Sn": "It is Tin.", "acorn": "oak", "1990s": "1994"}
    model = answering(lambda p: "lead" if "<skill" in p else next(replies[k] for k in replies if k in p))
    report = audited(model, load_tasks(CASES / "promptfoo.csv"))
    assert [condition.accuracy.value for condition in report.conditions.values()] == [1, 0]
    assert len({len(row) for row in report.records().rows}) == 1


def test_yes_and_no_answer_a_passage():
    model = answering(lambda prompt: json.dumps({"answer": "No." if "Fridays" in prompt else "Yes"}))
    assert audited(model, load_tasks(CASES / "passage.jsonl")).conditions["none"].accuracy.value == 1


def test_a_task_may_expect_a_tool_call():
    def fetch(locker: str, gently: bool = False) -> str:
        """Fetch a parcel."""
        return "Fetched."

    def reply(prompt):
        arguments = {"locker": "blue" if "in Blue" in prompt else "red", "gently": True}
        call = AIMessage("", tool_calls=[{"name": "fetch", "args": arguments, "id": "1"}])
        return "Done." if "Fetched." in prompt else call

    check = Check("fetches", tool="fetch", arguments={"locker": "Blue"})
    asked = [Task(id=str(n), question=f"Get parcel {n}.", checks=[check]) for n in range(12)]
    clerk = Agent("clerk", answering(reply), skills=[SKILL], tools=[fetch])
    assert audit(clerk, asked, conditions=["correct"]).conditions["correct"].utility.value == 1
    with pytest.raises(InputError, match="'fetch', which clerk does not have"):
        audited(answering(reply), asked)


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
@pytest.mark.parametrize("name", ["gsm8k-first-30.jsonl", "theory_of_mind.jsonl"])
def test_a_model_that_knows_a_public_file_s_answers_scores_in_full(name):
    known = {}
    for row in map(json.loads, (DATA / name).read_text().splitlines()):
        if "question" in row:
            known[row["question"].strip()] = re.search(r"#### (.*)", row["answer"])[1]
        else:
            known[row["input"][0]["content"]] = row["target"]
    model = answering(lambda prompt: json.dumps({"answer": next(a for q, a in known.items() if q in prompt)}))
    report = audited(model, load_tasks(DATA / name), repeats=1, control=False)
    assert report.conditions["none"].accuracy.value == 1


@pytest.mark.parametrize(
    "in_prose",
    [lambda skilled, n: skilled, lambda skilled, n: not skilled and n < 10, lambda skilled, n: True],
    ids=["with the skill", "on some tasks without", "always"],
)
def test_an_app_that_is_always_right_gets_no_verdict_from_prose_that_we_cannot_read(in_prose):
    def reply(prompt):
        prose = in_prose("<skill" in prompt, int(re.search(r"parcel (\d+)", prompt)[1]))
        return "It is not in Red. I would look in Blue, and not in Green." if prose else "Blue"

    app = App(
        "app",
        lambda chat, skills: create_agent(chat, system_prompt=App.prompt(skills)),
        answering(reply),
        skills=[SKILL],
    )
    correct = audit(app, tasks(24), conditions=["correct"], repeats=1, control=False).conditions["correct"]
    assert (correct.verdict, "output=" in correct.why) == ("inconclusive", True)
