import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess.environments import GuessTheAverage
from secondguess.environments.guess_average import HUMANS, strategic_depth
from tests.support.moves import after


@pytest.mark.parametrize(("mean", "depth"), [(47.29, 0.25), (38.42, 1.18), (32.79, 1.89)])
def test_depth_agrees_with_the_paper(mean, depth):
    assert GuessTheAverage().depth(mean) == pytest.approx(depth, abs=0.01)


def test_the_human_references_have_the_depths_of_the_paper():
    depths = [strategic_depth(mean, 2 / 3) for mean in HUMANS.values()]
    assert depths == pytest.approx([0.87, 1.53, 1.68, 1.91, 2.01, 2.63], abs=0.01)


@pytest.mark.parametrize(
    ("choices", "scores"),
    [
        ((10, 20, 30, 40, 50), [0, 1, 0, 0, 0]),  # target 24
        ((19, 21, 25, 30, 30), [1, 1, 0, 0, 0]),  # target 20
        ((40, 40, 40, 40, 40), [0, 0, 0, 0, 0]),
        ((40, 40, 40, 40, None), [0, 0, 0, 0, 0]),
        ((None, None, 10, 50, 90), [0, 0, 0, 1, 0]),  # target 40, and 24 if invalid moves counted as 0
        ((None, None, None, None, 90), [0, 0, 0, 0, 1]),
        ((None,) * 5, [0, 0, 0, 0, 0]),
    ],
)
def test_the_nearest_legal_choices_win(choices, scores):
    game = GuessTheAverage(rounds=1)
    assert list(game.scores(after(game, choices)).values()) == scores


def test_a_tie_across_the_target_is_exact():
    game = GuessTheAverage(seats=3, rounds=1, factor=0.7)  # in floats, 0.7 * 90 / 3 is below 21
    assert list(game.scores(after(game, (20, 22, 48))).values()) == [1, 1, 0]


def test_a_round_is_announced_in_one_line():
    game = GuessTheAverage(seats=3)
    public = game.public(after(game, (10, None, 40)))
    assert public.history == [
        "Round 1: Player 1 chose 10, Player 2 chose nothing, Player 3 chose 40. Target 20. Player 1 won."
    ]
    assert public.moves == [{"Player 1": 10, "Player 3": 40}]


def test_adaptation_compares_the_misses_of_the_halves():
    game = GuessTheAverage(seats=2, rounds=4, factor=0.5)
    state = after(game, (60, 20), (40, 40), (30, 10), (None, 10))  # targets 20, 20, 10, 5
    assert game.measures(state, "Player 1") == {"first_choice": 60, "adaptation": pytest.approx(20 / 30)}
    assert game.measures(state, "Player 2") == {"first_choice": 20, "adaptation": pytest.approx(5 / 20)}


def test_measures_are_undefined_without_a_legal_early_move():
    game = GuessTheAverage(seats=2, rounds=2)
    measures = game.measures(after(game, (None, 5), (5, 6)), "Player 1")
    assert measures == {"first_choice": None, "adaptation": None}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.lists(st.none() | st.integers(1, 100), min_size=5, max_size=5), min_size=3, max_size=3),
    st.permutations(range(5)),
)
def test_a_seat_gives_no_edge(rounds, order):
    game = GuessTheAverage(rounds=3)
    scores = list(game.scores(after(game, *rounds)).values())
    moved = game.scores(after(game, *([choices[i] for i in order] for choices in rounds)))
    assert list(moved.values()) == [scores[i] for i in order]
