import sys
from pathlib import Path

import pytest

from secondguess.testing import ScriptedModel

OWN = """from secondguess.environments import GuessTheAverage
from secondguess.graphs.strategy import Strategy, Thought, in_order
class Raises(GuessTheAverage):
    def step(self, state, decisions): return 1 / 0
class Unscored(GuessTheAverage):
    def scores(self, state): return {}
class Undefined(GuessTheAverage):
    def scores(self, state): return {f"Player {n}": float("nan") for n in range(1, 6)}
async def think(state, mind): return state["nope"]
class Lost(Strategy):
    def build(self): return in_order(Thought, think)
"""


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("tournament faulty:Raises fixed", "faulty.py, line 4, in step: ZeroDivisionError"),
        ("tournament faulty:Unscored fixed", "Something that faulty.py gave back"),
        ("tournament faulty:Undefined fixed", "the score nan. A score must be finite"),
        ("tournament guess-average faulty:Lost", "faulty.py, line 9, in think: KeyError: 'nope'"),
        ("tournament guess-average vote:strategy=(faulty:Lost)", "faulty.py, line 9, in think"),
    ],
)
def test_a_fault_in_a_users_file_is_bad_input_with_its_place(cli, monkeypatch, command, cause):
    Path("faulty.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", [*sys.path])
    sys.modules.pop("faulty", None)
    status, _, said = cli(*command.split(), "--games", 1, model=ScriptedModel([]))
    assert status == 2 and cause in said and len(said.splitlines()) <= 2


def test_a_fault_of_ours_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("secondguess.environments.catalogue.make_environment", None)
    with pytest.raises(TypeError):
        cli("play", "guess-average", "fixed")
