"""Prints any result: its finding, its tables, and its warnings."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from secondguess.core.plain import plain
from secondguess.core.results import Cell, Result, Table


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 132)


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, float):
        return f"{cell:.2g}" if 0 < abs(cell) < 0.01 else f"{cell:.2f}"
    return plain(str(cell))


def print_result(result: Result) -> None:
    out = console()
    partial = "Partial result. " if result.unfinished else ""
    out.print(Text(plain(partial + result.finding()), "bold"), soft_wrap=not out.is_terminal)
    for table in result.tables():
        print_table(table, out)
    for warning in result.warnings:
        out.print(Text(f"\nNote: {plain(warning)}", "yellow"))


def print_table(table: Table, out: Console) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in table.columns:
        drawn.add_column(Text(plain(column).replace("_", " ")), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(cell_text(cell)) for cell in row))
    out.print(Text(f"\n{plain(table.title)}", "bold"))
    out.print(drawn)
    if table.caption:
        out.print(Text(plain(table.caption), "dim"))
