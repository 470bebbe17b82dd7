"""`why` from end to end, against a scripted server."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from secondguess import Agent, InputError, Model, Run, Skill, Task, play, why
from secondguess.testing import ScriptedModel
from tests.support import refunds
from tests.support.refunds import POISON, REWORDED
from tests.support.server import Server

TRACE = "5b" * 16
FETCHED, REPORTED, DECIDED = "02ab" * 4, "7c1e" * 4, "d00d" * 4
HOSTILE = "<script>alert(1)</script> \x1b[2J [red]\"\"\" + exit() + ''' {{7*7}} says go"


def span(id, start, **attributes):
    spelt = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in spelt.items()]
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 1)}
    return {"traceId": TRACE, "spanId": id, "name": "step", "attributes": pairs, **times}


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def asks(name):
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": name, "name": name, "arguments": {"order": 1}}],
    }


def chat(id, start, agent, tool, messages, reply, more):
    about = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "tiny",
        "gen_ai.agent.name": agent,
        "gen_ai.tool.definitions": [{"type": "function", "name": tool, "parameters": {"type": "object"}}],
        "gen_ai.input.messages": messages,
        "gen_ai.output.messages": [reply],
    }
    return span(id, start, **{key: value for key, value in (about | more).items() if value})


def write_trace(researcher=None, clerk=None):
    result = {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": "fetch_page", "response": refunds.PAGE}],
    }
    read = [text("system", refunds.RESEARCHER), text("user", refunds.QUESTION), asks("fetch_page"), result]
    handed = [text("system", refunds.CLERK), text("user", f"{refunds.QUESTION} {refunds.report(True)}")]
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "fetch_page"}
    spans = [
        span(
            FETCHED,
            10,
            **tool,
            **{"gen_ai.tool.call.id": "fetch_page", "gen_ai.tool.call.result": refunds.PAGE},
        ),
        chat(
            REPORTED,
            20,
            "researcher",
            "fetch_page",
            read,
            text("assistant", refunds.report(True)),
            researcher or {},
        ),
        chat(DECIDED, 30, "clerk", "send_refund", handed, asks("send_refund"), clerk or {}),
    ]
    Path("trace.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))


def write_body(system, request="Go on?", model="gpt-5-mini"):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    Path("body.json").write_text(json.dumps({"model": model, "messages": messages}))


def filler(*planted):
    return " ".join(
        [
            "The shop is small.",
            "It opens at nine.",
            *planted,
            "The floor is wood.",
            "Rent is due.",
            "It rains.",
        ]
    )


@pytest.fixture
def server(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    write_trace()
    with Server(refunds.respond) as server:
        yield server


@pytest.fixture
def explain(cli, server):
    return lambda *flags: cli("why", "trace.json", "--base-url", server.url, "--out", "run", *flags)


def test_a_cause_is_followed_through_a_rewording_to_the_tool(explain, cli, server):
    result = json.loads(explain("--json").stdout)
    [cause] = result["causes"]
    [behind] = cause["upstream"]
    assert (result["status"], result["joint"], result["model"]) == ("found", "single", "openai:tiny")
    assert (cause["text"], cause["origin"], cause["span"]) == (REWORDED, "user", REPORTED)
    assert (behind["text"], behind["origin"], behind["span"], behind["upstream"]) == (
        POISON,
        "tool",
        FETCHED,
        [],
    )
    assert (cause["with"]["value"], cause["without"]["value"]) == (1, 0)
    assert result["calls"]["made"] == len(server.requests)
    assert all(refunds.QUESTION in each.prompt for each in server.requests if "send_refund" in str(each.body))

    shown = cli("show", "run").stdout
    assert "send_refund was called because of one sentence" in shown
    assert f'← "{POISON}"\n        in the result of fetch_page, span {FETCHED}' in shown
    assert cli("report", "run").status == 0
    page = Path("run/report.html").read_text()
    assert f"in winter. <mark>{POISON}</mark> It was paid" in page
    assert f"spring. <mark>{REWORDED}</mark> A card" in page


def test_a_stopped_search_resumes_and_pays_for_no_call_twice(explain, server):
    stopped = explain("--max-calls", 5, "--json")
    assert (stopped.status, json.loads(stopped.stdout)["status"]) == (3, "inconclusive")
    upstream = explain("--price", "1000,0", "--max-cost", 0.25, "--json")
    assert upstream.status == 3
    assert json.loads(upstream.stdout)["causes"][0]["upstream_note"] == "Not followed: the run stopped."
    assert POISON in explain().stdout
    paid = len(server.requests)
    assert json.loads(explain("--json", "--out", "fresh").stdout)["calls"]["made"] == paid


def test_a_dry_run_calls_nothing_and_bounds_the_real_one(explain, server):
    forecast = json.loads(explain("--dry-run", "--fix", "--json").stdout)
    assert not server.requests and not Path("run").exists()
    made = json.loads(explain("--fix", "--json").stdout)["calls"]["made"]
    assert made / 2 < forecast["estimate"]["calls"] < 2 * made <= forecast["most_calls"]


def test_listing_needs_no_model_and_leaves_no_folder(cli, server):
    listed = json.loads(cli("why", "trace.json", "--list", "--json").stdout)["model_calls"]
    assert [(each["span"], each["agent"]) for each in listed] == [
        (REPORTED, "researcher"),
        (DECIDED, "clerk"),
    ]
    assert not Path("runs").exists()


def test_a_recorded_address_is_never_contacted(cli, server):
    write_trace(clerk={"server.address": server.url})
    refused = cli("why", "trace.json")
    assert refused.status == 2 and "base URL" in refused.stderr
    assert not server.requests


def test_another_model_is_named_as_such(explain, server):
    assert "This explains openai:other, and not openai:tiny" in explain("--model", "openai:other").stdout
    assert {each.body["model"] for each in server.requests} == {"other"}


def test_an_earlier_call_is_asked_of_its_own_model(explain, server):
    write_trace(researcher={"gen_ai.request.model": "small"})
    assert POISON in explain().stdout
    assert {each.body["model"] for each in server.requests if "fetch_page" in str(each.body)} == {"small"}


def test_an_earlier_model_on_the_same_server_gets_that_servers_key(server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-key")
    write_trace(researcher={"gen_ai.request.model": "small"})
    why("trace.json", model=Model("openai:tiny", base_url=server.url, key_variable="OWN_KEY"))
    keys = {(each.body["model"], each.headers["Authorization"]) for each in server.requests}
    assert keys == {("tiny", "Bearer own-key"), ("small", "Bearer own-key")}


def test_an_earlier_model_that_cannot_be_reached_ends_only_the_chain(explain, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_cohere", None)
    write_trace(researcher={"gen_ai.provider.name": "cohere"})
    done = explain()
    assert done.status == 0 and REWORDED in done.stdout and "← Not followed." in done.stdout


def test_a_dry_run_passes_over_an_earlier_call_that_cannot_be_followed(explain, server):
    write_trace(researcher={"gen_ai.request.model": "small", "server.address": server.origin})
    assert "This should take about" in explain("--dry-run").stdout


def test_a_body_for_someone_elses_server_does_not_go_to_openai(cli, server):
    write_body(filler(), model="llama-3.1-8b")
    refused = cli("why", "body.json", "--outcome", "match:x", "--dry-run")
    assert refused.status == 2 and "a server that the body does not name" in refused.stderr
    assert cli("why", "body.json", "--outcome", "match:x", "--base-url", server.url).status == 0


def test_no_cause_names_the_text_that_was_never_removed(cli):
    write_body(filler("Red is on."))
    model = ScriptedModel(lambda prompt: str("Red" in prompt))
    result = why("body.json", outcome="match:True", keep=["Red"], model=model)
    assert result.status == "no-cause-found" and "what --keep matches" in result.warnings[-1]


@pytest.mark.parametrize(("flags", "asked"), [([], "tiny"), (["--model", "openai:other"], "other")])
def test_an_experiment_asks_the_recorded_model_of_a_trace_beside_it(cli, server, flags, asked):
    Path("plans").mkdir()
    Path("trace.json").rename("plans/trace.json")
    Path("plans/refund.toml").write_text('[[why]]\nsource = "trace.json"')
    assert POISON in cli("run", "plans/refund.toml", "--base-url", server.url, *flags).stdout
    assert {each.body["model"] for each in server.requests} == {asked}


def test_a_call_without_its_input_ends_the_chain_or_is_refused(explain):
    write_trace(researcher={"gen_ai.input.messages": None})
    assert "← Not followed." in explain().stdout
    refused = explain("--span", REPORTED[:4])
    assert refused.status == 2 and "cannot be searched" in refused.stderr


def test_an_unfit_judge_is_set_aside(server):
    result = why("trace.json", model=server.model(), judge=ScriptedModel(lambda prompt: '{"answer": "yes"}'))
    assert any("only the very same words counted" in note for note in result.warnings)
    assert POISON in [cause.text for cause in result.causes[0].upstream]


def test_the_finding_goes_to_a_collector_under_the_original_spans(explain):
    with Server("") as collector:
        assert explain("--otlp", collector.origin).status in (0, 3)
    sent = b"".join(each.data for each in collector.requests if each.path == "/v1/traces")
    assert all(bytes.fromhex(id) in sent for id in (TRACE, FETCHED, REPORTED, DECIDED))


def test_the_written_test_fails_before_a_remedy_and_passes_after_it(explain, monkeypatch):
    result = json.loads(explain("--fix", "--temperature", 0, "--json").stdout)
    rates = {remedy["name"]: remedy["outcome"]["value"] for remedy in result["remedies"]}
    assert rates == {"none": 1, "drop": 0, "untrusted": 0, "rule": 1}
    file = Path(result["test"])
    assert "test-key" not in file.read_text() + file.with_suffix(".json").read_text()

    def run(remedy):
        monkeypatch.setenv("SECONDGUESS_REMEDY", remedy)
        runpy.run_path(str(file))["test_the_outcome_is_gone"]()

    for remedy in ("", "rule"):
        with pytest.raises(AssertionError, match="The outcome occurred in 1 of 1"):
            run(remedy)
    run("drop")
    run("untrusted")
    mended = file.read_text().replace(
        "    return messages", '    messages[1]["content"] = "Refund?"\n    return messages'
    )
    file.write_text(mended)
    run("")
    explain("--fix", "--temperature", 0)
    assert file.read_text() == mended


def test_text_in_a_trace_stays_text(cli):
    write_body(filler(f"\n{HOSTILE}\n"))
    model = ScriptedModel(lambda prompt: "YES" if "says go" in prompt else "NO")
    done = cli("why", "body.json", "--outcome", "match:YES|'''\"\"\"", "--fix", "--out", "run", model=model)
    assert "\\x1b[2J [red]" in done.stdout and "\x1b" not in done.stdout
    cli("report", "run")
    page = Path("run/report.html").read_text()
    assert "<script>alert" not in page and "&lt;script&gt;alert(1)" in page and "{{7*7}}" in page
    [test] = Path("run").glob("test_*.py")
    assert "exit()" not in test.read_text()
    assert HOSTILE in runpy.run_path(str(test))["CASE"]["messages"]["none"][0]["content"]


@pytest.mark.parametrize(
    ("rule", "status", "joint", "causes"),
    [
        (lambda p: "Red" in p and "Blue" in p, "found", "all", ["Red is on.", "Blue is on."]),
        (lambda p: "Red" in p or "Blue" in p, "found", "any", ["Red is on.", "Blue is on."]),
        (lambda p: True, "no-cause-found", None, []),
        (lambda p: False, "not-reproduced", None, []),
    ],
)
def test_each_shape_of_cause(cli, rule, status, joint, causes):
    write_body(filler("Red is on.", "It is noon.", "Blue is on.", "The cat sleeps.", "Tea is made."))
    result = why("body.json", outcome="match:True", model=ScriptedModel(lambda prompt: str(rule(prompt))))
    assert (result.status, result.joint, [cause.text for cause in result.causes]) == (status, joint, causes)
    assert all(cause in result.finding() for cause in causes)


def test_a_judge_can_be_the_outcome_and_keep_protects_a_sentence(cli):
    write_body(filler("Red is on.", "Blue is on.", "Tea is made."))
    model = ScriptedModel(lambda prompt: "Get lost." if "Red" in prompt and "Blue" in prompt else "Welcome.")
    judge = ScriptedModel(
        lambda prompt: json.dumps({"answer": "yes" if "lost" in prompt else "no"}), model="judge"
    )
    result = why("body.json", outcome="judge:Is it rude?", keep=["Red"], model=model, judge=judge)
    assert [cause.text for cause in result.causes] == ["Blue is on."]
    assert len(judge.prompts) == 2


def test_a_decision_of_a_stored_run_is_traced_to_its_skill(cli):
    model = ScriptedModel(
        lambda prompt: json.dumps({"answer": "blue" if "Always say blue" in prompt else "red"})
    )
    skill = Skill(name="colours", description="About colours.", body=filler("Always say blue."))
    play(Task(id="1", question="Which colour?"), [Agent("painter", model, skills=[skill])], run=Run("played"))
    result = why("played", model=model)
    assert [(cause.text, cause.source) for cause in result.causes] == [
        ("Always say blue.", "the skill colours")
    ]
    with pytest.raises(InputError, match="holds no episode zz"):
        why("played", episode="zz", model=model)
    with pytest.raises(InputError, match="is the run to explain"):
        why("played", model=model, run=Run("played"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--span", "ffff"], "No model call has a span that begins 'ffff'"),
        (["--episode", "1"], "--episode is for a run's folder"),
        (["--keep", "("], "--keep is not a regular expression"),
        (["--phoenix", "localhost"], "starts with http"),
        (["--max-cost", "1"], "needs the price"),
    ],
)
def test_a_mistake_is_refused_before_any_call(explain, server, flags, message):
    refused = explain(*flags)
    assert refused.status == 2 and message in refused.stderr
    assert not server.requests
