"""The smallest command: one agent answers some tasks. For tests of models, traces and runs."""

from secondguess import Agent, Decision, Task
from secondguess.core.records import Episode, Score
from secondguess.core.results import Result
from secondguess.core.sync import together, wait
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup

SEAT = "Player 1"


class Quiz(Result):
    kind: str = "quiz"
    episodes: list[Episode]

    @property
    def decisions(self) -> list[Decision]:
        return [episode.decisions(SEAT)[0] for episode in self.episodes]

    @property
    def values(self):
        return [decision.value for decision in self.decisions]


def task(number):
    return Task(id=f"t{number}", question=f"Question {number}?", choices=("red", "blue"), answer="red")


def quiz(model, tasks=1, *, replays=(), run=None, seed=0):
    """Each task once, then once more with each of `replays` as the agent's instructions."""

    async def work(session):
        async def play(task, instructions="", base=None):
            agent = Agent("clerk", model, instructions=instructions)
            labels = {"condition": instructions or "none"}
            episode = await session.play(Setup(task, [agent], seed, [task.id], labels, varies=base))
            score = Score(name="accuracy", path=episode.path(0, SEAT), value=episode.scores["clerk"])
            session.score(episode, [score])
            return episode

        async def one(task):
            base = await play(task)
            return [base, *await together(*(play(task, text, base) for text in replays))]

        done = await session.each(
            [task(n) for n in range(tasks)], one, unit="tasks", episodes=1 + len(replays)
        )
        return Quiz(episodes=[episode for episodes in done for episode in episodes])

    return wait(execute(run, work))
