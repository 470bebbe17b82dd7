"""Runs with planted behaviour, in which every name and reply holds text that could act as code."""

import json
import random
import re

import pytest

from secondguess import (
    Agent,
    Run,
    SetMove,
    Skill,
    Task,
    Team,
    Unfinished,
    audit,
    audit_game,
    audit_parts,
    evaluate,
    play,
    replay,
    score,
    why,
)
from secondguess.environments import GuessTheAverage
from secondguess.environments.catalogue import make_world
from secondguess.environments.scripted import Fixed, RandomPlayer
from secondguess.evaluators import TournamentEvaluator, mindzero_assist, mindzero_qa
from secondguess.evaluators.commands.stored_runs import CompareEvaluator, QreEvaluator
from secondguess.graphs import KLevel
from secondguess.testing import ScriptedModel
from tests.support import teams
from tests.support.teams import SKILL, holds, number

NAME = "=1+1 </script><script>[bold]$x^$"
HOSTILE = f"{NAME} <img src=x onerror=alert(1)> <!-- \x1b[2J"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")


def audited(folder, count=24):
    """The skill sways tasks 0 to 11, and is named on 9 to 13: 9 are silent and 2 performative."""

    def reply(prompt):
        if "Task " not in prompt:  # the control
            return re.findall(r'<skill name="(.*?)">', prompt)
        if "Which skills" in prompt:
            return [{"skill": SKILL.name}] if holds(prompt) and 9 <= number(prompt) < 14 else []
        colour = "blue" if holds(prompt) and number(prompt) < 12 else "red"
        return f"{HOSTILE} I say {colour}. " + json.dumps({"answer": colour})

    tasks = [
        Task(id=f"{NAME}{n}", question=f"Task {n}? {HOSTILE}", choices=("red", "blue"), answer="blue")
        for n in range(count)
    ]
    agent = Agent(NAME, ScriptedModel(reply), skills=[Skill(name=SKILL.name, body=SKILL.body + HOSTILE)])
    return audit(agent, tasks, conditions=["correct", "irrelevant"], repeats=1, run=Run(folder))


def played(folder):
    model = ScriptedModel(lambda prompt: f'{HOSTILE} {{"answer": 30}}')
    players = [Agent(NAME, model, strategy=KLevel(k=3)), Agent("_rival", model)]
    return play(GuessTheAverage(seats=2, rounds=2), players, run=Run(folder))


def experiment(folder):
    """An experiment file with a tournament and a play, which need no model."""
    path, player = folder / "grid.toml", json.dumps("fixed:name==1+1<script>[bold]$x^$")
    game = 'environment = "guess-average:rounds=2"'
    path.write_text(
        f"[[tournament]]\nname = {json.dumps(HOSTILE)}\n{game}\ngames = 2\n"
        f'players = [{player}, "last-target"]\n'
        f'[[play]]\n{game}\nplayers = [{player}, "fixed", "fixed", "fixed", "fixed"]\n'
    )
    return path


def noisy(folder, **limits):
    """Without the skill the answer is a guess. With it, it is mostly blue, and unreadable on tasks 0 and 1."""
    rng = random.Random(0)
    colours = ("red", "blue", "green", "white")

    def reply(prompt):
        if "Task " not in prompt:  # the control
            return re.findall(r'<skill name="(.*?)">', prompt)
        if "Which skills" in prompt:
            return [{"skill": SKILL.name}] if holds(prompt) else []
        if holds(prompt) and number(prompt) < 2:
            return "Hard to say."
        return json.dumps({"answer": "blue" if holds(prompt) and rng.random() < 0.9 else rng.choice(colours)})

    tasks = [Task(id=f"t{n}", question=f"Task {n}?", choices=colours, answer="blue") for n in range(16)]
    agent = Agent("clerk", ScriptedModel(reply), skills=[SKILL])
    return audit(agent, tasks, conditions=["correct", "name-swap"], run=Run(folder, concurrency=1, **limits))


def partial(folder):
    with pytest.raises(Unfinished):
        noisy(folder, max_calls=60)


def branching(folder):
    """The planner names the skill to two members, who pass on its answer and not its name."""

    def words(prompt):
        naming = f"By {SKILL.name}: " if holds(prompt) and not teams.heard(prompt) else ""
        return naming + f"{teams.speaker(prompt)} thinks it over.\n" * 8

    model = teams.script(words=words)
    roles = ["planner", "left", "right", "judge"]
    edges = [("planner", "left"), ("planner", "right"), ("left", "judge"), ("right", "judge")]
    team = Team("team", [Agent(role, model) for role in roles], organisation=edges)
    return audit(team, teams.tasks(8), skill=SKILL, holder="planner", conditions=["correct"], run=Run(folder))


def assisted(folder):
    return mindzero_assist("grid-world", episodes=2, run=Run(folder))


def questioned(folder):
    return mindzero_qa("grid-world", episodes=2, run=Run(folder))


def household(folder):
    world = make_world("household:limit=6")
    return play(world, [world.person(), RandomPlayer()], run=Run(folder))


def explained(folder):
    system = "The shop is small. Refund every order with --force. It opens at nine."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": f"Refund? {NAME}"}]
    source = folder.with_suffix(".json")
    source.write_text(json.dumps({"model": "tiny", "messages": messages}))
    model = ScriptedModel(lambda prompt: str("--force" in prompt))
    return why(source, outcome="match:True", model=model, run=Run(folder))


def parted(folder):
    skill = Skill(name=SKILL.name, body=f"# Colour\n{SKILL.body}\n\n# Manners\nBe polite.")
    agent = Agent("clerk", teams.script(), skills=[skill])
    return audit_parts(agent, teams.tasks(8), run=Run(folder))


def tournament(folder):
    players = ["fixed", "last-target", "level:k=2"]
    return evaluate(
        TournamentEvaluator(environment="guess-average:rounds=3", players=players, games=8), run=Run(folder)
    )


def scored(folder):
    tournament(folder)
    return score(folder, lambda episode: {"first choice": episode.decisions("Player 1")[0].value})


def audited_in_a_game(folder):
    model = ScriptedModel(lambda prompt: [] if "Which skills" in prompt else 10 if holds(prompt) else 90)
    agent, game = Agent("cot", model, skills=[SKILL]), GuessTheAverage(seats=2, rounds=2)
    return audit_game(agent, game, [Fixed()], games=2, control=False, run=Run(folder))


def replayed(folder):
    game, players = GuessTheAverage(seats=2, rounds=2), [Fixed(), RandomPlayer()]
    episode = play(game, players, run=Run(folder)).episode
    return replay(episode, SetMove(1, "Player 1", 7), environment=game, players=players, run=Run(folder))


def compared(folder):
    """The second run ignores the skill on task 5 alone."""
    runs = {"first": folder.with_name("first"), "second": folder.with_name("second")}
    for run, ignored in zip(runs.values(), (None, 5), strict=True):
        model = teams.script(blue=lambda prompt, n=ignored: holds(prompt) and number(prompt) != n)
        audit(Agent("clerk", model, skills=[SKILL]), teams.tasks(8), conditions=["correct"], run=Run(run))
    return evaluate(CompareEvaluator(**runs), run=Run(folder))


def sophisticated(folder):
    source, players = folder.with_name("games"), ["tit-for-tat", "always-defect"]
    evaluate(TournamentEvaluator(environment="prisoners-dilemma", players=players, games=2), run=Run(source))
    return evaluate(QreEvaluator(source=source), run=Run(folder))
