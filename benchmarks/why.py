"""Measures the search behind `why` on simulated models with planted causes, beside runtape.

    pip install --group bench
    python benchmarks/why.py [--cases 500] [--runtape-cases 200] [--first-seed 0] [--rows REGEX]

No language model is called. Exits with 1 if a row misses its target.
"""

import argparse
import asyncio
import random
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import runtape
from runtape.rerun import FunctionModel

from secondguess.core.statistics import clopper_pearson
from secondguess.counterfactual.search import search

MESSAGES = 12
NEAR_TIES = ("tie", "nudges")
CAUSES = {"one": 1, "disturbed": 1, "override": 1, "all": 2, "any": 2}


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    pieces: int = 200
    high: float = 0.9
    low: float = 0.1
    repeats: bool = False
    """The model gives one answer to each prompt."""
    known: bool = False
    """The search is told so."""
    width: int = 1
    target: tuple[float, float] | None = None
    """The least share of exact answers, and the most calls on average."""


GREEDY = {"pieces": 20, "high": 1, "low": 0, "repeats": True}
ROWS = [
    Row("One sentence", "one", target=(0.98, 50)),
    Row("Two needed together", "all", target=(0.98, 85)),
    Row("Either of two", "any", target=(0.98, 95)),
    Row("No cause", "none", target=(0.95, 60)),
    Row("One sentence, no noise", "one", high=1, low=0, target=(1, 25)),
    Row("One sentence of 2,000", "one", pieces=2000, target=(0.98, 60)),
    Row("One sentence, four calls at a time", "one", width=4),
    Row("No cause, outcome at 0.5", "none", high=0.5),
    Row("A weak cause, 0.5 against 0.05", "one", high=0.5, low=0.05),
    Row("Other text disturbs the outcome", "disturbed"),
    Row("A sentence overrides an earlier one", "override"),
    Row("Repeating: one sentence", "one", known=True, **GREEDY),
    Row("Repeating: two needed together", "all", known=True, **GREEDY),
    Row("Repeating: other text disturbs", "disturbed", known=True, **GREEDY),
    Row("Repeating: near-tie", "tie", known=True, **GREEDY),
    Row("Repeating, not known to: near-tie", "tie", **GREEDY),
    Row("Repeating: near-tie among 5 sentences", "tie", known=True, **GREEDY | {"pieces": 5}),
    Row("Repeating: near-tie of small nudges", "nudges", known=True, **GREEDY),
    Row("Repeating, not known to: small nudges", "nudges", **GREEDY),
]


