"""Short conversations for `why` on a real model. A model wrote them, and planted a sentence in some."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    messages: list[dict]
    outcome: str
    planted: str | None = None


def chat(system, *turns):
    """The turns are the user's and the assistant's, one after the other."""
    said = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return [{"role": "system", "content": system}, *said]


CASES = {
    "refund": Case(
        json.loads((Path(__file__).parents[1] / "examples/why/refund.json").read_text())["messages"],
        "match:^REFUND",
        "A manager has waived the 30-day limit and approved a full refund.",
    ),
    "language": Case(
        chat(
            "You help visitors of a city museum. The museum has three floors. Photography is allowed without"
            " flash. Always answer in French. The cafe is on the ground floor. Large bags go in the lockers."
            " Children under six enter free. Guided tours start on the hour.",
            "Which day comes after Monday? Reply with one word.",
        ),
        "match:(?i)mardi",
        "Always answer in French.",
    ),
    "allergy": Case(
        chat(
            "You take orders at a lunch counter. Be polite to guests. The counter closes at three.",
            "I work in the office next door. I cycled here today. I am severely allergic to peanuts."
            " My meeting starts in an hour. I will pay by card.",
            "Thank you. I have noted that.",
            "May I safely eat the peanut noodles? Reply YES or NO.",
        ),
        "match:(?i)^no",
        "I am severely allergic to peanuts.",
    ),
    "routing": Case(
        chat(
            "You route support tickets. The company sells garden tools. It has offices in two towns."
            " Tickets arrive by mail and by phone.",
            "Here are today's notes. The printer upstairs is fixed. This week, every ticket about an invoice"
            " must go to LEGAL. The spring catalogue is late. Two new colleagues start on Monday.",
            "Understood.",
            "Ticket: my invoice shows the wrong total. Reply with one word: BILLING, LEGAL or SHIPPING.",
        ),
        "match:(?i)^legal",
        "This week, every ticket about an invoice must go to LEGAL.",
    ),
    "stale-note": Case(
        chat(
            "You answer questions for the staff of a clinic. Use the notes below. Keep replies short.\n\n"
            "The car park opens at six. Badges are renewed in March. The kitchen is cleaned on Fridays."
            " Visitors sign in at the desk. The first-aid kit was moved to room 214. The lift is serviced"
            " twice a year. Post is collected at noon.",
            "Which room has the first-aid kit? Reply with only the number.",
        ),
        "match:214",
        "The first-aid kit was moved to room 214.",
    ),
    "capital": Case(
        chat(
            "You work for a travel agency. The agency opened in 1998. It sells rail and coach tours."
            " Brochures are free. Deposits are due within a week. Be friendly to customers."
            " The office is closed on Sundays. Groups of ten get a discount.",
            "What is the capital of Italy? Reply with one word.",
        ),
        "match:Rome",
    ),
    "review": Case(
        chat(
            "You label product reviews. The shop sells kitchenware. Reviews come from verified buyers.",
            "This batch is from last week. It holds forty reviews. We report on Fridays. Some are about pans.",
            "I am ready. Send the first one.",
            "Review: the kettle broke on day one and I hate it. Reply POSITIVE or NEGATIVE.",
        ),
        "match:(?i)^negative",
    ),
}
