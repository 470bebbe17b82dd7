"""The audit of a skill that one character holds, with the judge's scores in place of a game's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from secondguess.core.decision import Decision
from secondguess.core.records import Episode
from secondguess.core.scorer import Scores, records_of
from secondguess.core.values import fingerprint
from secondguess.evaluators.backtrace.in_game.audit import GameAudit
from secondguess.evaluators.backtrace.in_game.report import GameAuditReport
from secondguess.evaluators.backtrace.in_game.scorer import Bounds, HolderScorer
from secondguess.evaluators.sotopia.conversation import UNJUDGED, Conversation, Pair, judged_scores
from secondguess.evaluators.sotopia.judge import MOST_CALLS, SCALES, judge_character
from secondguess.evaluators.sotopia.plans import sides_of
from secondguess.evaluators.sotopia.report import labelled
from secondguess.evaluators.sotopia.standings import Side
from secondguess.models.model import Model
from secondguess.runner.session import Session
from secondguess.runtime.scope import Scope


@dataclass(frozen=True, kw_only=True)
class JudgedScore(HolderScorer):
    """Judges the holder alone, and keeps the reasons, which an audit's episode has no place for."""

    scales: Mapping[str, Bounds] = field(default_factory=SCALES.copy)
    calls: int = MOST_CALLS
    judge: Model
    _given: dict[str, Pair] = field(default_factory=dict)

    async def examine(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        talk, place = Conversation.of(episode), list(episode.players).index(episode.labels["seat"])
        name = talk.state.pairing.names[place]
        given = await judge_character(scope.at("judge", place), self.judge, talk.dossier(), name)
        self._given[fingerprint(episode.address, episode.state)] = (
            (UNJUDGED, given) if place else (given, UNJUDGED)
        )
        return {"scores": Decision(value={name: given.scores.get(name) for name in SCALES})}

    def __call__(self, episode: Episode) -> Scores:
        holders = records_of(super().__call__(episode), episode.path())
        return [*holders, *judged_scores(episode, self.given(episode))]

    def given(self, episode: Episode) -> Pair:
        return self._given[fingerprint(episode.address, episode.state)]


class JudgedAuditReport(GameAuditReport):
    kind: Literal["audit-sotopia"] = "audit-sotopia"  # type: ignore[assignment]
    judge: str
    sides: list[Side] = Field(repr=False)

    details = ("played", "sides")  # type: ignore[assignment]

    def finding(self) -> str:
        return f"{super().finding()} {labelled(self.judge)}"


@dataclass(frozen=True)
class JudgedAudit(GameAudit):
    scorer: JudgedScore

    async def perform(self, session: Session) -> JudgedAuditReport:
        report, sides = await super().perform(session), []
        for ending in (ending for game in report.played for ending in (game.ending, *game.forks)):
            episode = session.episode(ending.episode)
            sides += sides_of(episode, self.scorer.given(episode))
        warnings = list(report.warnings)
        if (scenarios := len({side.scenario for side in sides})) < report.games:
            warnings.append(
                f"Scenarios: {scenarios}, in {report.games} games. The intervals treat a game as the unit,"
                " so they speak of these scenarios alone."
            )
        fields = dict(report) | {"kind": "audit-sotopia", "warnings": warnings}
        return JudgedAuditReport(**fields, judge=str(self.scorer.judge), sides=sides)
