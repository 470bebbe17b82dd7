"""A five-player K = 3 decision, beside three calls in a row with the bare OpenAI client."""

import statistics
import time
from collections.abc import Callable

from openai import OpenAI
from server import serving

from secondguess import Agent, Model, Observation
from secondguess.environments import Number
from secondguess.graphs import KLevel


def median_seconds(work: Callable[[], object]) -> float:
    """Of ten runs, after one to warm up."""
    times = []
    for _ in range(11):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


with serving(0.2) as url:
    agent = Agent(
        "deep", Model("openai:bench", base_url=url, settings={"api_key": "none"}), strategy=KLevel(k=3)
    )
    seen = Observation.of("Guess 0.8 of the average.", others=list("BCDE"), action=Number(1, 100))
    assert agent.decide(seen)[0].value == 40
    chat, messages = (
        OpenAI(base_url=url, api_key="none").chat.completions,
        [{"role": "user", "content": "Guess."}],
    )
    deep = median_seconds(lambda: agent.decide(seen))
    row = median_seconds(lambda: [chat.create(model="bench", messages=messages) for _ in range(3)])
print(f"K = 3 takes {deep:.3f} s, and three calls in a row {row:.3f} s. Ratio: {deep / row:.2f}")
