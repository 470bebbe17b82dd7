"""Prints any result: its finding, its tables, and its warnings."""

import os
import sys

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from secondguess.core.plain import plain
from secondguess.core.results import Estimate, Result, Table, cell_text

GUTTER = 2
PIPE_WIDTH = 132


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
