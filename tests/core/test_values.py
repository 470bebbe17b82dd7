from functools import cached_property

import pytest

from secondguess import InputError, Skill
from secondguess.core.values import Frozen


class Square(Frozen):
    side: int

    @cached_property
    def area(self):
        return self.side**2


def test_a_misspelt_field_is_refused():
    with pytest.raises(InputError, match=r"field of Skill: 'bdy'\. Did you mean 'body'\?"):
        Skill(name="a").replace(bdy="x")


def test_a_copy_computes_its_cached_properties_anew():
    square = Square(side=2)
    assert (square.area, square.replace(side=3).area, square.area) == (4, 9, 4)
