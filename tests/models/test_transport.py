"""The connection to a user's own server."""

import base64
import socket
import subprocess
import sys

import pytest

from secondguess import Model
from secondguess.core.errors import Unfinished
from tests.support.quiz import quiz
from tests.support.server import DROP, Response, Server, answer

PROGRAM = """
import asyncio, gc, sys
from secondguess import Agent, Model, Observation
from secondguess.environments import Choice

clerk = Agent("clerk", Model("openai:tiny", base_url=sys.argv[1], settings={"api_key": "test-key"}))
seen = Observation.of("Which?", action=Choice(("red", "blue")))
for decision, _ in (asyncio.run(clerk.adecide(seen)), asyncio.run(clerk.adecide(seen)), clerk.decide(seen)):
    print(decision.value)
gc.collect()
"""


def at(url, **options):
    return Model("openai:tiny", base_url=url, settings={"api_key": "test-key"}, **options)


def test_a_program_leaves_no_connection_open_on_its_own_loops_or_ours():
    with Server(answer("red")) as server:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, server.url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["red"] * 3
    assert "aiohttp" not in done.stderr and "Unclosed" not in done.stderr and done.returncode == 0


def test_a_refused_or_dropped_connection_is_not_called_a_time_out():
    with socket.socket() as deaf, pytest.raises(Unfinished, match="Cannot connect"):
        deaf.bind(("127.0.0.1", 0))
        quiz(at(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", retries=0))
    with Server(DROP) as server, pytest.raises(Unfinished, match="disconnected"):
        quiz(server.model(retries=0))


def test_a_password_in_the_url_is_sent_as_basic_authentication():
    with Server(answer("red")) as server:
        assert quiz(at(server.url.replace("//", "//clerk:open-sesame@"), retries=0)).values == ["red"]
    assert server.requests[0].headers["Authorization"].split() == [
        "Basic",
        base64.b64encode(b"clerk:open-sesame").decode(),
    ]


def test_a_redirect_is_followed():
    with Server(Response(307, headers={"Location": "/v2/chat/completions"}), answer("red")) as server:
        assert quiz(server.model(retries=0)).values == ["red"]
    assert [request.path for request in server.requests] == ["/v1/chat/completions", "/v2/chat/completions"]


def test_the_environments_proxy_is_used(monkeypatch):
    with Server(answer("blue")) as server, Server(answer("red")) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.origin)
        assert quiz(server.model(retries=0)).values == ["red"]
    assert [request.path for request in proxy.requests] == [f"{server.url}/chat/completions"]
