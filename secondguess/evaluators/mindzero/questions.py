"""Asks two-way questions about a mind."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from pydantic import Field

from secondguess.agents.catalogue import most_calls
from secondguess.core import statistics
from secondguess.core.grouping import grouped
from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.environments.world import PERSON, Question
from secondguess.evaluators.plan import total
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player


class Answer(Frozen):
    """Questions of one `group` are about one episode, and count as one unit in the intervals."""

    question: str
    group: int
    kind: str
    right: bool
    invalid: bool
    episode: str


class Accuracy(Frozen):
    accuracy: Estimate
    questions: int
    invalid: int


class QuestionsResult(Result):
    """An invalid answer counts as a wrong one."""

    kind: Literal["mindzero-qa"] = "mindzero-qa"
    world: str
    player: str
    accuracy: Estimate
    questions: int
    invalid: int
    kinds: dict[str, Accuracy]
    answers: list[Answer] = Field(repr=False)

    details = ("answers",)

    def finding(self) -> str:
        if not self.questions:
            return "No question was answered, so there is no result yet."
        return f"In {self.world}, {self.player} answers {self.accuracy:.1%} of {self.questions} questions rightly."

    def headline(self) -> dict[str, Cell]:
        return {"accuracy": self.accuracy, "invalid": self.invalid}

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [[kind, *dict(each).values()] for kind, each in self.kinds.items()]
        rows.append(["all", self.accuracy, self.questions, self.invalid])
        caption = "Chance is 0.50. An invalid answer counts as wrong."
        return [
            Table(
                title="Accuracy by kind", columns=["kind", *Accuracy.model_fields], rows=rows, caption=caption
            )
        ]

    def records(self) -> Table:
        rows: list[list[Cell]] = [list(dict(answer).values()) for answer in self.answers]
        return Table(title="Answers", columns=list(Answer.model_fields), rows=rows)


@dataclass(frozen=True)
class Questioning:
    world: str
    groups: Sequence[Sequence[Question]]
    player: Player
    seed: int

    def most_calls(self) -> int | None:
        return total([most_calls(self.player, 1)], sum(map(len, self.groups)))

    async def perform(self, session: Session) -> QuestionsResult:
        async def ask(group: int, question: Question) -> Answer:
            labels = {"task": question.task.id, "kind": question.kind}
            address = [self.world, group, question.task.id]
            episode = await session.play(Setup(question, [self.player], self.seed, address, labels))
            right = episode.scores[self.player.name]
            session.score(episode, {"accuracy": right}, 0, PERSON)
            return Answer(
                question=question.task.id,
                group=group,
                kind=question.kind,
                right=bool(right),
                invalid=not episode.decisions(PERSON)[0].valid,
                episode=episode.id,
            )

        async def one(group: int) -> list[Answer]:
            return await together(*(ask(group, question) for question in self.groups[group]))

        done = await session.each(range(len(self.groups)), one, unit="episodes", episodes=8)
        answers = [answer for group in done for answer in group]
        kinds = sorted({answer.kind for answer in answers})
        return QuestionsResult(
            world=self.world,
            player=self.player.name,
            **dict(_accuracy(answers)),
            kinds={kind: _accuracy([answer for answer in answers if answer.kind == kind]) for kind in kinds},
            answers=answers,
        )


def _accuracy(answers: Sequence[Answer]) -> Accuracy:
    groups = grouped(answers, lambda answer: answer.group).values()
    accuracy = statistics.share(
        [sum(each.right for each in group) for group in groups], list(map(len, groups))
    )
    return Accuracy(
        accuracy=accuracy, questions=len(answers), invalid=sum(answer.invalid for answer in answers)
    )


def stratified(questions: Sequence[Question], count: int | None, seed: int) -> list[Question]:
    """A seeded sample that takes from each kind in turn."""
    kinds = grouped(random.Random(seed).sample(questions, len(questions)), lambda question: question.kind)
    rows = zip_longest(*(kinds[kind] for kind in sorted(kinds)))
    return [question for row in rows for question in row if question][:count]
