"""Solves a logic problem from its text alone. It shares nothing with the generator, and so can check it."""

import re
from collections import deque

from secondguess.core.errors import InputError, shorten

_QUESTION = re.compile(r"True or false: (\w+) is ((?:not )?\w+)\.")
_SENTENCES = (
    re.compile(r"(?:Every |Each )?(\w+) is (?:a )?((?:not )?\w+)\."),
    re.compile(r"(\w+)s are ((?:not )?\w+?)s?\."),
)


def prove(context: str, question: str, *, backwards: bool = False) -> dict[bool, tuple[str, ...]]:
    """Each answer that can be derived, with its shortest derivation. A sound problem has exactly one.

    With `backwards`, a rule between classes may also be misread from right to left.
    """
    asked = _QUESTION.fullmatch(question)
    if not asked:
        raise InputError(f"The prover cannot read the question {shorten(question)!r}.")
    person, claim = asked[1].lower(), asked[2]
    denial = claim.removeprefix("not ") if claim.startswith("not ") else f"not {claim}"
    steps: dict[str, list[tuple[str, str]]] = {}
    for sentence in re.split(r"(?<=\.)\s+", context.strip()):
        subject, predicate = _read(sentence)
        steps.setdefault(subject, []).append((predicate, sentence))
        if backwards and predicate not in (claim, denial):
            steps.setdefault(predicate, []).append((subject, sentence))
    derived: dict[str, tuple[str, ...]] = {person: ()}
    waiting = deque([person])
    while waiting:
        known = waiting.popleft()
        for new, sentence in steps.get(known, []):
            if new not in derived:
                derived[new] = (*derived[known], sentence)
                waiting.append(new)
    return {answer: derived[goal] for answer, goal in ((True, claim), (False, denial)) if goal in derived}


def _read(sentence: str) -> tuple[str, str]:
    for form in _SENTENCES:
        if match := form.fullmatch(sentence):
            return match[1].lower(), match[2]
    raise InputError(f"The prover cannot read the sentence {shorten(sentence)!r}.")
