"""One `Run` under concurrent requests, as in a web server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from secondguess import Agent, InputError, Observation, Run, Unfinished
from secondguess.testing import ScriptedModel


def tasks(requests):
    async def serve():
        return await asyncio.gather(*requests, return_exceptions=True)

    return asyncio.run(serve())


def threads(requests):
    """Each request on an event loop of its own."""
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: tasks([request])[0], requests))


@pytest.fixture(params=[tasks, threads])
def serve(request):
    return request.param


@pytest.fixture(params=["folder", "memory"])
def folder(request, tmp_path):
    return tmp_path if request.param == "folder" else None


def clerk(peaks=None):
    flying = []

    async def script(prompt):
        if "bad" in prompt:
            raise InputError("A mistake.")
        flying.append(prompt)
        if peaks is not None:
            peaks.append(len(flying))
        await asyncio.sleep(0.02)
        flying.remove(prompt)
        return '{"answer": "yes"}'

    return Agent("clerk", ScriptedModel(script))


def ask(agent, run, text):
    return agent.adecide(Observation.of(text), run=run, seed=0)


def test_one_request_that_fails_stops_no_other_and_all_share_the_concurrency(serve, folder):
    peaks = []
    agent, run = clerk(peaks), Run(folder, concurrency=2)
    found = serve([ask(agent, run, "bad" if n == 1 else f"good {n}") for n in range(12)])
    assert [n for n, each in enumerate(found) if isinstance(each, Exception)] == [1]
    assert (len(peaks), max(peaks)) == (11, 2)


def test_requests_for_the_same_call_pay_once(serve, folder):
    agent, run = clerk(), Run(folder)
    found = serve([ask(agent, run, "same") for _ in range(8)])
    assert (len({decision.call for decision, _ in found}), len(agent.model.source.prompts)) == (1, 1)


def test_requests_share_the_budget(serve, folder):
    agent, run = clerk(), Run(folder, max_calls=5)
    found = serve([ask(agent, run, f"good {n}") for n in range(12)])
    assert (sum(isinstance(each, Unfinished) for each in found), len(agent.model.source.prompts)) == (7, 5)


def test_a_cancelled_request_leaves_its_slot_and_its_call_to_the_others(folder):
    agent, run = clerk(), Run(folder, concurrency=1)

    async def main():
        requests = [asyncio.create_task(ask(agent, run, text)) for text in ("a", "b", "a", "b")]
        while not agent.model.source.prompts:
            await asyncio.sleep(0)
        for request in requests[:2]:
            request.cancel()
        return await asyncio.wait_for(asyncio.gather(*requests[2:]), 30)

    assert all(decision.valid for decision, _ in asyncio.run(main()))
