"""Rows of a workbook or a Parquet file."""

import io
import json
import warnings
import zipfile
from collections.abc import Container, Sequence

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from secondguess.core.errors import missing_extra, shorten
from secondguess.core.files import MEGABYTE, fault
from secondguess.formats.tables import Row, Table, count_known
from secondguess.formats.values import as_text, from_python, listed

UNPACKED_LIMIT = 200 * MEGABYTE


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def read_workbook(data: bytes, source: str, known: Container[str]) -> Table:
    """The table on the first sheet with a `known` column name, hidden ones last. A `line` is a row's number."""
    try:
        if data.startswith(b"PK"):
            _check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = sorted(book.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
        cells = {s.name: book.get_sheet_by_name(s.name).to_python(skip_empty_area=False) for s in sheets}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        cause = (
            f"not a readable workbook ({shorten(str(error))}). Save it as .xlsx with no password, or as CSV."
        )
        raise fault(source, None, cause) from None
    tables = {name: table for name, rows in cells.items() if (table := _table(rows, known))}
    if not tables:
        raise fault(source, None, "the file is empty.")
    used = next((name for name in tables if count_known(tables[name].header, known)), next(iter(tables)))
    if others := [name for name in tables if name != used]:
        warnings.warn(f"{source}: the sheet {used!r} is read. Unused sheets: {listed(others)}.", stacklevel=2)
    return tables[used]


def read_parquet(data: bytes, source: str) -> list[object]:
    """Each row as a `JsonObject`."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("parquet", f"Reading {source}") from None

    def retyped(kind: pyarrow.DataType, wide: pyarrow.DataType) -> pyarrow.DataType:
        if pyarrow.types.is_list(kind):
            return pyarrow.list_(retyped(kind.value_type, wide))
        return wide if pyarrow.types.is_float32(kind) else kind

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        _check_size(
            sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), source
        )
        table = file.read(use_threads=False)
        # By way of text, a 32-bit 0.1 stays 0.1, and does not become 0.100000001.
        for wide in (pyarrow.string(), pyarrow.float64()):
            table = table.cast(pyarrow.schema([(f.name, retyped(f.type, wide)) for f in file.schema_arrow]))
        rows = table.to_pylist()
        for column, names in _class_names(file.schema_arrow.metadata or {}).items():
            for row in rows:
                row[column] = names.get(row.get(column))
        return [from_python(row) for row in rows]
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise fault(source, None, f"a damaged Parquet file ({shorten(str(error))}).") from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as a number, with -1 for none, and its name in the file's metadata."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        # Classes named "1", "A" or after a column point at options, as their numbers already do.
        if all(len(name) > 1 and not name.isdigit() and name not in features for name in feature["names"])
    }


def _check_size(unpacked: int, source: str) -> None:
    if unpacked > UNPACKED_LIMIT:
        raise fault(
            source, None, f"unpacked, it is larger than the limit of {UNPACKED_LIMIT // MEGABYTE} MB."
        )


def _table(cells: Sequence[Sequence[object]], known: Container[str]) -> Table | None:
    numbered = (
        Row(n, [as_text(from_python(cell), "cell") for cell in row]) for n, row in enumerate(cells, 1)
    )
    rows = [row for row in numbered if any(row.cells)]
    if not rows:
        return None
    first = next((i for i, row in enumerate(rows) if count_known(row, known)), 0)
    # A title may itself be a known name, such as "Problem". The real header then has more of them.
    header = max(rows[first : first + 2], key=lambda row: count_known(row, known))
    return Table(header, [row for row in rows if row.line > header.line and row.cells != header.cells], "")
