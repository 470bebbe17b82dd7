"""How well the grid's questions can be answered without the actions, unpaired and as twins.

    python benchmarks/blind_readers.py runs/compact

The logistic model is fitted, with labels, on the starts of unpaired questions. The compact network is a trained
proposer's folder, and is shown the start and no step.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sklearn.linear_model import LogisticRegression

from secondguess.core import statistics
from secondguess.environments import GridWorld
from secondguess.environments.grid.rules import GOALS, layout_of, may_start
from secondguess.environments.world import Question, likeliest_is
from secondguess.graphs.mindzero.trained import Manifest
from secondguess.models import compact

FITTED, TESTED = range(10**6, 10**6 + 400), range(200)

Reader = Callable[[Question], float]


def start_features(question: Question) -> list[float]:
    """For the first option less the second: whether the start rule allows it, and its three distances."""
    layout, start = layout_of(question.seen.facts["walls"]), question.seen.facts["frames"][0]
    away, rows = layout.distances(start.person), []
    for name in question.inquiry.hypotheses.values():
        a, b = (start.objects[thing] for thing in GOALS[name])
        rows.append(
            [may_start(layout, start, GOALS[name]), *sorted([away[a], away[b]]), layout.distances(a)[b]]
        )
    return [first - second for first, second in zip(*rows, strict=True)]


def first_is_right(question: Question) -> bool:
    return question.task.answer == question.task.choices[0]


def logistic(questions: Sequence[Question]) -> Reader:
    model = LogisticRegression().fit(
        list(map(start_features, questions)), list(map(first_is_right, questions))
    )
    return lambda question: float(model.predict([start_features(question)])[0] == first_is_right(question))


def network(folder: Path) -> Reader:
    trained = compact.CompactNetwork()
    compact.restore(trained, compact.checkpoint_path(folder, Manifest.read(folder).steps))

    def read(question: Question) -> float:
        facts = {**question.seen.facts, "frames": question.seen.facts["frames"][:1], "actions": ()}
        belief = compact.goal_probs(trained, replace(question.seen, facts=facts))
        options = {option: belief[goal] for option, goal in question.inquiry.hypotheses.items()}
        return likeliest_is(options, question.task.answer or "")

    return read


def main(folder: str) -> None:
    world = GridWorld()
    readers: dict[str, Reader] = {
        "prior": lambda question: question.blind_score() or 0,
        "logistic model": logistic([question for seed in FITTED for question in world.questions(seed)]),
        "compact network": network(Path(folder)),
    }
    for kind, ask in {"unpaired": world.questions, "twins": world.twins}.items():
        groups = list(map(ask, TESTED))
        sizes = list(map(len, groups))
        for name, read in readers.items():
            accuracy = statistics.share([sum(map(read, group)) for group in groups], sizes)
            print(f"{sum(sizes)} {kind}, {name}: {accuracy:.1%}")


if __name__ == "__main__":
    main(sys.argv[1])
