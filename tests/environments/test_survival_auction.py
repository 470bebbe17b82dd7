import random

import pytest

from secondguess.environments import SurvivalAuction
from tests.support.moves import after, move

GAME = SurvivalAuction()


def standings(state):
    return [(resident.balance, resident.health) for resident in state.residents.values()]


def test_the_top_bidder_pays_and_drinks():
    state = after(GAME, (25, 40, 40, 30, 60))
    assert standings(state) == [(100, 7)] * 4 + [(40, 10)]
    assert GAME.action(state, "Player 5").describe() == "a whole number from 0 to 140"
    assert "Player 5: balance 140, health 10, dry days in a row 0." in GAME.public(state).situation


def test_when_every_top_bid_is_tied_everyone_scores_four():
    state = after(GAME, *[(10, 50, 50, 0, None)] * 4)
    assert not GAME.movers(state)
    assert list(GAME.scores(state).values()) == [4] * 5
    assert GAME.bounds == (4, 10)


def test_those_who_never_win_score_four_and_leave_the_table():
    state = after(GAME, *[(0, 0, 0, 0, 1)] * 4, *[(0,)] * 6)
    public = GAME.public(state)
    assert list(GAME.scores(state).values()) == [4, 4, 4, 4, 10]
    assert standings(state)[-1] == (996, 10)
    assert list(public.actions) == ["Player 5"]
    assert public.history[3].endswith("Player 4 is out.")


def test_water_ends_a_dry_streak():
    game = SurvivalAuction(seats=2)
    assert standings(after(game, (0, 1), (0, 1), (1, 0), (0, 1)))[0] == (399, 8 - 1 - 2 + 2 - 1)


def test_an_invalid_move_is_no_bid():
    state = after(GAME, (None, None, 0, None, None))
    assert standings(state)[2] == (100, 10)
    assert GAME.public(state).moves == [{"Player 3": 0}]


def test_the_bid_to_predict_is_the_top_one():
    assert GAME.gauge([10, 70, 30]) == 70


def random_play(seed, order=range(5)):
    """The player in seat i bids as bidder `order[i]` does, wherever it sits."""
    state = after(GAME)
    bidders = {seat: random.Random(f"{seed} {i}") for seat, i in zip(state.residents, order, strict=True)}
    while movers := GAME.movers(state):
        bids = [
            bidders[seat].choice([None, *range(0, GAME.action(state, seat).high + 1, 20)]) for seat in movers
        ]
        state = move(GAME, state, *bids)
    return state


@pytest.mark.parametrize("seed", range(20))
def test_money_is_conserved(seed):
    state = random_play(seed)
    for seat, resident in state.residents.items():
        paid = sum(day.bids[seat] for day in state.days if day.winner == seat)
        assert resident.balance + paid == 100 * GAME.scores(state)[seat]
        assert resident.balance >= 0 and 0 <= resident.health <= 10


@pytest.mark.parametrize("seed", range(20))
def test_a_seat_gives_no_edge(seed):
    order = random.Random(seed).sample(range(5), 5)
    residents = list(random_play(seed).residents.values())
    assert list(random_play(seed, order).residents.values()) == [residents[i] for i in order]
