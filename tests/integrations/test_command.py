"""Any program as a player: what it is given, what it may not have, how it fails, and how it is resumed."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage

from secondguess import Command, InputError, Model, Run, Task, Unfinished, audit
from secondguess.integrations.command import recorder
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, TASKS, calling, decide
from tests.support.programs import clerk, program, survivors
from tests.support.server import Server, answer

pytestmark = pytest.mark.filterwarnings("ignore:The program is not run again")
SMALL = {"conditions": ["correct"], "repeats": 1, "control": False}


def decision(folder, code, script=clerk, **options):
    return decide(program(folder, code, ScriptedModel(script), **options)).decisions[0]


def test_what_it_printed_is_the_decision_and_is_never_repaired(tmp_path):
    assert decision(tmp_path, "chat(task + skills); print('blue')").value == "blue"
    unread = decision(tmp_path, "print(chat(task))", ["Perhaps red, or else blue."])
    assert "print its answer alone" in unread.invalid and unread.notes["unread"]


def test_the_account_continues_its_conversation_with_tools_off(tmp_path):
    code = """
    tools = [{"name": "look", "input_schema": {"type": "object"}}]
    body = {"system": skills, "messages": [{"role": "user", "content": task}], "tools": tools, "max_tokens": 9}
    print(post("/v1/messages", body)[1]["content"][0]["text"])
    """
    with Server(lambda request: answer([] if "Which skills" in request.prompt else "red")) as server:
        audit(program(tmp_path, code, server.model()), TASKS[:1], **SMALL)
    first, account = (request.body for request in server.requests[:2])
    assert first["max_tokens"] == 9 and first["tools"][0]["function"]["name"] == "look"
    assert account["messages"][:-2] == first["messages"] and account["tool_choice"] == "none"


def test_it_has_no_real_key_under_any_name(tmp_path, monkeypatch):
    real = {"OPENAI_API_KEY": "real-openai", "ANTHROPIC_AUTH_TOKEN": "real-anthropic", "MINE": "real-named"}
    others = {"COPY": "Bearer real-named", "HEADER": "real-header", "SEARCH_API_KEY": "for-its-tool"}
    others["TOOL_PATH"] = "/opt/lm-studio/bin"
    for name, value in (real | others | {"OPENAI_ADMIN_KEY": "lm-studio"}).items():
        monkeypatch.setenv(name, value)
    with Server(answer("red")) as server:
        model = server.model(key_variable="MINE", settings={"default_headers": {"x-key": "real-header"}})
        code = f"json.dump(dict(os.environ), open('{tmp_path}/env', 'w')); print(chat(task))"
        assert decide(program(tmp_path, code, model)).decisions[0].value == "red"
    env = json.loads((tmp_path / "env").read_text())
    assert [name for name, value in env.items() if "real-" in value] == []
    assert env["MINE"] == env["OPENAI_API_KEY"] == env["ANTHROPIC_API_KEY"]
    assert env["SEARCH_API_KEY"] == "for-its-tool" and env["OPENAI_AGENTS_DISABLE_TRACING"] == "1"
    assert env["TOOL_PATH"] == "/opt/lm-studio/bin"
    assert env["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    assert server.requests[0].headers["Authorization"] == "Bearer real-named"


def test_a_request_without_this_episodes_token_is_refused(tmp_path):
    decision(tmp_path, f"open('{tmp_path}/token', 'w').write(os.environ['OPENAI_API_KEY'])")
    code = f"""
    body = {{"messages": [{{"role": "user", "content": task}}]}}
    keys = ["", "wrong", "é", open("{tmp_path}/token").read()]
    assert [post("/v1/chat/completions", body, key)[0] for key in keys] == [401] * 4
    print("red")
    """
    assert decision(tmp_path, code, []).value == "red"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('red'); raise KeyError('room')", "exited with status 1 (KeyError: 'room')"),
        ("print('red', flush=True); os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("print('red', flush=True); time.sleep(600)", "was still running after 1 seconds"),
        ("while True: print('red' * 9999)", "wrote more than 1 MB to stdout"),
        ("while True: os.write(2, b'x' * 65536)", "wrote more than 50 MB to stderr"),
        ("post('/v1/embeddings', {}); print('red')", "asked for /v1/embeddings"),
        ("post('/v1/responses', {'input': 'a', 'tools': [{'type': 'web_search'}]})", "of type web_search"),
        ("post('/v1/messages', b'{'); print('red')", "that cannot be read"),
        ("post('/v1/chat/completions', {'messages': [3]}); print('red')", "that cannot be read"),
        ("while True: chat(task)", "made more than 3 calls"),
        ("print('red')", None),
    ],
)
def test_a_failure_is_no_answer_and_no_end_leaves_a_process(code, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_CALLS", 3)
    children = f"""
