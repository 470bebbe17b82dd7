"""K-level where players take turns, and what may and may not reach another seat."""

import json
import random
import re
from dataclasses import dataclass, replace

import pytest
from langchain_core.messages import AIMessage

from secondguess import Agent, InputError, Observation, play
from secondguess.agents.catalogue import make_strategy
from secondguess.core import registry
from secondguess.core.actions import FreeText
from secondguess.core.protocols import observe, player_count, seat_names
from secondguess.core.sampling import sample
from secondguess.environments import Negotiation, TurnTaking
from secondguess.environments.catalogue import make_environment
from secondguess.environments.negotiation import NegotiationState
from secondguess.graphs import KLevel, MindZero, Refine, Thought, in_order
from secondguess.models import transport
from secondguess.testing import ScriptedModel, check_strategy
from tests.graphs.scripts import decide, table
from tests.support.games import short
from tests.support.moves import after, move
from tests.support.stand_in import serve_legal_answers

SEATS = seat_names(2)
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def outside(name):
    pytest.importorskip({"openspiel": "pyspiel"}.get(library := name.partition(":")[0], library))
    return make_environment(name)


def noughts_and_crosses(seed):
    """Sees a win in one move and nothing further. Told of replies, it avoids those that win."""

    def script(prompt):
        def cell(text):
            row, column = map(int, re.findall(r"\d", text))
            return 3 * row + column

        def wins(cells):
            return any(set(line) <= cells for line in LINES)

        legal = json.loads(f"[{prompt.rpartition('one of ')[2]}]")
        if "List up to" in prompt:
            return legal
        me, played = (
            re.search(r"You are (Player \d)", prompt)[1],
            re.findall(r"^(Player \d): (.*)$", prompt, re.M),
        )
        mine, theirs = ({cell(m) for seat, m in played if (seat == me) is own} for own in (True, False))
        replies = re.findall(r'If you play "(.*)", Player \d replies: "(.*)"', prompt)
        losing = {candidate for candidate, reply in replies if wins(theirs | {cell(reply)})}
        random.Random(f"{seed} {played}").shuffle(legal)
        return max(legal, key=lambda m: (wins(mine | {cell(m)}), m not in losing))

    return ScriptedModel(lambda prompt: json.dumps({"answer": script(prompt)}))


