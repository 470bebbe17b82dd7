from pathlib import Path
from typing import Annotated, Literal

from secondguess import Agent, Context, Estimate, Evaluator, Flag, Result, Setup, Table, load_tasks, mean


class PleaseResult(Result):
    kind: Literal["please"] = "please"
    tasks: int
    invalid: int
    gain: Estimate

    def finding(self):
        return f"Asking politely changed accuracy by {self.gain}."

    def tables(self):
        row = [self.tasks, self.invalid, self.gain]
        return [Table(title="Politeness", columns=["tasks", "invalid", "gain"], rows=[row])]


class Please(Evaluator):
    """Find out if a polite request gets better answers."""

    tasks: Annotated[Path, Flag("FILE", positional=True)]
    """Tasks with right answers."""
    phrase: str = "Please."
    """What is added to each question."""

    async def run(self, context: Context) -> PleaseResult:
        session, agent = context.session, Agent("agent", context.model())

        async def ask(task, manner):
            episode = await session.play(Setup(task, [agent], context.seed, [task.id], {"manner": manner}))
            return task.is_right(decision) if (decision := episode.decisions("Player 1")[0]).valid else None

        async def both(task):
            polite = task.replace(question=f"{task.question} {self.phrase}")
            return await ask(task, "plain"), await ask(polite, "polite")

        pairs = await session.each(load_tasks(self.tasks), both, unit="tasks", episodes=2)
        gains = [polite - plain for plain, polite in pairs if None not in (plain, polite)]
        return PleaseResult(tasks=len(pairs), invalid=len(pairs) - len(gains), gain=mean(gains, (-1, 1)))
