import random
import socket
import struct
import threading
from collections import Counter
from dataclasses import replace

from tenacity import wait_none

from secondguess import Agent, Run, Skill, audit, load_tasks
from tests.faults.audits import SKILL, TASKS, draw, findings
from tests.support.server import DROP, Server, error

FAULTS = ("429", "500", "reset", "cut short", "hang")


class Flaky(Server):
    """Whether an attempt fails follows from the request and the attempts before it, whatever their order."""

    def __init__(self):
        super().__init__(self._reply)
        self.share = 0
        self.attempts, self.faults = Counter(), Counter()
        self.over = threading.Event()
        self._own = threading.local()
        self._http.shutdown_request = self._hang_up

    def _reply(self, request):
        with self._lock:
            self.attempts[request.data] += 1
            chance = random.Random(request.data + bytes(self.attempts[request.data]))
            self._own.fault = fault = chance.choice(FAULTS) if chance.random() < self.share else None
            self.faults[fault] += 1
        match fault:
            case "429" | "500":
                return error(int(fault), retry_after=0.01)
            case "cut short":
                return replace(draw(request), headers={"Content-Length": "9999"})
            case "hang":
                self.over.wait()
        return DROP if fault else draw(request)

    def _hang_up(self, connection):
        if getattr(self._own, "fault", None) == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()


def test_with_three_in_ten_requests_failing_the_result_is_the_clean_one(monkeypatch):
    monkeypatch.setattr("secondguess.models.line.wait_random_exponential", lambda **_: wait_none())

    def run(**options):
        model = server.model(settings={"seed": 1}, **options)
        clerk = Agent("clerk", model, skills=[Skill.load(SKILL)])
        return audit(clerk, load_tasks(TASKS)[:4], run=Run(concurrency=8))

    with Flaky() as server:
        clean = run()
        server.share = 0.3
        server.faults.clear()
        try:
            troubled = run(timeout=1)
        finally:
            server.over.set()
    assert findings(troubled) == findings(clean)
    assert (troubled.calls, troubled.spent) == (clean.calls, clean.spent)
    assert server.faults.keys() == {None, *FAULTS}
    assert 0.6 < server.faults[None] / server.faults.total() < 0.8
