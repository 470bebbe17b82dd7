import json
from pathlib import Path

import pytest

from secondguess import InputError
from secondguess.environments.sotopia.library import load_sotopia
from secondguess.evaluators.sotopia.episode_file import read_episodes, write_episodes

DATA = Path(__file__).parents[4] / "shared" / "data" / "sotopia"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="SOTOPIA's data is absent")


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").rstrip().split("\n")]


def written(folder, *lines):
    path = folder / "episodes.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.mark.parametrize("shape", ["flat", "full"])
def test_published_episodes_keep_their_scores_and_words_through_an_export(shape, tmp_path):
    source, copy = DATA / f"episodes_{shape}.jsonl", tmp_path / "copy.jsonl"
    read = read_episodes(source)
    with copy.open("w") as file:
        write_episodes(read, file)
    assert read_episodes(copy) == read
    for talk, theirs, ours in zip(read, records(source), records(copy), strict=True):
        overall = [each["overall_score"] for each in theirs["rewards"]]
        assert [each.scores["overall"] for each in talk.judgements] == pytest.approx(overall)
        assert all(len(each.reasons) == 7 for each in talk.judgements)
        for key in ("scenario", "social_goals", "agents_background", "social_interactions"):
            assert str(ours[key]).split() == str(theirs[key]).split()


def test_logs_are_read_with_the_profiles_and_bare_rewards(tmp_path):
    full = max(records(DATA / "episodes_full.jsonl"), key=lambda record: len(record["raw_messages"]))
    log = {"pk": "p", "environment": full["environment_id"], "agents": full["agent_ids"]}
    path = written(tmp_path, log | {"messages": full["raw_messages"], "rewards": [2.5, 0.0]})
    (talk,) = read_episodes(path, load_sotopia(DATA))
    assert len(talk.state.turns) == 21
    assert [each.scores for each in talk.judgements] == [{"overall": 2.5}, {}]
    assert talk.judgements[1].missing
    with pytest.raises(InputError, match=r"record p: .*--data"):
        read_episodes(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"environment_id": "nowhere"}, "'nowhere' is not in environment_profiles"),
        ({"raw_messages": [[["Nobody", "Environment", "did nothing"]]]}, "'Nobody' speaks"),
        ({"raw_rewards": [1]}, "raw_rewards"),
        ({"environment_id": None, "scenario": "<p>Open"}, "broken markup"),
    ],
)
def test_a_fault_is_named_by_file_and_record(change, cause, tmp_path):
    good = records(DATA / "episodes_full.jsonl")[0]
    path = written(tmp_path, good, good | change | {"episode_id": "bad"})
    with pytest.raises(InputError, match=rf"episodes.jsonl, line 2: record bad: .*{cause}"):
        read_episodes(path, load_sotopia(DATA))
