"""Pictures in observations, against scripted servers."""

import base64
import io
import random
import sqlite3
from dataclasses import replace

import pytest
from PIL import Image as pillow

from secondguess import Agent, App, Image, InputError, Model, Observation, Run, Task, Team, play
from secondguess.environments import Choice
from secondguess.graphs import KLevel, MindZero, Refine
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support import providers
from tests.support.server import Response, Server


def encoded(kind="PNG", size=(64, 64), seed=0):
    """Noise, which no store can compress."""
    file = io.BytesIO()
    pillow.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, kind)
    return file.getvalue()


PNG = encoded()
DATA = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{DATA}"


def seen(*pictures, **options):
    images = [Image.of(each) for each in pictures or [PNG]]
    return Observation.of("Which colour?", action=Choice(("red", "blue")), images=images, **options)


@pytest.mark.parametrize(
    ("api", "reply", "key", "block"),
    [
        ("chat", providers.chat(), "messages", {"type": "image_url", "image_url": {"url": URL}}),
        ("responses", providers.responses(), "input", {"type": "input_image", "image_url": URL}),
        (
            "anthropic",
            providers.anthropic(),
            "messages",
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        ),
    ],
)
def test_a_picture_reaches_the_server_in_its_own_form_and_is_replayed(tmp_path, api, reply, key, block):
    with Server(reply) as server:
        agent = Agent("a", providers.at(server, api))
        first, again = (agent.decide(seen(), run=Run(tmp_path), seed=1)[0] for _ in range(2))
        (sent,) = [request.body for request in server.requests if request.data]
        other, _ = agent.decide(seen(encoded(seed=1)), run=Run(tmp_path), seed=1)
    picture, text = sent[key][-1]["content"]
    assert picture == block
    assert text["text"].startswith("Which colour?")
    assert first.value == "red"
    assert first == again
    assert other.call != first.call


def test_a_picture_is_stored_once_for_calls_that_begin_differently(tmp_path):
    model = ScriptedModel(lambda prompt: '{"answer": "red"}')
    for name in ("a", "b"):
        agent = Agent(name, model, instructions=f"You are {name}.", strategy=Refine())
        decision, _ = agent.decide(seen(), run=Run(tmp_path), seed=1)
    with Store(tmp_path, write=False) as store:
        assert store.call(decision.call).messages[-1]["content"][0]["image_url"]["url"] == URL
    db = sqlite3.connect(tmp_path / "run.sqlite")
    sizes = [
        db.execute(f"SELECT sum(length({column})) FROM {table}").fetchone()[0]
        for table, column in [("lines", "text"), ("calls", "record"), ("shared", "value")]
    ]
    db.close()
    assert len(model.prompts) == 6
    assert len(PNG) < sum(sizes) < 1.5 * len(PNG)


@pytest.mark.parametrize("strategy", [KLevel(), MindZero(likelihood="logprobs")])
def test_imagined_players_judges_and_repairs_see_the_picture(strategy):
    model = ScriptedModel(lambda prompt: ["calm"] if "hypotheses" in prompt else "?")
    Agent("a", model, strategy=strategy).decide(seen(others=["b"]))
    assert len(model.conversations) >= 4
    assert all(str(messages).count(DATA) == 1 for messages in model.conversations)


def test_without_pictures_a_question_is_plain_text():
    model = ScriptedModel(["Fine."])
    Agent("a", model).decide(Observation.of("How are you?"))
    assert model.conversations[0][-1].content == "How are you?"


class Pictured(Task):
    def public(self, state):
        return replace(super().public(state), images=[Image.of(PNG)])


LOCAL = Model("local:never-loaded")
TEXT_ONLY = "takes no images"


@pytest.mark.parametrize(
    ("player", "cause"),
    [
        (lambda model: Agent("a", LOCAL), TEXT_ONLY),
        (lambda model: Agent("a", model, strategy=KLevel(opponent_model=LOCAL)), TEXT_ONLY),
        (lambda model: Team("t", [Agent("a", model), Agent("b", LOCAL)], organisation="pipeline"), TEXT_ONLY),
        (lambda model: Agent("a", model.model_copy(update={"profile": {"image_inputs": False}})), TEXT_ONLY),
        (lambda model: App("a", lambda chat, skills: chat, model), "given only text"),
    ],
)
def test_a_player_that_takes_no_images_is_refused_before_any_call(player, cause):
    model = ScriptedModel([])
    with pytest.raises(InputError, match=cause):
        play(Pictured(id="1", question="Which colour?"), [player(model)])
    assert model.prompts == []


def test_a_hosted_model_whose_profile_says_text_only_is_refused():
    settings = {"profile": {"image_inputs": False}}
    with Server(providers.chat()) as server, pytest.raises(InputError, match=f"openai:tiny {TEXT_ONLY}"):
        Agent("a", providers.at(server, "chat", settings=settings)).decide(seen())
    assert server.requests == []


def test_ollama_is_asked_whether_its_model_sees():
    def respond(request):
        if request.path != "/api/show":
            return providers.ollama()
        return Response(body={"capabilities": ["completion", *["vision"] * (request.body["model"] == "eye")]})

    with Server(respond) as server:
        with pytest.raises(InputError, match=TEXT_ONLY):
            Agent("a", providers.at(server, "ollama", "ear")).decide(seen())
        Agent("a", providers.at(server, "ollama", "eye")).decide(seen())
    assert [request.path for request in server.requests] == ["/api/show", "/api/show", "/api/chat"]
    assert server.requests[-1].body["messages"][-1]["images"] == [DATA]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_the_kind_of_a_file_comes_from_its_content(tmp_path, kind):
    (tmp_path / "photo.png").write_bytes(encoded(kind))
    assert Image.load(tmp_path / "photo.png").media_type == f"image/{kind.lower()}"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a whole PNG"),
        (PNG[:2000], "not a whole PNG"),
        (encoded("BMP"), "not a whole PNG"),
        (encoded(size=(8001, 1)), "8000 pixels"),
        (bytes(3_750_001), "3.75 MB"),
    ],
    ids=["empty", "cut off", "bitmap", "wide", "large"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "photo.png").write_bytes(data)
    with pytest.raises(InputError, match=f"photo.png: .*{cause}"):
        Image.load(tmp_path / "photo.png")


def test_a_path_is_no_image():
    with pytest.raises(InputError, match=r"Image\.load"):
        Observation.of("Look.", images=["photo.png"])
