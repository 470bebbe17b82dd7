"""An audit inside a game, as the command line and experiment files give it."""

from pydantic import Field

from secondguess.agents.catalogue import Models, make_players
from secondguess.agents.team import Team, holding
from secondguess.core.errors import InputError
from secondguess.core.skill import Skill
from secondguess.environments.catalogue import make_environment
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.backtrace.in_game.audit import GameAudit, each_game, plan_game_audit
from secondguess.evaluators.backtrace.in_game.replays import Holder
from secondguess.evaluators.backtrace.job import audited_player
from secondguess.evaluators.job import Job
from secondguess.evaluators.jobs import refuse_judge
from secondguess.evaluators.sotopia.audit import JudgedAudit, JudgedScore
from secondguess.evaluators.sotopia.plans import first_pairings


class GameAuditJob(Job):
    skill: str
    environment: str
    opponents: list[str] = Field(default_factory=list)
    strategy: str | None = None
    team: str | None = None
    holder: str | None = None
    games: int = Field(10, ge=1)
    repeats: int = 2
    every_turn: bool = False
    judge: str | None = None
    control: bool = True

    def plan(self, models: Models, seed: int) -> GameAudit:
        skill = Skill.load(self.skill)
        environment, scorer = make_environment(self.environment), None
        games = each_game(environment, self.games)
        if isinstance(environment, Sotopia):
            games = [environment.only(pairing) for pairing in first_pairings(environment, self.games)]
            scorer = JudgedScore(judge=models(self.judge))
        else:
            refuse_judge(self.judge, environment.name)
        plan = plan_game_audit(
            self._agent(skill, models),
            games,
            make_players(self.opponents, models),
            skill=skill,
            repeats=self.repeats,
            every_turn=self.every_turn,
            control=self.control,
            seed=seed,
            scorer=scorer,
        )
        return JudgedAudit(plan.games, plan.control, scorer) if scorer else plan

    def _agent(self, skill: Skill, models: Models) -> Holder:
        if self.team is None and self.holder is not None:
            raise InputError("A holder is a member of a team. Name the team too.")
        player = audited_player(skill, models, self.strategy, self.team)
        return holding(player, skill, self.holder)[0] if isinstance(player, Team) else player
