from dataclasses import dataclass

from secondguess.graphs import Direct, Strategy, Thought, in_order


@dataclass(frozen=True)
class Twice(Strategy):
    """Answers twice, and keeps the second answer."""

    def build(self):
        return in_order(Thought, self.answer)

    def calls(self, players):
        return 2 * Direct().calls(players)

    async def answer(self, state, mind):
        await Direct().decide(state["observation"], {}, mind.drafting().at("first"))
        decision, _ = await Direct().decide(state["observation"], {}, mind.at("second"))
        return {"decision": decision}
