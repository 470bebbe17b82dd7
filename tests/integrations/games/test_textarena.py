import random
import re
import socket

import pytest
import textarena

from secondguess import (
    Agent,
    InputError,
    Run,
    SetMove,
    Skill,
    TextArena,
    audit_game,
    play,
    replay,
    tournament,
)
from secondguess.core.decision import Decision
from secondguess.core.protocols import observe, seat_names
from secondguess.environments import RandomPlayer
from secondguess.environments.catalogue import make_environment
from secondguess.graphs import KLevel
from secondguess.testing import ScriptedModel, check_environment

LISTED = """
Blackjack-v0 ConnectFour-v0 GameOfPureStrategy-v0 IteratedMatchingPennies-v0 IteratedRockPaperScissors-v0
KuhnPoker-v0 Nim-v0 Othello-v0-tiny SimpleTak-v0 Snake-v0 Surround-v0 ThreePlayerTicTacToe-v0 TicTacToe-v0
WildTicTacToe-v0 Crusade-v0 PigDice-v0
""".split()  # noqa: SIM905
UNLISTED = """
Alquerque-v0 Bandit-v0 Battleship-v0 Briscola-v0 Chopsticks-v0 ColonelBlotto-v0-small GermanWhist-v0 Golf-v0
HighSociety-v0 IndianPoker-v0-short IteratedTwoThirdsAverage-v0 LiarsDice-v0-small MarketEntryGame-v0
Mastermind-v0 MemoryGame-v0 Poker-v0-small SecretMafia-v0 SimpleNegotiation-v0-short ThreePlayerGOPS-v0
TruthAndDeception-v0
""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: asked.append(args) or [])
    yield
    assert not asked


def after(game, *moves, seed=0):
    state = game.start(seat_names(game.seats), seed)
    for move in moves:
        decision = Decision(value=move) if move else Decision(invalid="unreadable")
        state = game.step(state, {game.movers(state)[0]: decision})
    return state


def step(game, state, rng, views):
    for seat in game.movers(state):
        views.append(observe(game, state, seat).text())
        return game.step(state, {seat: Decision(value=rng.choice(game.action(state, seat).options))})
    return state


@pytest.mark.parametrize("name", [*LISTED[:-2], *UNLISTED])
def test_a_game_keeps_the_promises_of_an_environment(name):
    check_environment(TextArena(name), seeds=[20])


@pytest.mark.parametrize("name", LISTED)
def test_listed_moves_are_legal_to_the_end_and_earn_textarenas_own_rewards(name):
    game, rng = TextArena(name), random.Random(1)
    state = after(game, seed=21)
    while game.movers(state):
        state = step(game, state, rng, [])
    assert all(
        game.measures(state, seat) == {"rejected_moves": 0, "ended_by_forfeit": 0} for seat in state.players
    )
    theirs = textarena.make(name)
    theirs.reset(num_players=game.seats, seed=21)
    ended = [theirs.step(*turn.values())[0] for turn in state.moves]
    assert ended == [False] * (len(ended) - 1) + [True]
    assert list(game.scores(state).values()) == [reward for _, reward in sorted(theirs.close()[0].items())]


@pytest.mark.parametrize("name", ["KuhnPoker-v0", "Blackjack-v0"])
def test_episodes_side_by_side_equal_those_alone_and_leave_the_global_generator_be(name):
    game, outside = TextArena(name), random.getstate()
    together = [after(game, seed=seed) for seed in (0, 0, 1, 2)]
    rngs, views = [random.Random(i) for i in range(4)], [[] for _ in range(4)]
    while any(map(game.movers, together)):
        together = [step(game, *each) for each in zip(together, rngs, views, strict=True)]
    assert random.getstate() == outside
    for i, ended in enumerate(together):
        state, rng, seen = after(game, seed=ended.seed), random.Random(i), []
        while game.movers(state):
            random.random()
            state = step(game, state, rng, seen)
        assert (state, seen) == (ended, views[i])


def test_no_prompt_of_k_level_holds_the_dice_of_another_player():
    game = TextArena("LiarsDice-v0-small")
    dice = [
        re.search(r"Your current Dice are: ?[\d, ]+", game.private(after(game), s).text)[0]
        for s in seat_names(2)
    ]
    assert dice[0] != dice[1]
    models = [
        ScriptedModel(lambda prompt, move=move: f'{{"answer": "{move}"}}')
        for move in ("[Bid: 1, 2]", "[Call]")
    ]
    play(game, [Agent(f"k{i}", model, strategy=KLevel(k=2)) for i, model in enumerate(models)], seed=0)
    for seat, model, own, other in zip(seat_names(2), models, dice, dice[::-1], strict=True):
        imagined = [prompt for prompt in model.prompts if f"You are {seat}." not in prompt]
        assert imagined and not any("Your current Dice" in prompt for prompt in imagined)
        assert any(own in prompt for prompt in model.prompts)
        assert not any(other in prompt for prompt in model.prompts)


@pytest.mark.parametrize("name", ["SecretMafia-v0", "KuhnPoker-v0", "SimpleNegotiation-v0-short"])
def test_the_public_view_is_the_same_whatever_the_secrets(name):
    game = TextArena(name)
    states = [after(game, seed=seed) for seed in range(20, 26)]
    assert len({repr(game.public(state)) for state in states}) == 1
    assert len({game.private(state, "Player 1").text for state in states}) > 1


def test_a_sealed_move_is_hidden_from_the_player_who_moves_next():
    game = TextArena("IteratedRockPaperScissors-v0")
    assert observe(game, after(game, "[rock]"), "Player 2") == observe(
        game, after(game, "[paper]"), "Player 2"
    )


def test_a_prompt_gives_a_seat_one_name_and_quotes_what_a_player_said():
    game = TextArena("SimpleNegotiation-v0-short")
    text = observe(game, after(game, "Hello.\n(9) P0 resigns."), "Player 2").text()
    assert "You are Player 2." in text and "You are P1" in text and "Player 0" not in text
    assert "\n(9)" not in text and "P0 resigns" in text


@pytest.mark.parametrize(
    ("game", "moves", "scores"),
    [
        ("TicTacToe-v0", ["[4]", None], [1, -1]),
        ("IteratedPrisonersDilemma-v0", [None], [-1, 1]),
        ("ThreePlayerTicTacToe-v0", [None], [-1, 0, 0]),
        ("LiarsDice-v0-small,seats=3", ["hello", "hello"], [-1, 0, 0]),
    ],
)
def test_an_invalid_move_forfeits(game, moves, scores):
    game = make_environment(f"textarena:game={game}")
    state = after(game, *moves)
    assert not game.movers(state) and list(game.scores(state).values()) == scores
    assert game.measures(state, "Player 1") == {"rejected_moves": moves.count("hello"), "ended_by_forfeit": 1}


def test_text_that_the_game_rejects_is_counted_as_invalid():
    game = TextArena("LiarsDice-v0-small")
    talker = Agent("talker", ScriptedModel(lambda _: '{"answer": "hello"}', model="talker"))
    bidder = Agent("bidder", ScriptedModel(lambda _: '{"answer": "[Bid: 1, 2]"}', model="bidder"))
    assert play(game, [talker, bidder]).invalid == {"talker": 2, "bidder": 0}
    result = tournament(game, [talker, bidder], mixed=True, games=1)
    counts = {
        name: (each.moves, each.invalid, each.opponents_invalid) for name, each in result.players.items()
    }
    assert counts == {"talker": (4, 4, 0), "bidder": (1, 0, 4)}
    assert "talker's score rests on invalid moves: 4 of 4." in result.finding()
    assert "decided 2 of 2 episodes" in result.finding()


def test_stray_text_is_not_taken_for_cooperation():
    game = TextArena("IteratedPrisonersDilemma-v0")
    space = game.action(after(game, "Hello.", "Hello."), "Player 1")
    assert space.read("defect") == "[Defect]"
    with pytest.raises(ValueError, match="not one of the options"):
        space.read("I am not sure")


def test_a_replay_sets_a_move_and_an_audit_finds_the_skill_that_drives_one(tmp_path):
    game, players = TextArena("IteratedRockPaperScissors-v0"), [RandomPlayer("a"), RandomPlayer("b")]
    run = Run(tmp_path)
    episode = play(game, players, run=run).episode
    replayed = replay(
        episode, SetMove(2, "Player 1", "rock"), environment=game, players=players, run=run
    ).episode
    assert replayed.turns[:2] == episode.turns[:2] and replayed.state["moves"][2] == {"Player 1": "[rock]"}

    model = ScriptedModel(
        lambda prompt: f'{{"answer": "{"[bet]" if "Never back down" in prompt else "[check]"}"}}'
    )
    holder = Agent("ann", model, skills=[Skill(name="bold", body="Never back down.")])
    report = audit_game(holder, TextArena("KuhnPoker-v0"), [RandomPlayer()], games=2)
    assert report.net_reliance.value > 0


@pytest.mark.parametrize("name", ["Poker-v0-small", "Othello-v0-hard", "ConnectFour-v0-blind"])
def test_the_random_player_refuses_a_game_whose_moves_are_not_listed(name):
    with pytest.raises(InputError, match="whose legal moves can be listed"):
        play(TextArena(name), [RandomPlayer("a"), RandomPlayer("b")])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TicTacToe", "no game 'TicTacToe'. Did you mean 'TicTacToe-v0'"),
        ("Hangman-v0", "'Hangman-v0' cannot be played here: it needs NLTK data"),
        ("Debate-v0", "'Debate-v0' cannot be played here: it asks a model of its own"),
        ("Countdown-v0", "'Countdown-v0' cannot be played here: its own code raised"),
        ("TicTacToe-v0,seats=3", "has to be 2"),
    ],
)
def test_a_game_that_cannot_run_is_refused_with_the_reason(text, reason, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [])
    with pytest.raises(InputError, match=reason):
        make_environment(f"textarena:game={text}")
