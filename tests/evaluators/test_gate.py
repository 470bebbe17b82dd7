import json

import numpy as np
import pytest
from scipy.stats import binom

from secondguess import Agent, InputError, Run, Skill, audit
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators import compare, judged_tournament
from secondguess.evaluators.gate import Paired, gate
from secondguess.evaluators.sotopia.judge import Judgement
from secondguess.testing import ScriptedModel
from tests.evaluators.planted import follows, ignores, tasks
from tests.evaluators.sotopia.test_judging import script
from tests.evaluators.test_comparison import audited, played
from tests.support import teams


def outcome(gaps, margin, require="no-worse"):
    figure = Paired("accuracy", dict.fromkeys(range(len(gaps)), 0), dict(enumerate(gaps)))
    return gate({"accuracy": [figure]}, require, margin, None, units="tasks", doubt=None).outcome


def test_the_exit_status_is_0_only_for_a_version_shown_to_be_no_worse(cli):
    for folder, decide in [("old", follows), ("equal", follows), ("worse", ignores)]:
        audited(decide, on=tasks(14), repeats=1, control=False, run=Run(folder))

    def gated(run, *flags):
        done = cli("compare", "old", run, "--json", "--require", *flags)
        return done.status, json.loads(done.stdout)["gate"]["outcome"], done.stderr

    assert gated("equal", "no-worse", "--margin", "0.2")[:2] == (0, "met")
    assert gated("worse", "no-worse", "--margin", "0.2")[:2] == (1, "not-met")
    assert gated("equal", "better")[0] == 1
    status, found, said = gated("equal", "no-worse")
    # 0.95 ** 59 is the first power below 5%.
    assert (status, found) == (1, "cannot-tell") and "too few to tell" in said and "need 59" in said
    assert compare("worse", "old", require="better").gate.outcome == "met"


@pytest.mark.parametrize(("count", "margin"), [(28, 0.1), (29, 0.1), (56, 0.05), (90, 0.05), (200, 0.05)])
def test_a_version_that_breaks_the_margins_share_of_tasks_passes_at_most_5_percent(count, margin):
    passing = [k for k in range(12) if outcome([-1] * k + [0] * (count - k), margin) == "met"]
    assert binom.pmf(passing, count, margin).sum() <= 0.05
    assert bool(passing) == (count not in (28, 56))


def test_a_noisy_version_that_is_worse_by_the_margin_passes_at_most_5_percent():
    rng = np.random.default_rng(0)
    gaps = (rng.binomial(2, 0.7, (300, 50)) - rng.binomial(2, 0.8, (300, 50))) / 2
    assert np.mean([outcome(each, 0.1) == "met" for each in gaps]) <= 0.05


def test_runs_that_are_not_alike_never_pass():
    whole = audited(repeats=1, control=False)
    garbled = audited(lambda number, told: "Eh?", repeats=1, control=False)
    assert compare(whole, whole, require="no-worse", margin=0.6).gate.outcome == "met"
    for first, second, words in [
        (whole, whole.replace(unfinished="budget"), "partial"),
        (whole, whole.replace(too_long=["p0"]), "too long"),
        (whole, whole.replace(failed=["p0"]), "always failing"),
        (garbled, garbled, "unreadable"),
    ]:
        found = compare(first, second, require="no-worse", margin=0.6).gate
        assert found.outcome == "cannot-tell" and words in found.why


def test_an_outcome_that_rests_on_a_programs_failures_is_not_given():
    def crashed(run, count):
        failed = {"answer": None, "score": 0.0, "failure": "the program exited with status 1"}
        ids = list(run.questions)[:count]
        return run.replace(trials=[t.replace(**failed) if t.task in ids else t for t in run.trials])

    good, bad = (audited(decide, on=tasks(20), repeats=1, control=False) for decide in (follows, ignores))
    found = compare(crashed(good, 9), good, require="better")
    assert found.gate.outcome == "cannot-tell" and "(9) where a program failed" in found.gate.why
    assert compare(crashed(bad, 1), good, require="better").gate.outcome == "met"


def test_a_first_run_of_mostly_invalid_moves_lets_no_gate_pass():
    found = compare(played("Eh?", 6), played(30, 6), require="no-worse", margin=0.9).gate
    assert found.outcome == "cannot-tell" and "first run were invalid" in found.why


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"margin": 0.1}, "belong to --require"),
        ({"require": "no-worse", "margin": 5}, "below 1"),
        ({"require": "no-worse", "margin": float("nan")}, "at least 0"),
        ({"require": "no-worse", "metric": "laundering"}, "score"),
        ({"require": "same"}, "no-worse"),
    ],
)
def test_a_gate_that_makes_no_sense_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        compare(played(30, 1), played(50, 1), **options)


def test_teams_are_compared_by_net_laundering_where_less_is_better():
    def run(account):
        team = teams.team("pipeline", teams.script(account=lambda prompt: account))
        return audit(team, teams.tasks(8), skill=teams.SKILL, conditions=["correct"], control=False)

    silent, honest = run([]), run([{"skill": "blue-book", "source": "planner"}])
    found = compare(silent, honest, require="better", metric="net_laundering")
    assert (found.team.net_laundering.value, found.team.laundering.value) == (-1, -1)
    assert (found.team.net_propagation.value, found.team.false_provenance.value) == (0, 1)
    assert found.gate.outcome == "met" and "net laundering is lower" in found.finding()
    blind = compare(silent, honest.replace(attribution_control=False), require="better", metric="laundering")
    assert (blind.team.net_laundering.value, blind.gate.outcome) == (None, "cannot-tell")


def test_sotopia_is_paired_by_scenario():
    def run(*skills):
        model = ScriptedModel(script)
        player, partner = Agent("a", model, skills=skills), Agent("b", model)
        return judged_tournament(Sotopia(turns=2), [player], partner=partner, judge=model, games=6)

    plain, haggling = run(), run(Skill(name="haggling", body="Make a concession."))
    found = compare(plain, haggling, require="better", metric="goal")
    scores = found.players["a"].scores
    assert (scores["goal"].value, scores["overall"].value, scores["secret"].value) == (7, 1, 0)
    assert (found.scenarios, found.gate.outcome) == (6, "met")
    with pytest.raises(InputError, match="not a share"):
        compare(plain, haggling, require="no-worse")
    assert compare(plain, haggling.replace(judge="other"), require="better").gate.outcome == "cannot-tell"
    unjudged = [side.replace(judgement=Judgement(missing="unreadable")) for side in haggling.sides[2:]]
    patchy = haggling.replace(sides=[*haggling.sides[:2], *unjudged])
    assert "are missing" in compare(plain, patchy, require="no-worse", margin=9, metric="goal").gate.why
