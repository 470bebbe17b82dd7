"""The one place where a user's text file is opened and decoded."""

import codecs
import os
import re

from secondguess.core.errors import InputError

MEGABYTE = 1_000_000

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
}
# Five accented letters in a row are Cyrillic, Greek or Chinese in another code page.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{5}")


def fault(source: str, line: int | None, cause: str) -> InputError:
    """The error for a fault in a file: "tasks.csv, line 3: cause"."""
    return InputError(f"{source}: {cause}" if line is None else f"{source}, line {line}: {cause}")


def read_text(path: str | os.PathLike[str], *, limit: int, what: str) -> str:
    """The text of a file of at most `limit` bytes, with "\\n" line ends and no byte-order mark.

    Reads UTF-8, UTF-16, UTF-32 and Windows-1252, and raises `InputError` for all else.
    `what` names the kind of file in messages, as in "task file".
    """
    source = os.fspath(path)
    data = _read_bytes(source, limit, what)
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise fault(source, None, f"this is {kind}, not text. Save the {what} as UTF-8 text.")
    # Joined files keep a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = _unix_lines(_decode(data, source)).lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise fault(source, line, f"a NUL byte, so this is not text. Save the {what} as UTF-8 text.")
    return text


def is_storable(text: str) -> bool:
    """False for text with a NUL or half a surrogate pair, which JSON and YAML escapes can spell."""
    return not re.search("[\0\ud800-\udfff]", text)


def _read_bytes(source: str, limit: int, what: str) -> bytes:
    if os.path.isdir(source):
        raise fault(source, None, f"this is a folder, not a {what}.")
    try:
        with open(source, "rb") as file:
            # A pipe has no size to ask for, so the read itself is bounded.
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise fault(source, None, f"no such {what}.") from None
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise fault(source, None, f"cannot read the {what} ({reason}).") from None
    if len(data) > limit:
        size = f"{limit / MEGABYTE:g} MB" if limit >= MEGABYTE else f"{limit:,} bytes"
        raise fault(source, None, f"the {what} is larger than the limit of {size}.")
    return data


def _unix_lines(text: str) -> str:
    # Python's csv module writes "\r\r\n" on Windows to a file that is opened as text.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, source: str) -> str:
    marked = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), None)
    encoding = marked or _wide_encoding(data) or ("cp1252" if _is_windows_1252(data) else "utf-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = _unix_lines(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise fault(source, line, "damaged text or an unknown encoding. Save the file as UTF-8.") from None


def _wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark, known by the NUL bytes that pad its ASCII characters."""
    head = data[:4096]
    if b"\0" not in head:
        return None
    found = {
        encoding: len(re.findall("[\t\n\r -~]", head.decode(encoding, "replace")))
        for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
    }
    # Read as UTF-16, the text of a UTF-32 file has as many ASCII characters, between NULs.
    for encoding in found:
        readable = "\0" not in head.decode(encoding, "replace")
        if readable and found[encoding] == max(found.values()) >= max(2, len(head) // 100):
            return encoding
    return None


def _is_windows_1252(data: bytes) -> bool:
    """Any bytes decode as Windows-1252, so damaged UTF-8 and other code pages are ruled out first."""
    kept = data.decode("utf-8", "ignore")
    bad_bytes = len(data) - len(kept.encode())
    good_characters = len(kept) - len(kept.encode("ascii", "ignore"))
    return bad_bytes > good_characters and not _NOT_WESTERN.search(data)
