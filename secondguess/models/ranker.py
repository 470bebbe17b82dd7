"""A language model that scores each hypothesis of the grid world from one line of text.

It is the model's first blocks with LoRA, and a linear head on the last token. The belief is the softmax of the
scores. A line holds plain offsets: no walls, and none of the planner's distances or likelihoods.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model

from secondguess.core.errors import InputError, shorten
from secondguess.core.grouping import grouped
from secondguess.core.observation import Public
from secondguess.models.compact import restore
from secondguess.models.local.loading import load

BLOCKS = 8
RANK = 8
OTHER_LOAD = "Carrying something else."

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def line(facts: Mapping[str, Any], hypothesis: str) -> str:
    """The person's walk since its hands last changed, and where the hypothesis's objects now lie from it.

    The view is turned and mirrored so that the walk leads ahead, and then to the left.
    """
    names, now = facts["objects"], facts["frames"][-1]
    if not set(hypothesis.split(" and ")) <= set(names):
        raise InputError(f"This proposer knows no goal {shorten(hypothesis)!r}.")
    goal = [names.index(name) for name in hypothesis.split(" and ")]
    *_, then = takewhile(lambda frame: frame.person_holds == now.person_holds, reversed(facts["frames"]))
    walk = _offset(then.person, now.person)
    axes = (0, 1) if abs(walk[0]) >= abs(walk[1]) else (1, 0)

    def words(offset: Sequence[int]) -> str:
        ahead, left = (-offset[axis] if walk[axis] < 0 else offset[axis] for axis in axes)
        return (
            f"{_NUMBERS[abs(ahead)]} {'behind' if ahead < 0 else 'ahead'}"
            f" {_NUMBERS[abs(left)]} {'right' if left < 0 else 'left'}"
        )

    goal.sort(key=lambda thing: sum(map(abs, _offset(then.person, now.objects[thing]))))
    places = [words(_offset(now.person, now.objects[thing])) for thing in goal if thing != now.person_holds]
    if now.person_holds is None:
        return f"Walked {words(walk)}. Near goal {places[0]}. Far goal {places[1]}."
    return f"Carried {words(walk)}. Goal {places[0]}." if now.person_holds in goal else OTHER_LOAD


def _offset(start: Sequence[int], end: Sequence[int]) -> tuple[int, int]:
    return end[0] - start[0], end[1] - start[1]


class Ranker(torch.nn.Module):  # type: ignore[misc]
    """Only the adapter and the head are trained."""

    def __init__(self, base: str) -> None:
        super().__init__()
        network, self.tokenizer = load(base, "cpu", "float32")
        body = network.base_model.requires_grad_(False)
        if not isinstance(getattr(body, "layers", None), torch.nn.ModuleList):
            raise InputError(f"The blocks of local:{base} cannot be cut. Use a model of Llama's design.")
        body.layers = body.layers[:BLOCKS]
        adapter = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
        self.body = inject_adapter_in_model(adapter, body)
        self.head = torch.nn.Linear(body.config.hidden_size, 1, bias=False)

    def forward(self, lines: Sequence[str]) -> Any:
        """A score for each line. Equal lines are read once, and those of one length together."""
        tokens = {text: self.tokenizer.encode(text) for text in dict.fromkeys(lines)}
        scores: dict[str, Any] = {}
        for texts in grouped(tokens, lambda text: len(tokens[text])).values():
            ids = torch.tensor([tokens[text] for text in texts], device=self.head.weight.device)
            last = self.body(input_ids=ids, use_cache=False).last_hidden_state[:, -1]
            scores.update(zip(texts, self.head(last)[:, 0], strict=True))
        return torch.stack([scores[text] for text in lines])


def goal_probs(network: Ranker, public: Public, options: Sequence[str] | None = None) -> dict[str, float]:
    """The belief over `options`, or else over the hypotheses that the prior allows."""
    if public.planner is None or not {"objects", "frames"} <= public.facts.keys():
        raise InputError("A proposer that was trained with --task ranking works in grid-world only.")
    names = list(dict.fromkeys(options or public.planner.hypotheses(public)))
    with torch.no_grad():
        scores = network([line(public.facts, name) for name in names])
    return dict(zip(names, scores.cpu().double().softmax(0).tolist(), strict=True))


class RankingProposer:
    """Runs in this process, as the compact proposer does, so it makes no recorded call."""

    calls = 0

    def __init__(self, base: str, checkpoint: Path) -> None:
        self._network = Ranker(base)
        restore(self._network, checkpoint)

    async def propose(
        self, public: Public, other: str, mind: object, options: Sequence[str] | None
    ) -> dict[str, float]:
        return goal_probs(self._network, public, options)
