import json
import math

import numpy as np
import pytest

from secondguess.cli import main

GAME = {"payoffs": [[[1, 1], [0, 1]], [[1, 1], [2, 1]]], "counts": [[77.27, 22.73], [61.17, 38.83]]}


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def game(tmp_path):
    def write(text=None, **changes):
        (tmp_path / "game.json").write_text(text or json.dumps(GAME | changes))
        return tmp_path / "game.json"

    return write


def test_json_gives_lambda_the_log_likelihood_and_the_profile(command, game):
    status, out, _ = command("qre", game(), "--json")
    found = json.loads(out)
    assert (status, found["method"], found["calls"]["made"], found["run"]) == (0, "fixed-point", 0, None)
    assert found["lambda"] == pytest.approx(2, abs=0.01)
    assert found["log_likelihood"] == pytest.approx(
        sum(n * math.log(n / 100) for each in GAME["counts"] for n in each)
    )
    assert [each[0] for each in found["profile"]] == pytest.approx([0.7727, 0.6117], abs=1e-3)


def test_an_unbounded_lambda_is_null_in_json_and_a_lower_bound_in_words(command, game):
    path = game(payoffs=[[1, 0]], counts=[[9, 0]])
    assert json.loads(command("qre", path, "--json")[1])["lambda"] is None
    assert "λ is not identified, but at least 1.44" in command("qre", path)[1]


def test_a_flat_likelihood_keeps_its_keys_and_shows_no_lambda(command, game, tmp_path):
    path = game(payoffs=[[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]], counts=[[50, 50], [50, 50]])
    found = json.loads(command("qre", path, "--json", "--out", tmp_path / "run")[1])
    assert (found["lambda"], found["posterior"]) == (None, {"value": None, "low": None, "high": None})
    assert "λ is not identified, by" in command("show", tmp_path / "run")[1]
    assert command("report", tmp_path / "run")[0] == 0
    assert "The posterior of λ" not in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize("shape", [(2, 3), (3, 2), (3, 3), (1, 2), (2, 1), (2, 2)])
def test_a_matrix_of_pairs_is_the_same_game_as_a_matrix_for_each_player(command, game, shape):
    tables = np.random.default_rng(0).integers(9, size=(2, *shape))
    given = {"counts": [list(range(10, 10 * size + 1, 10)) for size in shape]}
    named = [{"layout": name} if shape == (2, 2) else {} for name in ("players", " Pairs")]
    found = [
        json.loads(command("qre", game(payoffs=payoffs.tolist(), **given, **layout), "--json")[1])
        for payoffs, layout in zip([tables, np.stack(tables, -1)], named, strict=True)
    ]
    assert found[0] == found[1]
    assert "two ways" not in str(found[0]["warnings"])


def test_a_game_that_fits_both_layouts_says_how_it_was_read(command, game):
    (warning,) = json.loads(command("qre", game(), "--json")[1])["warnings"]
    assert "player 1's is [[1, 1], [0, 1]]" in warning and '"layout"' in warning


def test_a_kept_result_can_be_shown_and_reported(command, game, tmp_path):
    _, first, _ = command("qre", game(unit="<b>dollar"), "--out", tmp_path / "run", "--json")
    assert command("show", tmp_path / "run", "--json")[1] == first
    assert command("report", tmp_path / "run")[0] == 0
    page = (tmp_path / "run" / "report.html").read_text()
    assert "The posterior of λ" in page
    assert "per &lt;b&gt;dollar" in page


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"payoffs": [[[1, 1], [0]], [[1, 1], [2, 1]]]}, "player 1 are ragged"),
        ({"payoffs": [[[1, 1], [0, 1]], [[1, 1, 1], [2, 1, 1]]]}, "player 1 has 2x2, and player 2 has 2x3"),
        ({"payoffs": [[1, 1], [0, 1]]}, "one level for each of the 2 players"),
        ({"payoffs": [[[1, 1], [0, math.nan]], [[1, 1], [2, 1]]]}, "hold NaN"),
        ({"payoffs": [[[1, 1], [0, 10**400]], [[1, 1], [2, 1]]]}, "infinite"),
        ({"payoffs": [[[0] * 200], [[0] * 200]]}, "1x200 is too large. The limit is 200 actions"),
        ({"payoffs": [[[3, 3], [0, 5]], [[5, 0], [1, 1]]]}, 'as pairs they are symmetric. Set "layout"'),
        ({"payoffs": [[[3, 3], [0, 5]], [[5, 0], [1]]], "layout": "pairs"}, "ragged"),
        ({"payoffs": [[1, 1], [0, 1]], "layout": "pairs"}, "two numbers in each cell"),
        ({"layout": "pair"}, "Did you mean 'pairs'?"),
        ({"payoffs": []}, "0 players"),
        ({"counts": [[1, -1], [1, 1]]}, "negative"),
        ({"counts": [[0, 0], [0, 0]]}, "all zero"),
        ({"counts": [[1, math.nan], [1, 1]]}, "hold NaN"),
        ({"counts": [[1, True], [1, 1]]}, "not a number"),
        ({"counts": [[1, 1, 1], [1, 1]]}, "a list of 2"),
        ({"counts": [[1, 1]]}, "each of the 2 players"),
        ({"counts": [[1e308, 1e308], [1, 1]]}, "The limit is"),
        ({"text": '{"payofs": [], "counts": []}'}, "Did you mean 'payoffs'?"),
        ({"text": '{"counts": [], "counts": []}'}, "repeated"),
        ({"text": '{\n"payoffs": ['}, "line 2: not valid JSON"),
        ({"text": "[]"}, "one JSON object"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(command, game, changes, cause):
    status, out, error = command("qre", game(**changes))
    assert (status, out) == (2, "")
    assert "game.json" in error
    assert cause in error


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--prior", "2", "a shape and a rate"),
        ("--prior", "2,0", "a rate from"),
        ("--method", "emprical", "'empirical'?"),
    ],
)
def test_a_bad_option_is_refused_with_the_cause(command, game, flag, value, cause):
    status, _, error = command("qre", game(), flag, value)
    assert status == 2
    assert cause in error
