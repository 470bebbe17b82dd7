from statistics import fmean, stdev

import pytest

from secondguess import Agent, InputError, Model, Task, play, tournament
from secondguess.agents.catalogue import make_players
from secondguess.core import registry, spec
from secondguess.core.protocols import seat_names
from secondguess.environments import Falling, Fixed, GuessTheAverage, Haggler, LastTarget, Level, Negotiation
from secondguess.environments.catalogue import make_environment
from secondguess.testing import ScriptedModel


def moves(game, *players, seed=0):
    episode = play(game, players, seed=seed).episode
    return [[d.value for d in turn.decisions.values()] for turn in episode.turns]


def test_each_player_follows_its_rule():
    players = Fixed(), Falling(step=25), LastTarget(), Level(), Level("deeper", k=2)
    assert moves(GuessTheAverage(rounds=3), *players) == [
        [40, 40, 40, 40, 32],  # target 30.72
        [40, 15, 31, 40, 32],  # target 25.28
        [40, 1, 25, 40, 32],
    ]


def test_a_bid_stays_within_the_balance():
    game = make_environment("survival-auction:seats=2,days=2")
    assert moves(game, Fixed(value=150), Falling()) == [[100, 40], [100, 35]]


def test_noise_is_seeded_and_has_its_deviation():
    game, players = GuessTheAverage(rounds=40), [Fixed(name, noise=5) for name in "abcde"]
    played = moves(game, *players)
    assert played == moves(game, *players) != moves(game, *players, seed=1)
    choices = [choice for turn in played for choice in turn]
    assert (fmean(choices), stdev(choices)) == pytest.approx((40, 5), abs=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_haggler_asks_for_what_it_values(seed):
    game = Negotiation()
    state = game.start(seat_names(2), seed)
    wanted = {item: count * bool(state.values["Player 1"][item]) for item, count in state.pool.items()}
    played = moves(game, Haggler(demand=1), Haggler("meek", demand=0), seed=seed)
    assert played == [[{"keep": wanted, "message": ""}], ["accept"]]


@pytest.mark.parametrize(
    ("game", "player"),
    [
        (Negotiation(), Fixed),
        (GuessTheAverage(seats=2), Haggler),
        (make_environment("survival-auction:seats=2"), Level),
        (make_environment("survival-auction:seats=2"), LastTarget),
        (Task(id="a", question="Why?"), Falling),
    ],
)
def test_a_player_refuses_a_game_that_it_cannot_play(game, player):
    with pytest.raises(InputError, match="plays only"):
        play(game, [player(name) for name in "ab"[: getattr(game, "seats", 1)]])


@pytest.mark.parametrize("name", ["fixed", "level", "tit-for-tat", "person"])
def test_a_misfit_is_refused_before_its_rival_is_asked(name):
    model = ScriptedModel([])
    with pytest.raises(InputError, match="plays only"):
        play(Negotiation(), [Agent("rival", model), *make_players([name], Model)])
    assert model.prompts == []


def test_a_tournament_checks_every_cell_and_seat_before_any_call():
    model = ScriptedModel([])
    with pytest.raises(InputError, match="plays only games whose move"):
        tournament(Negotiation(), [Agent("a", model)], opponents=[Haggler(), Fixed()])
    world = make_environment("grid-world")
    with pytest.raises(InputError, match="plays only the first seat"):
        tournament(world, [world.person()], opponents=[Agent("a", model)], games=2)
    assert model.prompts == []


@pytest.mark.parametrize("name", [name for name in registry.BUILT_IN["players"] if name != "human"])
def test_a_player_has_its_catalogue_name_and_costs_nothing(name):
    player = registry.find("players", name)()
    assert (player.name, player.calls(5)) == (name, 0)


@pytest.mark.parametrize(
    "text", ["fixed:noise=-1", "fixed:value=nan", "falling:step=inf", "level:k=-1", "haggler:demand=2"]
)
def test_a_bad_option_is_refused_by_name(text):
    name, options = spec.parse(text)
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        spec.build(name, registry.find("players", name), options)
