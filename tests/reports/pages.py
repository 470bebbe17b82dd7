"""Runs with planted behaviour, in which every name and reply holds text that could act as code."""

import json
import re

from secondguess import Agent, Run, Skill, Task, audit, play
from secondguess.environments import GuessTheAverage
from secondguess.graphs import KLevel
from secondguess.testing import ScriptedModel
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
