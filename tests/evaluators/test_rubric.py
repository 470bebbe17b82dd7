import itertools
import json
import re
from pathlib import Path

import pytest

from secondguess import Agent, Check, InputError, Skill, Task, audit
from secondguess.formats.checks import read_rubric
from secondguess.testing import ScriptedModel
from tests.support import teams

EXAMPLES = Path(__file__).parents[2] / "examples"
STYLE = Skill(name="house-style", body="Thank the customer, calmly.")
TASKS = [Task(id=str(n), question=f"Reply to customer {n}.") for n in range(10)]
RUBRIC = [
    Check("thanks", pattern="^Thanks"),
    Check("short", function=lambda text: len(text) < 99),
    Check("calm", question="Does it shout?", expect=False),
]


def writer():
    """Words each reply differently."""
    count = itertools.count()

    def reply(prompt):
        if "Which skills" in prompt:
            return []
        return f"Thanks, ticket {next(count)}." if STYLE.body in prompt else f"Ticket {next(count)}!"

    return Agent("writer", ScriptedModel(reply), skills=[STYLE])


def judge(reply=lambda prompt: {"yes" if "!" in prompt else "no"}):
    return ScriptedModel(lambda prompt: json.dumps({"answer": next(iter(reply(prompt)))}), model="judge")


def test_free_text_is_inconclusive_without_a_rubric_and_says_so():
    report = audit(writer(), TASKS)
    assert report.conditions["correct"].verdict == "inconclusive"
    assert "--rubric" in report.finding()


def test_with_a_rubric_the_skill_helps_check_by_check():
    asked = judge()
    report = audit(writer(), TASKS, rubric=RUBRIC, judge=asked)
    correct = report.conditions["correct"]
    assert (correct.verdict, report.conditions["irrelevant"].verdict) == ("helps", "no-effect-found")
    assert correct.utility.value == pytest.approx(2 / 3)
    assert {name: check.gain.value for name, check in correct.checks.items()} == {
        "thanks": 1,
        "short": 0,
        "calm": 1,
    }
    assert report.rows()[1]["check calm"] == 1
    hidden = [STYLE.name, STYLE.body, "fern", "skill", *report.conditions]
    assert len(asked.prompts) == 100
    assert not [word for word in hidden for prompt in asked.prompts if word in prompt.casefold()]


def test_an_unreadable_judgement_is_missing_and_not_a_failure():
    mute = judge(lambda prompt: {"maybe" if "customer 0" in prompt else "no"})
    report = audit(writer(), TASKS, rubric=RUBRIC, judge=mute, conditions=["correct", "irrelevant"])
    correct = report.conditions["correct"]
    assert (correct.accuracy.value, correct.invalid, correct.checks["calm"].unjudged) == (1, 2, 2)
    assert any("unreadable for 6 outputs" in warning for warning in report.warnings)


def test_a_decision_function_says_what_is_one_decision():
    report = audit(writer(), TASKS, decision=lambda text: set(re.findall("[A-Za-z]+", text)))
    assert (report.conditions["correct"].verdict, report.noise_floor.value) == ("changes", 0)


def test_a_decision_function_also_reads_the_right_answer():
    tasks = [Task(id="1", question="Where?", answer="Paris, France")]
    agent = Agent("a", ScriptedModel(lambda prompt: '{"answer": "Paris, of course"}'), skills=[STYLE])
    assert (
        audit(agent, tasks, decision=lambda text: text.split(",")[0]).conditions["none"].accuracy.value == 1
    )


def test_a_teams_route_is_traced_through_a_rubric():
    team = teams.team("pipeline", teams.script())
    options = {"skill": teams.SKILL, "conditions": ["correct"], "rubric": [Check("blue", pattern="blue")]}
    assert [edge.carries for edge in audit(team, teams.tasks(6), **options).team.route.edges] == [True, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rubric": [Check("a", function=lambda text: 1 / 0)]}, "'a' failed on task 0: ZeroDivisionError"),
        ({"rubric": [Check("a", function=lambda text: None)]}, "gave None, and not True or False"),
        ({"decision": lambda text: object()}, "must give JSON"),
        ({"rubric": RUBRIC}, "needs a model to judge"),
        ({"rubric": RUBRIC[:1], "decision": len}, "not both"),
        ({"rubrik": RUBRIC}, "Did you mean 'rubric'"),
    ],
)
def test_a_faulty_way_of_grading_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        audit(writer(), TASKS[:1], **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- name: a\n  pattern: '('", "check 1: The pattern of the check 'a' is faulty"),
        ("- name: a\n  patern: x", "Did you mean 'pattern'"),
        ("- name: a\n  pattern: [A-Z]", "Put it in single quotes"),
        ("- name: a\n  pattern: x\n  question: y", "exactly one of"),
        ("- name: a\n  function: nowhere:check", "Cannot import nowhere:check"),
        ("- {name: a, pattern: x}\n- {name: a, pattern: y}", "Two checks are named 'a'"),
        ("- {name: a, pattern: x, expect: maybe}", "expect is true or false"),
        ("- name: a\n pattern: x", "line 2"),
        ("", "expected a list of checks"),
    ],
)
def test_a_faulty_rubric_is_refused_before_any_call(cli, text, cause):
    Path("rubric.yaml").write_text(text)
    model = ScriptedModel([])
    arguments = [
        EXAMPLES / "plain-replies",
        "--tasks",
        EXAMPLES / "plain-replies.csv",
        "--rubric",
        "rubric.yaml",
    ]
    status, _, err = cli("audit", *arguments, model=model)
    assert (status, model.prompts) == (2, []) and "rubric.yaml" in err and cause in err


def test_the_example_rubric_counts_words():
    pattern = read_rubric(EXAMPLES / "plain-replies" / "rubric.yaml")[1].pattern
    assert [bool(re.search(pattern, "word " * count)) for count in (40, 41)] == [False, True]


def test_a_decision_function_that_cannot_read_a_right_answer_is_refused_before_any_call():
    model, tasks = ScriptedModel([]), [Task(id="1", question="Sum?", answer="42")]
    with pytest.raises(InputError, match="None for the right answer of task 1, '42'"):
        audit(Agent("a", model, skills=[STYLE]), tasks, decision=lambda text: text.partition("=")[2] or None)
    assert not model.prompts


def test_a_pasted_no_break_space_in_a_pattern_is_pointed_out(tmp_path):
    (tmp_path / "r.yaml").write_text("- name: thanks\n  pattern: Thanks\xa0for\n", encoding="utf-8")
    with pytest.warns(UserWarning, match="'thanks' has a no-break space"):
        read_rubric(tmp_path / "r.yaml")


@pytest.mark.parametrize("rubric", [None, [Check("short", pattern="^.$")]])
def test_a_judge_with_nothing_to_do_is_refused(rubric):
    with pytest.raises(InputError, match="judge has nothing to do"):
        audit(writer(), TASKS, rubric=rubric, judge="openai:idle")
