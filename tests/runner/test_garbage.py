import gc

import pytest

from secondguess.core.errors import InputError
from secondguess.runner.garbage import YOUNG_OBJECTS, fewer_collections
from secondguess.testing import ScriptedModel
from tests.support.quiz import quiz


@pytest.fixture(autouse=True)
def restored():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("own", "during"), [(700, YOUNG_OBJECTS), (10**6, 10**6), (0, 0)])
def test_the_threshold_is_only_ever_raised_and_only_while_a_command_works(own, during):
    gc.set_threshold(own)
    seen = []
    quiz(ScriptedModel(lambda prompt: seen.append(gc.get_threshold()[0]) or "red"))
    assert (set(seen), gc.get_threshold()[0]) == ({during}, own)


def test_an_error_restores_the_threshold_and_the_applications_change_is_kept():
    gc.set_threshold(700)
    with pytest.raises(InputError), fewer_collections():
        raise InputError("no")
    assert gc.get_threshold()[0] == 700
    with fewer_collections():
        gc.set_threshold(123)
    assert gc.get_threshold()[0] == 123
