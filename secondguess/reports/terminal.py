"""Prints any result with its finding, tables and warnings, and one episode as a tree."""

import os
import sys
from collections.abc import Callable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text
from rich.tree import Tree

from secondguess.core.errors import shorten
from secondguess.core.plain import plain
from secondguess.core.records import Call, Episode, Score, Span
from secondguess.core.results import Estimate, Result, Table, cell_text
from secondguess.core.values import as_json
from secondguess.traces.conventions import CALL, OPERATION

GUTTER = 2
PIPE_WIDTH = 132

_DETAILS = ("seat", "skills", "level", "imagined", "belief")


def console() -> Console:
    known = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdigit()
    return Console(markup=False, highlight=False, emoji=False, width=None if known else PIPE_WIDTH)


def print_result(result: Result) -> None:
    out = console()
    partial = "Partial result. " if result.unfinished else ""
    out.print(Text(plain(partial + result.finding()), "bold"), soft_wrap=not out.is_terminal)
    for table in result.tables():
        print_table(table, out)
    for warning in result.warnings:
        out.print(Text(f"\nNote: {plain(warning)}", "yellow"))


def print_table(table: Table, out: Console) -> None:
    out.print(Text(f"\n{plain(table.title)}", "bold"))
    for part, columns in enumerate(_parts(table, out.width)):
        drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for column in columns:
            drawn.add_column(Text(_heading(table.columns[column])), overflow="fold")
        for row in table.rows:
            drawn.add_row(*(Text(cell_text(row[column])) for column in columns))
        if part:
            out.print()
        out.print(drawn)
    if table.caption:
        out.print(Text(f"\n{plain(table.caption)}", "dim"))


def _heading(column: str) -> str:
    return plain(column).replace("_", " ")


def _parts(table: Table, width: int) -> list[list[int]]:
    """The columns to draw together. Words can wrap, but a wide table of estimates is cut into parts."""
    columns = range(len(table.columns))
    if not any(isinstance(cell, Estimate) for row in table.rows for cell in row):
        return [list(columns)]
    texts = [list(map(_heading, table.columns)), *(list(map(cell_text, row)) for row in table.rows)]
    widths = [max(cell_len(row[column]) for row in texts) + GUTTER for column in columns]
    parts = [[0]]
    for column in columns[1:]:
        if len(parts[-1]) > 1 and sum(widths[each] for each in [*parts[-1], column]) - GUTTER > width:
            parts.append([0])
        parts[-1].append(column)
    return parts


def print_episode(
    episode: Episode, scores: Sequence[Score], call: Callable[[str], Call | None], prompts: bool = False
) -> None:
    about = ", ".join(f"{name} {value}" for name, value in episode.labels.items())
    root = Tree(_line(f"{episode.environment} {episode.id}", about))
    nodes = {episode.spans[0].span_id: root}
    moves = {
        episode.span_at(episode.path(number, seat)).span_id: (number, decision)
        for number, turn in enumerate(episode.turns)
        for seat, decision in turn.decisions.items()
    }
    for span in episode.spans[1:]:
        label = _line(span.name.removeprefix("invoke_agent "), _details(span))
        if span.span_id in moves:
            number, decision = moves[span.span_id]
            move = shorten(as_json(decision.value)) if decision.valid else f"invalid: {decision.invalid}"
            label = Text.assemble(
                f"turn {number}: ", label, " → ", (plain(move), "green" if decision.valid else "red")
            )
        node = nodes[span.span_id] = nodes.get(span.parent_id or "", root).add(label)
        made = span.attributes[OPERATION] in ("chat", "execute_tool") and call(str(span.attributes.get(CALL)))
        if made:
            for message in made.messages if prompts else []:
                node.add(Text(plain(f"{message['role']}: {message['content']}"), "dim"))
            node.add(Text(plain(made.text or as_json(made.reply.get("tool_calls", "")))))
    for score in scores:
        found = ", ".join(filter(None, [None if score.value is None else f"{score.value:g}", score.label]))
        nodes[episode.span_at(score.path).span_id].add(Text(plain(f"{score.name}: {found}"), "cyan"))
    out = console()
    out.print(root)
    for line in episode.transcript:
        out.print(Text(plain(line)))


def _line(name: str, details: str) -> Text:
    return Text.assemble((plain(name), "bold"), (plain(f" ({details})") if details else "", "dim"))


def _details(span: Span) -> str:
    found = {name: span.attributes.get(f"secondguess.{name}") for name in _DETAILS}
    words = [
        f"{name} {', '.join(v) if isinstance(v, list) else v}" for name, v in found.items() if v is not None
    ]
    return ", ".join([*words, *(["reused"] if span.attributes.get("secondguess.reused") else [])])
