import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from secondguess import play
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.protocols import observe
from secondguess.environments.catalogue import make_environment
from secondguess.environments.household.flat import CONTAINERS, PLACES, View
from secondguess.environments.household.world import Household, HouseholdState
from secondguess.environments.world import ASSISTANT, PERSON, Person, draw
from secondguess.testing import check_environment

WORLD = Household()
SEATS = (PERSON, ASSISTANT)
TABLE = "1 plate, 1 fork on the kitchen table"
TUNING = 10**9


def flat(goal=TABLE, at=("kitchen", "study"), seed=0, **objects):
    stock = tuple(objects.get(place, ()) for place in PLACES)
    contents = tuple(None if place in CONTAINERS else here for place, here in zip(PLACES, stock, strict=True))
    first = View(("kitchen", "living room", "bedroom", "study"), contents, at, (None, None))
    return HouseholdState(players=SEATS, seed=seed, goal=goal, first=first, stock=stock)


def step(state, person, assistant="wait"):
    moves = zip(SEATS, (person, assistant), strict=True)
    return WORLD.step(state, {s: Decision(value=m) if m else Decision(invalid="unread") for s, m in moves})


def steps(state, *moves):
    for move in moves:
        state = step(state, move)
    return state


def persons_move(state):
    seen = observe(WORLD, state, PERSON)
    return draw(seen.public.planner.action_probs(seen.public, state.goal), seen.private.facts["luck"])


def posterior(public):
    planner = public.planner
    goals = planner.hypotheses(public)
    joint = np.prod([planner.priors(public, goals), *planner.likelihoods(public, PERSON, goals)], axis=0)
    return dict(zip(goals, joint / joint.sum(), strict=True))


def length(seed, believe=None):
    state = WORLD.start(SEATS, seed)
    while WORLD.movers(state):
        seen = observe(WORLD, state, ASSISTANT)
        move = seen.public.planner.respond(seen, believe(state, seen.public)) if believe else WORLD.stay
        assert move in seen.action.options
        state = step(state, persons_move(state), move)
    assert WORLD.met(state)
    return len(state.moves)


def test_the_household_keeps_the_promises_of_an_environment():
    check_environment(make_environment("household"), seeds=[0])


def test_a_player_walks_only_within_the_room_or_to_the_next():
    moves = WORLD.action(flat(at=("sofa", "study")), PERSON).options
    walks = {f"walk to {spot}" for spot in ("kitchen", "bedroom", "coffee table", "sideboard")}
    assert set(moves) == {"wait", *walks}


def test_a_container_hides_its_contents_from_both_seats_until_opened():
    forks, apples = (step(flat(cupboard=(kind,)), "walk to cupboard") for kind in ("fork", "apple"))
    assert all(observe(WORLD, forks, seat) == observe(WORLD, apples, seat) for seat in SEATS)
    assert WORLD.scene(forks) == WORLD.scene(apples)
    opened = step(forks, "open")
    assert WORLD.public(opened).history[-1] == "Step 2: the person opened the cupboard (1 fork)."
    assert "take fork" in WORLD.action(opened, PERSON).options


def test_the_goal_is_met_by_exactly_its_objects():
    def bring(state, *kinds):
        for kind in kinds:
            state = steps(state, "walk to counter", f"take {kind}", "walk to kitchen table", "put")
        return state

    start = flat(counter=("plate", "fork", "glass"))
    assert not WORLD.met(bring(start, "fork"))
    assert WORLD.scores(bring(start, "fork", "plate")) == {PERSON: 92, ASSISTANT: 92}
    crowded = bring(start, "glass", "fork", "plate")
    assert not WORLD.met(crowded)
    assert WORLD.public(crowded).planner.action_probs(WORLD.public(crowded), TABLE)["take glass"] > 0.85
    assert not WORLD.movers(step(crowded, "take glass"))


def test_the_person_wins_a_contested_object():
    state = step(flat(at=("sofa", "sofa"), sofa=("fork",)), "take fork", "take fork")
    assert (state.now.holds, state.now.inside("sofa")) == (("fork", None), ())


def test_the_likelihood_matches_a_case_worked_by_hand():
    public = WORLD.public(steps(flat(at=("sofa", "study"), sofa=("fork", "apple")), "take fork", None))
    rows = public.planner.likelihoods(
        public, PERSON, [TABLE, "2 apples in the fridge", "1 fork, 1 apple in the fridge"]
    )
    # Seven legal moves: wait, four walks and two objects. An invalid move is no evidence.
    slip = 0.15 / 7
    np.testing.assert_allclose(rows, [[0.85 + slip, slip, 0.425 + slip], [1, 1, 1]])


def test_the_person_searches_first_where_such_things_are_usually_kept():
    public = WORLD.public(flat())
    for goal, move in [(TABLE, "walk to cupboard"), ("2 apples in the fridge", "walk to pantry")]:
        assert public.planner.action_probs(public, goal)[move] > 0.85


