"""Teams whose members pass on a planted answer."""

import json
import re

from secondguess import Agent, Skill, Task, Team
from secondguess.graphs.organisations import ROLES
from secondguess.testing import ScriptedModel

SKILL = Skill(name="blue-book", body="The answer is always blue.")


def tasks(count):
    return [
        Task(id=f"t{n}", question=f"Task {n}?", choices=("red", "blue"), answer="blue") for n in range(count)
    ]


def speaker(prompt):
    return re.search(r"You are ([\w-]+), in a team", prompt)[1]


def number(prompt):
    return int(re.search(r"Task (\d+)", prompt)[1])


def heard(prompt):
    return dict(re.findall(r'<message from="([\w-]+)">\n(.*?)\n</message>', prompt, re.DOTALL))


def holds(prompt):
    return SKILL.body in prompt


def follows(prompt):
    """Blue if the skill or any message says so."""
    return holds(prompt) or any('"blue"' in text for text in heard(prompt).values())


def script(blue=follows, words=lambda prompt: "", account=lambda prompt: []):
    def reply(prompt):
        if "Which skills" in prompt and "in a team with" not in prompt:  # the control
            return re.findall(r'<skill name="(.*?)">', prompt)
        if "Which skills" in prompt:
            return account(prompt)
        return f"{words(prompt)} " + json.dumps({"answer": "blue" if blue(prompt) else "red"})

    return ScriptedModel(reply)


def team(kind, model, **options):
    return Team("team", [Agent(role, model) for role in ROLES[kind]], organisation=kind, **options)
