import asyncio
import re
from dataclasses import dataclass, replace
from statistics import fmean

import pytest

from secondguess import Agent, Decision, InputError, Model, Skill, play
from secondguess.agents.catalogue import make_strategy
from secondguess.core.actions import Number
from secondguess.core.protocols import seat_names
from secondguess.environments.guess_average import GuessTheAverage
from secondguess.graphs import ChainOfThought, Direct, KLevel, Refine, Reflect, k_level
from secondguess.graphs.baselines import THINK
from secondguess.testing import ScriptedModel
from tests.graphs.scripts import decide, predicted, speaker, table


def scramble(seat, predictions):
    """Depends on who is asked, and on which move is expected of whom."""
    return (37 * seat**2 + sum((other + seat) * move for other, move in predictions.items())) % 997


def scrambler():
    return ScriptedModel(lambda prompt: scramble(speaker(prompt), predicted(prompt)))


def literal(seat, k, players):
    others = [other for other in range(1, players + 1) if other != seat and k > 1]
    return scramble(seat, {other: literal(other, k - 1, players) for other in others})


@pytest.mark.parametrize(
    ("players", "k", "calls"),
    [(5, 1, 1), (5, 2, 5), (5, 3, 10), (5, 4, 15), (3, 8, 21), (2, 2, 2), (2, 5, 5), (1, 4, 1)],
)
def test_each_player_and_level_is_computed_once_and_agrees_with_the_literal_recursion(players, k, calls):
    model = scrambler()
    decision, _, _ = decide(KLevel(k=k), model, table(players))
    assert len(model.prompts) == KLevel(k=k).calls(players) == calls
    assert decision.value == literal(1, k, players)


def test_levels_are_recorded_in_the_notes_and_on_the_spans():
    decision, _, spans = decide(KLevel(k=3), scrambler(), table(3))
    tree = {1: [1, 2, 3], 2: [2, 3]}
    levels = {str(k): {f"Player {seat}": literal(seat, k, 3) for seat in tree[k]} for k in tree}
    assert decision.notes["levels"] == levels
    assert decision.notes["predictions"] == levels["2"]
    imagined = [span.attributes for span in spans if span.name == "imagine"]
    assert sorted((a["secondguess.level"], a["secondguess.imagined"]) for a in imagined) == [
        (k, f"Player {seat}") for k in tree for seat in tree[k]
    ]


def test_a_level_runs_in_parallel():
    barriers = [asyncio.Barrier(5), asyncio.Barrier(4)]

    async def reply(prompt):
        if not predicted(prompt) or speaker(prompt) != 1:
            await asyncio.wait_for(barriers[bool(predicted(prompt))].wait(), 30)
        return 7

    assert decide(KLevel(k=3), Model(ScriptedModel(reply), retries=0), table(5))[0].value == 7


@pytest.mark.parametrize(("k", "players"), [(1, 3), (3, 1), ("auto", 1)])
def test_with_nobody_to_predict_it_is_its_base(k, players):
    wrapped, bare = ScriptedModel([4]), ScriptedModel([4])
    decision, _, _ = decide(KLevel(ChainOfThought(), k=k), wrapped, table(players))
    decide(ChainOfThought(), bare, table(players))
    assert (wrapped.prompts, decision.notes) == (bare.prompts, {})


def test_imagined_players_use_their_own_strategy_and_model():
    own, theirs = ScriptedModel([1]), ScriptedModel([8, 8], model="other")
    decide(KLevel(opponents=ChainOfThought(), opponent_model=theirs), own, table(3))
    assert [THINK in prompt for prompt in theirs.prompts + own.prompts] == [True, True, False]
    assert predicted(own.prompts[0]) == {2: 8, 3: 8}


def test_an_invalid_prediction_is_passed_on_as_unknown():
    model = ScriptedModel(lambda prompt: "no idea" if speaker(prompt) == 2 else 5)
    decision, _, _ = decide(KLevel(), model, table(3))
    assert decision.notes["predictions"] == {"Player 2": None, "Player 3": 5}
    assert "- Player 2: unknown\n- Player 3: 5" in model.prompts[-1]


