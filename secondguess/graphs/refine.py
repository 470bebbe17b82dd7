"""Draft, criticise, revise."""

from dataclasses import dataclass
from typing import Any

from secondguess.core.actions import FreeText
from secondguess.core.observation import Observation
from secondguess.core.values import as_json
from secondguess.graphs.mind import Mind
from secondguess.graphs.predictions import expecting
from secondguess.graphs.strategy import Graph, Thought, in_order
from secondguess.graphs.wrapper import Wrapper

REASONING = "You reasoned:\n{text}"
DRAFT = "Your draft answer: {draft}"
CRITICISE = "Do not answer yet. Criticise the draft briefly: what is weak, and what would be better?"
REVISE = "Criticism of the draft: {criticism}\n\nWeigh the criticism, and give your final answer."


class Drafted(Thought):
    """`decision` is the draft until it is revised, and `review` the view that shows it."""

    review: Observation
    criticism: str


@dataclass(frozen=True)
class Refine(Wrapper):
    """Draft with its base, criticise the draft, and revise it. An unreadable revision is an invalid move."""

    def build(self) -> Graph:
        return in_order(Drafted, draft=self._draft, criticise=self._criticise, revise=self._revise)

    def calls(self, players: int) -> int | None:
        return self.base_calls(players, plus=2)

    async def _draft(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        draft, memory = await self.consult(state["observation"], state["memory"], mind.drafting())
        review = expecting(state["observation"], draft.notes.get("predictions", {}))
        if draft.valid and draft.text and draft.text != draft.value:
            review = review.noting(REASONING.format(text=draft.text))
        review = review.noting(DRAFT.format(draft=as_json(draft.value) if draft.valid else "unknown"))
        return {"decision": draft, "memory": memory, "review": review}

    async def _criticise(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        criticism = await mind.drafting().ask(state["review"].noting(CRITICISE).text(), FreeText())
        return {"criticism": criticism.value if criticism.valid else "unknown"}

    async def _revise(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        seen = state["review"].noting(REVISE.format(criticism=state["criticism"]))
        final = await mind.ask(seen.text(), seen.action)
        return {"decision": final.replace(notes={**state["decision"].notes, **final.notes})}
