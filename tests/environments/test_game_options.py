import pytest

from secondguess import InputError
from secondguess.core import registry
from secondguess.core.protocols import seat_names
from secondguess.environments.catalogue import make_environment


@pytest.mark.parametrize("name", ["guess-average", "survival-auction", "negotiation"])
def test_a_wrong_number_of_players_is_refused(name):
    assert name in registry.names("environments")
    with pytest.raises(InputError, match=rf"{name} takes \d players, not 3"):
        make_environment(name).start(seat_names(3), 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("guess-average:round=3", "Did you mean 'rounds'"),
        ("guess-average:rounds=0", "rounds must be"),
        ("guess-average:seats=1", "seats must be"),
        ("guess-average:factor=1", "factor must be"),
        ("guess-average:factor=nan", "factor must be"),
        ("guess-average:low=50,high=50", "high must be"),
        ("survival-auction:health=11", "health must be a whole number from 1 to 10"),
        ("survival-auction:days=many", "days=many is wrong"),
        ("negotiation:max_turns=3", "max_turns must be"),
        ("negotiation:mean_turns=0", "mean_turns must be"),
        ("negotiation:seats=3", "Unknown option"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        make_environment(text)
