from typing import NamedTuple

import pytest


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """`cli("audit", ..., model=ScriptedModel(...))` runs a command in this process, inside `tmp_path`.

    `model` answers for every model name. Without it, models are reached as usual.
    """
    from secondguess.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDGUESS_MODEL", "openai:stand-in")
    for name in ("COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, model=None):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            if model is not None:
                patch.setattr("secondguess.models.transport.client", lambda _: model)
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
