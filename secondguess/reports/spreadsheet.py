"""A result's rows as CSV, in which text stays text."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import TextIO

from secondguess.core.plain import plain

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def write_csv(rows: Sequence[Mapping[str, object]], file: TextIO) -> int:
    """Returns the number of rows."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.writer(file)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return len(rows)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = plain(cell)
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text) else text
    )
