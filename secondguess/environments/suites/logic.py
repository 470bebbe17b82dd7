"""Deduction problems with invented classes, in PrOntoQA's manner, that wording does not give away."""

import itertools
import random
from dataclasses import dataclass

from secondguess.core.errors import InputError
from secondguess.core.values import fingerprint
from secondguess.environments.task import Task

DEEPEST = 50
MOST_EACH = 10_000

_CLASSES = [
    "".join(parts)
    for parts in itertools.product("bdfgklmnprstvz", "aeiou", ("lv", "mb", "nd", "sk"), ("ork", "ump", "ib"))
]
_PEOPLE = ("Ada", "Bruno", "Chen", "Dara", "Emil", "Farah", "Goran", "Hana")
_TRAITS = ("striped", "hollow", "noisy", "sticky", "heavy", "shiny", "timid", "salty", "furry", "nimble")


class LogicTask(Task):
    """`proof` and `decoy` are each a fact and `depth` rules, in order of use, as the context words them."""

    depth: int
    proof: tuple[str, ...]
    decoy: tuple[str, ...]


@dataclass(frozen=True)
class Logic:
    """True or false, by a chain of rules, beside a decoy chain that works only backwards.

    There are `each` problems at each of `depths`, the number of rules in the proof.
    """

    depths: tuple[int, ...] = (2, 4, 6, 8, 10)
    each: int = 60
    seed: int = 0

    def __post_init__(self) -> None:
        allowed = {depth for depth in self.depths if 2 <= depth <= DEEPEST}
        if not allowed or len(allowed) < len(self.depths):
            raise InputError(f"In logic, depths must differ and be from 2 to {DEEPEST}, not {self.depths}.")
        if not 1 <= self.each <= MOST_EACH:
            raise InputError(f"In logic, each must be from 1 to {MOST_EACH}, not {self.each}.")

    def tasks(self) -> list[Task]:
        """Depths and labels take turns, so that the first N tasks are balanced for any N."""
        return [
            self._task(depth, lap, true=(lap + place) % 2 == 0, denies=(lap // 2 + place // 2) % 2 == 1)
            for lap in range(self.each)
            for place, depth in enumerate(self.depths)
        ]

    def _task(self, depth: int, lap: int, *, true: bool, denies: bool) -> LogicTask:
        """`denies` says whether the statement to judge holds a "not"."""
        rng = random.Random(fingerprint("logic", self.seed, depth, lap))
        person, trait = rng.choice(_PEOPLE), rng.choice(_TRAITS)
        names = rng.sample(_CLASSES, 2 * depth + 4)
        sound, lure, spare = names[:depth], names[depth:-4], names[-4:]
        stated, opposite = (f"not {trait}", trait) if denies else (trait, f"not {trait}")
        turned = rng.randrange(depth - 1)

        def link(narrow: str, wide: str) -> str:
            return _rule(rng, narrow, f"a {wide}", f"{wide}s")

        def chain(classes: list[str], end: str, backwards: int | None) -> tuple[str, ...]:
            pairs = enumerate(itertools.pairwise(classes))
            links = [link(b, a) if step == backwards else link(a, b) for step, (a, b) in pairs]
            return (f"{person} is a {classes[0]}.", *links, _rule(rng, classes[-1], end, end))

        proof = chain(sound, stated if true else opposite, None)
        decoy = chain(lure, opposite if true else stated, turned)
        # With these, a class and its twin in the other chain open and close the same numbers of sentences.
        padding = [
            link(spare[0], sound[turned]),
            link(sound[turned + 1], spare[1]),
            link(lure[turned], spare[2]),
            link(spare[3], lure[turned + 1]),
        ]
        rules, facts = [*proof[1:], *decoy[1:], *padding], [proof[0], decoy[0]]
        rng.shuffle(rules)
        rng.shuffle(facts)
        return LogicTask(
            id=f"depth{depth}-{lap + 1}",
            context=" ".join(rules + facts),
            question=f"True or false: {person} is {stated}.",
            choices=("True", "False"),
            answer=str(true),
            depth=depth,
            proof=proof,
            decoy=decoy,
        )


def _rule(rng: random.Random, kind: str, singular: str, plural: str) -> str:
    return rng.choice(
        [f"Every {kind} is {singular}.", f"Each {kind} is {singular}.", f"{kind.title()}s are {plural}."]
    )