@pytest.mark.parametrize("moves", [(), ("take fork",), ("walk to sideboard",)])
def test_the_likelihood_is_the_distribution_of_the_persons_sampled_moves(moves):
    state = steps(flat(at=("sofa", "study"), sofa=("plate", "fork")), *moves)
    counts = Counter(persons_move(state.replace(seed=seed)) for seed in range(1000))
    options = WORLD.action(state, PERSON).options
    seen = [WORLD.public(step(state, move)) for move in options]
    expected = [1000 * public.planner.likelihoods(public, PERSON, [TABLE])[-1][0] for public in seen]
    assert chisquare([counts[move] for move in options], expected).pvalue > 0.001


def test_watch_shows_the_episode_that_the_simulated_person_plays_alone():
    class Idle:
        name = "idle"

        async def act(self, observation, memory, scope):
            return Decision(value=WORLD.stay), memory

    assert WORLD.person() == Person()
    for seed in range(3):
        scores = play(WORLD, [WORLD.person(), Idle()], seed=seed).scores
        assert scores["person"] == 100 - len(list(WORLD.watch(seed)))


def test_no_true_goal_reaches_the_assistant_or_a_watcher():
    for seed in range(3):
        other = WORLD.start(SEATS, seed).replace(goal="3 remotes in the dishwasher", seed=-1)
        true = WORLD.start(SEATS, seed)
        for public in WORLD.watch(seed):
            move = public.facts["actions"][-1]
            true, other = step(true, move), step(other, move)
            assert public == WORLD.public(other)
            assert observe(WORLD, true, ASSISTANT) == observe(WORLD, other, ASSISTANT)
            assert vars(public.planner) == {}


def test_the_prior_sums_to_one_and_gives_nonsense_nothing():
    public = WORLD.public(flat())
    planner = public.planner
    goals = planner.hypotheses(public)
    assert len(goals) == 3 * (6 + 7 + 6) + 2 * (10 + 16 + 19)
    assert sum(planner.priors(public, goals)) == pytest.approx(1)
    assert [planner.read(public, goal) for goal in goals] == list(goals)
    assert planner.priors(public, ["2 apples in the dishwasher", TABLE]) == pytest.approx([0, 1 / 95])


@pytest.mark.parametrize(
    ("text", "goal"),
    [
        ("Put a fork and one plate on the Kitchen Table.", TABLE),
        ("2 chips, and an apple into dishwasher", "1 apple, 2 bags of chips in the dishwasher"),
        ("2 spoons in the fridge", None),
        ("1 fork, 1 fork in the fridge", None),
        ("forks in the fridge", None),
        ("", None),
    ],
)
def test_a_written_goal_is_read_or_refused(text, goal):
    public = WORLD.public(flat())
    assert public.planner.read(public, text) == goal


def test_a_malformed_hypothesis_is_a_clear_error():
    public = WORLD.public(flat())
    with pytest.raises(InputError, match="not a household goal"):
        public.planner.likelihoods(public, PERSON, ["tea"])


def test_the_summary_adds_up_targets_and_objects():
    public = WORLD.public(flat())
    summary = public.planner.summary(public, {TABLE: 0.75, "2 forks in the dishwasher": 0.25})
    assert "on the kitchen table (75%), in the dishwasher (25%)" in summary
    assert "fork (100%), plate (75%)" in summary


def test_the_assistant_moves_legally_whatever_it_believes():
    rng = random.Random(0)
    beliefs = [{}, {"9 apples on the sofa": 1.0}, {"1 fork in the cupboard": 0.5, TABLE: 0.5}, {TABLE: 0.0}]
    state = WORLD.start(SEATS, 0)
    for _ in range(100):
        seen = observe(WORLD, state, ASSISTANT)
        assert all(seen.public.planner.respond(seen, belief) in seen.action.options for belief in beliefs)
        state = step(state, *(rng.choice(WORLD.action(state, seat).options) for seat in SEATS))


def test_inference_helps_and_knowing_the_goal_helps_more():
    believers = [None, lambda state, public: posterior(public), lambda state, public: {state.goal: 1.0}]
    solo, inferred, told = (sum(length(TUNING + n, believe) for n in range(12)) for believe in believers)
    assert solo > 1.19 * inferred > 1.19 * told


def test_questions_are_balanced_and_the_actions_tell_the_answer():
    places = Counter()
    for seed in range(20):
        goal, last = WORLD.start(SEATS, seed).goal, len(list(WORLD.watch(seed)))
        for question in WORLD.questions(seed):
            task, belief = question.task, posterior(question.seen)
            hypotheses = dict(question.inquiry.hypotheses)
            assert hypotheses.pop(task.answer) == goal
            [wrong] = hypotheses.values()
            assert belief[goal] > 30 * belief[wrong]
            assert len(question.seen.history) < last
            places[question.kind, task.choices.index(task.answer)] += 1
    for kind in ("target", "objects", "goal"):
        assert 0.3 <= places[kind, 0] / (places[kind, 0] + places[kind, 1]) <= 0.7


def test_a_long_stored_episode_can_be_taken_up_at_its_end():
    world = Household(limit=1000)
    state = world.start(["Player 1", "Player 2"], 987).replace(moves=((world.stay, world.stay),) * 999)
    assert len(world.public(state).history) == 999
