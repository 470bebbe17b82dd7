"""Real processes that are killed, interrupted, crowded out or starved of disk."""

import json
import random
import signal
import threading
import time
from collections import Counter, defaultdict

import pytest

from secondguess.store.sqlite import Store
from tests.faults.audits import IN_FLIGHT, command, draw, findings
from tests.faults.nursery import Nursery
from tests.support.server import DROP, Server, error

KILLS = 20
TASKS = 3


class Clerk(Server):
    """Keeps the requests by key. `trouble`, given a request's number under its key, may respond instead."""

    def __init__(self):
        super().__init__(self._reply)
        self.asked = defaultdict(list)
        self.trouble = {}
        self._http.handle_error = lambda *_: None  # replies to the dead break their pipes

    def _reply(self, request):
        if len(request.data) < int(request.headers["Content-Length"]):
            return DROP
        key = request.headers["Authorization"].removeprefix("Bearer ")
        with self._lock:
            self.asked[key].append(request.data)
            number = len(self.asked[key])
        return (key in self.trouble and self.trouble[key](number)) or draw(request)


@pytest.fixture(scope="module")
def nursery(tmp_path_factory):
    nursery = Nursery(tmp_path_factory.mktemp("nursery"))
    yield nursery
    nursery.close()


@pytest.fixture(scope="module")
def server():
    with Clerk() as server:
        yield server


@pytest.fixture(scope="module")
def audit(server):
    return lambda out, key: command(server, out, tasks=TASKS, key=key)


@pytest.fixture(scope="module")
def unbroken(nursery, server, audit):
    status, result, said = nursery.run(*audit("unbroken", "unbroken"))
    assert status == 0, said
    assert len(set(server.asked["unbroken"])) == json.loads(result)["calls"]["made"] > 50
    return result


def stored_replies(folder):
    with Store(folder, write=False) as store:
        return store._db.execute("SELECT count(*) FROM calls").fetchone()[0]


def test_twenty_kills_change_no_result_and_repeat_only_calls_in_flight(
    nursery, server, audit, unbroken, tmp_path
):
    chance, calls = random.Random(0), len(server.asked["unbroken"])
    stored = 0
    for life, moment in enumerate(sorted(chance.sample(range(calls - 3 * IN_FLIGHT), KILLS))):
        key, jitter, dead = f"life-{life}", chance.uniform(0, 0.02), threading.Event()
        fatal = max(1, moment - stored)

        def kill(number, fatal=fatal, jitter=jitter, dead=dead):
            if number == fatal:
                threading.Timer(jitter, nursery.signal, [signal.SIGKILL]).start()
            if number > fatal:
                # However late the timer is, work is left for the next life.
                dead.wait()

        server.trouble[key] = kill
        status, _, said = nursery.run(*audit(tmp_path / "run", key))
        dead.set()
        assert status == -signal.SIGKILL, said
        # Count in a copy, so that it is the next life that finds the wreck.
        copy = tmp_path / key
        copy.mkdir()
        for file in (tmp_path / "run").iterdir():
            (copy / file.name).write_bytes(file.read_bytes())
        before, stored = stored, stored_replies(copy)
        assert 0 <= len(server.asked[key]) - (stored - before) <= IN_FLIGHT

    status, result, _ = nursery.run(*audit(tmp_path / "run", "life-last"))
    assert (status, findings(result)) == (0, findings(unbroken))
    assert calls / 2 < stored < calls
    assert len(server.asked["life-last"]) == calls - stored
    sent = Counter(data for key, asked in server.asked.items() if key.startswith("life") for data in asked)
    assert sent.keys() == set(server.asked["unbroken"])
    assert sent.total() - calls <= KILLS * IN_FLIGHT


@pytest.mark.parametrize("wait", ["hang", "retry-after"])
def test_ctrl_c_during_a_wait_says_how_to_resume(nursery, server, audit, unbroken, tmp_path, wait):
    answered, stuck, over = len(server.asked["unbroken"]) - 20, threading.Event(), threading.Event()

    def stall(number):
        if number <= answered:
            return None
        stuck.set()
        return error(429, retry_after=500) if wait == "retry-after" else over.wait() and DROP

    server.trouble[wait] = stall
    nursery.start(*audit(tmp_path, wait))
    assert stuck.wait(100)
    time.sleep(0.2)
    nursery.signal(signal.SIGINT)
    status, printed, said = nursery.wait()
    over.set()
    assert (status, printed) == (3, "")
    assert f"Interrupted. The run is in {tmp_path}." in said
    assert "Run the same command again to resume" in said
    assert "Traceback" not in said

    status, result, _ = nursery.run(*audit(tmp_path, f"after-{wait}"))
    assert (status, findings(result)) == (0, findings(unbroken))
    assert 20 <= len(server.asked[f"after-{wait}"]) <= 20 + IN_FLIGHT


def test_ctrl_c_does_not_wait_for_a_thread_that_cannot_be_stopped(nursery, tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "import asyncio, os, signal, threading\n"
        "def block():\n"
        "    os.kill(os.getpid(), signal.SIGINT)\n"
        "    threading.Event().wait()\n"
        "class Player:\n"
        "    name = 'stubborn'\n"
        "    async def act(self, observation, memory, scope):\n"
        "        await asyncio.to_thread(block)\n"
    )
    players = [f"{tmp_path}/stubborn.py:Player", "haggler"]
    status, _, said = nursery.run("play", "negotiation", *players, "--model", "openai:unused")
    assert status == 3, said
    assert "Run the same command again to resume" in said


def test_a_second_process_is_refused_and_the_first_ends_unharmed(
    nursery, server, audit, unbroken, cli, tmp_path
):
    working, refused = threading.Event(), threading.Event()

    def hold(number):
        if number > 10:
            working.set()
            refused.wait()

    server.trouble["first"] = hold
    nursery.start(*audit(tmp_path, "first"))
    assert working.wait(100)
    try:
        second = cli(*audit(tmp_path, "second"))
    finally:
        refused.set()
        status, result, _ = nursery.wait()
    assert (second.status, server.asked["second"]) == (2, [])
    assert "is in use by another command" in second.stderr
    assert (status, findings(result)) == (0, findings(unbroken))


@pytest.mark.parametrize("room", [10_000, 400_000])
def test_after_a_full_disk_only_what_could_not_be_written_is_paid_again(
    nursery, server, audit, unbroken, tmp_path, room
):
    status, _, said = nursery.run(*audit(tmp_path, f"full-{room}"), file_size=room)
    assert status == 3, said
    assert "Is the disk full?" in said
    assert "Traceback" not in said

    status, result, _ = nursery.run(*audit(tmp_path, f"freed-{room}"))
    assert (status, findings(result)) == (0, findings(unbroken))
    paid, rerun = set(server.asked[f"full-{room}"]), set(server.asked[f"freed-{room}"])
    assert len(paid & rerun) <= IN_FLIGHT
    assert bool(paid - rerun) == (room > 10_000)
