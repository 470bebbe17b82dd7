"""Work that SOTOPIA's judge scores: one episode, a tournament, stored episodes, and the audit of a skill."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from os.path import realpath
from pathlib import Path
from typing import Literal

from langchain_core.language_models import BaseChatModel
from pydantic import Field

from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.records import Episode
from secondguess.core.scorer import Scores, records_of
from secondguess.core.sync import blocking
from secondguess.core.values import fingerprint
from secondguess.environments.sotopia.library import load_sotopia
from secondguess.environments.sotopia.state import SotopiaState
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.backtrace.in_game.audit import GameAudit, HolderScorer
from secondguess.evaluators.backtrace.in_game.report import Bounds, GameAuditReport
from secondguess.evaluators.plan import refused_moves, total
from secondguess.evaluators.play import Play
from secondguess.evaluators.sotopia.episode_file import read_episodes
from secondguess.evaluators.sotopia.judge import (
    MOST_CALLS,
    SCALES,
    UNJUDGED,
    Conversation,
    ConversationJudge,
    Pair,
    judge_character,
    judged_scores,
    keeping,
    stored_conversations,
)
from secondguess.evaluators.sotopia.report import Side, SotopiaResult, labelled
from secondguess.evaluators.tournament.tournament import Schedule
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run
from secondguess.runtime.scope import Scope
from secondguess.store.sqlite import locate


def sides_of(episode: Episode, judgements: Pair, earlier: Pair | None = None) -> list[Side]:
    """Both characters, or in a tournament or an audit the one that is tested."""
    talk, labels = Conversation.of(episode), episode.labels
    pairing = talk.state.pairing
    invalid = [sum(turn.seat == place and turn.type is None for turn in talk.state.turns) for place in (0, 1)]
    held = {"correct": " with the skill", "none": " without the skill"}.get(labels.get("condition", ""), "")
    if (turn := int(labels.get("fork_turn", 0))) > 1:
        held += f" from turn {turn}"
    return [
        Side(
            player=talk.players[place] + held,
            opponent=(opponent := labels.get("opponent", talk.players[1 - place])),
            episode=episode.id,
            scenario=pairing.scenario.id,
            slot=f"{labels.get('game', talk.id)}/{pairing.id}/{place}/{opponent}",
            seat=place,
            character=pairing.names[place],
            moves=sum(turn.seat == place for turn in talk.state.turns),
            invalid=invalid[place],
            opponents_invalid=invalid[1 - place],
            refused=refused_moves(episode, name),
            usage=episode.usage,
            judgement=judgements[place],
            earlier=earlier[place] if earlier else None,
        )
        for place, name in enumerate(episode.players)
        if labels.get("seat", name) == name
    ]


async def play_judged(
    session: Session, setup: Setup, judge: Model | None, earlier: Pair | None = None
) -> list[Side]:
    """Without a `judge`, the setup's own debrief gives the judgements."""
    scorer = ConversationJudge(session, judge) if judge else judged_scores
    episode = await session.play(replace(setup, scorers=[scorer]))
    return sides_of(episode, Conversation.of(episode).judgements, earlier)


def first_pairings(environment: Sotopia, games: int) -> list[Sotopia]:
    """The environment of each of so many pairings, starting over when they run out."""
    pairings = environment.pairings()
    return [environment.only(pairings[game % len(pairings)]) for game in range(games)]


@dataclass(frozen=True, kw_only=True)
class JudgedPlay(Play):
    judge: Model

    def most_calls(self) -> int | None:
        return total([super().most_calls(), 2 * MOST_CALLS])

    async def perform(self, session: Session) -> SotopiaResult:  # type: ignore[override]
        return SotopiaResult.of(await play_judged(session, self.setup(session), self.judge), 1, 1)


@dataclass(frozen=True)
class JudgedTournament(Schedule):
    """Each game is another pairing."""

    environment: Sotopia
    judge: Model

    @cached_property
    def _pairings(self) -> list[Sotopia]:
        return first_pairings(self.environment, self.games)

    def environment_of(self, game: int) -> Sotopia:
        return self._pairings[game]

    def most_calls(self) -> int | None:
        return total([super().most_calls(), self.games * len(self.matches(0)) * 2 * MOST_CALLS])

    async def perform(self, session: Session) -> SotopiaResult:
        done = await self.play(
            session, lambda match: play_judged(session, match.setup, self.judge), "pairings"
        )
        sides = [side for episode in done for side in episode]
        return SotopiaResult.of(sides, len(done), self.games * len(self.matches(0)))


