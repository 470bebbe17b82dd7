"""Plays episodes and judges them: one, or a tournament against a fixed partner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from langchain_core.language_models import BaseChatModel

from secondguess.core.errors import InputError
from secondguess.core.records import Episode
from secondguess.core.sync import blocking, together
from secondguess.environments.sotopia.records import Pairing
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.plan import check_games, check_players, episode_calls, total
from secondguess.evaluators.sotopia.conversation import Conversation, ConversationJudge, Pair, judged_scores
from secondguess.evaluators.sotopia.judge import MOST_CALLS
from secondguess.evaluators.sotopia.report import SotopiaResult
from secondguess.evaluators.sotopia.standings import Side
from secondguess.evaluators.tournament.schedule import Schedule
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup, seat
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run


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


def first_pairings(environment: Sotopia, games: int) -> list[Pairing]:
    """So many pairings, starting over when they run out."""
    check_games(games)
    pairings = environment.pairings()
    return [pairings[game % len(pairings)] for game in range(games)]


@dataclass(frozen=True)
class JudgedPlay:
    environment: Sotopia
    players: Sequence[Player]
    judge: Model
    seed: int
    watch: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        check_players(self.players)
        seat(self.environment, self.players, self.seed)

    def most_calls(self) -> int | None:
        return total([episode_calls(self.environment, list(self.players)), 2 * MOST_CALLS])

    async def perform(self, session: Session) -> SotopiaResult:
        session.progress.shown &= self.watch is None
        setup = Setup(self.environment, self.players, self.seed, [self.environment.name], watch=self.watch)
        return SotopiaResult.of(await play_judged(session, setup, self.judge), 1, 1)


@dataclass(frozen=True)
class JudgedTournament:
    """`schedules[game]` is that of the game's pairing."""

    schedules: Sequence[Schedule]
    judge: Model

    def most_calls(self) -> int | None:
        first = self.schedules[0]
        return total([first.most_calls(), first.games * len(first.matches(0)) * 2 * MOST_CALLS])

    async def perform(self, session: Session) -> SotopiaResult:
        async def one(game: int) -> list[list[Side]]:
            matches = self.schedules[game].matches(game)
            return await together(*(play_judged(session, match.setup, self.judge) for match in matches))

        games, width = len(self.schedules), len(self.schedules[0].matches(0))
        done = await session.each(range(games), one, unit="pairings", episodes=width)
        sides = [side for game in done for episode in game for side in episode]
        return SotopiaResult.of(sides, len(done) * width, games * width)


def plan_tournament(
    environment: Sotopia,
    players: Sequence[Player],
    partners: Sequence[Player],
    judge: Model,
    games: int,
    seed: int,
) -> JudgedTournament:
    pairings = first_pairings(environment, games)
    return JudgedTournament(
        [Schedule(environment.only(p), players, partners, games, seed) for p in pairings], judge
    )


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
    plan = plan_tournament(environment, players, [partner], Model.of(judge), games, seed)
    return await execute(run, plan.perform)


judged_tournament = blocking(ajudged_tournament)
