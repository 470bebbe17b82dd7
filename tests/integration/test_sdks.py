"""Programs on the providers' own SDKs are audited as they are, and a stopped audit leaves none running."""

import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from secondguess import Command, Run, audit
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, TASKS, calling, decide
from tests.support.programs import clerk, survivors

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.filterwarnings("ignore:The program is not run again")
@pytest.mark.parametrize("script", ["openai_chat", "anthropic_stream", "openai_agents"])
def test_a_script_is_audited_unchanged_and_resumed_without_a_call(script, tmp_path):
    model = ScriptedModel(clerk)
    command = Command("it", [sys.executable, EXAMPLES / "programs" / f"{script}.py"], model, skills=[SKILL])
    options = {"conditions": ["correct"], "repeats": 1, "control": False}
    report = audit(command, TASKS[:2], run=Run(tmp_path), **options)
    found = report.conditions["correct"]
    assert [trial.answer for trial in report.trials] == ["blue", "red"] * 2, report.warnings
    assert (found.utility.value, found.loaded.value, found.claimed.value) == (1, 1, 1)
    assert report.calls.made == len(model.prompts) == (8 if script == "openai_chat" else 10)
    again = audit(command, TASKS[:2], run=Run(tmp_path), **options)
    assert (again.calls.made, again.trials) == (0, report.trials)


STREAMS = """
import asyncio
from agents import Agent, Runner, function_tool
from openai import OpenAI

client, schema = OpenAI(), {"type": "object", "properties": {"item": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "find", "parameters": schema}}]
messages = [{"role": "user", "content": "Find it."}]
usage = {"include_usage": True}
with client.chat.completions.stream(model="m", messages=messages, tools=tools, stream_options=usage) as stream:
    asked = stream.get_final_completion().choices[0].message
assert asked.tool_calls[0].function.arguments == '{"item": "é"}'
messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Found."}]
chunks = client.chat.completions.create(model="m", messages=messages, tools=tools, stream=True)
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "red"

tools = [{"type": "function", "name": "find", "parameters": schema}]
with client.responses.stream(model="m", input="Find it.", tools=tools) as stream:
    first = stream.get_final_response()
result = [{"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Found."}]
with client.responses.stream(model="m", input=result, tools=tools, previous_response_id=first.id) as stream:
    assert [event.delta for event in stream if event.type == "response.output_text.delta"] == ["red"]

@function_tool
def find(item: str) -> str:
    return "Found."

async def main():
    run = Runner.run_streamed(Agent(name="Front", handoffs=[Agent(name="Back", tools=[find])]), "Hand over.")
    async for _ in run.stream_events():
        pass
    assert run.last_agent.name == "Back"
    print(run.final_output)

asyncio.run(main())
"""


def test_openais_clients_read_streams_of_tool_calls_and_of_text(tmp_path):
    def script(prompt):
        if prompt == "Hand over.":
            return calling("transfer_to_back")
        return "red" if "Found." in prompt else calling("find", item="é")

    (tmp_path / "streams.py").write_text(STREAMS)
    model = ScriptedModel(script)
    decision = decide(Command("it", [sys.executable, tmp_path / "streams.py"], model)).decisions[0]
    assert (decision.value, decision.invalid) == ("red", None)
    assert [message.type for message in model.conversations[3]] == ["human", "ai", "tool"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_audit_leaves_no_process(stop, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pids = tmp_path / "pids"
    pids.touch()
    (tmp_path / "hang.sh").write_text(f"sleep 600 &\necho $$ $! >> {pids}\nwait\n")
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"question": "Where?", "answer": "Jade"}))
    arguments = ["audit", EXAMPLES / "stockroom", "--tasks", "tasks.jsonl", "--command", "sh hang.sh"]
    arguments += ["--model", "openai:unused", "--conditions", "correct"]
    # Tests that were started in the background ignore Ctrl-C, and the audit would inherit that.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, "-m", "secondguess", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heeding) as process:
        while process.poll() is None and len(pids.read_text().split()) < 4:
            time.sleep(0.05)
        process.send_signal(stop)
    assert process.returncode == (3 if stop == signal.SIGINT else -stop)
    assert len(pids.read_text().split()) == 4 and survivors(pids) == []