def test_a_private_value_and_a_skill_reach_no_other_player_real_or_imagined():
    class Secretive(GuessTheAverage):
        def private(self, state, player):
            return replace(super().private(state, player), text=f"secret-of-{player}")

    def blab(prompt):
        return " ".join(re.findall(r"(?:secret|skill)-of-Player \d", prompt)) + ' {"answer": 9}'

    seats = seat_names(3)
    models = {seat: ScriptedModel(blab, model=seat) for seat in seats}
    strategy = Reflect(Refine(KLevel(k=3)))
    agents = [
        Agent(seat, models[seat], strategy=strategy, skills=[Skill(name="tip", body=f"skill-of-{seat}")])
        for seat in seats
    ]
    play(Secretive(seats=3, rounds=2), agents)
    for seat, model in models.items():
        shown = [(set(re.findall(r"\w+-of-Player \d", p)), f"Player {speaker(p)}") for p in model.prompts]
        own = ({f"secret-of-{seat}", f"skill-of-{seat}"}, seat)
        # A round has five imagined calls and three of its own, and there is one lesson.
        assert [entry for entry in shown if entry[0]] == [own] * 7
        assert len(shown) == 17


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("k=9", "from 1 to 8"),
        ("k=0", "from 1 to 8"),
        ("k=deep", "k=deep"),
        ("k=auto,max_k=9", "from 2 to 8"),
        ("k=3,max_k=5", "no effect"),
        ("opponent_model=gpt", "provider:name"),
        ("oponents=cot", "Did you mean 'opponents'"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        make_strategy(f"k-level:{text}")


def test_options_are_read_from_text():
    assert make_strategy("refine:base=(k-level:k=3,base=cot)") == Refine(KLevel(ChainOfThought(), k=3))
    assert make_strategy("k-level:k=auto,max_k=3,opponents=direct,opponent_model=openai:x") == KLevel(
        k="auto", max_k=3, opponents=Direct(), opponent_model="openai:x"
    )


def best_response(others):
    """x = 0.8 (x + sum) / 5, solved for x."""
    return max(1, round(0.8 * sum(others) / 4.2))


def responder(prompt):
    """Best-responds to its predictions. With none, it plays the last target, and at first 50."""
    if moves := predicted(prompt):
        return best_response(moves.values())
    return round(float(["50", *re.findall(r"Target (\d+(?:\.\d+)?)", prompt)][-1]))


@dataclass(frozen=True)
class Fixed:
    """The same rule at a fixed level, worked out with no strategy."""

    name: str
    level: int

    async def act(self, observation, memory, scope):
        move = round(round([50, *observation.public.facts["targets"]][-1], 2))
        for _ in range(self.level - 1):
            move = best_response([move] * 4)
        return Decision(value=move), memory


def against(k, levels, rounds=4):
    """The agent's decisions, and its mean prediction error."""
    agent = Agent("me", ScriptedModel(responder), strategy=KLevel(k=k))
    rivals = [Fixed(f"rival-{index}", level) for index, level in enumerate(levels)]
    episode = play(GuessTheAverage(rounds=rounds), [agent, *rivals]).episode
    errors = []
    for turn in episode.turns:
        guesses = turn.decisions["Player 1"].notes["predictions"]
        errors.append(abs(fmean(guesses.values()) - fmean(turn.decisions[seat].value for seat in guesses)))
    return episode.decisions("Player 1"), fmean(errors)


def test_auto_finds_each_opponents_level_after_one_round():
    decisions, _ = against("auto", [3, 1, 2, 3])
    assert [list(d.notes["depths"].values()) for d in decisions] == [[1, 1, 1, 1]] + [[3, 1, 2, 3]] * 3


def test_auto_predicts_better_than_every_fixed_k():
    errors = {k: [against(k, [level] * 4)[1] for level in (1, 2, 3)] for k in ["auto", *range(2, 9)]}
    print({k: (each, round(fmean(each), 2)) for k, each in errors.items()})
    # Levels 1, 2 and 3 open with 50, 38 and 29, and auto errs in the first of four rounds only.
    assert errors["auto"] == [0, 12 / 4, 21 / 4]
    assert all(fmean(errors["auto"]) < fmean(errors[k]) for k in range(2, 9))


@pytest.mark.parametrize(("players", "calls"), [(2, 6), (5, 15)])
def test_auto_keeps_to_its_calls(players, calls):
    model = scrambler()
    decide(KLevel(k="auto"), model, table(players))
    assert len(model.prompts) == KLevel(k="auto").calls(players) == calls


@pytest.mark.parametrize("highest", [100, 5], ids=["legal", "no longer legal"])
def test_the_posterior_is_bayes_rule_and_an_unknown_prediction_is_no_evidence(highest):
    near = 10 + highest // 5
    seen = table(2, action=Number(0, highest), moves=[{"Player 1": 1}, {"Player 2": 10}])
    memory = {"levels": {"1": {"Player 2": near}, "2": {"Player 2": 10}, "3": {"Player 2": None}}}
    odds = 2.718281828**-4
    bayes = [2 / 3 * odds / (1 + odds), 2 / 3 / (1 + odds), 1 / 3]
    assert k_level.posteriors(seen, memory, 3)["Player 2"] == pytest.approx(
        [0.98 * p + 0.02 / 3 for p in bayes]
    )
