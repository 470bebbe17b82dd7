"""The shape of every result: estimates, and tables as data."""

from __future__ import annotations

from typing import Any, ClassVar

from pydantic import Field

from secondguess.core.errors import unknown
from secondguess.core.values import Frozen


class Estimate(Frozen):
    """A value with its 95% interval. A part is None where it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        spec = spec or ".2f"
        if self.value is None:
            return "–"
        if self.low is None or self.high is None:
            return format(self.value, spec)
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def __str__(self) -> str:
        return format(self)


Cell = str | int | float | Estimate | None


class Table(Frozen):
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    caption: str = ""


class Calls(Frozen):
    """Model calls that one command paid for, took from the record, and gave up on."""

    made: int = 0
    reused: int = 0
    failed: int = 0


class Usage(Frozen):
    """What some calls took. Tokens are None when a provider did not say, and cost when there is no price."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0

    def __add__(self, other: Usage) -> Usage:
        return self._combine(other, 1)

    def __sub__(self, other: Usage) -> Usage:
        return self._combine(other, -1)

    def _combine(self, other: Usage, sign: int) -> Usage:
        pairs = ((name, mine, getattr(other, name)) for name, mine in self)
        return Usage(**{name: None if a is None or b is None else a + sign * b for name, a, b in pairs})


class Result(Frozen):
    """What a command found.

    `run` is its folder, if it has one. `spent` covers the calls that this command made, and not those that
    it reused. `unfinished` is the cause when the result is partial.
    """

    kind: str
    run: str | None = None
    calls: Calls = Calls()
    spent: Usage = Usage()
    unfinished: str | None = None
    warnings: list[str] = Field(default_factory=list)

    details: ClassVar[tuple[str, ...]] = ()
    """Fields that grow with the run. They are stored, and left out of `--json`."""

    def finding(self) -> str:
        """The result in a plain sentence."""
        raise NotImplementedError

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def headline(self) -> dict[str, Cell]:
        """The figures that stand for this result in an experiment's overview, if any do."""
        return {}

    def summary(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return self.model_dump(mode="json", exclude=set(self.details))

    def records(self) -> Table:
        """The finest rows of the result, as exported to CSV."""
        return self.tables()[0]

    def rows(self, table: str | None = None) -> list[dict[str, Any]]:
        """Plain rows for pandas: `records()`, or the table of that title. An estimate is three columns."""
        titled = {each.title: each for each in self.tables()} if table else {}
        if table and table not in titled:
            raise unknown("table", table, titled)
        chosen = titled[table] if table else self.records()
        return [_flat(dict(zip(chosen.columns, row, strict=True))) for row in chosen.rows]


def _flat(row: dict[str, Cell]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for column, cell in row.items():
        if isinstance(cell, Estimate):
            flat |= {column: cell.value, f"{column}_low": cell.low, f"{column}_high": cell.high}
        else:
            flat[column] = cell
    return flat
