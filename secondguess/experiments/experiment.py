"""Several commands in one run, sharing its calls and its budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import SerializeAsAny, field_validator

from secondguess.core.errors import RequirementNotMet, Unfinished
from secondguess.core.results import Calls, Cell, Result, Table, Usage
from secondguess.core.values import Frozen, as_json
from secondguess.evaluators.evaluator import Evaluator, Plan
from secondguess.evaluators.plan import total
from secondguess.evaluators.stored import parse_result
from secondguess.runner.session import Session

Settings = dict[str, str | bool | int | float]


def _labels(settings: Settings) -> dict[str, str]:
    return {key: value if isinstance(value, str) else as_json(value) for key, value in settings.items()}


def title(name: str, settings: Settings) -> str:
    values = ", ".join(f"{key}={value}" for key, value in _labels(settings).items())
    return f"{name} ({values})" if values else name


class Part(Frozen):
    """One point of the grid. `settings` holds the values of the keys that were crossed."""

    name: str
    settings: Settings
    result: SerializeAsAny[Result]

    @field_validator("result", mode="before")
    @classmethod
    def _of_its_kind(cls, result: Any) -> Any:
        return parse_result(result) if isinstance(result, dict) else result

    @property
    def title(self) -> str:
        return title(self.name, self.settings)

    @property
    def labels(self) -> dict[str, str]:
        return _labels(self.settings)


class ExperimentResult(Result):
    kind: Literal["experiment"] = "experiment"
    name: str
    planned: int
    parts: list[Part]

    def finding(self) -> str:
        lines = [
            f"- {part.title}{', partial' if part.result.unfinished else ''}: {part.result.finding()}"
            for part in self.parts
        ]
        return "\n".join(
            [f"The experiment {self.name} ran {len(self.parts)} of {self.planned} parts.", *lines]
        )

    def summary(self) -> dict[str, Any]:
        parts = [
            {**part.model_dump(exclude={"result"}), "result": part.result.summary()} for part in self.parts
        ]
        return self.model_dump(mode="json", exclude={"parts"}) | {"parts": parts}

    def tables(self) -> list[Table]:
        overview = _stack("Overview", [(p, [row]) for p in self.parts if (row := p.result.headline())])
        own = [
            table.replace(title=f"{part.title}: {table.title}")
            for part in self.parts
            for table in part.result.tables()
        ]
        return [overview, *own] if len(overview.rows) > 1 else own

    def records(self) -> Table:
        return _stack("Records", [(part, part.result.rows()) for part in self.parts])


def _stack(title: str, parts: Sequence[tuple[Part, list[dict[str, Cell]]]]) -> Table:
    rows = [{"part": part.name, **part.labels, **row} for part, own in parts for row in own]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return Table(title=title, columns=columns, rows=[[row.get(column) for column in columns] for row in rows])


@dataclass(frozen=True)
class Step:
    name: str
    settings: Settings
    plan: Plan[Result]
    evaluator: Evaluator


@dataclass(frozen=True)
class Experiment:
    name: str
    steps: Sequence[Step]

    def most_calls(self) -> int | None:
        return total(step.plan.most_calls() for step in self.steps)

    def verify(self, result: ExperimentResult) -> None:
        for step, part in zip(self.steps, result.parts, strict=True):
            try:
                step.evaluator.verify(part.result)
            except RequirementNotMet as error:
                raise RequirementNotMet(f"{part.title}: {error}", result) from None

    async def perform(self, session: Session) -> ExperimentResult:
        parts: list[Part] = []
        for step in self.steps:
            if session.exhausted:
                session.unfinished = str(session.gateway.stopped)
                break
            earlier, session.unfinished = session.unfinished, None
            before = replace(session.ledger)
            # A part is counted afresh, so that an earlier one's unknown cost does not hide its own.
            session.ledger.spent = start = Usage(calls=before.spent.calls)
            try:
                result = await step.plan.perform(session)
            except Unfinished as error:
                session.unfinished = str(error)
                continue
            finally:
                await session.gateway.drain()
                spent, now = session.ledger.spent - start, session.ledger
                now.spent = before.spent + spent
            calls = Calls(
                made=spent.calls, reused=now.reused - before.reused, failed=now.failed - before.failed
            )
            result = result.replace(unfinished=session.unfinished, calls=calls, spent=spent)
            parts.append(Part(name=step.name, settings=step.settings, result=result))
            session.unfinished = session.unfinished or earlier
        warnings = list(dict.fromkeys(warning for part in parts for warning in part.result.warnings))
        return ExperimentResult(name=self.name, planned=len(self.steps), parts=parts, warnings=warnings)
