"""The result of an audit inside a game, in words and in tables."""

from typing import Literal

from pydantic import Field

from secondguess.core.results import Cell, Estimate, Table
from secondguess.counterfactual.verdicts import Verdict
from secondguess.evaluators.backtrace.control import Controlled
from secondguess.evaluators.backtrace.in_game.measures import AtMove, Effect, Reliance, Side
from secondguess.evaluators.backtrace.in_game.records import Played

_DRAWN = ("reliance", "net_reliance", "noise_floor", "pairs", "invalid")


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
        changes = f"The skill {self.skill} changes {self.reliance.value:.0%} of {self.agent}'s moves"
        if self.noise_floor.value:
            changes += f" (chance alone changes {self.noise_floor.value:.0%})"
        if self.verdict == "no-effect-found":
            effect = f"No effect of the skill {self.skill} on {self.agent}'s play was found ({self.why})"
        elif self.verdict == "changes":
            effect = f"{changes}, with no clear gain or loss ({score})"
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
