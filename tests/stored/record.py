"""Records runs of the current format, and what reading them gives: `python -m tests.stored.record`.

Run it once when the format changes. A run that is stored already stays as it is, since later versions must
open it. No real model is asked: a stand-in gives scripted or random answers, so the numbers mean nothing.
"""

import csv
import io
import json
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from secondguess import Agent, Run, Skill, audit, load_tasks
from secondguess.cli import main
from secondguess.core.values import fingerprint
from secondguess.evaluators import list_results
from secondguess.store.schema import FORMAT
from secondguess.store.sqlite import Store
from tests.stored import clerk
from tests.support.stand_in import serve_hidden_states, serve_legal_answers

HERE = Path(__file__).parent
MODEL = "--model openai:stand-in"
AUDIT = f"audit rooms.md --tasks rooms.csv --conditions correct {MODEL}"
TEAM = "--team pipeline --holder planner --detectors"
TOOLS = "--agent tests.stored.clerk:build --allow-tool stock --stub-tool order=Done"
# A command may read a run that comes before it, from the folder of that name.
COMMANDS = {
    "audit": AUDIT,
    "experiment": f"run experiment.toml {MODEL}",
    "audit-app": f"{AUDIT} --limit 1 {TOOLS}",
    "audit-team": f"audit rooms.md --tasks lamps.csv --conditions correct {TEAM} {MODEL}",
    "audit-game": f"audit-game rooms.md guess-average:rounds=2 --opponent fixed --games 1 {MODEL}",
    "audit-sotopia": f"audit-game rooms.md sotopia:turns=2 --opponent direct --games 1 {MODEL}",
    "hypocrisy": "hypocrisy --questions questions.csv --sae sae --model local:stand-in",
    "mindzero-assist": f"mindzero assist grid-world:limit=3 --episodes 1 --proposer model {MODEL}",
    "mindzero-qa": f"mindzero qa grid-world --episodes 1 --strategy direct {MODEL}",
    "play": f"play guess-average:rounds=2 k-level cot fixed fixed fixed {MODEL}",
    "tournament": f"tournament prisoners-dilemma:min_rounds=2,max_rounds=2 direct tit-for-tat --games 2 {MODEL}",
    "sotopia": f"play sotopia:turns=2 direct direct {MODEL}",
    "judge": "judge sotopia --judge openai:umpire",
    "vary": f"vary rooms.md drafts {MODEL}",
    "qre": "qre game.json --out runs/game",
    "sophistication": "qre tournament --out runs/dilemma",
    "training": "mindzero train grid-world --steps 1",
}
RUNS = [*COMMANDS, "audit-agent"]
# Format 2 changed how calls, inputs and interventions are kept, and not the results.
STORED = {1: RUNS, 2: ["audit-agent", "audit-game", "play"]}
REQUEST = ("tools", "options", "answer_schema", "reason", "model_name", "settings", "author", "span")


def command(*arguments):
    with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as stop:
        main(list(arguments))
    assert not stop.value.code
    return printed.getvalue()


def perform(run):
    """Makes or resumes a run in its default folder, and gives the result as `--json` prints it."""
    if run in COMMANDS:
        return json.loads(command(*COMMANDS[run].split(), "--json"))
    # Only Python can give an agent a tool.
    agent = Agent("clerk", "openai:stand-in", skills=[Skill.load("rooms.md")], tools=[clerk.stock])
    return audit(agent, load_tasks("rooms.csv")[:1], conditions=["correct"], run=Run("runs/clerk")).summary()


def serve(monkeypatch, run):
    """Stands in for the models of a run, and returns the list of requests so far."""
    if run == "hypocrisy":
        serve_hidden_states(monkeypatch)
    return serve_legal_answers(monkeypatch, clerk.reply)


def decisions(run, requests):
    """The texts of the requests that no version may ask again.

    An audit may come to ask more questions about a model's account of itself, or to word them otherwise.
    """
    if not run.startswith(("audit", "experiment")):
        return [clerk.text_of(request.messages) for request in requests]
    own = ("which room has", "the lamp", "player 1", "two farmers", "grid")
    texts = [clerk.text_of(each.messages) for each in requests if not clerk.is_follow_up(each.messages)]
    return [text for text in texts if any(word in text.lower() for word in own)]


def reading(run):
    """What the readers give for a run in the working folder. Long texts are fingerprinted."""
    command("export", run, "--csv", "rows.csv", "--otlp-json", "spans.json", "--content")
    with open("rows.csv", encoding="utf-8-sig", newline="") as file:
        rows = [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    exported = Path("spans.json").read_text(encoding="utf-8")
    episodes = {}
    with Store(Path(run), write=False) as store:
        for episode, scores in store.episodes():
            made = [decision for turn in episode.turns for decision in turn.decisions.values()]
            calls = [store.call(decision.call) for decision in made if decision.call]
            episodes[episode.id] = {
                "scores": episode.scores,
                "decisions": fingerprint([decision.value for decision in made], episode.transcript),
                "calls": [len(calls), fingerprint([(call.messages, call.text) for call in calls])],
                "findings": fingerprint([(score.name, score.value, score.label) for score in scores]),
                "exported": sum(span.span_id in exported for span in episode.spans),
            }
            episodes[episode.id] |= {
                "inputs": [[each.name, each.author, each.text] for each in episode.inputs],
                "interventions": episode.model_dump(mode="json")["interventions"],
                "parent": episode.parent,
                "requests": fingerprint([[getattr(call, name) for name in REQUEST] for call in calls]),
            }
    result = json.loads(command("show", run, "--json"))
    return {"result": result, "names": list(list_results(run)), "rows": rows, "episodes": episodes}


def record(folder):
    for run in STORED[FORMAT]:
        if (folder / run).exists():
            continue
        with TemporaryDirectory() as scratch, chdir(scratch), pytest.MonkeyPatch.context() as patch:
            serve(patch, run)
            shutil.copytree(HERE / "inputs", scratch, dirs_exist_ok=True)
            if folder.exists():
                shutil.copytree(folder, scratch, dirs_exist_ok=True)
            Path(perform(run)["run"]).rename(run)
            Path(run, "expected.json").write_text(json.dumps(reading(run)) + "\n")
            # A proposer's weights and cached activations are large, and no reader needs them.
            weights = ("*.pt", "*.safetensors") if run == "training" else ()
            left_out = shutil.ignore_patterns("activations", *weights, "*-shm", "*-wal", "*lock")
            shutil.copytree(run, folder / run, ignore=left_out)


if __name__ == "__main__":
    record(HERE.absolute() / f"format-{FORMAT}")
