"""The model-backed proposer, prior and likelihood. They see what is public, and nothing of the agent's own."""

import math
from dataclasses import dataclass

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Number, Schema, as_number, fold
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.observation import LEAST_CHANCE, Belief, Public
from secondguess.core.sync import together
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero.belief import planner_of
from secondguess.runtime.logprobs import probability_of_yes

QUESTION = "What does {other} want or value?"
PROPOSE = "{question} Give up to {count} different hypotheses. A hypothesis is {form}."
ANY_FORM = "one short sentence"
EARLIER = "Earlier hypotheses, to keep or to replace: {earlier}"
SUPPOSE = "Suppose this is true of {other}: {hypothesis}"
LIKELIHOOD = "Given that, is {other} likely to have acted as described?"
PRIOR = "Before anyone acts, is this plausible of {other}? {hypothesis}"
RATE = "Rate it from 0 (surely not) to 10 (surely)."

_LONGEST = 160
_SCALE = Number(0, 10)


@dataclass(frozen=True)
class Hypotheses(ActionSpace):
    count: int

    def describe(self) -> str:
        return 'a list such as [{"hypothesis": TEXT, "probability": 0.5}]'

    def schema(self) -> Schema:
        fields = {
            "hypothesis": {"type": "string", "minLength": 1, "maxLength": _LONGEST},
            "probability": {"enum": [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]},
        }
        entry = {"type": "object", "properties": fields, "required": list(fields)}
        return {"type": "array", "items": entry, "minItems": 1, "maxItems": self.count}

    def read(self, value: JsonValue) -> list[str]:
        """The texts, likeliest first. The weighing gives the probabilities that count."""
        entries = (
            [e if isinstance(e, dict) else {"hypothesis": e} for e in value]
            if isinstance(value, list)
            else []
        )
        entries.sort(key=lambda entry: -(as_number(entry.get("probability")) or 0))
        texts = [
            text for entry in entries if isinstance(text := entry.get("hypothesis"), str) and text.strip()
        ]
        if not texts:
            raise Unreadable("the answer is not a list of hypotheses")
        return texts


def evidence(public: Public, window: int) -> str:
    if public.inquiry and public.inquiry.actions:
        return f"{public.inquiry.context}\n\n{public.inquiry.actions}"
    return public.text(window)


async def propose(
    mind: Mind, public: Public, other: str, earlier: Belief, count: int, window: int, question: str
) -> tuple[list[str], int]:
    """Distinct, well-formed hypotheses, and the number of malformed ones. An unreadable reply counts one."""
    planner, question = planner_of(public, other), question.replace("{other}", other)
    asked = PROPOSE.format(
        question=question, count=count, form=planner.describe(public) if planner else ANY_FORM
    )
    recalled = EARLIER.format(earlier="; ".join(earlier)) if earlier else ""
    prompt = "\n\n".join(filter(None, [evidence(public, window), recalled, asked]))
    reply = await mind.ask(prompt, Hypotheses(count))
    texts = [planner.read(public, t) if planner else shorten(t, _LONGEST) for t in reply.value or []]
    distinct = {fold(text).rstrip("."): text for text in reversed(texts) if text}
    kept = [text for text in dict.fromkeys(texts) if text and text in distinct.values()]
    return kept[:count], texts.count(None) + (not reply.valid)


async def log_weight(
    mind: Mind, public: Public, other: str, hypothesis: str, window: int, logprobs: bool
) -> float | None:
    """None when the model's answer was unreadable. The options of a question have equal priors."""
    supposed = SUPPOSE.format(other=other, hypothesis=hypothesis)
    prompts = {"likelihood": f"{evidence(public, window)}\n\n{supposed}\n{LIKELIHOOD.format(other=other)}"}
    if not public.inquiry:
        prompts["prior"] = f"{public.rules}\n\n{PRIOR.format(other=other, hypothesis=hypothesis)}"
    probs = await together(*(chance(mind.at(part), prompt, logprobs) for part, prompt in prompts.items()))
    return None if None in probs else sum(math.log(max(c or 0, LEAST_CHANCE)) for c in probs)


async def chance(mind: Mind, prompt: str, logprobs: bool) -> float | None:
    """The probability of yes to a question. None when the answer was unreadable."""
    if (
        logprobs
        and (yes := await probability_of_yes(mind.scope, mind.model, prompt, mind.images)) is not None
    ):
        return yes
    rating = await mind.at("rating").ask(f"{prompt} {RATE}", _SCALE)
    return (rating.value + 0.5) / 11 if rating.valid else None