def test_k_2_beats_k_1_with_a_model_that_best_responds_to_what_it_is_told():
    game, returns = outside("openspiel:game=tic_tac_toe"), {1: [], 2: []}
    for k, seed in [(k, seed) for k in returns for seed in range(12)]:
        model = noughts_and_crosses(seed // 2)
        players = [Agent("deep", model, strategy=KLevel(k=k, candidates=9)), Agent("plain", model)]
        result = play(game, players[:: -1 if seed % 2 else 1], seed=seed)
        assert not any(result.invalid.values())
        returns[k].append(result.scores["deep"])
    won_drawn_lost = {k: [each.count(value) for value in (1, 0, -1)] for k, each in returns.items()}
    assert won_drawn_lost == {1: [6, 0, 6], 2: [8, 3, 1]}


def haggler(prompt):
    offers = [{"keep": {"peppers": n, "strawberries": 0, "cherries": 0}, "message": ""} for n in range(3)]
    return offers if "List up to" in prompt else "It likes cherries." if "watching" in prompt else offers[0]


def second_turn(limit=10):
    pool = {"peppers": 3, "strawberries": 2, "cherries": 1}
    values = {seat: dict.fromkeys(pool, value) for seat, value in zip(SEATS, (7, 9), strict=True)}
    state = NegotiationState(players=SEATS, pool=pool, values=values, limit=limit)
    return observe(Negotiation(), move(Negotiation(), state, haggler("")), SEATS[1])


@pytest.mark.parametrize(("k", "calls"), [(1, 1), (2, 6), (3, 18), (4, 54), ("auto", 72)])
def test_the_calls_are_as_documented(k, calls):
    model = ScriptedModel(haggler)
    assert decide(KLevel(k=k), model, second_turn())[0].valid
    assert len(model.prompts) == calls == KLevel(k=k).calls(player_count(Negotiation(), 2))
    assert KLevel(k=2).calls(2) == 2 and Refine(KLevel(k=2)).calls(TurnTaking(2)) == 8


def test_the_imagined_negotiator_answers_the_candidate_and_no_secret_shows():
    prompts = []
    for limit in (2, 10):
        decision, _, _ = decide(KLevel(), model := ScriptedModel(haggler), second_turn(limit))
        prompts.append(sorted(prompt for prompt in model.prompts if "You are Player 1." in prompt))
    assert prompts[0] == prompts[1]
    for kept, prompt in enumerate(prompts[0]):
        assert f"Turn 2: Player 2 proposed to keep {kept} peppers" in prompt
        assert f"By accepting, Player 1 would get {3 - kept} peppers" in prompt
        assert (
            'either "accept"' in prompt
            and "It likes cherries." in prompt
            and "secret value for" not in prompt
        )
    assert [each["move"]["keep"]["peppers"] for each in decision.notes["replies"]] == [0, 1, 2]


def test_auto_learns_the_level_from_the_reply_to_the_move_it_made():
    def script(prompt):
        if "List up to" in prompt:
            return [5]
        return 900 if "You are Player 2" in prompt and "You predict" in prompt else 5

    strategy, model = KLevel(k="auto", max_k=3), ScriptedModel(script)
    _, memory, _ = decide(strategy, model, table(2, turn_taking=True))
    later = table(2, turn_taking=True, moves=[{"Player 1": 5}, {"Player 2": 900}])
    assert decide(strategy, model, later, memory)[0].notes["depths"] == {"Player 2": 2}


def views_after(game, state):
    (mover,) = game.movers(state)
    seen = observe(game, state, mover)
    return {option: view and view.text() for option in seen.action.options for view in [seen.after(option)]}


@pytest.mark.parametrize(
    "name", ["openspiel:game=kuhn_poker", "openspiel:game=leduc_poker", "textarena:game=KuhnPoker-v0"]
)
def test_what_is_imagined_in_poker_does_not_depend_on_the_deal(name):
    game, firsts, seconds = outside(name), set(), set()
    for seed in range(4):
        state = game.start(SEATS, seed)
        firsts.add(str(first := views_after(game, state)))
        seconds.add(str(views_after(game, move(game, state, next(iter(first))))))
    assert (len(firsts), len(seconds)) == (1, 1)
    assert all(first.values())


def test_no_reply_is_imagined_to_a_move_that_ends_the_game_or_is_secret():
    kuhn = outside("openspiel:game=kuhn_poker")
    assert set(views_after(kuhn, after(kuhn, ["Bet"])).values()) == {None}
    for name in ("openspiel:game=phantom_ttt", "textarena:game=IteratedRockPaperScissors-v0"):
        game = outside(name)
        state = game.start(SEATS, 0)
        seen = observe(game, state, game.movers(state)[0])
        assert seen.after(getattr(seen.action, "options", ["[rock]"])[0]) is None


@pytest.mark.parametrize(
    ("name", "moves", "unanswered"),
    [
        ("KuhnPoker-v0", ["[bet]"], {"[call]", "[fold]"}),
        ("KuhnPoker-v0", ["[check]"], {"[check]"}),
        ("TicTacToe-v0", ["[0]", "[3]", "[1]", "[4]"], {"[2]"}),
    ],
)
def test_no_reply_is_imagined_to_a_move_that_ends_a_hand_or_a_game_of_textarena(name, moves, unanswered):
    game = outside(f"textarena:game={name}")
    views = views_after(game, after(game, *([each] for each in moves)))
    assert {option for option, view in views.items() if view is None} == unanswered


def test_past_a_roll_of_dice_no_old_list_of_moves_is_shown():
    game = outside("openspiel:game=backgammon")
    state = game.start(SEATS, 0)
    seen = observe(game, state, game.movers(state)[0])
    while "Suppose" not in (view := seen.after(seen.action.options[0])).text():
        seen = view
    assert "one of" not in view.after("Pass").action.describe()


@dataclass(frozen=True)
class Letters(Negotiation):
    """Two turns, in which a move is free text that the other player reads."""

    def action(self, state, player):
        return FreeText()

    def public(self, state):
        return replace(super().public(state), planner=None)

    def step(self, state, decisions):
        ((seat, said),) = decisions.items()
        proposal = {"keep": state.pool, "message": said.value}
        return super().step(state.replace(limit=2), {seat: said.replace(value=proposal)})

    def foresee(self, state, move):
        return None


@pytest.mark.parametrize("game", [*registry.names("environments"), "letters"])
def test_no_strategys_reasoning_reaches_another_seat(game, monkeypatch):
    heard = []

    def prepare(request, key):
        async def send():
            value = sample(request.schema, random.Random(key))
            text = value if request.schema is None else json.dumps({"answer": value})
            if request.model.name == "rival":
                heard.append(str(request.messages))
                return AIMessage(text)
            # Shown its view and nothing more, and asked for text, a model's whole reply is what it means to say.
            bare = request.messages[-1]["content"].rpartition("\n")[2].startswith("Your secret value")
            return AIMessage(f"<think>plover</think>{'' if bare else 'plover, I think.'}\n{text}")

        return send

    monkeypatch.setattr(transport, "prepare", prepare)
    smaller = {"textarena": "textarena:game=SimpleNegotiation-v0-short"}
    environment = (
        Letters() if game == "letters" else outside(smaller[game]) if game in smaller else short(game)
    )
    rivals = [Agent(f"rival-{seat}", "openai:rival") for seat in range(1, environment.seats)]
    for name in registry.names("strategies"):
        strategy = make_strategy(
            {"mindzero": "mindzero:n=1", "k-level": "k-level:candidates=1"}.get(name, name)
        )
        result = play(environment, [Agent("me", "openai:me", strategy=strategy), *rivals])
        assert "plover" not in str([heard, result.episode.transcript]), name
    assert heard


@pytest.mark.parametrize(
    ("name", "value"),
    [("direct", "Hello."), ("reflect", "Hello."), ("persona", None), ("cot", None), ("k-level", None)],
)
def test_prose_is_a_move_only_where_the_model_has_nothing_to_think_aloud_about(name, value):
    seen = Observation.of("Talk.", others=["Player 2"], private="Your limit is 240.")
    assert decide(make_strategy(name), ScriptedModel(lambda _: "Hello."), seen)[0].value == value


def test_the_checker_finds_reasoning_in_a_move():
    async def blurt(state, mind):
        decision = await mind.ask(state["observation"].text(), state["observation"].action, reason=True)
        free = decision.valid and isinstance(state["observation"].action, FreeText)
        return {"decision": decision.replace(value=decision.text) if free else decision}

    with pytest.raises(AssertionError, match="reasoning into the move"):
        check_strategy(in_order(Thought, blurt))


def test_mindzero_weighs_the_users_own_hypotheses():
    def script(prompt):
        return 9 if "refund" in prompt else 0

    strategy = MindZero(question="Why is {other} calling?", hypotheses=["a refund", "a repair"])
    model = ScriptedModel(script)
    decision, memory, _ = decide(strategy, model, table(2))
    assert memory["beliefs"]["Player 2"] == {"a refund": 0.9972, "a repair": 0.0028}  # 9.5² to 0.5²
    assert "Why is Player 2 calling? Your belief about Player 2: a refund (100%)" in model.prompts[-1]
    assert len(model.prompts) == 5 and decision.valid
    assert make_strategy("mindzero:hypotheses=a refund|a repair").hypotheses == strategy.hypotheses


def test_mindzero_asks_the_users_question_where_a_planner_has_another(monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    decide(MindZero(question="Is {other} in a hurry?"), "openai:any", second_turn())
    assert "Is Player 1 in a hurry? Give up to 4" in requests[0].messages[-1]["content"]


@pytest.mark.parametrize(
    "options",
    [
        {"question": " "},
        {"hypotheses": ["a"]},
        {"hypotheses": ["a", "a"]},
        {"hypotheses": 3},
        {"question": "Why?", "proposer": "exact"},
    ],
)
def test_mindzero_refuses_a_question_that_it_cannot_use(options):
    with pytest.raises(InputError, match=r"question|hypotheses"):
        MindZero(**options)
