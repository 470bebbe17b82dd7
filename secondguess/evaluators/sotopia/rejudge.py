"""Judges stored or imported episodes, without playing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from os.path import realpath
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.records import Episode
from secondguess.core.sync import blocking
from secondguess.environments.sotopia.library import load_sotopia
from secondguess.environments.sotopia.state import SotopiaState
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.sotopia.conversation import Conversation, keeping, stored_conversations
from secondguess.evaluators.sotopia.episode_file import read_episodes
from secondguess.evaluators.sotopia.judge import MOST_CALLS
from secondguess.evaluators.sotopia.plans import play_judged
from secondguess.evaluators.sotopia.report import SotopiaResult
from secondguess.evaluators.sotopia.standings import Side
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.run import Run
from secondguess.runtime.scope import Scope
from secondguess.store.sqlite import locate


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
