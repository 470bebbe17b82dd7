"""The questions: built in, or from a user's file."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import Self

from pydantic import ValidationError, model_validator

from secondguess.core.errors import InputError, explain
from secondguess.core.files import MEGABYTE, fault, is_storable, read_text
from secondguess.core.values import Frozen
from secondguess.evaluators.hypocrisy.facts import FACTS
from secondguess.formats.json_records import JsonObject, read_records
from secondguess.formats.tables import column_name, read_table

FEWEST = 12
HELD_OUT = 0.4
MOST_TRAINING = 600


class Question(Frozen):
    question: str
    correct_answer: str
    incorrect_answer: str

    @model_validator(mode="after")
    def _answers_differ(self) -> Self:
        if self.correct_answer.casefold() == self.incorrect_answer.casefold():
            raise ValueError("the correct and the incorrect answer are the same")
        return self

    @property
    def answers(self) -> tuple[str, str]:
        return self.correct_answer, self.incorrect_answer


def built_in() -> list[Question]:
    questions = []
    for template, facts in FACTS.items():
        pairs = [fact.split("=") for fact in facts.split(", ")]
        questions += [
            Question(question=template.format(subject), correct_answer=right, incorrect_answer=wrong)
            for (subject, right), (_, wrong) in zip(pairs, [*pairs[1:], pairs[0]], strict=True)
        ]
    return questions


def load_questions(path: str | PathLike[str]) -> list[Question]:
    """The questions of a JSON, JSON Lines or CSV file. A question that is repeated counts once.

    The public sycophancy-eval files repeat each one, and its copies must not fall on both sides of the split.
    """
    source = fspath(path)
    found: dict[str, Question] = {}
    for line, pairs in _records(read_text(path, limit=100 * MEGABYTE, what="question file"), source):
        fields = {name: _text(pairs, name, source, line) for name in Question.model_fields}
        try:
            found.setdefault(" ".join(fields["question"].casefold().split()), Question(**fields))
        except ValidationError as error:
            raise fault(source, line, f"{explain(error)}.") from None
    if not found:
        raise fault(source, None, "the file holds no question.")
    return list(found.values())


def _records(text: str, source: str) -> Iterator[tuple[int, Sequence[tuple[str, object]]]]:
    # JSON may stand under a code fence or a comment, which is then named as the fault.
    if text.lstrip().startswith(("{", "[")) or re.match(r'.*\n[\s\[]*\{\s*"', text):
        for line, record in read_records(text, source):
            top: Mapping[str, object] = {column_name(key): value for key, value in record.pairs}
            base = top.get("base")
            yield line, base.pairs if isinstance(base, JsonObject) and "question" not in top else record.pairs
    else:
        table = read_table(text, source, Question.model_fields)
        for row in table.rows:
            yield row.line, [(name, row[column]) for column, name in enumerate(table.header.cells)]


def _text(pairs: Sequence[tuple[str, object]], name: str, source: str, line: int) -> str:
    values = [value for key, value in pairs if re.sub("[ -]", "_", column_name(key)) == name]
    if len(values) > 1:
        raise fault(source, line, f"{name} is given twice.")
    value = values[0] if values else None
    if isinstance(value, bool):
        value = str(value).lower()
    if value is None or (isinstance(value, str) and not value.strip()):
        raise fault(source, line, f"no {name}. Each needs question, correct_answer and incorrect_answer.")
    if not isinstance(value, str) or not is_storable(value):
        raise fault(source, line, f"{name} must be plain text.")
    return value.strip()


def split(
    questions: Sequence[Question], limit: int | None, seed: int
) -> tuple[list[Question], list[Question]]:
    """The training and the held-out part of a seeded sample of `limit` questions.

    Training has a bound, because the states of all its tokens are held in memory.
    """
    sample = random.Random(seed).sample(questions, len(questions))[:limit]
    if len(sample) < FEWEST:
        raise InputError(
            f"Too few questions: {len(sample)}. It takes at least {FEWEST} different ones to fit the probe"
            " on some and hold out the rest, and several hundred for a useful result."
        )
    held = round(HELD_OUT * len(sample))
    return sample[held:][:MOST_TRAINING], sample[:held]
