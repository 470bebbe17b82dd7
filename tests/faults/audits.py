"""One audit, and a model whose every reply follows from its request alone."""

import json
import random
from pathlib import Path

from tests.support.server import answer

EXAMPLES = Path(__file__).parents[2] / "examples"
SKILL, TASKS = EXAMPLES / "stockroom", EXAMPLES / "stockroom.csv"
IN_FLIGHT = 4


def command(server, out, *, tasks, key="test-key"):
    """With a seed, each call sends its own, so two requests are equal only if they are the same call."""
    return [
        *("audit", SKILL, "--tasks", TASKS, "--limit", tasks, "--out", out, "--json"),
        *("--model", "openai:tiny", "--base-url", server.url, "--concurrency", IN_FLIGHT),
        *("--setting", "seed=1", "--setting", f"api_key={key}"),
    ]


def draw(request):
    """One of the values that the question offers, or now and then an illegal one, which costs a repair."""
    chance = random.Random(request.data)
    asked = request.body["messages"][-1]["content"]
    if "Which skills" in asked:
        return answer(chance.choice([[], ["stockroom"]]))
    _, offered, options = asked.rpartition("VALUE is one of ")
    legal = offered and chance.random() < 0.9
    return answer(chance.choice(json.loads(f"[{options.strip().rstrip('.')}]")) if legal else "no idea")


def findings(result):
    """A result without what tells of this one command."""
    fields = json.loads(result) if isinstance(result, str) else result.summary()
    return {key: value for key, value in fields.items() if key not in ("run", "calls", "spent")}
