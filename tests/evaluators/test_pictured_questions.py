"""`mindzero qa grid-world --pictures`, against a scripted server."""

import base64
import io

import pytest
from PIL import Image as pillow

from secondguess import InputError, Run
from secondguess.environments.grid.picture import CELL, render
from secondguess.environments.grid.rules import Frame
from secondguess.evaluators import mindzero_qa
from tests.support import providers
from tests.support.server import Server


def opened(data):
    return pillow.open(io.BytesIO(base64.b64decode(data)))


def test_the_picture_has_y_upward_and_shows_the_walk():
    objects = tuple((x, 5) for x in range(8))
    start = Frame(person=(0, 0), assistant=(9, 0), objects=objects)
    frames = [start, start._replace(person=(1, 0)), start._replace(person=(1, 0), person_holds=2)]
    picture = opened(render([(0, 9)], [*frames, frames[-1]._replace(person=(2, 0))]).data)

    def colours(column, row):
        cell = picture.crop(
            (column * CELL + 2, row * CELL + 2, (column + 1) * CELL - 2, (row + 1) * CELL - 2)
        )
        return {"#{:02x}{:02x}{:02x}".format(*rgb) for _, rgb in cell.getcolors(CELL * CELL)}

    assert (colours(0, 0), colours(5, 0)) == ({"#333333"}, {"#ffffff"})
    assert colours(0, 9) == {"#ffffff", "#1558d6"}
    assert {"#1558d6", "#d62718"} <= colours(1, 9)
    assert "#188038" in colours(9, 9)
    assert ["#ffe08a" in colours(x, 4) for x in range(4)] == [True, True, False, True]


@pytest.mark.parametrize(
    ("api", "reply", "data"),
    [
        (
            "chat",
            providers.chat({"content": '{"answer": "a"}'}),
            lambda block: block["image_url"]["url"].removeprefix("data:image/png;base64,"),
        ),
        (
            "anthropic",
            providers.anthropic({"type": "text", "text": '{"answer": "a"}'}),
            lambda block: block["source"]["data"],
        ),
    ],
)
def test_twins_differ_in_their_pictures_alone_and_are_replayed(tmp_path, api, reply, data):
    with Server(reply) as server:
        options = {"episodes": 1, "strategy": "direct", "pictures": True, "model": providers.at(server, api)}
        first, again = (mindzero_qa("grid-world", **options, run=Run(tmp_path)) for _ in range(2))
    sent = [request.body["messages"][-1]["content"] for request in server.requests if request.data]
    assert (first.questions, first.calls.made, again.calls.made, again.calls.reused) == (4, 4, 0, 4)
    assert first.accuracy.value == first.blind_accuracy.value == 0.5
    assert "pictures" in first.finding()
    assert len({data(picture) for picture, _ in sent}) == 4
    assert {opened(data(picture)).size for picture, _ in sent} == {(560, 560)}
    # The two people of the second pair hold the same object.
    assert len({text["text"] for _, text in sent}) == 2
    assert not any("#" in text["text"] or "1. person" in text["text"] for _, text in sent)


@pytest.mark.parametrize(
    ("world", "options", "cause"),
    [
        ("grid-world", {}, "takes no images"),
        ("grid-world", {"proposer": "exact"}, "reads no picture"),
        ("household", {}, "Only grid-world"),
        ("mmtom-qa:data=nowhere", {}, "Only grid-world"),
    ],
)
def test_pictures_that_nobody_could_read_are_refused(world, options, cause):
    with pytest.raises(InputError, match=cause):
        mindzero_qa(world, episodes=1, pictures=True, model="local:never-loaded", **options)
