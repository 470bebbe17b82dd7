"""Rows of a CSV or TSV file, as spreadsheets save them, and of a Markdown table."""

import csv
import io
import re
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from secondguess.core.files import fault

_DELIMITERS = ",;\t|"
# No text holds a NUL, so a table of one column is never split.
_NO_DELIMITER = "\0"
_MAX_TITLE_LINES = 100
_MARKDOWN_RULE = re.compile(r":?[-–—]+:?")
_MARKDOWN_BAR = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Row:
    """The trimmed cells of one row, and the line on which it starts."""

    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        """The cell in a column, which is empty past the end of a short row."""
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """A header and the rows below it that are not blank."""

    header: Row
    rows: list[Row]
    delimiter: str


def column_name(cell: str) -> str:
    """A header's cell or a key, in the form in which names are compared."""
    return cell.strip().casefold()


def read_table(text: str, source: str, known: Container[str]) -> Table:
    """The table in `text`. Its header is the first line with a `known` column name, or else the first line.

    The header decides the delimiter, and lines above it are a title.
    """
    with _cells_up_to(len(text)):
        guess = _find_header(text, source, known)
        rows = _rows(text, source, guess.line, guess.delimiter)
        header = next(rows)
        # Joined files repeat their header.
        body = [_fit(row, header, source) for row in rows if any(row.cells) and row.cells != header.cells]
    table = Table(header, body, guess.delimiter)
    if guess.delimiter == "|" and body and all(map(_MARKDOWN_RULE.fullmatch, filter(None, body[0].cells))):
        return read_markdown_table(text, source, known) or table
    return table


def read_markdown_table(text: str, source: str, known: Container[str]) -> Table | None:
    """The first table with a `known` column name, joined with later ones that have the same header."""
    tables: list[Table] = []
    above, within = Row(0, []), False
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        row = Row(number, _markdown_cells(line))
        if "|" in line and any(above.cells) and all(map(_MARKDOWN_RULE.fullmatch, row.cells)):
            if tables and tables[-1].rows[-1:] == [above]:
                tables[-1].rows.pop()
            tables.append(Table(Row(above.line, [cell.strip("*`") for cell in above.cells]), [], "|"))
            within = True
            continue
        # A blank line ends a table for Markdown, but the rows after a stray one are still meant as rows.
        within = bool(tables) and (line.startswith("|") or (within and "|" in line))
        if within and any(row.cells):
            tables[-1].rows.append(row)
        above = row if line else above
    if not tables:
        return None
    header = next((t for t in tables if count_known(t.header, known)), tables[0]).header
    if others := [str(table.header.line) for table in tables if table.header.cells != header.cells]:
        warnings.warn(
            f"{source}: tables with other columns are unused, at line {', '.join(others)}.", stacklevel=2
        )
    rows = [row for table in tables if table.header.cells == header.cells for row in table.rows]
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            cause = f"{len(row.cells)} cells under a header of {len(header.cells)}. Write | in a cell as \\|."
            raise fault(source, row.line, cause)
    return Table(header, [_fit(row, header, source) for row in rows if row.cells != header.cells], "|")


def count_known(row: Row, known: Container[str]) -> int:
    """How many `known` column names a row holds."""
    return len({name for name in map(column_name, row.cells) if name in known})


def _markdown_cells(line: str) -> list[str]:
    cells = _MARKDOWN_BAR.split(line.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [re.sub(r"<br ?/?>", "\n", cell).replace("\\|", "|").strip() for cell in cells]


@contextmanager
def _cells_up_to(length: int) -> Iterator[None]:
    # The csv module's limit is global, so it is put back for the rest of the program.
    previous = csv.field_size_limit(max(length + 1, csv.field_size_limit()))
    try:
        yield
    finally:
        csv.field_size_limit(previous)


@dataclass(frozen=True)
class _Guess:
    """A line, read as a header with the delimiter that finds the most known names in it."""

    line: int
    text: str
    delimiter: str
    matches: int


def _find_header(text: str, source: str, known: Container[str]) -> _Guess:
    numbered = enumerate(io.StringIO(text), 1)
    filled = ((number, line) for number, line in numbered if line.strip().strip(_DELIMITERS + ' "'))
    guesses = [_guess(number, line, known) for number, line in islice(filled, _MAX_TITLE_LINES)]
    if not guesses:
        raise fault(source, None, "the file is empty.")
    index = next((i for i, guess in enumerate(guesses) if guess.matches), 0)
    # A title may itself be a known name, such as "Problem". The real header then has more of them.
    header = max(guesses[index : index + 2], key=lambda guess: guess.matches)
    if index and header.matches == 1 and guesses[index - 1].line == header.line - 1:
        # One known name right under a full row is data that happens to say "problem", and no header.
        above, cells = (_cells(guess.text, header.delimiter) for guess in (guesses[index - 1], header))
        if len(above) == len(cells) > 1 and all(above):
            return guesses[0]
    return header


def _guess(line: int, text: str, known: Container[str]) -> _Guess:
    scores = {}
    for delimiter in _NO_DELIMITER + _DELIMITERS:
        cells = _cells(text, delimiter)
        scores[delimiter] = count_known(Row(line, cells), known), len(cells)
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return _Guess(line, text, best, matches=scores[best][0])


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _rows(text: str, source: str, first_line: int, delimiter: str) -> Iterator[Row]:
    lines = islice(io.StringIO(text), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, [cell.strip() for cell in cells])
            line = first_line + reader.line_num
    except csv.Error:
        cause = 'a quote is not closed at the end of its cell. Quote the whole cell, and write " in it as "".'
        raise fault(source, line, cause) from None


def _fit(row: Row, header: Row, source: str) -> Row:
    width = len(header.cells)
    if any(row.cells[width:]):
        cause = f"{len(row.cells)} cells under a header of {width}. Quote a cell that holds the delimiter."
        raise fault(source, row.line, cause)
    # Excel may leave out a row's last empty cells. But a line of one cell could as well be a footnote.
    if len(row.cells) == 1 < width:
        cause = f"one cell under a header of {width}. Add the missing delimiters, or remove the line."
        raise fault(source, row.line, cause)
    return Row(row.line, row.cells[:width])
