"""An agent in the user's own program."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from secondguess import Agent, InputError, Observation, Run, Skill, Team, Unfinished
from secondguess.graphs import KLevel
from secondguess.testing import ScriptedModel


class Offer(BaseModel):
    price: int


SEEN = Observation.of(
    "A used bike is on sale at 300.", others=["seller"], private="Your limit is 240.", action=Offer
)


def test_the_buyer_predicts_a_seller_who_knows_none_of_its_secrets():
    def price_guide(item: str) -> int:
        """The usual price of an item."""
        return 220

    model = ScriptedModel([{"price": 280}, {"price": 210}])
    buyer = Agent("buyer", model, strategy=KLevel(k=2), instructions="Buy cheaply.", tools=[price_guide])
    decision, memory = buyer.decide(SEEN)
    assert (decision.value, decision.author) == (Offer(price=210), "buyer")
    assert json.loads(json.dumps(memory)) == memory
    seller, own = model.prompts
    assert [word in seller for word in ("240", "cheaply", "tools")] == [False] * 3
    assert [word in own for word in ("240", "cheaply", "280")] == [True] * 3


def test_an_unreadable_reply_gives_no_value():
    decision, _ = Agent("buyer", ScriptedModel([{"price": "low"}, "No."])).decide(SEEN)
    assert (decision.valid, decision.value) == (False, None)


def test_only_a_run_with_the_same_seed_replays(tmp_path):
    buyer = Agent("buyer", ScriptedModel([{"price": price} for price in range(9)]))
    seeds = [0, 0, 1, None, None, 0]
    assert [buyer.decide(SEEN, run=Run(tmp_path), seed=s)[0].value.price for s in seeds] == [0, 0, 1, 2, 3, 0]
    assert [buyer.decide(SEEN)[0].value.price for _ in range(2)] == [4, 5]


def test_the_budget_holds_over_decisions():
    model, run = ScriptedModel(lambda _: {"price": 1}), Run(max_calls=2)
    buyer = Agent("buyer", model)
    buyer.decide(SEEN, run=run)
    asyncio.run(buyer.adecide(SEEN, run=run))
    with pytest.raises(Unfinished, match="limit of 2 calls"):
        buyer.decide(SEEN, run=run)
    assert len(model.prompts) == 2


def test_threads_with_their_own_loops_share_a_run(tmp_path):
    both = threading.Barrier(2, timeout=20)

    def script(prompt):
        both.wait()
        return {"price": 7}

    buyer, run = Agent("buyer", ScriptedModel(script)), Run(tmp_path)
    with ThreadPoolExecutor(2) as pool:
        done = list(pool.map(lambda seed: asyncio.run(buyer.adecide(SEEN, run=run, seed=seed)), [0, 1]))
    assert [decision.value.price for decision, _ in done] == [7, 7]
    assert buyer.decide(SEEN, run=Run(tmp_path, max_calls=0), seed=1)[0].value.price == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"observation": "A bike."}, "Observation.of"),
        ({"observation": SEEN, "memory": {"a": object()}}, "must be JSON"),
        ({"observation": SEEN, "run": "runs/first"}, "is a Run"),
    ],
)
def test_bad_input_is_refused_before_any_call(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Agent("buyer", ScriptedModel([])).decide(**arguments)


def test_skills_and_members_given_as_generators_are_all_kept():
    model = ScriptedModel([])
    agent = Agent("a", model, skills=(Skill(name=name, body="Count.") for name in ("x", "y")))
    assert [skill.name for skill in agent.skills] == ["x", "y"]
    assert len(Team("t", (Agent(name, model) for name in "abc")).members) == 3


def test_a_model_in_the_place_of_the_name_is_refused():
    with pytest.raises(InputError, match="first argument is a name"):
        Agent(ScriptedModel([]))
