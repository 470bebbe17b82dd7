import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from secondguess import Agent, Decision, InputError, Run, Skill, Team, Unfinished, audit_game
from secondguess.core.sync import wait
from secondguess.environments import GuessTheAverage
from secondguess.environments.scripted import Fixed
from secondguess.evaluators import load_result
from secondguess.evaluators.backtrace.in_game.audit import HolderScorer
from secondguess.evaluators.backtrace.options import GameAuditOptions
from secondguess.evaluators.game_audit import plan_in_game
from secondguess.runner.execute import execute
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support.teams import speaker

SKILL = Skill(name="undercut", body="Go low.")
GAME = GuessTheAverage(seats=2, rounds=3)
RIVAL = [Fixed(value=40)]
"""Of two players the lower wins, so a round is won by any choice below 40."""


def planted(skilled=(30, 50, 30), plain=(50, 50, 50)):
    def reply(prompt):
        if "The game is over" in prompt:
            return [{"skill": "Undercut"}] if SKILL.body in prompt else []
        turn = int(prompt.split("This is round ")[1][0]) - 1
        return (skilled if SKILL.body in prompt else plain)[turn]

    return ScriptedModel(reply)


def holder(model):
    return Agent("a", model, skills=[SKILL])


def test_a_skill_that_wins_two_rounds_of_three_helps_by_two_thirds(tmp_path):
    report = audit_game(holder(planted()), GAME, RIVAL, every_turn=True, run=Run(tmp_path))
    assert report.verdict == "helps" and report.effect.value == pytest.approx(2 / 3)
    assert [(t.reliance.value, t.net_reliance.value) for t in report.turns] == [(1, 1), (0, 0), (1, 1)]
    assert [t.effects["score"].effect.value for t in report.turns] == pytest.approx([2 / 3, 1 / 3, 1 / 3])
    assert (report.with_skill.claimed.value, report.without.claimed.value) == (1, 0)
    assert [game.seat for game in report.played[:2]] == ["Player 1", "Player 2"]
    assert load_result(tmp_path) == report
    with Store(tmp_path, write=False) as store:
        ((episode, scores),) = store.episodes(report.played[0].ending.episode)
    found = {s.name: s.value for s in scores if s.path == episode.path(2, "Player 1")}
    assert found == pytest.approx({"reliance": 1, "net_reliance": 1, "effect on score": 1 / 3})
    assert episode.span_at(episode.path(2, "Player 1")).name == "invoke_agent a"


@pytest.mark.parametrize(
    ("skilled", "plain", "games", "verdict"),
    [
        (50, 30, 10, "harms"),
        (20, 30, 10, "changes"),
        (30, 30, 10, "no-effect-found"),
        (30, 30, 3, "inconclusive"),
    ],
)
def test_verdicts(skilled, plain, games, verdict):
    report = audit_game(holder(planted([skilled] * 3, [plain] * 3)), GAME, RIVAL, games=games)
    assert report.verdict == verdict and SKILL.name in report.finding()


def test_a_noisy_model_with_an_idle_skill_gets_no_verdict_of_effect():
    reports = []
    for seed in range(4):
        rng = random.Random(seed)
        model = ScriptedModel(lambda prompt, rng=rng: [] if "is over" in prompt else rng.choice([30, 50]))
        reports.append(audit_game(holder(model), GAME, RIVAL, games=8, run=Run(concurrency=1)))
    assert sum(report.verdict == "no-effect-found" for report in reports) == 4
    for field, expected in {"reliance": 0.5, "noise_floor": 0.5, "net_reliance": 0}.items():
        assert sum(getattr(report, field).value for report in reports) / 4 == pytest.approx(
            expected, abs=0.12
        )


def test_unreadable_replies_are_counted_and_reach_the_forecast():
    mute, options = holder(ScriptedModel(lambda prompt: "Hm.")), GameAuditOptions(games=2, every_turn=True)
    plan = plan_in_game(mute, GAME, RIVAL, None, options, 0)
    report = wait(execute(None, plan.perform))
    assert (report.verdict, report.invalid, report.pairs) == ("inconclusive", 12, 12)
    assert (report.without.invalid, report.without.invalid_attributions) == (6, 2)
    # A game has 12 draws, 2 + 1 further moves and 2 accounts. Here the forks meet the draws' own histories.
    assert plan.most_calls() == 2 * (2 * (12 + 3 + 2) + 8) and report.calls.made == 2 * (2 * (12 + 2) + 8)


