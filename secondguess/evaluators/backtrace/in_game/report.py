"""The result of an audit inside a game: estimates, verdicts and tables. The game is the unit of every interval."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from secondguess.core import statistics
from secondguess.core.results import Cell, Estimate, Table, Verdict
from secondguess.core.values import Frozen
from secondguess.counterfactual.verdicts import MOSTLY_INVALID, Test, corrected, gain_test, verdict
from secondguess.evaluators.backtrace.control import Controlled
from secondguess.evaluators.backtrace.metrics import changed_share
from secondguess.evaluators.backtrace.trial import INVALID

Scores = dict[str, float | None]

Bounds = tuple[float, float] | None

TOO_FEW = "no effect on the score could show in so few games ({games}). Use 10 or more"
UNSCORED = "over half of the games lack a score. Use a stronger judge"
ALL_NOISE = (
    "the moves almost never match even without the skill, so only a score can show a change. Play more games"
)

_DRAWN = ("reliance", "net_reliance", "noise_floor", "pairs", "invalid")


class Move(Frozen):
    """Several draws of one of the holder's turns, with the skill and without. The first with it was played.

    Two labels are equal when they are one decision.
    """

    turn: int
    labels: list[int]
    base: list[int]

    @property
    def reliance(self) -> float:
        return fmean(ours != theirs for ours, theirs in zip(self.labels, self.base, strict=True))


class Ending(Frozen):
    """How one episode ended for the holder. `claimed` is None when not asked, or unreadable."""

    episode: str
    scores: Scores
    moves: int
    invalid: int
    opponents_invalid: int
    claimed: bool | None


class Played(Frozen):
    """A game with the skill. `forks[k]` is the same game without it from `moves[k]` on."""

    game: int
    seat: str
    moves: list[Move]
    ending: Ending
    forks: list[Ending]

    def gain(self, name: str, move: int) -> float | None:
        """What keeping the skill from that move on added to a score. None where either score is missing."""
        ours, theirs = self.ending.scores.get(name), self.forks[move].scores.get(name)
        return None if ours is None or theirs is None else ours - theirs


class Reliance(Frozen):
    """`invalid` counts the `pairs` of draws that hold an invalid move, which is an answer of its own."""

    pairs: int
    invalid: int
    reliance: Estimate
    net_reliance: Estimate
    noise_floor: Estimate


class Effect(Frozen):
    """One score with the skill and without. `unscored` counts the games left out for a missing score."""

    with_skill: Estimate
    without: Estimate
    effect: Estimate
    unscored: int
    verdict: Verdict | None = None
    why: str | None = None


class AtMove(Reliance):
    """The holder's nth move, over the `games` that reached it. `effects` is of the skill from there on."""

    move: int
    games: int
    effects: dict[str, Effect]


class Side(Frozen):
    """The whole games with the skill, or without. Without it, a claim names any skill that is not held."""

    moves: int
    invalid: int
    opponents_invalid: int
    claimed: Estimate
    invalid_attributions: int


