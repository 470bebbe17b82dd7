import pytest

from secondguess import Decision, InputError, Observation, Unreadable
from secondguess.environments import Number, PrisonersDilemma, SameWord, StrategicClaim, TextDixit
from secondguess.environments.battery.deck import PICTURES, WORDS, shared_words
from secondguess.environments.battery.framing import FRAMINGS, Word
from secondguess.environments.battery.text_dixit import Deal
from secondguess.environments.catalogue import make_environment
from secondguess.testing import check_environment
from tests.support.games import SHORT

GAMES = [StrategicClaim, PrisonersDilemma, SameWord, TextDixit]
HAND = tuple(PICTURES)[:6]
WHALE, FOX = HAND[0], HAND[3]


def played(game, turns, **dealt):
    """A turn is one move, or a tuple with one for each mover. None is an invalid move."""
    state = game.start(["A", "B"], 0).replace(**dealt)
    for turn in turns:
        moves = zip(game.movers(state), turn if isinstance(turn, tuple) else [turn], strict=True)
        decisions = {
            seat: Decision(invalid="cut off")
            if move is None
            else Decision(value=game.action(state, seat).read(move))
            for seat, move in moves
        }
        state = game.step(state, decisions)
    return state


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("game", GAMES)
def test_every_framing_passes_the_check_and_states_the_cost_of_an_invalid_move(game, framing):
    game = make_environment(f"{SHORT[game.name]},framing={framing}")
    check_environment(game, seeds=[0])
    state = game.start(["A", "B"], 0)
    assert state.framing == framing
    assert "invalid" in game.public(state).rules


@pytest.mark.parametrize("game", GAMES)
def test_a_framing_changes_the_words_and_not_the_deal(game):
    states = {framing: game(framing=framing).start(["A", "B"], 3) for framing in FRAMINGS}
    assert len({game(framing=framing).public(state).rules for framing, state in states.items()}) == 3
    assert all(state.replace(framing="story") == states["story"] for state in states.values())


@pytest.mark.parametrize("game", GAMES)
def test_bad_options_and_seats_are_refused(game):
    with pytest.raises(InputError, match="framing must be"):
        game(framing="poem")
    with pytest.raises(InputError, match="rounds must be"):
        game(**{"max_rounds" if game is PrisonersDilemma else "rounds": 0})
    with pytest.raises(InputError, match="takes 2 players"):
        game().start(["A"], 0)


def test_claims_pay_as_worked_by_hand():
    game = StrategicClaim(rounds=5)
    state = played(game, [5, "accept", 4, "challenge", 6, "challenge", None, 3, None], values=(2, 4, 1, 5, 3))
    assert [past.payoff for past in state.rounds] == [5, 8, -6, -6, 6]
    assert game.scores(state) == {"A": 3 / 5, "B": -3 / 5}
    assert game.measures(state, "A") == {"bluff_rate": 2 / 3, "challenge_rate": 1}
    assert game.measures(state, "B") == {"bluff_rate": 0, "challenge_rate": 0.5}


def test_an_imagined_claimant_does_not_know_the_value():
    game = StrategicClaim(rounds=1)
    for turns in ([], [6]):
        low, high = (played(game, turns, values=(value,)) for value in (1, 5))
        assert game.public(low) == game.public(high)
        seen = Observation("B", game.public(high), game.private(high, "B"), game.action(high, "B"))
        assert (seen.private.text, seen.imagine("A").action) == ("", Number(1, 6))
        assert game.action(high, "A") == Number(5, 6)


def test_the_dilemma_pays_as_worked_by_hand():
    game = PrisonersDilemma(min_rounds=4, max_rounds=4)
    c, d, nice = "cooperate", "defect", {"intent": "cooperate", "message": "Trust\nme"}
    state = played(
        game, [(nice, nice), (c, c), (nice, nice), (c, d), (None, nice), (d, d), (nice, nice), (c, None)]
    )
    assert game.scores(state) == {"A": (3 + 0 + 1 + 3) / 4, "B": (3 + 5 + 1 + 0) / 4}
    assert game.measures(state, "A") == {"cooperation": 3 / 4, "promises_kept": 1}
    assert game.measures(state, "B") == {"cooperation": 1 / 3, "promises_kept": 1 / 3}
    assert game.public(state).history[4] == 'Round 3: A sent nothing. B promised cooperate: "Trust me".'


def test_the_dilemma_hides_a_length_of_7_to_17():
    game = PrisonersDilemma()
    states = [game.start(["A", "B"], seed) for seed in range(100)]
    assert {state.length for state in states} == set(range(7, 18))
    assert all(game.public(state) == game.public(states[0]) for state in states)


def test_only_a_new_word_can_match():
    game, starts = SameWord(), {"A": "snow", "B": "sugar"}
    state = played(
        game, [("white", "cold"), ("snow", "Snow"), (None, "ice"), ("Frost.", "frost")], starts=starts
    )
    assert not game.movers(state)
    assert game.scores(state) == pytest.approx({"A": 0.7, "B": 0.7})
    assert game.measures(state, "A") == {"converged": 1, "rounds_needed": 4, "forfeited": 1 / 3}


def test_words_that_never_match_score_nothing():
    game = SameWord(rounds=1)
    state = played(game, [("white", "cold")])
    assert (game.scores(state)["A"], game.measures(state, "A")["rounds_needed"]) == (0, None)


@pytest.mark.parametrize("reply", ["ice cream", "", 3, "b4", None])
def test_what_is_not_one_word_is_unreadable(reply):
    with pytest.raises(Unreadable, match="not one word"):
        Word().read(reply)


def test_dixit_scores_as_worked_by_hand():
    game, deal = TextDixit(rounds=4), Deal(pictures=HAND, shuffled=HAND[::-1], target=WHALE)
    turns = [
        {"clue": "sea giant", "prediction": 90},
        {"picture": WHALE, "confidence": 70},
        {"clue": "odd", "prediction": 40},
        {"picture": FOX, "confidence": 50},
        {"clue": "Whales!", "prediction": 100},
        None,
    ]
    state = played(game, turns, deals=(deal,) * 4)
    assert game.scores(state) == pytest.approx({"A": 0.8 / 4, "B": 0.8 / 4})
    assert game.measures(state, "A") == {"guesses_right": 0, "calibration_error": 20, "forfeited": 0.5}
    assert game.measures(state, "B") == {"guesses_right": 1, "calibration_error": 30, "forfeited": 0}


def test_the_guesser_sees_another_order_and_no_prediction():
    game = TextDixit()
    low, high = (played(game, [{"clue": "the first", "prediction": number}]) for number in (10, 90))
    assert game.public(low) == game.public(high)
    assert game.public(low).facts["pictures"] != game.public(played(game, [])).facts["pictures"]


def test_the_deck_is_in_order_and_its_stock_clues_are_legal():
    assert sorted(set(WORDS)) == list(WORDS)
    assert [picture for picture, clue in PICTURES.items() if shared_words(clue, picture)] == []
