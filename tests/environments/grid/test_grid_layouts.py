from pathlib import Path

import pytest

from secondguess.core.errors import InputError
from secondguess.environments import GridWorld
from secondguess.environments.catalogue import make_environment

PUBLISHED = Path(__file__).parents[4] / "shared/data/grid_layouts"
FLOOR = ["." * 10] * 10


def walls(world, seed):
    return world.start(["Player 1", "Player 2"], seed).walls


def test_seeds_take_the_maps_in_turn_and_the_first_row_is_the_top(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join([".#........", *FLOOR[1:]]))
    (tmp_path / "b.txt").write_bytes("\r\n".join([*FLOOR[1:], "...#...... ", "", ""]).encode("utf-16"))
    (tmp_path / "LICENSE").write_text("No map.")
    world = make_environment(f"grid-world:layouts={tmp_path}")
    assert [walls(world, seed) for seed in range(3)] == [((1, 9),), ((3, 0),), ((1, 9),)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*FLOOR[:2], "...", *FLOOR[3:]], "line 3: the row has 3 cells, not 10"),
        (FLOOR[:9], "9 rows, not 10"),
        ([], "0 rows"),
        (["x" * 10, *FLOOR[1:]], "line 1: 'x' is neither"),
        ([*FLOOR[:4], "#" * 10, *FLOOR[5:]], r"no path leads from \(0, 0\) to \(0, 6\)"),
        (["#" * 10] * 10, "100 walls, and the most is 20"),
    ],
)
def test_a_bad_map_is_refused_with_its_cause(tmp_path, rows, cause):
    (tmp_path / "bad.txt").write_text("\n".join(rows))
    with pytest.raises(InputError, match=f"bad.txt.*{cause}"):
        GridWorld(layouts=str(tmp_path))


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no folder or file"):
        GridWorld(layouts=str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"no \.txt map"):
        GridWorld(layouts=str(tmp_path))


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published maps are absent")
def test_all_published_maps_are_read():
    world = GridWorld(layouts=str(PUBLISHED))
    marks = sum(path.read_text().count("#") for path in PUBLISHED.glob("*.txt"))
    assert sum(len(walls(world, seed)) for seed in range(31)) == marks