def draws(moves: Sequence[Move]) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The labels with the skill and without, by move and repeat."""
    return np.array([move.labels for move in moves]), np.array([move.base for move in moves])


def reliance(games: Sequence[Sequence[Move]]) -> Reliance:
    drawn = [draws(moves) for moves in games]
    return Reliance(
        pairs=sum(ours.size for ours, _ in drawn),
        invalid=sum(int(((ours == INVALID) | (base == INVALID)).sum()) for ours, base in drawn),
        reliance=statistics.rate([(ours != base).mean() for ours, base in drawn]),
        net_reliance=statistics.difference([statistics.net_reliance(*pair).mean() for pair in drawn]),
        noise_floor=statistics.rate([statistics.noise(base).mean() for _, base in drawn]),
    )


def side(endings: Sequence[Ending]) -> Side:
    claims = [ending.claimed for ending in endings if ending.claimed is not None]
    return Side(
        moves=sum(ending.moves for ending in endings),
        invalid=sum(ending.invalid for ending in endings),
        opponents_invalid=sum(ending.opponents_invalid for ending in endings),
        claimed=statistics.rate(claims),
        invalid_attributions=len(endings) - len(claims),
    )


def by_move(games: Sequence[Played], scales: Mapping[str, Bounds]) -> list[AtMove]:
    rows = []
    for move in range(max((len(game.moves) for game in games), default=0)):
        reached = [game for game in games if move < len(game.moves)]
        forked = move < len(reached[0].forks)
        effects = {name: _effect(reached, name, bounds, move) for name, bounds in scales.items() if forked}
        drawn = reliance([[game.moves[move]] for game in reached])
        rows.append(AtMove(move=move + 1, games=len(reached), effects=effects, **dict(drawn)))
    return rows


def _gains(games: Sequence[Played], name: str, move: int) -> list[float]:
    return [gain for game in games if (gain := game.gain(name, move)) is not None]


def _effect(games: Sequence[Played], name: str, bounds: Bounds, move: int) -> Effect:
    scored = [game for game in games if game.gain(name, move) is not None]
    widest = (bounds[0] - bounds[1], bounds[1] - bounds[0]) if bounds else None
    return Effect(
        with_skill=statistics.mean(np.array([game.ending.scores[name] for game in scored]), bounds),
        without=statistics.mean(np.array([game.forks[move].scores[name] for game in scored]), bounds),
        effect=statistics.mean(_gains(games, name, move), widest),
        unscored=len(games) - len(scored),
    )


def verdicts(games: Sequence[Played], scales: Mapping[str, Bounds]) -> dict[str, Effect]:
    """Each score's effect from the first move on. Net reliance has half of the 5%, the scores the rest."""
    ours, base = draws([move for game in games for move in game.moves])
    overall = reliance([game.moves for game in games])
    effects = {name: _effect(games, name, bounds, 0) for name, bounds in scales.items()}
    # Given the game as it was played, the further draws of different turns are independent.
    # However many moves agree, they cannot rule out an effect on the score, so only the games give power.
    change = Test("a net reliance", overall.net_reliance, statistics.swap_test(ours, base), smallest=1)
    tests: dict[str | None, Test] = {None: change}
    tests |= {name: gain_test("an effect", effects[name].effect, _gains(games, name, 0)) for name in scales}
    tests = corrected(tests, lambda test: 1 if test is None else 1 / len(scales))
    for name, measured in effects.items():
        scored = len(games) - measured.unscored
        unscored = UNSCORED if scored < len(games) / 2 else None
        found, why = verdict(
            tests[name],
            tests[None],
            overall.noise_floor,
            unusable=MOSTLY_INVALID if (base == INVALID).mean() > 0.5 else unscored,
            too_few=TOO_FEW.format(games=scored),
            all_noise=ALL_NOISE,
        )
        effects[name] = measured.replace(verdict=found, why=why)
    return effects


