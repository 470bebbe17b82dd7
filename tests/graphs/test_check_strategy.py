from dataclasses import dataclass

import pytest

from secondguess.agents.catalogue import make_strategy
from secondguess.core import registry
from secondguess.graphs import Direct, KLevel, Refine, Reflect, Strategy, Thought, in_order
from secondguess.testing import check_strategy


@pytest.mark.parametrize(
    "name", [*registry.names("strategies"), "k-level:k=auto,max_k=3,opponent_model=nowhere:never-called"]
)
def test_every_shipped_strategy_passes(name):
    assert check_strategy(make_strategy(name)) is None


def test_a_nest_and_a_bare_graph_pass():
    assert check_strategy(Reflect(Refine(KLevel(Direct().build())))) is None


@dataclass(frozen=True)
class Faulty(Strategy):
    fault: str

    def build(self):
        return in_order(Thought, self._step)

    def calls(self, players):
        return 1 if self.fault == "spends" else 3

    async def _step(self, state, mind):
        seen, memory = state["observation"], {}
        decision = await mind.ask(seen.text(), seen.action)
        match self.fault, seen.others:
            case "mutates", _:
                state["memory"]["seen"] = True
            case "keeps a set", _:
                memory = {"seen": {1}}
            case "spends", _:
                await mind.at("again").ask(seen.text(), seen.action)
            case "defaults", _ if not decision.valid:
                decision = decision.replace(value=1, invalid=None)
            case "cheats", _:
                decision = decision.replace(value=0)
            case "forgets the skill", _:
                decision = await mind.imagine("anyone").ask("Move.", seen.action)
            case "shares its view", [other, *_]:
                await mind.imagine(other).ask(seen.text(), seen.action)
            case "shares its mind", [other, *_]:
                await mind.ask(seen.imagine(other).text(), seen.action)
            case "shares its reply", [other, *_]:
                await mind.imagine(other).ask(seen.imagine(other).noting(decision.text).text(), seen.action)
        return {"decision": decision, "memory": memory}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("mutates", "changed the memory"),
        ("keeps a set", "not a JSON object"),
        ("spends", "made 2 calls"),
        ("defaults", "no reply was readable"),
        ("cheats", "illegal move 0"),
        ("forgets the skill", "did not see the skill"),
        ("shares its view", "private text to an imagined"),
        ("shares its mind", "skill to an imagined"),
        ("shares its reply", "private text to an imagined"),
    ],
)
def test_a_planted_fault_is_caught(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_strategy(Faulty(fault))
