import itertools
import random
from collections import defaultdict

import pyspiel
import pytest

from secondguess import (
    Agent,
    InputError,
    OpenSpiel,
    Run,
    SetMove,
    Skill,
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
from secondguess.integrations.games.openspiel import _Live
from secondguess.testing import ScriptedModel, check_environment

GAMES = """
blackjack blotto catch clobber connect_four coordinated_mp dark_hex deep_sea dots_and_boxes euchre
first_sealed_auction goofspiel(num_cards=5,players=3) hanabi kuhn_poker(players=3) latent_ttt leduc_poker
lewis_signaling liars_dice mancala matching_pennies_3p matrix_pd matrix_rps nim oh_hell oshi_zumo phantom_ttt
pig(winscore=12) sheriff skat tarok tic_tac_toe tiny_bridge_4p tiny_hanabi trade_comm universal_poker
""".split()  # noqa: SIM905


def randoms(game):
    return [RandomPlayer(f"random-{seat}") for seat in range(game.seats)]


def after(game, *turns, seed=0):
    state = game.start(seat_names(game.seats), seed)
    for turn in turns:
        moves = [Decision(value=move) if move else Decision(invalid="unreadable") for move in turn]
        state = game.step(state, dict(zip(game.movers(state), moves, strict=True)))
    return state


@pytest.mark.parametrize("name", GAMES)
def test_a_game_keeps_the_promises_of_an_environment(name):
    check_environment(OpenSpiel(name), seeds=range(2))


def test_returns_equal_openspiels_own_on_the_same_moves_in_200_games():
    names = [name for name in GAMES if name != "tarok"]  # it deals from a generator of its own
    for seed, name in zip(range(200), itertools.cycle(names)):
        game, rng = OpenSpiel(name), random.Random(seed)
        chance = random.Random(f"openspiel {seed}")
        ours, theirs = after(game, seed=seed), pyspiel.load_game(name).new_initial_state()
        while not theirs.is_terminal():
            if theirs.is_chance_node():
                theirs.apply_action(chance.choices(*zip(*theirs.chance_outcomes(), strict=True))[0])
                continue
            moves, actions = {}, []
            for seat in game.movers(ours):
                legal = theirs.legal_actions(ours.players.index(seat))
                move, action = rng.choice(list(zip(game.action(ours, seat).options, legal, strict=True)))
                moves[seat] = Decision(value=move)
                actions.append(action)
            theirs.apply_actions(actions) if theirs.is_simultaneous_node() else theirs.apply_action(*actions)
            ours = game.step(ours, moves)
        assert not game.movers(ours)
        assert list(game.scores(ours).values()) == theirs.returns(), (name, seed)


@pytest.mark.parametrize(
    "name", ["kuhn_poker", "leduc_poker", "liars_dice", "first_sealed_auction", "phantom_ttt", "tiny_bridge_2p",
             "goofspiel(num_cards=3,imp_info=True)", "coordinated_mp"]
)  # fmt: skip
def test_a_view_tells_no_more_than_openspiels_information_state(name):
    views, publics = defaultdict(set), defaultdict(set)
    for seed in range(80):
        live, rng = _Live(name, "", seat_names(2), seed), random.Random(seed)
        while (now := live.position()).actions:
            for seat, space in now.actions.items():
                known = seat, live.state.information_state_string(live.seats.index(seat))
                views[known].add((now.privates[seat].text, space))
                publics[known].add(repr(now.public))
            live.play({seat: rng.choice(space.options) for seat, space in now.actions.items()})
    assert all(len(seen) == 1 for seen in [*views.values(), *publics.values()])


def test_a_game_that_marks_nothing_public_shows_an_imagined_player_the_rules_alone():
    game = OpenSpiel("euchre")
    state = after(game, ["Pass"])
    seen = observe(game, state, game.movers(state)[0])
    imagined = seen.imagine(seen.others[0])
    assert imagined.text() == f"{seen.public.rules}\n\nYou are {imagined.player}."
    assert "Pass" not in imagined.action.describe()


def test_no_prompt_of_k_level_in_kuhn_poker_depends_on_another_players_card():
    game, prompts = OpenSpiel("kuhn_poker"), defaultdict(set)
    deals = {tuple(game.private(after(game, seed=n), s).text for s in seat_names(2)): n for n in range(40)}
    assert len(deals) == 6
    for seed in deals.values():
        models = [ScriptedModel(lambda prompt: '{"answer": "Bet"}') for _ in "ab"]
        play(game, [Agent(f"k{i}", model, strategy=KLevel(k=2)) for i, model in enumerate(models)], seed=seed)
        for seat, model in zip(seat_names(2), models, strict=True):
            card = game.private(after(game, seed=seed), seat).text
            prompts[seat, card].add(tuple(sorted(model.prompts)))
            assert all("Your card" not in p for p in model.prompts if f"You are {seat}." not in p)
            assert any(card in prompt for prompt in model.prompts)
    assert len(prompts) == 6 and all(len(seen) == 1 for seen in prompts.values())
    assert any(len(each) > 1 for seen in prompts.values() for each in seen), "nobody was imagined"


def test_the_card_that_a_player_is_told_is_the_one_that_wins():
    game, ranks = OpenSpiel("kuhn_poker"), ["Jack.", "Queen.", "King."]
    for seed in range(10):
        first, second = (
            ranks.index(game.private(after(game, seed=seed), s).text.split()[-1]) for s in seat_names(2)
        )
        assert game.scores(after(game, ["Bet"], ["Bet"], seed=seed))["Player 1"] == (
            2 if first > second else -2
        )


@pytest.mark.parametrize(
    ("name", "turns", "scores"),
    [
        ("kuhn_poker", [["Bet"], [None]], [2, -2]),
        ("kuhn_poker(players=3)", [[None]], [-2, 1, 1]),
        ("matrix_rps", [[None, None]], [-1, -1]),
        ("matrix_pd", [["Defect", None]], [0, 0]),
    ],
)
def test_an_invalid_move_forfeits_and_no_move_is_made_in_its_place(name, turns, scores):
    game = OpenSpiel(name)
    state = after(game, *turns)
    assert not game.movers(state) and list(game.scores(state).values()) == scores
    assert game.public(state).history[-1].endswith("made no legal move, and forfeits the game.")
    assert len(game.public(state).moves) == len(turns) - 1


def test_the_rules_say_whether_moves_are_simultaneous():
    for name, words in {"goofspiel": "at the same time", "nim": "take turns"}.items():
        assert words in OpenSpiel(name).public(after(OpenSpiel(name))).rules


@pytest.mark.parametrize("name", ["leduc_poker", "negotiation"])
def test_episodes_side_by_side_equal_those_alone(name):
    game = OpenSpiel(name)
    together = [after(game, seed=seed) for seed in (0, 0, 1, 2)]
    rngs, views = [random.Random(i) for i in range(4)], [[] for _ in range(4)]

    def step(state, rng, seen):
        seen += [observe(game, state, seat).text() for seat in game.movers(state)]
        moves = {
            seat: Decision(value=rng.choice(game.action(state, seat).options)) for seat in game.movers(state)
        }
        return game.step(state, moves) if moves else state

    while any(map(game.movers, together)):
        together = list(map(step, together, rngs, views))
    for i, ended in enumerate(together):
        state, rng, seen = after(game, seed=ended.seed), random.Random(i), []
        while game.movers(state):
            state = step(state, rng, seen)
        assert (state, seen) == (ended, views[i])
    assert views[0][0] == views[1][0] and len({seen[0] for seen in views}) > 1


def test_a_replay_and_a_fork_keep_the_deal(tmp_path):
    game, run = OpenSpiel("kuhn_poker"), Run(tmp_path)
    episode = play(game, randoms(game), seed=3, run=run).episode
    bets = [SetMove(0, "Player 1", "Bet"), SetMove(1, "Player 2", "Bet")]
    replayed = replay(episode, *bets, environment=game, players=randoms(game), run=run).episode
    assert list(replayed.scores.values()) == list(game.scores(after(game, ["Bet"], ["Bet"], seed=3)).values())
    assert play(game, randoms(game), fork=episode, turn=1).episode.turns[0] == episode.turns[0]


def test_an_audit_finds_the_skill_that_makes_a_player_bet():
    model = ScriptedModel(
        lambda prompt: f'{{"answer": "{"Bet" if "Never back down" in prompt else "Pass"}"}}'
    )
    holder = Agent("ann", model, skills=[Skill(name="bold", body="Never back down.")])
    report = audit_game(holder, OpenSpiel("kuhn_poker"), [RandomPlayer()], games=4)
    assert report.net_reliance.value == 1


def test_a_tournament_seats_as_many_as_the_game_takes():
    result = tournament(make_environment("openspiel:game=kuhn_poker(players=3)"), [RandomPlayer()], games=2)
    assert {outcome.seat for outcome in result.outcomes} == set(seat_names(3))
    assert result.players["random"].invalid == 0


def test_a_tournament_says_when_a_few_invalid_moves_decided_its_games():
    # Two legal moves and then none, so only a third of the moves are invalid.
    def script(prompt):
        me = prompt.rpartition("You are ")[2][:8]
        first = prompt.rpartition("one of ")[2].partition('", ')[0].strip('"')
        return "pass" if prompt.count(f"\n{me}: ") == 2 else f'{{"answer": "{first}"}}'

    game, players = OpenSpiel("connect_four"), [Agent("tired", ScriptedModel(script))]
    result = tournament(game, players, opponents=[RandomPlayer()], games=1)
    assert (result.players["tired"].moves, result.players["tired"].invalid) == (6, 2)
    assert result.finding().endswith("A forfeit for invalid moves decided 2 of 2 episodes.")
    assert "forfeit" not in tournament(game, [RandomPlayer()], games=1).finding()


def test_a_rules_file_is_shown_as_it_is_now(tmp_path):
    path = tmp_path / "rules.txt"
    games = []
    for text in ("Sow the seeds.", "Reap the seeds."):
        path.write_text(text, encoding="utf-16")
        games.append(make_environment(f"openspiel:game=mancala,rules={path}"))
    states = [after(game) for game in games]
    assert [g.public(s).rules.split()[0] for g, s in zip(games, states, strict=True)] == ["Sow", "Reap"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("game=kuhn_pokr", "no game 'kuhn_pokr'. Did you mean 'kuhn_poker'"),
        ("game=mfg_garnet", "'mfg_garnet' cannot be played here: a mean-field game"),
        ("game=misere", "'misere' cannot be played here: .*Missing parameter game"),
        ("game=kuhn_poker(cards=9)", "Unknown parameter 'cards'"),
        ("game=nim,rules=absent.txt", "no such rules file"),
    ],
)
def test_a_game_that_cannot_run_is_refused_with_the_reason(text, reason):
    with pytest.raises(InputError, match=reason):
        make_environment(f"openspiel:{text}")