def test_a_stopped_run_holds_whole_games_and_resumes(tmp_path):
    # A game takes 12 draws, 2 further moves of the fork and 2 accounts.
    with pytest.raises(Unfinished) as stop:
        audit_game(holder(planted()), GAME, RIVAL, games=4, run=Run(tmp_path, max_calls=40))
    partial = stop.value.result
    assert (partial.games, partial.with_skill.moves, partial.without.moves) == (2, 6, 6)
    assert audit_game(holder(planted()), GAME, RIVAL, games=4, run=Run(tmp_path)).calls.made == 4 * 16 - 40


def test_a_run_stopped_at_once_still_reports():
    with pytest.raises(Unfinished) as stop:
        audit_game(holder(planted()), GAME, RIVAL, run=Run(max_calls=1))
    assert stop.value.result.finding().startswith("No game") and stop.value.result.tables() == []


def test_a_team_is_audited_through_the_member_who_holds_the_skill():
    team = Team("t", [Agent("b", planted()), holder(planted())], organisation=[("b", "a")])
    assert audit_game(team, GAME, RIVAL, games=2).effect.value == pytest.approx(2 / 3)


class Thrift(HolderScorer):
    """Scores the first choice, and fails to give a second score in games of one round."""

    async def examine(self, episode, scope):
        moves = episode.decisions(episode.labels["seat"])
        scores = {"thrift": -moves[0].value, "length": len(moves) if len(moves) > 1 else None}
        return {"scores": Decision(value=scores)}


def test_named_scores_and_an_environment_for_each_game():
    games = [GuessTheAverage(seats=2, rounds=1)] * 2 + [GAME] * 6
    thrift = Thrift({"thrift": (-100, 0), "length": None})
    plan = plan_in_game(holder(planted()), GAME, RIVAL, None, GameAuditOptions(games=8), 0)
    own = [
        replace(each, environment=game, scorer=thrift) for each, game in zip(plan.games, games, strict=True)
    ]
    report = wait(execute(None, replace(plan, games=own).perform))
    found = {name: (each.effect.value, each.unscored, each.verdict) for name, each in report.scores.items()}
    assert found == {"thrift": (20, 0, "helps"), "length": (0, 2, "changes")}
    assert [turn.games for turn in report.turns] == [8, 6, 6]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"games": 0}, "games must"),
        ({"repeats": 1}, "at least 2"),
        ({"skill": "other"}, "other"),
        ({"agent": Fixed()}, "Agent or a Team"),
        ({"opponents": Fixed()}, "as a list"),
        ({"opponents": [Fixed("a")]}, "Two players are named"),
        ({"opponents": [Fixed("b"), Fixed("c")]}, "3"),
    ],
)
def test_bad_input_is_refused_before_any_call(change, cause):
    model = planted()
    with pytest.raises(InputError, match=cause):
        audit_game(**{"agent": holder(model), "environment": GAME, "opponents": RIVAL} | change)
    assert not model.prompts


def test_the_command_and_an_experiment_file_share_their_calls(cli):
    Path("undercut.md").write_text(f"---\nname: undercut\ndescription: Wins.\n---\n{SKILL.body}")
    game = "guess-average:rounds=3"
    command = ["audit-game", "undercut.md", game, "--opponent", "fixed", "--games", 2, "--out", "run"]
    status, out, _ = cli(*command, "--every-turn", model=planted())
    assert status == 0 and "Reliance turn by turn" in out and "Effect from each turn on" in out
    assert cli("show", "run").stdout == out
    Path("e.toml").write_text(
        f'[[audit-game]]\nskill = "undercut.md"\nenvironment = "{game}"\nopponents = ["fixed"]\ngames = 2'
    )
    result = json.loads(cli("run", "e.toml", "--out", "run", "--json", model=planted()).stdout)
    assert result["calls"]["made"] == 0 < result["calls"]["reused"]


def test_the_command_gives_a_teams_skill_to_the_holder_alone(cli):
    Path("undercut.md").write_text(f"---\nname: undercut\ndescription: Wins.\n---\n{SKILL.body}")
    game = "guess-average:rounds=3,seats=2"
    command = ["audit-game", "undercut.md", game, "--opponent", "fixed:value=40", "--games", 2, "--json"]
    # These members ignore their messages, so only the one who answers for the team can move the score.
    for member, effect in [("reviewer", 2 / 3), ("solver", 0)]:
        model = planted()
        found = json.loads(cli(*command, "--team", "pipeline", "--holder", member, model=model).stdout)
        assert found["effect"]["value"] == pytest.approx(effect)
        assert {speaker(prompt) for prompt in model.prompts if SKILL.body in prompt} == {member}
    assert "Did you mean 'solver'" in cli(*command, "--team", "pipeline", "--holder", "solvr").stderr
    assert "Name the team too" in cli(*command, "--holder", "solver").stderr
