"""The local engine beside langchain-huggingface's ChatHuggingFace, on the same calls, model and dtype.

We run each command whole. ChatHuggingFace answers one call after another, so it is timed on a seeded sample of
the same calls, each stopped at the length of our reply, and scaled by tokens. Loading is not timed.
"""

import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline
from transformers import AutoModelForCausalLM, AutoTokenizer, logging, pipeline

from secondguess import Agent, Model, Observation, Run, Skill, audit, load_tasks, tournament
from secondguess.core.records import Call
from secondguess.environments import Choice, GuessTheAverage
from secondguess.graphs import ChainOfThought
from secondguess.models.local.loading import best_device
from secondguess.models.messages import restore
from secondguess.store.sqlite import Store
from secondguess.traces.conventions import CALL

EXAMPLES = Path(__file__).parent.parent / "examples"
MODEL = Model("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", settings={"dtype": "float32"})


def stockroom_audit(run: Run) -> None:
    clerk = Agent("clerk", MODEL, skills=[Skill.load(EXAMPLES / "stockroom")])
    audit(clerk, load_tasks(EXAMPLES / "stockroom.csv"), variants=EXAMPLES / "stockroom/variants", run=run)


def cot_tournament(run: Run) -> None:
    player = Agent("cot", replace(MODEL, temperature=0.7, max_tokens=64), strategy=ChainOfThought())
    tournament(GuessTheAverage(rounds=2), [player], games=4, run=run)


def ours(command: Callable[[Run], None]) -> tuple[float, list[Call]]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command(Run(folder))
        seconds = time.perf_counter() - start
        with Store(Path(folder), write=False) as store:
            keys = {span.attributes.get(CALL) for episode, _ in store.episodes() for span in episode.spans}
            return seconds, [store.call(key) for key in sorted(filter(None, keys))]


def theirs(chat: ChatHuggingFace, calls: list[Call], count: int) -> float:
    sample = random.Random(0).sample(calls, count)
    start = time.perf_counter()
    for call in sample:
        chat.invoke(
            restore(call.messages), pipeline_kwargs={"max_new_tokens": call.output_tokens, "do_sample": False}
        )
    seconds = time.perf_counter() - start
    whole, part = (sum(call.input_tokens + call.output_tokens for call in each) for each in (calls, sample))
    return seconds * whole / part


logging.set_verbosity_error()
name, device = MODEL.name, best_device()
Agent("warm", MODEL).decide(Observation.of("Ready?", action=Choice(("yes", "no"))))
tokenizer = AutoTokenizer.from_pretrained(name)
network = AutoModelForCausalLM.from_pretrained(name, dtype=MODEL.settings["dtype"]).to(device)
generate = pipeline("text-generation", network, tokenizer=tokenizer, return_full_text=False)
generate("Ready?", max_new_tokens=1)
baseline = ChatHuggingFace(llm=HuggingFacePipeline(pipeline=generate, model_id=name), tokenizer=tokenizer)
for command, count in ((stockroom_audit, 16), (cot_tournament, 3)):
    mine, calls = ours(command)
    other = theirs(baseline, calls, count)
    print(
        f"{command.__name__}, {len(calls)} calls: {mine:.0f} s against {other:.0f} s. Ratio: {other / mine:.1f}",
        flush=True,
    )
