import random
import re
from pathlib import Path

import pytest
from pydantic import create_model

from secondguess import Agent, InputError, Task, graphs, play
from secondguess.agents.catalogue import make_strategy
from secondguess.core import registry
from secondguess.core.actions import Structured
from secondguess.core.sampling import sample
from secondguess.graphs import Direct, KLevel, Persona, PredictiveChainOfThought, Refine, Reflect
from secondguess.graphs.baselines import _Forecast
from secondguess.testing import ScriptedModel
from tests.graphs.draw import PAGE, redrawn
from tests.graphs.scripts import decide, predicted, table
from tests.support.games import short
from tests.support.stand_in import serve_legal_answers


@pytest.mark.parametrize("game", [*registry.names("environments"), "task"])
@pytest.mark.parametrize("name", registry.names("strategies"))
def test_every_strategy_plays_every_environment(name, game, monkeypatch):
    serve_legal_answers(monkeypatch)
    if game == "task":
        environment, seats = Task(id="t", question="Which?", choices=("red", "blue"), answer="red"), 1
    else:
        environment = short(game)
        seats = environment.seats
    rivals = [Agent(f"rival-{seat}", "openai:any") for seat in range(1, seats)]
    result = play(environment, [Agent("me", "openai:any", strategy=make_strategy(name)), *rivals])
    assert {decision.invalid for decision in result.episode.decisions("Player 1")} == {None}
    assert len(result.invalid) == seats


def test_no_strategy_file_names_a_game():
    words = [re.sub("[-_]", ".?", name) for name in registry.names("environments")] + [
        "auction",
        "average",
        "negotiat",
    ]
    files = list(Path(graphs.__file__).parent.glob("*.py"))
    assert {"baselines.py", "k_level.py"} <= {file.name for file in files}
    assert [file.name for file in files if re.search("|".join(words), file.read_text("utf-8"), re.I)] == []


def test_the_page_shows_the_graphs_of_the_code():
    page = PAGE.read_text(encoding="utf-8")
    assert page == redrawn(page), "Run: python -m tests.graphs.draw"
    assert [name for name in registry.names("strategies") if f"```mermaid\n%% {name}\n" not in page] == []


def test_strategies_nest_and_keep_the_predictions():
    model, strategy = ScriptedModel(lambda prompt: 6), Persona(Refine(KLevel(Refine())))
    decision, memory, _ = decide(strategy, model, table(3))
    assert len(model.prompts) == strategy.calls(3) == 3 * 3 + 2
    assert decision.notes["predictions"] == {"Player 2": 6, "Player 3": 6}
    assert predicted(model.prompts[-1]) == {2: 6, 3: 6}
    assert "an expert at games" in model.prompts[-1]
    assert memory == {"base": {"base": {"base": {"base": {}}}}}


@pytest.mark.parametrize("wrapper", [Persona, Reflect, Refine, KLevel])
def test_a_bare_graph_is_a_base_and_anything_else_is_refused(wrapper):
    strategy = wrapper(Direct().build())
    assert decide(strategy, ScriptedModel(lambda prompt: 3), table(2))[0].value == 3
    assert strategy.calls(2) is None
    with pytest.raises(InputError, match="A strategy is an instance"):
        wrapper("cot")


def test_refine_shows_the_draft_and_the_criticism_and_returns_the_revision():
    model = ScriptedModel([10, "Too low.", 20])
    assert decide(Refine(), model, table(1))[0].value == 20
    assert "draft answer: 10" in model.prompts[1]
    assert "Too low." in model.prompts[2]


def test_refine_passes_on_an_invalid_draft_as_unknown():
    model = ScriptedModel(["?", "?", "There is none.", 20])
    assert decide(Refine(), model, table(1))[0].value == 20
    assert "draft answer: unknown" in model.prompts[-1]


def test_an_unreadable_revision_does_not_fall_back_on_the_draft():
    decision, _, _ = decide(Refine(), ScriptedModel([10, "Fine.", "?", "?"]), table(1))
    assert (decision.valid, decision.value) == (False, None)


def test_reflect_keeps_its_latest_lessons():
    model, memory = ScriptedModel([1, "First.", 2, "Second.", 3, "Third.", 4]), {}
    for _ in range(4):
        decision, memory, _ = decide(Reflect(keep=2), model, table(2), memory)
    assert (decision.value, memory) == (4, {"lessons": ["Second.", "Third."], "base": {}})
    assert "so far:\n- Second.\n- Third." in model.prompts[-1]


def test_pcot_needs_only_its_own_move_to_be_legal():
    model = ScriptedModel([{"predictions": {"Player 2": "12", "Player 3": -1}, "move": 9}])
    decision, _, _ = decide(PredictiveChainOfThought(), model, table(4))
    assert decision.value == 9
    assert decision.notes["predictions"] == {"Player 2": 12, "Player 3": None, "Player 4": None}


def test_pcot_keeps_apart_two_seats_schemas_with_one_name():
    own, other = (
        Structured(create_model("Move", part=(create_model("Part", **{key: (int, ...)}), ...)))
        for key in "ab"
    )
    value = sample(_Forecast(own, {"B": other}).schema(), random.Random(0))
    assert (list(value["move"]["part"]), list(value["predictions"]["B"]["part"])) == (["a"], ["b"])
