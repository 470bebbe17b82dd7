"""A negotiating assistant with a tool, memory and streaming. Run it, and type the seller's side."""

import sys

from secondguess import Agent, Conversation
from secondguess.graphs import KLevel


def price_guide(item: str) -> int:
    """The usual second-hand price of an item."""
    return {"bike": 220, "helmet": 30}[item]


buyer = Agent("buyer", strategy=KLevel(k=2), instructions="Buy the bike cheaply.", tools=[price_guide])
chat = Conversation(buyer, private="Your limit is 240.")
for line in filter(str.strip, sys.stdin):
    for event in chat.stream(line.strip()):
        print(event.text if event.kind == "answer" else f"[{event.kind}] {event.text}\n", end="", flush=True)
    print()
