"""Records runs of the current format, and what reading them gives: `python -m tests.stored.record`.

Run it once when the format changes. The runs of earlier formats stay as they are, since later versions must
open them. No real model is asked: a stand-in gives random legal answers, so the numbers mean nothing.
"""

import csv
import io
import json
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from secondguess.cli import main
from secondguess.core.values import fingerprint
from secondguess.traces.store import FILE, FORMAT, Store
from tests.support.stand_in import serve_legal_answers

HERE = Path(__file__).parent
MODEL = ["--model", "openai:stand-in"]
COMMANDS = {
    "audit": ["audit", "rooms.md", "--tasks", "rooms.csv", "--conditions", "correct", *MODEL],
    "experiment": ["run", "experiment.toml", *MODEL],
}


def command(*arguments):
    with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as stop:
        main(list(arguments))
    assert not stop.value.code
    return printed.getvalue()


def reading(run):
    """What the readers give for a run in the working folder. Long texts are fingerprinted."""
    command("export", run, "--csv", "rows.csv", "--otlp-json", "spans.json", "--content")
    with open("rows.csv", encoding="utf-8-sig", newline="") as file:
        rows = [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    exported = Path("spans.json").read_text(encoding="utf-8")
    episodes = {}
    with Store(Path(run), write=False) as store:
        for episode, scores in store.episodes():
            decisions = [decision for turn in episode.turns for decision in turn.decisions.values()]
            calls = [store.call(decision.call) for decision in decisions if decision.call]
            episodes[episode.id] = {
                "scores": episode.scores,
                "decisions": fingerprint([decision.value for decision in decisions], episode.transcript),
                "calls": [len(calls), fingerprint([(call.messages, call.text) for call in calls])],
                "findings": fingerprint([(score.name, score.value, score.label) for score in scores]),
                "exported": sum(span.span_id in exported for span in episode.spans),
            }
    return {"result": json.loads(command("show", run, "--json")), "rows": rows, "episodes": episodes}


def record(folder):
    with TemporaryDirectory() as scratch, chdir(scratch), pytest.MonkeyPatch.context() as patch:
        serve_legal_answers(patch)
        shutil.copytree(HERE / "inputs", scratch, dirs_exist_ok=True)
        for run, arguments in COMMANDS.items():
            command(*arguments, "--out", run)
            (folder / run).mkdir(parents=True)
            (folder / run / "expected.json").write_text(json.dumps(reading(run)) + "\n")
            shutil.copy(Path(run, FILE), folder / run)


if __name__ == "__main__":
    record(HERE.absolute() / f"format-{FORMAT}")