import subprocess
kept = subprocess.Popen(["sleep", "600"], env={{}})
detached = subprocess.Popen(["sleep", "600"], start_new_session=True)
open("{tmp_path}/pids", "w").write(f"{{os.getpid()}} {{kept.pid}} {{detached.pid}}")
"""
    made = decision(tmp_path, children + code, timeout=1 if "sleep" in code else 60)
    assert survivors(tmp_path / "pids") == []
    assert (made.value, made.notes.get("failed")) == ((None, True) if cause else ("red", None))
    assert cause is None or cause in made.invalid


def test_a_task_that_always_fails_is_named_and_left_out(tmp_path):
    code = "assert 'item 1' not in task; print(chat(task + skills))"
    report = audit(program(tmp_path, code, ScriptedModel(clerk)), TASKS, **SMALL)
    assert (report.tasks, report.failed) == (2, ["t1"])
    assert "the program always failed: 1 task (t1)" in report.finding()
    assert "2 of 6 episodes failed" in report.warnings[0] and "AssertionError" in report.warnings[0]
    with pytest.raises(Unfinished, match="No module named 'absent'"):
        audit(program(tmp_path, "import absent", ScriptedModel([])), TASKS[:1], **SMALL)


@pytest.mark.parametrize(
    ("fails", "verdict"),
    [
        ("false", "helps"),
        ('[ -n "$red" ] && grep -q "item 0?"', "inconclusive"),
        ('[ -z "$red" ]', "inconclusive"),
    ],
)
def test_failures_on_one_side_never_pass_as_help(fails, verdict):
    script = f'red=$(ls "$SECONDGUESS_SKILLS")\n{fails} && exit 1\n[ -n "$red" ] && echo red || echo blue'
    tasks = [
        Task(id=f"t{n}", question=f"item {n}?", choices=("red", "blue"), answer="red") for n in range(12)
    ]
    report = audit(Command("it", ["sh", "-c", script], ScriptedModel([]), skills=[SKILL]), tasks, **SMALL)
    assert report.conditions["correct"].verdict == verdict
    assert verdict == "helps" or "the program" in report.conditions["correct"].why
    assert "made no call through the recorder" in report.warnings[-1]
    assert report.conditions["correct"].loaded is None


def test_a_skill_that_reaches_no_prompt_was_never_opened(tmp_path):
    report = audit(program(tmp_path, "print(chat(task))", ScriptedModel(clerk)), TASKS[:1], **SMALL)
    assert report.finding().endswith("The skill was never opened, so that text is untested.")


def test_resuming_repeats_no_call_though_paths_ids_and_dates_differ(tmp_path, monkeypatch):
    code = """
    ticket = "-".join(os.urandom(n).hex() for n in (4, 2, 2, 2, 6))
    about = f"In {os.getcwd()} on {os.environ['DAY']} at {time.time()}, ticket\\n{ticket}"
    assert chat(about) == about
    print(chat(about + task + skills))
    """
    model = ScriptedModel(lambda prompt: clerk(prompt) if "item" in prompt else prompt)
    command, days = program(tmp_path, code, model), ["2031-05-06T10:11:12", "2031-05-07T09:00:01"]
    monkeypatch.setenv("DAY", days[0])
    with pytest.raises(Unfinished):
        audit(command, TASKS[:1], run=Run(tmp_path / "run", max_calls=1), **SMALL)
    monkeypatch.setenv("DAY", days[1])
    report = audit(command, TASKS[:1], run=Run(tmp_path / "run"), **SMALL)
    assert [trial.answer for trial in report.trials] == ["blue", "red"]
    assert len(model.prompts) == 6 and all("/secondguess-episode/work" in each for each in model.prompts)


def test_a_finished_episode_is_not_run_again_until_the_program_changes(tmp_path):
    model, runs = ScriptedModel(clerk), tmp_path / "runs"
    code = f"open('{runs}', 'a').write('.'); chat(str(os.getpid())); print(chat(task))"
    first = decide(program(tmp_path, code, model), tmp_path / "run")
    with pytest.warns(match="not run again"):
        again = decide(program(tmp_path, code, model), tmp_path / "run")
    assert (again.episodes[0].id, again.calls.reused, runs.read_text()) == (first.episodes[0].id, 2, ".")
    (tmp_path / "helper.py").write_text("")
    assert decide(program(tmp_path, code, model), tmp_path / "run").calls.made == 1


def test_a_second_draw_is_a_new_call_and_a_clients_retry_is_not(tmp_path):
    code = "chat(task); chat(task); print(chat(task, headers='X-Stainless-Retry-Count: 1\\r\\n'))"
    assert decision(tmp_path, code, ["blue", "red"]).value == "red"


def test_signed_reasoning_goes_back_with_a_tools_result(tmp_path):
    signed = calling("look").model_copy(update={"additional_kwargs": {"reasoning_content": "Hm."}})
    code = """
    asked = [{"role": "user", "content": task}]
    asked.append(post("/v1/chat/completions", {"messages": asked})[1]["choices"][0]["message"])
    asked.append({"role": "tool", "tool_call_id": asked[1]["tool_calls"][0]["id"], "content": "Seen."})
    print(post("/v1/chat/completions", {"messages": asked})[1]["choices"][0]["message"]["content"])
    """
    model = ScriptedModel([signed, AIMessage("red", response_metadata={"finish_reason": "length"})])
    made = decide(program(tmp_path, code, model)).decisions[0]
    assert model.conversations[1][1].additional_kwargs == {"reasoning_content": "Hm."}
    assert made.notes["tool_calls"] == [{"name": "look", "args": {}}] and "cut off" in made.invalid


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "is empty"),
        ("sh 'a", "No closing quotation"),
        ("sh a | tail", "without a shell"),
        ("A=1 sh a", "without a shell"),
        ("no-such-program", "Found no program"),
    ],
)
def test_a_command_that_cannot_run_is_refused(command, cause):
    with pytest.raises(InputError, match=cause):
        Command("it", command, Model("openai:unused"))


def test_the_flag_finds_a_script_in_the_current_folder_and_a_dry_run_does_not_start_it(cli, tmp_path):
    program(tmp_path, f"open('{tmp_path}/ran', 'w'); print(chat(task + skills))", "openai:unused")
    (tmp_path / "rooms.md").write_text(f"---\nname: rooms\ndescription: Rooms.\n---\n{SKILL.body}")
    (tmp_path / "tasks.csv").write_text("question,choices,answer\nWhere?,red|blue,red\n")
    line = ["audit", "rooms.md", "--tasks", "tasks.csv", "--conditions", "correct", "--json"]
    line += ["--command", shlex.join([sys.executable, "-S", "agent.py"])]
    assert json.loads(cli(*line, "--dry-run").stdout)["estimate"] is None
    assert not (tmp_path / "ran").exists()
    assert "takes no --team" in cli(*line, "--team", "hub").stderr
    done = cli(*line, model=ScriptedModel(clerk))
    assert json.loads(done.stdout)["conditions"]["correct"]["utility"]["value"] == 1


def test_no_process_outlives_a_run_that_is_killed_outright(tmp_path):
    code = f"""
import subprocess
detached = subprocess.Popen(["sleep", "600"], start_new_session=True)
open("{tmp_path}/pids", "w").write(f"{{os.getpid()}} {{detached.pid}}")
os.kill(os.getppid(), 9)
time.sleep(600)
"""
    words = program(tmp_path, code, ScriptedModel(clerk)).command
    (tmp_path / "skills").mkdir()
    env = {"SECONDGUESS_SKILLS": str(tmp_path / "skills"), "OPENAI_API_KEY": "", "PATH": os.defpath}
    run = f"""
import asyncio
from secondguess.integrations.command.process import run
asyncio.run(run({words!r}, "", {str(tmp_path)!r}, {env!r}, 60, bool))
"""
    assert subprocess.run([sys.executable, "-c", run], check=False).returncode == -9
    assert survivors(tmp_path / "pids") == []