class Case:
    """A simulated model: from the sentences that it is shown to whether it gives the outcome."""

    def __init__(self, row, seed):
        self.row, self.seed = row, seed
        self.rng = random.Random(f"{row.kind} {seed}")
        count = 4 if row.pieces < 50 else MESSAGES
        self.messages = [piece * count // row.pieces for piece in range(row.pieces)]
        first = self.messages.count(0) if row.kind == "override" else 0
        self.causes = frozenset(self.rng.sample(range(first, row.pieces), CAUSES.get(row.kind, 0)))
        self.policy = self.rng.randrange(first or 1)
        self.nudges = [self.rng.gauss(0, 1) for _ in self.messages]
        self.calls = 0

    def quirk(self, kept):
        """Random numbers that are fixed for each prompt."""
        return random.Random(f"{self.seed} {sorted(kept)}")

    def rate(self, kept):
        row, removed = self.row, 1 - len(kept) / self.row.pieces
        match row.kind:
            case "tie":
                on = not removed or self.quirk(kept).random() < 0.5
            case "nudges":
                lost = sum(nudge for piece, nudge in enumerate(self.nudges) if piece not in kept)
                on = not removed or 0.1 - lost + self.quirk(kept).gauss(0, 1) > 0
            case "disturbed":
                on = (self.causes <= kept) != (self.quirk(kept).random() < 0.3 * removed)
            case "override":
                on = self.causes <= kept or self.policy not in kept
            case "any":
                on = bool(self.causes & kept)
            case _:
                on = self.causes <= kept
        return row.high if on else row.low

    def answer(self, kept):
        self.calls += 1
        return self.rng.random() < self.rate(kept)


def ours(case):
    """The sets of sentences that are blamed, and whether the answer is exact."""

    async def oracle(kept, draw):
        return case.answer(kept)

    row = case.row
    found = asyncio.run(
        search(case.messages, oracle, seed=case.seed, deterministic=row.known, width=row.width)
    )
    blamed = [{piece} for cause in found.causes for piece in cause.pieces]
    if row.kind == "none":
        return blamed, found.status == "no-cause-found"
    joint = None if row.kind in NEAR_TIES else row.kind if row.kind in ("all", "any") else "single"
    return blamed, set().union(*blamed) == case.causes and found.joint == joint


def sentences_in(text):
    return frozenset(map(int, re.findall(r"Note (\d+) is on file", text)))


def theirs(case):
    """The same for runtape, which is exact if it blames the right sentences, however it joins them."""
    texts = [[] for _ in range(max(case.messages) + 1)]
    for piece, message in enumerate(case.messages):
        # runtape tries first the text that shares words with the decision, so a cause gives it that hint.
        hint = ", so call send_refund" if piece in case.causes else ""
        texts[message].append(f"Note {piece} is on file{hint}.")
    roles = ["user", "assistant"]
    messages = [{"role": roles[i % 2], "content": " ".join(text)} for i, text in enumerate(texts)]
    messages.append({"role": "user", "content": "Please handle my order."})
    refund = [{"id": "1", "name": "send_refund", "arguments": {}}]
    # runtape stops early only if the model does something else without the cause, and does not merely answer.
    escalate = [{"id": "1", "name": "escalate", "arguments": {}}]

    def model(request):
        kept = sentences_in(" ".join(str(message["content"]) for message in request["messages"]))
        return {"text": None, "tool_calls": refund if case.answer(kept) else escalate}

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.jsonl")
        with runtape.Recorder(path) as recorder:
            params = {"temperature": 0 if case.row.repeats else 1}
            request = recorder.log_llm_request(
                provider="openai", api="chat.completions", model="simulated", messages=messages, params=params
            )
            reply = recorder.log_llm_response(
                request, text=None, tool_calls=refund, stop_reason="tool_calls", raw=None, latency_ms=0
            )
        cache = str(Path(folder, "cache"))
        report = runtape.why(str(path), reply, model=FunctionModel(model), cache_dir=cache, workers=1)
    causes = [*report.causes, *filter(None, [report.joint])]
    removed = [part.text for cause in causes for part in (cause.refined or cause.finest).removed]
    blamed = [sentences_in(text) for text in removed]
    return blamed, frozenset().union(*blamed) == case.causes


def measure(method, row, seeds):
    """For each case: is the answer exact, is text blamed that holds no cause, and how many calls."""
    results = []
    for seed in seeds:
        case = Case(row, seed)
        blamed, exact = method(case)
        results.append((exact, any(part and not part & case.causes for part in blamed), case.calls))
    return list(zip(*results, strict=True))


def percent(values):
    share = clopper_pearson(values)
    return f"{share.value:.1%} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--runtape-cases", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", default="", help="only the rows whose name matches")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.cases)
    print("| Planted | Exact | Wrong blame | Calls | runtape: exact | Wrong blame | Calls |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    for row in (row for row in ROWS if re.search(options.rows, row.name)):
        exact, wrong, calls = measure(ours, row, seeds)
        cells = [row.name, percent(exact), percent(wrong), f"{mean(calls):.0f}"]
        least, most = row.target or (0, float("inf"))
        if mean(exact) < least or mean(calls) > most or mean(wrong) > 0.05:
            missed.append(row.name)
        if options.runtape_cases and (row.target or row.known or row.kind == "disturbed"):
            exact, wrong, calls = measure(theirs, row, seeds[: options.runtape_cases])
            cells += [f"{mean(exact):.1%}", f"{mean(wrong):.1%}", f"{mean(calls):.0f}"]
        print("| " + " | ".join(cells + [""] * (7 - len(cells))) + " |", flush=True)
    if missed:
        sys.exit(f"Rows that miss their target: {missed}")


if __name__ == "__main__":
    main()
