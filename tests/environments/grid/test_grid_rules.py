from itertools import combinations

import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from secondguess.core.decision import Decision
from secondguess.core.protocols import observe
from secondguess.environments import GridWorld
from secondguess.environments.catalogue import make_environment
from secondguess.environments.grid.planner import action_probs
from secondguess.environments.grid.rules import GOALS, Frame, advance, is_met, layout_of
from secondguess.environments.world import ASSISTANT, PERSON
from secondguess.testing import check_environment

SEATS = [PERSON, ASSISTANT]
OPEN = layout_of(())
OBJECTS = ((0, 0), (9, 9), (0, 9), (9, 0), (2, 7), (7, 2), (4, 9), (9, 4))
START = Frame(person=(3, 3), assistant=(5, 5), objects=OBJECTS)


def holding(person, other=(9, 9), **changes):
    """The person carries the apple, and the book is at `other`."""
    return START._replace(person=person, objects=(person, other, *OBJECTS[2:]), person_holds=0, **changes)


def test_the_world_keeps_the_promises_of_an_environment():
    check_environment(make_environment("grid-world:limit=20"), seeds=[0])


@pytest.mark.parametrize("seed", range(15))
def test_a_start_is_connected_and_spread_out(seed):
    state = GridWorld().start(SEATS, seed)
    floor = [(x, y) for x in range(10) for y in range(10) if (x, y) not in state.walls]
    steps = shortest_path(cdist(floor, floor, "cityblock") == 1)
    objects = [floor.index(cell) for cell in state.now.objects]
    trio = [floor.index(state.now.person), *(objects[thing] for thing in state.goal)]
    assert len(floor) >= 80 and steps.max() < 100 and len(objects) == 8
    assert all(steps[a, b] > 1 for a, b in combinations(objects, 2))
    assert all(steps[a, b] > 6 for a, b in combinations(trio, 2))


def test_only_walls_and_the_edge_block():
    frame = START._replace(person=(0, 1), assistant=(1, 1))
    layout = layout_of(((0, 2),))
    reached = [advance(layout, frame, move, "stay").person for move in ("up", "left", "down", "right")]
    assert reached == [(0, 1), (0, 1), (0, 0), (1, 1)]


def test_each_carries_one_object_and_puts_it_only_in_an_empty_cell():
    on_cup = holding((0, 9))
    assert advance(OPEN, on_cup, "pick", "stay") == advance(OPEN, on_cup, "put", "stay") == on_cup
    after = advance(OPEN, advance(OPEN, on_cup, "down", "stay"), "put", "stay")
    assert (after.person_holds, after.objects[0]) == (None, (0, 8))


def test_the_person_gets_an_object_that_both_pick():
    after = advance(OPEN, START._replace(person=(0, 0), assistant=(0, 0)), "pick", "pick")
    assert (after.person_holds, after.assistant_holds) == (0, None)


def test_a_goal_is_met_only_side_by_side_and_on_the_ground():
    assert not is_met(holding((8, 9)), (0, 1))
    assert is_met(advance(OPEN, holding((8, 9)), "put", "stay"), (0, 1))
    assert not is_met(advance(OPEN, holding((8, 8)), "put", "stay"), (0, 1))


def test_the_person_heads_for_the_nearer_object_on_the_ground_and_slips():
    toward, away = 0.85 / 2 + 0.15 / 4, 0.15 / 4
    assert action_probs(OPEN, START, (0, 1)) == pytest.approx(
        {"down": toward, "left": toward, "up": away, "right": away}
    )
    lifted = START._replace(assistant=(0, 0), assistant_holds=0)
    assert action_probs(OPEN, lifted, (0, 1))["up"] == pytest.approx(toward)


def test_the_person_rests_after_each_move_while_carrying_and_at_no_other_time():
    moved = advance(OPEN, holding((3, 3)), "up", "stay")
    assert action_probs(OPEN, moved, (0, 1)) == {"stay": 1}
    assert "stay" not in action_probs(OPEN, advance(OPEN, moved, "stay", "stay"), (0, 1))
    assert "stay" not in action_probs(OPEN, advance(OPEN, START, "up", "stay"), (0, 1))


def test_the_person_follows_an_object_in_the_assistants_hands_and_waits_until_it_is_down():
    held = {"other": (5, 5), "assistant_holds": 1}
    assert action_probs(OPEN, holding((5, 8), **held), (0, 1))["down"] == pytest.approx(0.85 + 0.15 / 4)
    assert action_probs(OPEN, holding((5, 6), **held), (0, 1)) == {"stay": 1}
    assert action_probs(OPEN, holding((5, 6), other=(5, 5)), (0, 1)) == {"put": 1}


def test_invalid_moves_do_nothing_until_the_limit_of_100_steps():
    world = GridWorld()
    state = world.start(SEATS, 0)
    while world.movers(state):
        state = world.step(state, dict.fromkeys(SEATS, Decision(invalid="unreadable")))
    public = world.public(state)
    assert (len(public.history), state.now, world.scores(state)[PERSON]) == (100, state.first, 0)
    assert public.moves[0] == {}
    assert set(public.planner.likelihoods(public, PERSON, ["apple and book"])) == {(1,)}


def test_the_assistant_sees_the_same_whatever_the_goal_and_the_seed():
    world = GridWorld()
    state = world.step(world.start(SEATS, 3), dict.fromkeys(SEATS, Decision(value="up")))
    for seed, goal in enumerate(GOALS.values()):
        assert observe(world, state.replace(goal=goal, seed=seed), ASSISTANT) == observe(
            world, state, ASSISTANT
        )
    assert world.private(state, PERSON).facts["goal"] == world.goal(state)


def test_watch_shows_only_what_a_replay_of_its_actions_shows_under_another_goal():
    world = GridWorld()
    state = world.start(SEATS, 3)
    state = state.replace(seed=99, goal=next(goal for goal in GOALS.values() if goal != state.goal))
    for public in world.watch(3):
        state = world.step(state, {seat: Decision(value=move) for seat, move in public.moves[-1].items()})
        assert public == world.public(state)
        assert vars(public.planner) == {}


def test_the_map_has_y_upward():
    world = GridWorld()
    state = world.start(SEATS, 0).replace(walls=((1, 9),), first=START, now=START)
    rows = world.public(state).situation.splitlines()
    assert (rows[0], rows[6], rows[9]) == ("9 c#..g....b", "3 ...P......", "0 a........d")
