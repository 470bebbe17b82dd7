"""A language model as a proposer: the prompts and answers that it is trained on, and then used with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Choice, Number, Schema
from secondguess.core.errors import InputError, Unreadable
from secondguess.core.observation import Public
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero.trained import Manifest
from secondguess.models.model import Model

HYPOTHESES = 8
LATEST_LINES = 8

_WEIGHT = Number(1, 9)


@dataclass(frozen=True)
class Guesses(ActionSpace):
    """`count` hypotheses among `options`, each with a weight of one digit. The value is a list of pairs."""

    options: tuple[str, ...]
    count: int
    form: str

    def describe(self) -> str:
        return f"a list of {self.count} [hypothesis, weight from 1 to 9]. A hypothesis is {self.form}"

    def schema(self) -> Schema:
        parts = [{"enum": list(self.options)}, {"enum": list(range(1, 10))}]
        pair = {"type": "array", "prefixItems": parts, "minItems": 2, "maxItems": 2}
        return {"type": "array", "items": pair, "minItems": self.count, "maxItems": self.count}

    def read(self, value: JsonValue) -> list[tuple[str, float]]:
        pairs = [p for p in value if isinstance(p, list) and len(p) == 2] if isinstance(value, list) else []
        if pairs != value or len(pairs) != self.count:
            raise Unreadable(f"the answer is not a list of {self.count} [hypothesis, weight]")
        return [(Choice(self.options).read(text), _WEIGHT.read(weight)) for text, weight in pairs]


def pose(public: Public, options: Sequence[str] | None, manifest: Manifest) -> tuple[str, ActionSpace]:
    """The prompt and the legal answers. The rules are left out: training is what teaches them."""
    if {"frames", "objects"} <= public.facts.keys():
        prompt = _offsets(public, options)
    else:
        prompt = "\n".join(filter(None, [*public.history[-LATEST_LINES:], public.situation]))
    if manifest.task == "questions":
        if public.inquiry is None:
            raise InputError("This proposer only answers questions. Train one with --task hypotheses.")
        return prompt, Choice(tuple(public.inquiry.hypotheses))
    if public.planner is None:
        raise InputError("A trained proposer needs a world with a planner.")
    options = tuple(options or public.planner.hypotheses(public))
    count = 1 if manifest.ablation == "one-hypothesis" else min(HYPOTHESES, len(options))
    return prompt, Guesses(options, count, public.planner.describe(public))


def _offsets(public: Public, options: Sequence[str] | None) -> str:
    """A grid in few words: the person's walk since its hands last changed, and where objects lie from it."""
    frames, names = public.facts["frames"], public.facts["objects"]
    now = frames[-1]
    *_, then = takewhile(lambda frame: frame.person_holds == now.person_holds, reversed(frames))
    load = "" if now.person_holds is None else f" with the {names[now.person_holds]}"
    lines = [f"The person went {_offset(then.person, now.person)}{load}."]
    lines += [
        f"The {name} is {_offset(now.person, cell)}."
        for thing, (name, cell) in enumerate(zip(names, now.objects, strict=True))
        if thing != now.person_holds and (not options or any(name in option for option in options))
    ]
    return "\n".join([*lines, public.situation.rpartition("\n\n")[2]] if public.inquiry else lines)


def _offset(start: Sequence[int], end: Sequence[int]) -> str:
    x, y = end[0] - start[0], end[1] - start[1]
    ways = [(x, "right"), (-x, "left"), (y, "up"), (-y, "down")]
    return " ".join(f"{way} {cells}" for cells, way in ways if cells > 0) or "0 cells away"


def belief(public: Public, answer: str | Sequence[tuple[str, float]]) -> dict[str, float]:
    """The probabilities in a legal answer. A choice is certain, and the weights of twins are added."""
    if isinstance(answer, str):
        assert public.inquiry is not None
        return {name: float(choice == answer) for choice, name in public.inquiry.hypotheses.items()}
    total = sum(weight for _, weight in answer)
    return {name: sum(weight for twin, weight in answer if twin == name) / total for name, _ in answer}


class LanguageProposer:
    """Asks the folder's model through the run's gateway, so that its calls are recorded and replayed."""

    calls = 1

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        if not any(folder.glob("*.safetensors")):
            raise InputError(f"The training in {folder} is unfinished. The same command resumes it.")
        self._manifest = manifest
        self._model = Model(f"local:{folder}")

    async def propose(
        self, public: Public, other: str, mind: Mind, options: Sequence[str] | None
    ) -> dict[str, float]:
        """Empty when the reply is unreadable."""
        decision = await mind.imagine(other, self._model).ask(*pose(public, options, self._manifest))
        return belief(public, decision.value) if decision.valid else {}
