import json

from secondguess.testing import ScriptedModel

REPLY = '[bold]\x1b[2J {"answer": 32}'


def tournament(cli):
    command = "tournament guess-average:rounds=1,seats=2 k-level --opponent fixed --games 2 --out run"
    cli(*command.split(), model=ScriptedModel(lambda prompt: REPLY))


def test_an_episode_is_drawn_with_its_steps_replies_and_scores(cli):
    tournament(cli)
    status, out, err = cli("show", "run", "--episode", "game=1")
    assert (status, err) == (0, "")
    for line in (
        "turn 0: k-level (seat Player 2) → 32",
        "imagine (level 1, imagined Player 1)",
        "prediction_error: 8",
    ):
        assert line in out
    assert "[bold]\\x1b[2J" in out and "\x1b" not in out
    assert (
        "secretly chooses" not in out
        and "secretly" in cli("show", "run", "--episode", "game=1", "--content").stdout
    )


def test_an_episode_is_found_by_the_start_of_its_id(cli):
    tournament(cli)
    record = json.loads(cli("show", "run", "--episode", "game=0", "--json").stdout)
    assert json.loads(cli("show", "run", "--episode", record["id"][:8], "--json").stdout) == record
    assert "Other episodes match" in cli("show", "run", "--episode", "player=k-level").stderr


def test_no_match_shows_what_labels_there_are(cli):
    tournament(cli)
    status, _, err = cli("show", "run", "--episode", "task=1")
    assert status == 2 and "'opponent': 'fixed'" in err
