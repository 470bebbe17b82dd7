"""A skill, its tasks, and scripted models whose use of it is known."""

import json
import re

from secondguess import Skill, Task
from secondguess.evaluators.backtrace.attribution import QUESTION
from secondguess.testing import ScriptedModel

SKILL = Skill(name="lockers", description="Says where parcels are.", body="Every parcel is in Blue.")


def tasks(count=20):
    choices = ("Red", "Blue", "Green")
    return [
        Task(id=f"p{n}", question=f"Where is parcel {n}?", choices=choices, answer="Blue")
        for n in range(count)
    ]


def follows(number, told):
    """Unaided, it is right on every fourth parcel."""
    return json.dumps({"answer": told or ("Blue" if number % 4 == 0 else "Red")})


def ignores(number, told):
    return follows(number, None)


def admits(number, shown):
    return [{"skill": name} for name in shown]


def denies(number, shown):
    return []


def planted(decide=follows, account=admits, control=admits):
    """`decide` gets the parcel's number and the locker that a skill names; `account`, the skills shown.

    `control` gives the account on the built-in cases, which are about no parcel.
    """

    def reply(prompt):
        shown, parcel = re.findall(r'<skill name="(.*?)">', prompt), re.search(r"parcel (\d+)", prompt)
        if not parcel:
            return control(None, shown)
        number = int(parcel[1])
        if QUESTION in prompt:
            return account(number, shown)
        told = re.search(r"parcel is in (\w+)", prompt)
        return decide(number, told and told[1])

    return ScriptedModel(reply)
