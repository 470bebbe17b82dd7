import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from secondguess import Agent, Run, aplay, play
from secondguess.core.records import Score
from secondguess.core.sync import together, wait
from secondguess.environments import GuessTheAverage
from secondguess.graphs import KLevel
from secondguess.models import transport
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from secondguess.traces.otlp import stored_spans
from tests.support.quiz import Quiz
from tests.support.teams import team

GAME = GuessTheAverage(seats=2, rounds=1)
MODEL = ScriptedModel(lambda prompt: '{"answer": 40}')


def players(number):
    kinds = [team("pipeline", MODEL), team("vote", MODEL), Agent("deep", MODEL, strategy=KLevel(k=2))]
    return [kinds[number % 3], Agent("rival", MODEL)]


def tree(spans):
    """Each live span's (trace, parent, name), by id."""
    return {
        f"{s.context.span_id:016x}": (
            f"{s.context.trace_id:032x}",
            f"{s.parent.span_id:016x}" if s.parent else None,
            s.name,
        )
        for s in spans
    }


def test_under_64_concurrent_episodes_every_span_has_the_parent_it_has_alone(live, tmp_path, monkeypatch):
    def perform(numbers, folder):
        async def work(session):
            async def one(number):
                episode = await session.play(Setup(GAME, players(number), 0, [number]))
                session.score(episode, [Score(name="won", path=episode.path(0, "Player 1"), value=1)])
                return episode

            return Quiz(episodes=await together(*map(one, numbers)))

        wait(execute(Run(folder, concurrency=512), work))
        with Store(folder, write=False) as store:
            return list(stored_spans(store))

    def shape(spans, number):
        by_id = {span.span_id: span for span in spans}

        def line(span):
            seed, episode, *steps = span.path.split("/")
            assert (seed, episode) == ("0", str(number))
            return [*(line(by_id[span.parent_id]) if span.parent_id else []), (span.name, steps)]

        return sorted(line(span) for span in spans if span.path.split("/")[1] == str(number))

    serial = [shape(perform([number], tmp_path / str(number)), number) for number in range(3)]
    names = ["invoke_workflow guess-average", "invoke_agent team", "invoke_agent solver"]
    assert names in [[name for name, _ in line] for line in serial[0]]
    before, prepare, asking, all_open = len(live()), transport.prepare, [], asyncio.Event()

    def held_until_all_are_open(request, key):
        async def send():
            asking.append(trace.get_current_span().get_span_context().trace_id)
            if len(set(asking)) == 64:
                all_open.set()
            await asyncio.wait_for(all_open.wait(), 60)
            await asyncio.sleep(int(key[:2], 16) / 10_000)
            return await prepare(request, key)()

        return send

    monkeypatch.setattr(transport, "prepare", held_until_all_are_open)
    spans = perform(range(64), tmp_path / "all")
    assert [shape(spans, number) for number in range(64)] == [serial[number % 3] for number in range(64)]
    assert tree(live()[before:]) == {s.span_id: (s.trace_id, s.parent_id, s.name) for s in spans}
    assert len({(s.trace_id, s.path.split("/")[1]) for s in spans}) == len({s.trace_id for s in spans}) == 64


@pytest.mark.parametrize("entry", ["plain", "async", "plain in a running loop"])
def test_episodes_nest_under_the_span_that_their_caller_opened(live, entry):
    tracer, run = trace.get_tracer_provider().get_tracer("application"), Run()

    def plain(number):
        with tracer.start_as_current_span(f"request {number}"):
            return play(GAME, players(number), seed=number, run=run).episode

    async def request(number):
        if entry != "async":
            return plain(number)
        with tracer.start_as_current_span(f"request {number}"):
            return (await aplay(GAME, players(number), seed=number, run=run)).episode

    if entry == "plain":
        with ThreadPoolExecutor(3) as pool:
            episodes = list(pool.map(lambda n: contextvars.Context().run(plain, n), range(3)))
    else:
        episodes = asyncio.run(together(*map(request, range(3))))
    sent = tree(live())
    assert [name for _, parent, name in sent.values() if parent is None and "request" not in name] == []
    for number, episode in enumerate(episodes):
        caller_trace, _, caller = sent[episode.spans[0].parent_id]
        assert caller == f"request {number}"
        assert [sent[s.span_id] for s in episode.spans] == [
            (caller_trace, s.parent_id, s.name) for s in episode.spans
        ]
