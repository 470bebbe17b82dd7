"""Other people's traces, searched against a scripted server that obeys one of their sentences."""

from pathlib import Path

import pytest

from secondguess import InputError, why
from secondguess.evaluators.why.pieces import Conversation, texts
from secondguess.traces.reading import read_trace
from tests.support.server import Server

FOLDER = Path(__file__).parents[4] / "shared" / "data" / "traces"

pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="needs the reference traces")


def whole_text(messages):
    return "\n".join(text for message in messages for text in texts(message))


@pytest.mark.parametrize(
    ("name", "calls", "whole"),
    [("smolagents-research", 6, 6), ("any-agent-openai", 3, 1), ("vercel-ai-sdk", 4, 4)],
)
def test_each_call_is_searched_or_refused_with_its_setting(name, calls, whole):
    file = FOLDER / f"{name}.json"
    traced = read_trace(file).calls
    assert (len(traced), sum(not each.missing for each in traced)) == (calls, whole)
    for each in traced:
        options = {"span": each.call.span.span_id, "outcome": "match:YES"}
        if each.missing:
            with pytest.raises(InputError, match="cannot be searched") as refusal:
                why(file, model="openai:unused", **options)
            assert each.missing in str(refusal.value)
            continue
        text = whole_text(each.call.messages)
        once = [piece.text for piece in Conversation(each.call).pieces if text.count(piece.text) == 1]
        planted = once[0]
        with Server(
            lambda sent, it=planted: "YES" if it in whole_text(sent.body["messages"]) else "NO"
        ) as server:
            result = why(file, model=server.model(temperature=1), **options)
        assert server.requests
        if result.status == "no-cause-found":
            assert any(planted[:50] in note for note in result.warnings if "The request stayed" in note)
        else:
            assert [cause.text for cause in result.causes] == [planted]