async def ajudged_tournament(
    environment: Sotopia,
    players: Sequence[Player],
    *,
    partner: Player,
    judge: Model | str | BaseChatModel,
    games: int = 10,
    seed: int = 0,
    run: Run | None = None,
) -> SotopiaResult:
    """Play `games` pairings with each player in both seats, always with `partner`, and judge every episode."""
    if not isinstance(environment, Sotopia):
        raise InputError(f"The judge scores Sotopia(), not {environment!r}.")
    plan = JudgedTournament(environment, players, [partner], games, seed, Model.of(judge))
    return await execute(run, plan.perform)


judged_tournament = blocking(ajudged_tournament)


@dataclass(frozen=True, kw_only=True)
class _Finished(Sotopia):
    """Starts where a conversation ended, so that it is stored and traced like any episode."""

    ended: SotopiaState

    def start(self, players: Sequence[str], seed: int) -> SotopiaState:
        return self.ended

    def movers(self, state: SotopiaState) -> list[str]:
        return []


@dataclass(frozen=True)
class _Absent:
    name: str

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        raise InputError("A finished conversation has no further turn.")


@dataclass(frozen=True)
class Rejudging:
    """Without a `judge`, the conversations keep the judgements that they came with."""

    conversations: Sequence[Conversation]
    judge: Model | None
    seed: int

    def most_calls(self) -> int:
        return 2 * MOST_CALLS * len(self.conversations) if self.judge else 0

    async def perform(self, session: Session) -> SotopiaResult:
        async def one(talk: Conversation) -> list[Side]:
            async def kept(episode: Episode, scope: Scope) -> dict[str, Decision]:
                return keeping(talk.judgements)

            world = _Finished(pairing=talk.state.pairing, ended=talk.state)
            players, labels = list(map(_Absent, talk.players)), talk.labels | {"source": talk.id}
            setup = Setup(world, players, self.seed, [world.name, talk.id], labels, debrief=kept)
            compared = self.judge and any(each.scores for each in talk.judgements)
            return await play_judged(session, setup, self.judge, talk.judgements if compared else None)

        done = await session.each(self.conversations, one, unit="episodes")
        return SotopiaResult.of(
            [side for sides in done for side in sides], len(done), len(self.conversations)
        )


def plan_judging(source: Path, judge: Model | None, data: Path | None, seed: int) -> Rejudging:
    if not locate(source)[0].is_dir():
        return Rejudging(read_episodes(source, None if data is None else load_sotopia(data)), judge, seed)
    if data is not None:
        raise InputError("A run holds its own profiles. Leave out the data folder.")
    return Rejudging(stored_conversations(source), judge, seed)


def check_apart(source: Path, out: Path) -> None:
    if realpath(out) == realpath(locate(source)[0]):
        raise InputError(f"Judging into {source} would replace its result. Choose another folder.")


async def ajudge_episodes(
    source: Episode | str | PathLike[str],
    *,
    judge: Model | str | BaseChatModel | None = None,
    data: str | PathLike[str] | None = None,
    seed: int = 0,
    run: Run | None = None,
) -> SotopiaResult:
    """Judge an episode, those of a run's folder, or those of a file in SOTOPIA's format.

    `data` is the folder of profiles that a file's ids point to. Without a `judge`, no model is called, and
    the result has the scores that the episodes came with.
    """
    model = None if judge is None else Model.of(judge)
    if not isinstance(source, Episode):
        plan = plan_judging(Path(source), model, Path(data) if data else None, seed)
        if run and run.folder:
            check_apart(Path(source), run.folder)
    elif source.environment == Sotopia.name:
        plan = Rejudging([Conversation.of(source)], model, seed)
    else:
        raise InputError(f"The judge scores episodes of sotopia, not of {source.environment}.")
    return await execute(run, plan.perform)


judge_episodes = blocking(ajudge_episodes)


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
