"""What a report is made of. All text given here is escaped, so callers never write HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from secondguess.core.decision import Decision
from secondguess.core.plain import plain
from secondguess.core.records import Episode, Turn
from secondguess.core.results import Estimate, Result, Table
from secondguess.core.values import as_json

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


def transcript(episode: Episode, summary: str, *, open: bool = False) -> Markup:
    """An episode that opens on a click: what happened, each reply, and whom a K-level player imagined."""
    body = fill("transcript.html", episode=episode, move=move, reply=reply, ladder=_ladder)
    return fold(summary, [body], open=open)


def move(decision: Decision) -> str:
    return _shown(decision.value) if decision.valid else f"invalid ({decision.invalid})"


def reply(decision: Decision) -> str:
    """All that was said for a decision: the reply, or each message of a team."""
    messages = decision.notes.get("messages")
    if not messages:
        return decision.text
    return "\n\n".join(f"▸ {speech}\n{message['text']}" for speech, message in messages.items())


def _shown(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def _ladder(decision: Decision, turn: Turn) -> list[tuple[str, list[str]]]:
    """Each level from the top, with its imagined moves. Those used as predictions have the real move too."""
    levels, depths = decision.notes.get("levels", {}), decision.notes.get("depths", {})

    def rung(level: str, seat: str, value: object) -> str:
        text = f"{seat} plays {_shown(value)}" if value is not None else f"{seat}: invalid"
        real = turn.decisions.get(seat) if str(depths.get(seat)) == level else None
        return f"{text} (really {move(real)})" if real else text

    return [
        (level, [rung(level, seat, value) for seat, value in levels[level].items()])
        for level in sorted(levels, key=int, reverse=True)
    ]
