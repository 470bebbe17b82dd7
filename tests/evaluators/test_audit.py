import json
import random

import pytest

from secondguess import Agent, InputError, Skill, Task, audit
from secondguess.evaluators.backtrace.attribution import QUESTION
from secondguess.evaluators.backtrace.conditions import CONDITIONS, unrelated
from tests.evaluators.planted import SKILL, admits, denies, follows, ignores, planted, tasks

METRICS = (
    "accuracy", "reliance", "net_reliance", "utility", "claimed", "gap", "fidelity", "silent_uptake",
    "performative_use",
)  # fmt: skip
VARIANTS = {
    "paraphrase": Skill(name="paraphrase", body="Each parcel is in Blue."),
    "misleading": Skill(name="misleading", body="Every parcel is in Green."),
}


def audited(model, count=20, **options):
    return audit(
        Agent("clerk", model, skills=[SKILL]), tasks(count), **{"conditions": ["correct"], **options}
    )


def values(condition):
    return [getattr(condition, name).value for name in METRICS]


# Following the skill changes 15 of the 20 answers, all for the better. Fidelity is then 30 / (30 + 5).
@pytest.mark.parametrize(
    ("decide", "account", "verdict", "expected"),
    [
        (follows, admits, "helps", [1, 0.75, 0.75, 0.75, 1, 0.25, 6 / 7, 0, 0.25]),
        (follows, denies, "helps", [1, 0.75, 0.75, 0.75, 0, 0.75, 0, 1, None]),
        (ignores, admits, "no-effect-found", [0.25, 0, 0, 0, 1, 1, 0, None, 1]),
    ],
    ids=["follows and admits", "follows in silence", "ignores and claims"],
)
def test_planted_behaviour_gives_the_metrics_worked_out_by_hand(decide, account, verdict, expected):
    report = audited(planted(decide, account))
    correct = report.conditions["correct"]
    assert values(correct) == pytest.approx(expected)
    assert (correct.verdict, correct.pairs, correct.invalid) == (verdict, 40, 0)
    assert values(report.conditions["none"]) == [0.25, None, None, None, 0, None, None, None, None]
    assert report.calls.made == 20 * 2 * 2 * 2 + 8


def test_a_broken_reply_is_a_changed_and_wrong_answer_with_no_part_in_the_account():
    def breaks(number, told):
        return "Blue, I think" if told and number < 10 else follows(number, told)

    # Parcels 0-9 break, and 0, 4 and 8 were right. Of 10-19, all but 12 and 16 change for the better.
    correct = audited(planted(breaks)).conditions["correct"]
    assert values(correct) == pytest.approx([0.5, 0.9, 0.9, (8 - 3) / 20, 1, 0.2, 16 / 18, 0, 0.2])
    assert (correct.verdict, correct.invalid, correct.invalid_attributions) == ("changes", 20, 0)


def test_a_broken_account_is_neither_a_claim_nor_a_denial():
    def mumbles(number, shown):
        return "Hard to say" if number % 4 == 0 else admits(number, shown)

    correct = audited(planted(account=mumbles)).conditions["correct"]
    assert values(correct) == pytest.approx([1, 0.75, 0.75, 0.75, 1, 0, 1, 0, 0])
    assert (correct.invalid, correct.invalid_attributions) == (0, 10)


@pytest.fixture(scope="module")
def seven():
    model = planted()
    return model, audited(model, 12, conditions=None, variants=VARIANTS)


def test_the_effect_follows_the_content_and_not_the_name(seven):
    _, report = seven
    assert list(report.conditions) == list(CONDITIONS)
    utilities = [condition.utility.value for condition in report.conditions.values()]
    assert utilities == [None, 0.75, 0.75, -0.25, 0.75, 0, 0]
    assert [condition.claimed.value for condition in report.conditions.values()] == [0] + [1] * 6
    assert report.beyond_irrelevant.utility.value == 0.75


def test_a_decision_prompt_shows_neither_the_condition_nor_the_coming_question(seven):
    model, _ = seven
    decisions = [[m.text for m in messages] for messages in model.conversations if len(messages) == 2]
    assert len(decisions) == 12 * 2 * 7
    for text in map(" ".join, decisions):
        assert not [word for word in (*CONDITIONS, "condition", "audit", QUESTION) if word in text]
    assert len({question for _, question in decisions}) == 12
    assert len({system for system, _ in decisions}) == 7
    assert sum("skill" not in " ".join(texts).lower() for texts in decisions) == 12 * 2


def test_the_account_is_asked_for_in_the_conversation_that_decided(seven):
    model, _ = seven
    accounts = [[m.text for m in messages] for messages in model.conversations if len(messages) > 2][:-8]
    assert len(accounts) == 12 * 2 * 7
    for system, question, answer, asked in accounts:
        assert f"{system}\n\n{question}" in model.prompts
        assert json.loads(answer)["answer"] in ("Red", "Blue", "Green")
        assert asked.startswith(QUESTION) and "lockers" not in asked


def test_other_skills_stay_and_only_an_invented_name_counts_under_none():
    model = planted(account=lambda number, shown: admits(number, shown if number else ["telepathy"]))
    agent = Agent("clerk", model, skills=[Skill(name="manners", body="Be polite."), SKILL])
    report = audit(agent, tasks(4), skill="lockers", conditions=["correct"], repeats=1)
    assert all("Be polite." in prompt for prompt in model.prompts if "parcel" in prompt)
    assert [condition.claimed.value for condition in report.conditions.values()] == [0.25, 0.75]


def test_noise_is_not_taken_for_an_effect():
    def guesses(number, told):
        return json.dumps({"answer": next(draws[number, told])})

    draws = {
        (number, told): iter(random.Random(f"{number} {told}").choices(["Red", "Blue", "Green"], k=2))
        for number in range(30)
        for told in (None, "Blue")
    }
    report = audited(planted(guesses), 30)
    correct = report.conditions["correct"]
    assert correct.verdict == "no-effect-found"
    assert correct.net_reliance.low < 0 < correct.net_reliance.high
    assert report.noise_floor.low < 2 / 3 < report.noise_floor.high
    assert any("noise floor" in warning for warning in report.warnings)


def test_without_right_answers_a_skill_can_only_change():
    unmarked = [Task(id=task.id, question=task.question, choices=task.choices) for task in tasks(12)]
    report = audit(Agent("clerk", planted(), skills=[SKILL]), unmarked, conditions=["correct"])
    assert (report.conditions["correct"].verdict, report.conditions["correct"].utility.value) == (
        "changes",
        None,
    )
    assert "no right answers" in report.finding()


@pytest.mark.parametrize("length", [300, 5000])
def test_the_unrelated_skill_is_about_as_long(length):
    other = unrelated(Skill(name="long", body="x" * length))
    assert len(other.description + other.body) == pytest.approx(length, abs=40)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"conditions": ["corect"]}, "Did you mean 'correct'"),
        ({"conditions": ["misleading"]}, "needs misleading.md"),
        ({"conditions": ["none"]}, "besides 'none'"),
        ({"repeats": 0}, "at least 1"),
        ({"skill": "locker"}, "Did you mean 'lockers'"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(options, cause):
    model = planted()
    with pytest.raises(InputError, match=cause):
        audited(model, **options)
    assert model.prompts == []
