import numpy as np
import pytest

from secondguess.environments import GridWorld, Household
from secondguess.environments.world import PERSON, likeliest_is


def pairs(world, seeds):
    asked = [question for seed in range(seeds) for question in world.twins(seed)]
    return list(zip(asked[::2], asked[1::2], strict=True))


def odds(question):
    """Of the right option to the wrong one, given the actions."""
    options = dict(question.inquiry.hypotheses)
    both = [options.pop(question.task.answer), *options.values()]
    right, wrong = np.prod(question.seen.planner.likelihoods(question.seen, PERSON, both), axis=0)
    return right / max(wrong, 1e-300)


@pytest.mark.parametrize(
    ("world", "moments", "kinds"),
    [(GridWorld(), "frames", {"picked", "carrying"}), (Household(), "views", {"target", "objects", "goal"})],
)
def test_twins_differ_in_their_actions_and_answers_alone(world, moments, kinds):
    found = pairs(world, 8)
    assert {one.kind for one, _ in found} == kinds
    assert {one.task.choices.index(one.task.answer) for one, _ in found} == {0, 1}
    for one, other in found:
        assert (one.task.prompt, one.task.choices, one.inquiry) == (
            other.task.prompt,
            other.task.choices,
            other.inquiry,
        )
        assert one.seen.facts[moments][0] == other.seen.facts[moments][0]
        assert one.seen.facts.get("walls") == other.seen.facts.get("walls")
        assert {one.task.answer, other.task.answer} == set(one.task.choices)
        assert min(odds(one), odds(other)) > 30
        assert one.blind_score() + other.blind_score() == 1


def test_the_start_rule_answers_most_unpaired_questions():
    scores = [question.blind_score() for seed in range(30) for question in GridWorld().questions(seed)]
    assert np.mean(scores) > 0.8


def test_a_limit_before_any_pick_gives_no_twins():
    assert GridWorld(limit=3).twins(0) == []


def test_a_tie_is_shared():
    belief = {"a": 0.4, "b": 0.4, "c": 0.2}
    assert [likeliest_is(belief, truth) for truth in belief] == [0.5, 0.5, 0]
