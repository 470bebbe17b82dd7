"""The connection to a user's own server."""

import base64
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from secondguess import Model
from secondguess.core.errors import Unfinished
from tests.support.providers import attempt, ollama, responses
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


def test_so_is_openais_own_variable_for_a_proxy(monkeypatch):
    with Server(answer("blue")) as server, Server(answer("red")) as proxy:
        monkeypatch.setenv("OPENAI_PROXY", proxy.origin)
        assert quiz(server.model(retries=0)).values == ["red"]


def test_https_needs_a_certificate_that_is_trusted(monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Server(answer("red"))
    context.load_cert_chain(certificate, key)
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    with server:
        model = at(server.url.replace("http:", "https:"), retries=0)
        with pytest.raises(Unfinished, match="CERTIFICATE_VERIFY_FAILED"):
            quiz(model)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert quiz(model).values == ["red"]


def test_what_is_meant_for_langchains_client_is_not_sent():
    settings = {"metadata": {"team": "a"}, "name": "clerk", "stream_chunk_timeout": 5, "top_k": 3}
    with Server(answer("red")) as server:
        attempt(
            server.model(settings=settings), options={"timeout": 30, "stream": True, "stream_usage": True}
        )
        attempt(server.model(settings={"model_kwargs": {"metadata": {"team": "b"}}}))
    first, second = (request.body for request in server.requests)
    assert first.keys() == {"model", "messages", "stream", "top_k"} and first["stream"] is False
    assert second["metadata"] == {"team": "b"}


def test_a_time_out_among_the_settings_holds():
    over = threading.Event()
    with Server(lambda request: over.wait(30) and DROP) as server:
        with pytest.raises(Unfinished, match="Timeout"):
            quiz(server.model(retries=0, settings={"timeout": 0.05}))
        over.set()


def test_a_model_that_only_responses_serves_gets_it_at_the_environments_address(monkeypatch):
    with Server(responses()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        attempt(Model("openai:gpt-5-codex", settings={"api_key": "test-key"}))
    assert server.requests[0].path == "/v1/responses"


def test_ollamas_http_options_are_used():
    settings = {"client_kwargs": {"auth": ("clerk", "open-sesame")}}
    with Server(ollama()) as server:
        attempt(Model("ollama:tiny", base_url=server.origin, max_tokens=9, settings=settings))
    assert server.requests[0].headers["Authorization"].startswith("Basic ")
    assert server.requests[0].body["options"]["num_predict"] == 9
