import asyncio
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import chisquare

from secondguess import play
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.protocols import observe
from secondguess.environments import GridWorld
from secondguess.environments.grid.rules import GOALS
from secondguess.environments.world import ASSISTANT, PERSON, Person, draw

WORLD = GridWorld()
SEATS = [PERSON, ASSISTANT]


def posterior(public):
    goals = list(GOALS)
    rows = public.planner.likelihoods(public, PERSON, goals)
    joint = np.prod([public.planner.priors(public, goals), *rows], axis=0)
    return dict(zip(goals, joint / joint.sum(), strict=True))


def after(state, person, assistant="stay"):
    return WORLD.step(state, {PERSON: Decision(value=person), ASSISTANT: Decision(value=assistant)})


def assisted(seed, believe):
    states = [WORLD.start(SEATS, seed)]
    while WORLD.movers(state := states[-1]):
        seen, known = observe(WORLD, state, ASSISTANT), WORLD.private(state, PERSON).facts
        planner = seen.public.planner
        action = draw(planner.action_probs(seen.public, known["goal"]), known["luck"])
        states.append(after(state, action, planner.respond(seen, believe(state, seen.public))))
    return states


def test_the_likelihood_is_how_often_the_simulated_person_acts_so():
    async def sample(state, times):
        views = (observe(WORLD, state.replace(seed=seed), PERSON) for seed in range(times))
        return Counter([(await WORLD.person().act(view, {}, None))[0].value for view in views])

    met = set()
    for state in assisted(1, lambda state, public: posterior(public))[:-1]:
        counts = asyncio.run(sample(state, 300))
        publics = [WORLD.public(after(state, action)) for action in counts]
        stated = [p.planner.likelihoods(p, PERSON, [WORLD.goal(state)])[-1][0] for p in publics]
        assert sum(stated) == pytest.approx(1)
        assert len(counts) == 1 or chisquare(list(counts.values()), 300 * np.array(stated)).pvalue > 1e-4
        met |= set(counts)
    assert met == {"up", "down", "left", "right", "stay", "pick", "put"}


def test_the_prior_allows_the_true_goal_and_no_pair_that_starts_too_close():
    for seed in range(10):
        state = WORLD.start(SEATS, seed).replace(walls=())
        public, start = WORLD.public(state), state.first
        priors = public.planner.priors(public, list(GOALS))
        for (a, b), prior in zip(GOALS.values(), priors, strict=True):
            trio = np.array([start.person, start.objects[a], start.objects[b]])
            assert (prior > 0) == (abs(trio - np.roll(trio, 1, axis=0)).sum(axis=1).min() > 6)
        public = next(WORLD.watch(seed))
        assert WORLD.goal(state) in public.planner.hypotheses(public)
        assert sum(public.planner.priors(public, list(GOALS))) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "goal"),
    [
        ("The Hat beside the apple.", "apple and hat"),
        ("cup and cup", None),
        ("that and cup", None),
        ("apple, book and cup", None),
    ],
)
def test_a_hypothesis_names_exactly_two_objects(text, goal):
    public = next(WORLD.watch(0))
    assert public.planner.read(public, text) == goal


def test_the_assistant_speeds_the_person_up_and_more_so_when_told_the_goal():
    def speedup(believe):
        return fmean(len(list(WORLD.watch(s))) / (len(assisted(s, believe)) - 1) - 1 for s in range(25))

    exact = speedup(lambda state, public: posterior(public))
    assert 0.245 < exact < speedup(lambda state, public: {WORLD.goal(state): 1})


def test_with_no_belief_the_assistant_stays_and_the_episode_is_that_of_watch():
    states = assisted(4, lambda state, public: {})
    assert [WORLD.public(state) for state in states[1:]] == list(WORLD.watch(4))
    assert WORLD.met(states[-1])


def test_the_simulated_person_refuses_the_assistants_seat():
    with pytest.raises(InputError, match="only the first seat"):
        play(WORLD, [Person(), Person("twin")])


def test_questions_keep_the_thresholds_and_balance_the_right_options_place():
    asked = [(seed, question) for seed in range(60) for question in WORLD.questions(seed)]
    for seed, question in asked:
        task, belief, goals = question.task, posterior(question.seen), dict(question.inquiry.hypotheses)
        right = goals.pop(task.answer)
        (wrong,) = goals.values()
        assert right == WORLD.goal(WORLD.start(SEATS, seed))
        assert belief[right] >= 0.3 and belief[wrong] < 0.01
        carried = question.seen.facts["frames"][-1].person_holds
        assert (carried is not None) == (question.kind == "carrying")
    assert {question.kind for _, question in asked} == {"picked", "destination", "carrying"}
    assert 0.4 < fmean(q.task.choices[0] == q.task.answer for _, q in asked) < 0.6
