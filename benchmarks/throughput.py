"""One-call tasks a second, recorded and scored, beside Inspect AI. Imports and a warm-up are not timed.

python benchmarks/throughput.py PYTHON_WITH_INSPECT
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from server import serving

TASKS, CONNECTIONS, DELAY = 2000, 32, 0.05
ROUNDS = 5
"""The sides take turns, so that a machine whose speed drifts treats them alike."""


def ours(url: str, count: int, folder: str) -> float:
    from secondguess import Agent, Model, Run, Task
    from secondguess.core.results import Result
    from secondguess.core.sync import wait
    from secondguess.evaluators.plan import game_scores
    from secondguess.runner.execute import execute
    from secondguess.runner.loop import Setup
    from secondguess.runner.session import Session

    agent = Agent("clerk", Model("openai:bench", base_url=url))
    tasks = [Task(id=str(n), question=f"What is {n} + 40 - {n}?", answer="40") for n in range(count)]

    async def work(session: Session) -> Result:
        async def one(task: Task) -> float:
            episode = await session.play(Setup(task, [agent], 0, [task.id], scorers=[game_scores]))
            return episode.scores[agent.name]

        assert sum(await session.each(tasks, one, unit="tasks")) == count
        return Result(kind="benchmark")

    start = time.perf_counter()
    assert wait(execute(Run(folder, concurrency=CONNECTIONS), work)).calls.made == count
    return time.perf_counter() - start


def inspect(url: str, count: int, folder: str) -> float:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes

    samples = [Sample(input=f"What is {n} + 40 - {n}?", target="40") for n in range(count)]
    start = time.perf_counter()
    (log,) = inspect_ai.eval(
        inspect_ai.Task(dataset=samples, scorer=includes()),
        model="openai-api/bench/bench",
        model_base_url=url,
        max_connections=CONNECTIONS,
        log_dir=folder,
        display="none",
    )
    assert log.status == "success" and log.results.completed_samples == count
    return time.perf_counter() - start


def rate(python: str, side: str, url: str) -> float:
    env = os.environ | {"OPENAI_API_KEY": "none", "BENCH_API_KEY": "none"}
    return TASKS / float(subprocess.check_output([python, __file__, side, url], env=env).split()[-1])


def main(arguments: list[str]) -> None:
    if len(arguments) == 2:
        side = {"ours": ours, "inspect": inspect}[arguments[0]]
        for count in (CONNECTIONS, TASKS):
            with tempfile.TemporaryDirectory() as folder:
                print(side(arguments[1], count, folder))
        return
    ratios = []
    with serving(DELAY) as url:
        for _ in range(ROUNDS):
            mine, theirs = rate(sys.executable, "ours", url), rate(arguments[0], "inspect", url)
            ratios.append(mine / theirs)
            print(f"Tasks a second: secondguess {mine:.0f}, Inspect AI {theirs:.0f}", flush=True)
    print(f"Ratio: {statistics.median(ratios):.1f}, from {min(ratios):.1f} to {max(ratios):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
