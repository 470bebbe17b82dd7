"""Asks two-way questions about a mind."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from pydantic import Field

from secondguess.agents.catalogue import most_calls
from secondguess.core import statistics
from secondguess.core.grouping import grouped
from secondguess.core.results import Cell, Estimate, Result, Table, Usage
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.environments.mmtom import without_actions
from secondguess.environments.world import PERSON, Question
from secondguess.evaluators.plan import total
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player

Groups = Sequence[Sequence[Question]]

SHOWN = 3

KEPT = (
    "This folder has paid for questions that are not twins, so it goes on with those."
    " Give --twins to ask twins."
)
SHORTCUT = (
    "A reader that sees no action answers {blind:.1%} of these questions, so the accuracy does not show that"
    " the actions were understood."
)


class Answer(Frozen):
    """Questions of one `group` are about one episode, and count as one unit in the intervals.

    `blind` is what the question earned without the actions.
    """

    question: str
    group: int
    kind: str
    right: bool
    invalid: bool
    episode: str
    blind: float | None = None
    blind_invalid: bool = False


class Accuracy(Frozen):
    accuracy: Estimate
    blind_accuracy: Estimate = Estimate()
    questions: int
    invalid: int
    blind_invalid: int = 0


class QuestionsResult(Result):
    """An invalid answer counts as a wrong one. `method` says in words what `player` did to answer.

    `blind_accuracy` is that of the same questions without the actions: by the planner's prior in a world, and
    else by the same player. On `twins` it is ½. `usage` is what the answers took, with replayed calls and
    without the blind reader's. `examples` has the first questions in full, by episode.
    """

    kind: Literal["mindzero-qa"] = "mindzero-qa"
    world: str
    player: str
    method: str | None = None
    twins: bool = False
    accuracy: Estimate
    blind_accuracy: Estimate = Estimate()
    questions: int
    invalid: int
    blind_invalid: int = 0
    usage: Usage | None = None
    kinds: dict[str, Accuracy]
    answers: list[Answer] = Field(repr=False)
    examples: dict[str, str] = Field(default_factory=dict, repr=False)

    details = ("answers", "examples")

    def finding(self) -> str:
        if not self.questions:
            return "No question was answered, so there is no result yet."
        blind = "not measured" if self.blind_accuracy.value is None else f"{self.blind_accuracy:.1%}"
        return (
            f"In {self.world}, {self.method or self.player} answers {self.accuracy:.1%} of {self.questions}"
            f" {'twin ' * self.twins}questions rightly. Without the actions: {blind}."
        )

    def headline(self) -> dict[str, Cell]:
        used = self.usage.model_dump(include={"calls", "input_tokens", "output_tokens"}) if self.usage else {}
        return {
            "accuracy": self.accuracy,
            "blind_accuracy": self.blind_accuracy,
            "invalid": self.invalid,
            **used,
        }

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [[kind, *dict(each).values()] for kind, each in self.kinds.items()]
        rows.append(["all", *(getattr(self, name) for name in Accuracy.model_fields)])
        caption = "Chance is 0.50. Blind: the same questions without the actions. An invalid answer counts as wrong."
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
    """`unpaired` gives what is asked in place of twins, in a folder that has paid for such questions already.

    With `ask_blind`, the player answers each question once more, without the actions.
    """

    world: str
    groups: Groups
    player: Player
    seed: int
    method: str | None = None
    twins: bool = False
    unpaired: Callable[[], Groups] | None = None
    ask_blind: bool = False

    def most_calls(self) -> int | None:
        return total([most_calls(self.player, 1)], sum(map(len, self.groups)) * (1 + self.ask_blind))

    def _began_unpaired(self, session: Session) -> bool:
        paid = False
        for episode in session.gateway.store.every_episode():
            if episode.environment == Question.name and self.world in episode.address:
                if "twins" in episode.labels:
                    return False
                paid = paid or episode.usage.calls > 0
        return paid

    async def perform(self, session: Session) -> QuestionsResult:
        if self.unpaired and self._began_unpaired(session):
            session.warnings.append(KEPT)
            return await replace(self, groups=self.unpaired(), twins=False, unpaired=None).perform(session)

        used: dict[str, Usage] = {}

        async def ask(group: int, question: Question) -> Answer:
            labels = {"task": question.task.id, "kind": question.kind}
            if self.twins:
                labels["twins"] = f"{group}-{question.kind}"
            address = [self.world, group, question.task.id]
            episode = await session.play(Setup(question, [self.player], self.seed, address, labels))
            right, used[episode.id] = episode.scores[self.player.name], episode.usage
            session.score(episode, {"accuracy": right}, 0, PERSON)
            blind, blind_invalid = question.blind_score(), False
            if self.ask_blind:
                labels = {**labels, "condition": "blind"}
                guess = await session.play(
                    Setup(
                        without_actions(question),
                        [self.player],
                        self.seed,
                        [*address[:-1], f"{question.task.id}-blind"],
                        labels,
                    )
                )
                blind, blind_invalid = guess.scores[self.player.name], not guess.decisions(PERSON)[0].valid
            return Answer(
                question=question.task.id,
                group=group,
                kind=question.kind,
                right=bool(right),
                invalid=not episode.decisions(PERSON)[0].valid,
                episode=episode.id,
                blind=blind,
                blind_invalid=blind_invalid,
            )

        async def one(group: int) -> list[Answer]:
            return await together(*(ask(group, question) for question in self.groups[group]))

        done = await session.each(range(len(self.groups)), one, unit="episodes", episodes=8)
        answers = [answer for group in done for answer in group]
        kinds = sorted({answer.kind for answer in answers})
        overall = _accuracy(answers)
        if (overall.blind_accuracy.low or 0) > 0.5:
            session.warnings.append(SHORTCUT.format(blind=overall.blind_accuracy))
        return QuestionsResult(
            world=self.world,
            player=self.player.name,
            method=self.method,
            twins=self.twins,
            **dict(overall),
            usage=sum((used[answer.episode] for answer in answers), Usage()),
            kinds={kind: _accuracy([answer for answer in answers if answer.kind == kind]) for kind in kinds},
            answers=answers,
            examples={
                answer.episode: _in_full(question)
                for answer in answers[:SHOWN]
                for question in self.groups[answer.group]
                if question.task.id == answer.question
            },
        )


def _in_full(question: Question) -> str:
    seen, task = question.seen, question.task
    return "\n\n".join(
        filter(None, [seen.rules, seen.situation, task.prompt, f"The right answer: {task.answer}"])
    )


def _accuracy(answers: Sequence[Answer]) -> Accuracy:
    groups = grouped(answers, lambda answer: answer.group).values()
    blind = [[each.blind for each in group if each.blind is not None] for group in groups]
    return Accuracy(
        accuracy=statistics.share([sum(e.right for e in group) for group in groups], list(map(len, groups))),
        blind_accuracy=statistics.share(list(map(sum, blind)), list(map(len, blind))),
        questions=len(answers),
        invalid=sum(answer.invalid for answer in answers),
        blind_invalid=sum(answer.blind_invalid for answer in answers),
    )


def stratified(questions: Sequence[Question], count: int | None, seed: int) -> list[Question]:
    """A seeded sample that takes from each kind in turn."""
    kinds = grouped(random.Random(seed).sample(questions, len(questions)), lambda question: question.kind)
    rows = zip_longest(*(kinds[kind] for kind in sorted(kinds)))
    return [question for row in rows for question in row if question][:count]
