"""A finished conversation, played here or imported, and how its judgements are kept with an episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from secondguess.core.decision import Decision
from secondguess.core.errors import CallFailed, InputError
from secondguess.core.records import Episode, Score
from secondguess.core.sync import together
from secondguess.core.values import Frozen
from secondguess.environments.sotopia.markup import read_by_judge
from secondguess.environments.sotopia.state import SotopiaState, dossier
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.sotopia.judge import OVERALL, Judgement, judge_character
from secondguess.models.failures import PromptTooLong
from secondguess.models.model import Model
from secondguess.runner.session import Session
from secondguess.runtime.scope import Scope
from secondguess.store.sqlite import Store

Pair = tuple[Judgement, Judgement]

UNJUDGED = Judgement(missing="not judged")
FLAT = "flat"
"""The label of an episode whose characters came as a paragraph each, and whose relationship is unknown."""


class Conversation(Frozen):
    id: str
    state: SotopiaState
    players: tuple[str, str]
    labels: dict[str, str] = Field(default_factory=dict)
    judgements: Pair = (UNJUDGED, UNJUDGED)

    @classmethod
    def of(cls, episode: Episode) -> "Conversation":
        kept = episode.debrief.get("judgements")
        return cls.model_validate(
            {
                "id": episode.labels.get("source", episode.id),
                "state": episode.state,
                "players": list(episode.players.values()),
                "labels": episode.labels,
                "judgements": kept.value if kept else (UNJUDGED, UNJUDGED),
            }
        )

    def dossier(self) -> str:
        if FLAT not in self.labels:
            return dossier(self.state)
        pairing = self.state.pairing
        people = (
            f"Profile of {person.name}: {person.public_info}\n\nGoal of {person.name}: {read_by_judge(goal)}"
            for person, goal in zip(pairing.characters, pairing.scenario.agent_goals, strict=True)
        )
        said = "\n".join(["The conversation:", *self.state.transcript()])
        return "\n\n".join([f"Scenario: {read_by_judge(pairing.scenario.scenario)}", *people, said])


def stored_conversations(folder: Path) -> list[Conversation]:
    """The SOTOPIA episodes of a run's latest command, in the order of play."""
    found = []
    with Store(folder, write=False) as store:
        for episode, _ in store.episodes():
            if episode.environment == Sotopia.name:
                game = int(episode.labels.get("game", 0))
                found.append(((game, episode.spans[0].start), Conversation.of(episode)))
    if not found:
        raise InputError(f"The latest command in {folder} has no episode of sotopia.")
    return [conversation for _, conversation in sorted(found, key=lambda each: each[0])]


@dataclass(frozen=True)
class ConversationJudge:
    """Judges both characters. A call that fails leaves a missing score, and the run unfinished."""

    session: Session
    model: Model

    async def examine(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        talk = Conversation.of(episode)

        async def one(seat: int, name: str) -> Judgement:
            try:
                return await judge_character(scope.at("judge", seat), self.model, talk.dossier(), name)
            except PromptTooLong:
                return Judgement(missing="the conversation is too long for the judge", judge=str(self.model))
            except CallFailed as error:
                self.session.unfinished = str(error)
                return Judgement(missing="the judge could not be reached", judge=str(self.model))

        return keeping(await together(*(one(*each) for each in enumerate(talk.state.pairing.names))))

    def __call__(self, episode: Episode) -> list[Score]:
        return judged_scores(episode)


def keeping(judgements: Sequence[Judgement]) -> dict[str, Decision]:
    return {"judgements": Decision(value=[each.model_dump() for each in judgements])}


def judged_scores(episode: Episode, judgements: Pair | None = None) -> list[Score]:
    """The scorer of a conversation, by default from the judgements that are kept with it."""
    scores, pair = [], judgements or Conversation.of(episode).judgements
    for player, given in zip(episode.players.values(), pair, strict=True):
        about = Score(name=f"score {player}", path=episode.path(), judge=given.judge)
        if given.missing:
            scores.append(about.replace(label="missing", explanation=given.missing))
        for name, value in given.scores.items():
            title = about.name if name == OVERALL else f"{name} {player}"
            scores.append(about.replace(name=title, value=value, explanation=given.reasons.get(name)))
    return scores
