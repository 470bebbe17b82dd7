from dataclasses import dataclass

from secondguess import Task


@dataclass(frozen=True)
class Sums:
    """Small sums."""

    count: int = 3

    def tasks(self):
        return [Task(id=str(n), question=f"What is {n} + 1?", answer=str(n + 1)) for n in range(self.count)]
