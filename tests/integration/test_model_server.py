import json
import sys
from pathlib import Path

import pytest

from secondguess.store.sqlite import Store
from secondguess.traces.otlp import stored_spans
from tests.integration.servers import free_port, serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def url(tmp_path):
    port = str(free_port())
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", port]
    with serving(command, f"http://127.0.0.1:{port}/health", tmp_path):
        yield f"http://127.0.0.1:{port}/v1"


def test_a_game_plays_against_a_real_server_and_replays_from_the_record(cli, url, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    game = ["play", "guess-average:seats=2,rounds=1", "direct", "direct", "--out", "run", "--json"]
    game += ["--model", f"openai:{MODEL}", "--base-url", url, "--max-tokens", 12, "--concurrency", 1]
    outcomes = cli(*game), cli(*game)
    assert [outcome.status for outcome in outcomes] == [0, 0], outcomes[0].stderr
    first, rerun = (json.loads(outcome.stdout) for outcome in outcomes)
    made = first["calls"]["made"]
    # So small a model may need a repair, and may still give no legal move.
    assert 2 <= made <= 4
    assert list(first["scores"]) == ["direct", "direct-2"]
    assert (rerun["scores"], rerun["calls"]) == (first["scores"], {"made": 0, "reused": made, "failed": 0})
    with Store(tmp_path / "run", write=False) as store:
        chats = [s.attributes for s in stored_spans(store, content=True) if s.name == f"chat {MODEL}"]
    assert len(chats) == made
    for chat in chats:
        assert chat["output.value"]
        assert chat["gen_ai.usage.input_tokens"] > 50
        assert 1 <= chat["gen_ai.usage.output_tokens"] <= 12
