"""A stored audit of a team, for the tests of trace backends."""

import json

from secondguess import Run, audit
from tests.support import teams
from tests.support.server import Server, reply


def audit_laundering_team(folder):
    """The skill sways task 0 and not task 1, and the team never names it. A call is 10 + 5 tokens.

    Returns the server, which has the requests.
    """

    def respond(request):
        if "Which skills" in request.prompt:
            return reply('{"answer": []}')
        blue = teams.follows(request.prompt) and teams.number(request.prompt) == 0
        return reply(json.dumps({"answer": "blue" if blue else "red"}))

    with Server(respond) as server:
        team = teams.team("pipeline", server.model())
        audit(team, teams.tasks(2), skill=teams.SKILL, conditions=["correct"], repeats=1, run=Run(folder))
    return server
