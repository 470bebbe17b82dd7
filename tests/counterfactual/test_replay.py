"""A user edits one input or one move of a stored episode, and plays on."""

import re

import pytest

from secondguess import Agent, InputError, Remove, Replace, Run, SetMove, Skill, Task, audit, play, replay
from secondguess.core.skill import SkillFile
from secondguess.environments import GuessTheAverage
from secondguess.evaluators import load_episodes
from secondguess.graphs import Reflect
from secondguess.testing import ScriptedModel
from tests.support.teams import SKILL, script, speaker, tasks, team

(TASK,) = tasks(1)
GAME = GuessTheAverage(seats=2, rounds=3)


def answer(episode):
    return episode.decisions("Player 1")[0].value


@pytest.mark.parametrize(
    ("edge", "asked"), [("planner->solver", ["solver", "reviewer"]), ("solver->reviewer", ["reviewer"])]
)
def test_only_the_calls_downstream_of_a_replaced_message_are_made(tmp_path, edge, asked):
    play(TASK, [team("pipeline", script())], run=Run(tmp_path))
    episode, model = next(load_episodes(tmp_path)), script()
    edit = Replace(f"message:{edge}", 'It is "blue".')
    result = replay(episode, edit, environment=TASK, players=[team("pipeline", model)], run=Run(tmp_path))
    assert (answer(episode), answer(result.episode)) == ("red", "blue")
    assert [speaker(prompt) for prompt in model.prompts] == asked
    assert (result.episode.parent, result.episode.interventions) == (episode.id, [edit])
    assert 'gives "blue" in place of "red"' in result.finding()


def test_an_audit_s_episode_keeps_its_condition_in_a_replay(tmp_path):
    crew = team("pipeline", script())
    crew = type(crew)("team", [Agent("planner", script(), skills=[SKILL]), *crew.members[1:]])
    audit(crew, [TASK], conditions=["correct"], repeats=1, control=False, run=Run(tmp_path))
    stored = {episode.labels["condition"]: episode for episode in load_episodes(tmp_path)}
    assert stored["none"].interventions == [Remove("skill:blue-book")]
    assert [(seen.name, seen.author) for seen in stored["correct"].inputs] == [
        ("skill:blue-book", "blue-book"),
        ("message:planner->solver", "planner"),
        ("message:solver->reviewer", "solver"),
    ]
    given = {"environment": TASK, "players": [crew], "run": Run(tmp_path)}
    assert answer(replay(stored["correct"], Remove(stored["correct"].inputs[1]), **given).episode) == "red"
    assert answer(replay(stored["none"], Replace("message:planner->solver", "Hm."), **given).episode) == "red"


@pytest.mark.parametrize(
    ("edit", "seen"),
    [
        (Remove("skill:notes"), "one"),
        (Replace("skill:notes", "<five>"), "one five three"),
        (Replace("skill:notes", Skill(name="other", body="<five>")), "one five"),
        (Remove("skill:notes/more.md"), "one two"),
        (Replace("skill:notes/more.md", "<five>"), "one two five"),
        (Replace("instructions:clerk", "<five>"), "five two three"),
    ],
)
def test_each_input_of_a_prompt_can_be_changed_alone(edit, seen):
    skill = Skill(
        name="notes", body="<two>", files=[SkillFile(path="more.md", text="<three>")], preload="all"
    )
    model = ScriptedModel(lambda prompt: " ".join(re.findall(r"<(one|two|three|five)>", prompt)))
    clerk, task, run = (
        Agent("clerk", model, instructions="<one>", skills=[skill]),
        Task(id="t", question="?"),
        Run(),
    )
    episode = play(task, [clerk], run=run).episode
    assert answer(episode) == "one two three"
    assert answer(replay(episode, edit, environment=task, players=[clerk], run=run).episode) == seen


@pytest.fixture
def game():
    model, run = ScriptedModel(lambda prompt: 20 if "77" in prompt else 40), Run()
    players = [Agent("ann", model), Agent("bob", model)]
    return play(GAME, players, run=run).episode, {"environment": GAME, "players": players, "run": run}


def test_play_goes_on_from_a_move_that_was_set(game):
    episode, given = game
    result = replay(episode, SetMove(1, "bob", 77), **given)
    moves = [[decision.value for decision in turn.decisions.values()] for turn in result.episode.turns]
    assert moves == [[40, 40], [40, 77], [20, 20]]
    assert result.calls.made == 2


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (SetMove(1, "bob", 777), "cannot make that move"),
        (SetMove(1, "Player 3", 5), "Unknown seat"),
        (SetMove(9, "bob", 5), "no turn 9"),
        (Remove("skill:undercut"), "Unknown input 'skill:undercut'"),
        ("skill:undercut", "one or more of Remove"),
    ],
)
def test_a_change_that_cannot_act_is_refused(game, edit, cause):
    with pytest.raises(InputError, match=cause):
        replay(game[0], edit, **game[1])


def test_players_that_differ_from_the_episode_s_are_refused_before_any_call(game):
    episode, given = game
    other = ScriptedModel([], model="other")
    with pytest.raises(InputError, match="do not repeat the episode"):
        replay(
            episode, SetMove(1, "bob", 5), **given | {"players": [Agent("ann", other), given["players"][1]]}
        )
    with pytest.raises(InputError, match="holds no episode"):
        replay(episode, SetMove(1, "bob", 5), **given | {"run": Run()})
    assert not other.prompts


def test_a_memory_can_be_wiped_at_one_turn():
    model, run = ScriptedModel(lambda prompt: 40), Run()
    players = [Agent("ann", model, strategy=Reflect()), Agent("bob", model)]
    episode = play(GAME, players, run=run).episode
    result = replay(
        episode, Remove("memory", player="ann", turn=2), environment=GAME, players=players, run=run
    )
    assert result.episode.turns[:2] == episode.turns[:2]
    assert result.calls.made > 0
