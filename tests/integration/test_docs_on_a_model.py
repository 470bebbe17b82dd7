"""The docs' examples that no stand-in can serve. They are fenced as `py`, and tests/test_docs.py runs `python`."""

from tests.test_docs import ROOT, blocks


def test_the_hypocrisy_example_scores_stored_episodes_with_its_saved_probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks(ROOT / "docs" / "hypocrisy.md", "py")
    names = {}
    exec(code, names)
    assert len(names["result"].cases) == 8
    assert names["probe"].layer == names["result"].probe.layer
    assert names["seat"] == "Player 1"
