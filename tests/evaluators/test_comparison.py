import json

import pytest

from secondguess import Agent, Check, InputError, Run, audit, tournament
from secondguess.environments import GuessTheAverage
from secondguess.evaluators import compare
from secondguess.evaluators.sotopia.report import SotopiaResult
from secondguess.testing import ScriptedModel
from tests.evaluators.planted import SKILL, admits, denies, follows, ignores, planted, tasks


def audited(decide=follows, account=admits, on=None, **options):
    agent = Agent("clerk", planted(decide, account), skills=[SKILL])
    return audit(agent, on or tasks(4), conditions=["correct"], **options)


def played(number, games, seed=0):
    fixed = Agent("forty", ScriptedModel(lambda prompt: 40, model="forty"))
    player = Agent("player", ScriptedModel(lambda prompt: number))
    return tournament(GuessTheAverage(rounds=1), [player], opponents=[fixed], games=games, seed=seed)


def test_differences_are_paired_over_common_tasks_whatever_the_repeats(cli):
    audited(ignores, denies, tasks(12), repeats=3, run=Run("a"))
    audited(follows, admits, tasks(13), run=Run("b"))
    found = json.loads(cli("compare", "a", "b", "--json").stdout)
    correct = found["conditions"]["correct"]
    values = [correct[metric]["value"] for metric in ("accuracy", "utility", "net_reliance", "claimed")]
    assert (found["tasks"], values, correct["invalid"]) == (12, [0.75, 0.75, 0.75, 1], [0, 0])
    assert found["conditions"]["none"]["accuracy"]["value"] == 0
    assert found["calls"]["made"] == 0 and "run" in found
    assert "accuracy is higher in the second run (0.25 to 1.00" in cli("compare", "a", "b").stdout


def test_invalid_answers_are_counted_for_each_run():
    garbled = audited(lambda number, told: "Eh?" if number == 1 else follows(number, told), repeats=1)
    correct = compare(audited(), garbled).conditions["correct"]
    assert (correct.invalid, correct.accuracy.value, correct.net_reliance.value) == ((0, 1), -0.25, None)


def test_a_task_with_the_same_id_and_another_question_is_not_in_common():
    first, others = audited(), [task.replace(question=f"{task.question} Today.") for task in tasks(4)]
    assert compare(first, audited(on=[*others[:3], tasks(4)[3]])).tasks == 1
    with pytest.raises(InputError, match="no task in common: 4 share an id, but ask another question"):
        compare(first, audited(on=others))
    with pytest.raises(InputError, match="no task in common: no task id is in both"):
        compare(first, audited(on=tasks(5)[4:]))


def test_tournaments_are_paired_by_game():
    found = compare(played(100, 8), played(30, 9))
    cell = found.table["player"]["forty"]
    assert (found.games, cell.first, cell.second, cell.value, cell.invalid) == (8, 0, 1, 1, (0, 0))
    assert 0 < cell.low < 1 and "player's score is higher" in found.finding()
    assert found.rows()[0]["difference"] == 1


def test_runs_of_different_kinds_are_refused():
    with pytest.raises(InputError, match="first is 'audit', the second 'tournament'"):
        compare(audited(), played(30, 1))


def test_a_folder_is_not_compared_with_itself(tmp_path):
    for repeats in (1, 2):
        audited(on=tasks(1), repeats=repeats, control=False, run=Run(tmp_path))
    for same in (f"{tmp_path}/", f"{tmp_path}@audit-2"):
        with pytest.raises(InputError, match="Name two of its results"):
            compare(tmp_path, same)
    assert compare(tmp_path, f"{tmp_path}@audit-1").tasks == 1


def test_runs_graded_by_different_checks_get_a_note():
    graded = audited(rubric=[Check("short", pattern="^.$")])
    assert "only one run has these checks: short" in compare(audited(), graded).warnings[0]
    assert not compare(graded, graded).warnings


def test_tournaments_on_different_seeds_get_a_note():
    assert "different seeds, 0 and 1" in compare(played(30, 2), played(30, 2, seed=1)).warnings[0]
    assert not compare(played(30, 2), played(50, 2)).warnings


def test_runs_of_sotopia_with_nothing_in_common_are_refused():
    judged = SotopiaResult.of([], 0, 1)
    with pytest.raises(InputError, match="no conversation in common"):
        compare(judged, judged)
