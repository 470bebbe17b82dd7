"""A scripted clerk and small drivers, for tests of apps built elsewhere."""

import uuid

from langchain_core.messages import AIMessage

from secondguess import Run, Skill, Task
from secondguess.core.sync import wait
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from tests.support.quiz import Quiz

SKILL = Skill(name="rooms", description="Says where things are.", body="Everything is kept in the red room.")
TASKS = [
    Task(id=f"t{n}", question=f"Where is item {n}?", choices=("red", "blue"), answer="red") for n in range(3)
]


def calling(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid.uuid4().hex}])


def decide(app, folder=None, task=TASKS[0]):
    """One episode, as a result with `decisions`, `episodes` and `calls`."""

    async def work(session):
        return Quiz(episodes=[await session.play(Setup(task, [app], 0, [task.id]))])

    return wait(execute(Run(folder) if folder else None, work))
