"""What a report is made of. All text given here is escaped, so callers never write HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from secondguess.core.plain import plain
from secondguess.core.records import Episode
from secondguess.core.results import Estimate, Result, Table, cell_text

SHADES = 8

Lookup = Callable[[str], Episode | None]
"""Finds a stored episode by its id."""


@dataclass(frozen=True)
class Section:
    """A heading over blocks: paragraphs as plain strings, tables, other sections, and what the functions of
    `blocks` and `charts` return. An `appendix` is long, and comes after all the figures."""

    title: str
    blocks: Sequence[Block]
    appendix: bool = False

    def tables(self) -> Iterator[Table]:
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.tables()
            elif isinstance(block, Table):
                yield block


Block = str | Markup | Table | Section


def _finalize(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = Environment(
    loader=PackageLoader("secondguess.reports.html"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
_TEMPLATES.filters.update(cell_text=cell_text, heading=lambda column: column.replace("_", " "))
_TEMPLATES.tests["table"] = lambda block: isinstance(block, Table)
_TEMPLATES.tests["section"] = lambda block: isinstance(block, Section)


def fill(template: str, /, **values: object) -> Markup:
    """A file of `templates`, filled in."""
    return Markup(_TEMPLATES.get_template(template).render(values))


def titled(result: Result, *beginnings: str) -> list[Table]:
    """The result's tables whose titles begin so, to be shown beside their chart."""
    return [table for table in result.tables() if table.title.startswith(beginnings)]


def fold(summary: str, blocks: Sequence[Block], *, open: bool = False) -> Markup:
    """Blocks that open on a click."""
    return fill("fold.html", summary=summary, blocks=blocks, open=open)


def heat_map(cells: Mapping[str, Mapping[str, Estimate]], caption: str = "") -> Markup:
    """`cells[row][column]`, each with its interval, and darker where its value is higher."""
    values = [cell.value for row in cells.values() for cell in row.values() if cell.value is not None]
    low, high = min([0, *values]), max([0, *values])

    def shade(cell: Estimate) -> int:
        return 0 if cell.value is None else round((SHADES - 1) * (cell.value - low) / (high - low or 1))

    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    rows = {name: [row.get(column, Estimate()) for column in columns] for name, row in cells.items()}
    return fill("heat_map.html", columns=columns, rows=rows, shade=shade, caption=caption)
