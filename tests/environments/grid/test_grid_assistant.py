from secondguess.environments.grid.planner import best_move
from secondguess.environments.grid.rules import Frame, layout_of

OPEN = layout_of(())
REST = ((0, 9), (2, 9), (4, 9), (6, 9), (9, 9))


def test_the_assistant_walks_toward_the_object_with_more_of_the_belief():
    frame = Frame((5, 8), (5, 0), ((5, 8), (1, 0), (9, 0), *REST), person_holds=0)
    assert best_move(OPEN, frame, {(0, 1): 0.8, (0, 2): 0.2}) == "left"
    assert best_move(OPEN, frame, {(0, 1): 0.2, (0, 2): 0.8}) == "right"


def test_the_assistant_puts_down_what_the_person_waits_for():
    frame = Frame((5, 5), (5, 4), ((5, 5), (5, 4), (9, 0), *REST), person_holds=0, assistant_holds=1)
    assert best_move(OPEN, frame, {(0, 1): 1}) == "put"


def test_the_assistant_moves_on_when_it_cannot_put_down_what_the_person_waits_for():
    frame = Frame((5, 5), (5, 4), ((5, 5), (5, 4), (5, 4), *REST), person_holds=0, assistant_holds=1)
    assert best_move(OPEN, frame, {(0, 1): 1}) in ("up", "down", "left", "right")


def test_the_assistant_never_fills_the_last_cell_beside_a_goal_object():
    frame = Frame((9, 5), (1, 0), ((9, 5), (0, 0), (1, 0), *REST), person_holds=0, assistant_holds=2)
    assert best_move(layout_of(((0, 1),)), frame, {(0, 1): 1}) != "put"