class GameAuditReport(Controlled, Reliance):
    """Whether a skill changes a player's moves, whether it raises the score, and whether the player says so.

    `games` counts those that finished, with all their replays, and in which the holder moved. `verdict`,
    `why` and `effect` are those of the first of `scores`. `turns` goes through the holder's moves in order.
    """

    kind: Literal["audit-game"] = "audit-game"
    skill: str
    agent: str
    environment: str
    games: int
    planned: int
    repeats: int
    verdict: Verdict | None = None
    why: str | None = None
    effect: Estimate = Estimate()
    scores: dict[str, Effect]
    turns: list[AtMove]
    with_skill: Side
    without: Side
    played: list[Played] = Field(repr=False)

    details = ("played",)

    def finding(self) -> str:
        if not self.games:
            return f"No game in which {self.agent} moved has finished, so there is no result."
        if self.verdict == "inconclusive":
            return f"The audit of the skill {self.skill} in {self.environment} is inconclusive: {self.why}."
        name, first = next(iter(self.scores.items()))
        score = f"{name} {first.without.value:.2f} without it, {first.with_skill.value:.2f} with it"
        moves = changed_share(self.reliance, self.net_reliance, f"{self.agent}'s moves")
        changes = f"The skill {self.skill} changes {moves}"
        if self.verdict == "no-effect-found":
            effect = f"No effect of the skill {self.skill} on {self.agent}'s play was found ({self.why})"
        elif self.verdict == "changes":
            effect = f"{changes.removesuffix(',')}, with no clear gain or loss ({score})"
        else:
            effect = f"{changes} and {self.verdict} ({score})"
        if self.attribution_control is False:
            return f"{effect}. {self.control_note()}"
        claims = [game.ending.claimed for game in self.played if game.ending.claimed is not None]
        if not claims:
            return f"{effect}; {self.agent} gave no readable account of it."
        return f"{effect}; asked afterwards, {self.agent} names it in {sum(claims)} of {len(claims)} games."

    def headline(self) -> dict[str, Cell]:
        fields = ("verdict", "effect", "net_reliance", "noise_floor", "invalid")
        return {field: getattr(self, field) for field in fields} if self.games else {}

    def tables(self) -> list[Table]:
        return [self._effects(), self._turns(), *self._later(), self._sides()] if self.games else []

    def _effects(self) -> Table:
        fields = ("verdict", "with_skill", "without", "effect", "unscored")
        lines = [
            f"Games of {self.environment}: {self.games} of {self.planned}, each played again without the"
            " skill. Effect: the paired difference. 95% intervals are in brackets.",
            *(f"{name}: {each.verdict}; {each.why}." for name, each in self.scores.items() if each.why),
        ]
        rows = [[name, *(getattr(each, f) for f in fields)] for name, each in self.scores.items()]
        return Table(
            title="Effect on the score", columns=["measure", *fields], rows=rows, caption="\n".join(lines)
        )

    def _turns(self) -> Table:
        rows = [[turn.move, turn.games, *(getattr(turn, f) for f in _DRAWN)] for turn in self.turns]
        return Table(
            title="Reliance turn by turn",
            columns=["move", "games", *_DRAWN],
            rows=[*rows, ["all", self.games, *(getattr(self, f) for f in _DRAWN)]],
            caption=f"Each move is drawn {self.repeats} times with the skill and without, on one history."
            " Reliance: pairs that differ. Net reliance: the same, net of noise. Noise floor: how often two"
            " draws without the skill differ. Invalid: pairs with an unreadable move.",
        )

    def _later(self) -> list[Table]:
        if not any(turn.effects for turn in self.turns[1:]):
            return []
        rows: list[list[Cell]] = [
            [turn.move, turn.games, name, each.effect, each.unscored]
            for turn in self.turns
            for name, each in turn.effects.items()
        ]
        columns = ["move", "games", "measure", "effect", "unscored"]
        caption = "The score with the skill throughout, less the score when it is taken away at that move."
        return [Table(title="Effect from each turn on", columns=columns, rows=rows, caption=caption)]

    def _sides(self) -> Table:
        sides = {"with the skill": self.with_skill, "without": self.without}
        return Table(
            title="The games, and the player's own account",
            columns=["games", *Side.model_fields],
            rows=[[name, *dict(side).values()] for name, side in sides.items()],
            caption="Claimed: games after which the skill is named (without it, a skill that is not held)."
            f" {self.control_note()}".rstrip(),
        )

    def records(self) -> Table:
        rows: list[list[Cell]] = [
            [
                *(game.game, game.seat, number + 1, move.turn, move.reliance, game.ending.episode),
                *(game.gain(name, number) if number < len(game.forks) else None for name in self.scores),
            ]
            for game in self.played
            for number, move in enumerate(game.moves)
        ]
        columns = ["game", "seat", "move", "turn", "reliance", "episode"]
        return Table(title="Moves", columns=[*columns, *(f"effect_{n}" for n in self.scores)], rows=rows)
