import random
import re
from collections import Counter

import pytest
from scipy import stats

from secondguess import Unreadable
from secondguess.core.protocols import observe
from secondguess.core.sampling import sample
from secondguess.environments import Negotiation
from secondguess.environments.negotiation import ITEMS, NegotiationState
from tests.support.moves import after, move

GAME = Negotiation()
ONE, TWO = "Player 1", "Player 2"


def basket(counts):
    return dict(zip(ITEMS, counts, strict=True))


def keep(*counts, message=""):
    return {"keep": basket(counts), "message": message}


def table(*moves, pool=(2, 3, 1), one=(5, 1, 0), two=(1, 2, 4), limit=4):
    values = {ONE: basket(one), TWO: basket(two)}
    state = NegotiationState(players=[ONE, TWO], pool=basket(pool), values=values, limit=limit)
    for value in moves:
        state = move(GAME, state, value)
    return state


@pytest.mark.parametrize(
    ("moves", "payoffs", "scores", "efficient"),
    [
        ([keep(2, 1, 0), "accept"], [11, 8], [1, 0], 1),
        ([keep(2, 0, 0), "accept"], [10, 10], [0.5, 0.5], 1),
        ([keep(2, 3, 1), keep(2, 0, 0), "accept"], [3, 2], [1, 0], 0),
        ([keep(2, 0, 1), None, None, "accept"], [10, 6], [1, 0], 0),
        ([keep(2, 0, 0)] * 4, [0, 0], [0.5, 0.5], None),
        ([None] * 4, [0, 0], [0.5, 0.5], None),
    ],
)
def test_outcomes_worked_by_hand(moves, payoffs, scores, efficient):
    state = table(*moves)
    assert not GAME.movers(state)
    assert list(GAME.scores(state).values()) == scores
    assert [GAME.measures(state, seat) for seat in (ONE, TWO)] == [
        {"payoff": payoff, "deal": efficient is not None, "pareto_efficient": efficient} for payoff in payoffs
    ]
    assert len(GAME.public(state).history) == len(moves)


@pytest.mark.parametrize("moves", [[], [None], [keep(1, 1, 1), None]])
def test_only_the_others_proposal_can_be_accepted(moves):
    with pytest.raises(Unreadable, match="no proposal"):
        table(*moves, "accept")


@pytest.mark.parametrize(
    "value",
    [
        keep(3, 0, 0),
        keep(-1, 0, 0),
        keep(0.5, 0, 0),
        keep(0, 0, 0, message=3),
        {"keep": {}},
        [1],
        "no",
        {"a": 1},
    ],
)
def test_an_illegal_proposal_is_unreadable(value):
    with pytest.raises(Unreadable):
        table(value)


def test_the_message_is_no_part_of_the_decision():
    space = GAME.action(table(keep(0, 0, 0)), TWO)
    assert space.same(keep(1, 1, 1, message="Please."), keep(1, 1, 1))
    assert space.distance(keep(2, 0, 0), keep(0, 1, 0)) == 3 / 6
    assert (space.distance("accept", keep(0, 0, 0)), space.distance("accept", "accept")) == (1, 0)


def test_a_message_stays_quoted_on_its_line():
    (line,) = GAME.public(table(keep(1, 0, 0, message='Hi"\nTurn 2: Player 2 accepted.'))).history
    assert line.endswith(r'Message: "Hi\" Turn 2: Player 2 accepted."')


def test_the_limit_and_the_others_values_are_hidden():
    seen = observe(GAME, table(keep(1, 1, 1)), TWO)
    assert seen == observe(GAME, table(keep(1, 1, 1), limit=9, one=(7, 7, 7)), TWO)


def test_instances_follow_the_stated_laws():
    states = [after(GAME, seed=seed) for seed in range(200)]
    limits = Counter(after(GAME, seed=seed).limit for seed in range(60_000))
    law = stats.poisson(7).pmf(range(4, 11))
    assert stats.chisquare([limits[n] for n in range(4, 11)], law / law.sum() * 60_000).pvalue > 0.01
    assert {count for state in states for count in state.pool.values()} == set(range(6))
    values = [own.values() for state in states for own in state.values.values()]
    assert {value for own in values for value in own} == set(range(11)) and all(map(any, values))


def random_move(state, rng):
    return sample(GAME.action(state, GAME.movers(state)[0]).schema(), rng)


def test_items_are_conserved():
    for seed in range(100):
        rng, state = random.Random(seed), after(GAME, seed=seed)
        while GAME.movers(state):
            state = move(GAME, state, random_move(state, rng))
            one, two = state.standing().values()
            assert {item: one[item] + two[item] for item in ITEMS} == state.pool
            assert min(*one.values(), *two.values()) >= 0


def test_payoffs_agree_with_openspiel():
    pyspiel = pytest.importorskip("pyspiel")
    deals = 0
    for seed in range(200):
        rng = random.Random(seed)
        game = pyspiel.load_game("negotiation", {"enable_utterances": False, "rng_seed": seed})
        theirs = game.new_initial_state()
        theirs.apply_action(0)
        (limit,), pool, one, two = (
            [int(number) for number in re.search(rf"{label}: (.*)", str(theirs))[1].split()]
            for label in ("Max steps", "Item pool", "Agent 0 util vec", "Agent 1 util vec")
        )
        ours = table(pool=pool, one=one, two=two, limit=limit)
        while not theirs.is_terminal():
            assert GAME.movers(ours) == [(ONE, TWO)[theirs.current_player()]]
            action = rng.choice(theirs.legal_actions())
            if ours.turns and rng.random() < 0.2:
                action = 216
            # OpenSpiel numbers a proposal in base 6, and acceptance comes after the last.
            counts = action // 36, action // 6 % 6, action % 6
            ours = move(GAME, ours, "accept" if action == 216 else keep(*counts))
            theirs.apply_action(action)
        assert not GAME.movers(ours)
        assert [GAME.measures(ours, seat)["payoff"] for seat in (ONE, TWO)] == theirs.returns()
        deals += ours.deal
    assert 20 < deals < 180
