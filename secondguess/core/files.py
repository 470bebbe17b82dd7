"""The one place where a user's text file is opened and decoded."""

import os
import re
import warnings

import chardet

from secondguess.core.errors import InputError

MEGABYTE = 1_000_000

# These spell other scripts in ASCII, so source code with "~{" or "+A" would pass for them.
_ESCAPE_ENCODINGS = ("hz", "utf-7")


def fault(source: str, line: int | None, cause: str) -> InputError:
    """The error for a fault in a file: "tasks.csv, line 3: cause"."""
    return InputError(f"{source}: {cause}" if line is None else f"{source}, line {line}: {cause}")


def read_text(path: str | os.PathLike[str], *, limit: int, what: str) -> str:
    """The text of a file of at most `limit` bytes, as `decode` gives it. Binary data raises `InputError`.

    `what` names the kind of file in messages, as in "task file".
    """
    source = os.fspath(path)
    text = decode(read_bytes(source, limit=limit, what=what), source)
    if text is None:
        raise fault(source, None, f"this is binary data or damaged text. Save the {what} as UTF-8 text.")
    return text


def decode(data: bytes, source: str) -> str | None:
    """The text of `data`, with "\\n" line ends and no byte-order mark, or None if it is binary or damaged.

    An encoding other than Unicode is a guess, and a warning names it with `source`.
    """
    found = chardet.detect(data, max_bytes=len(data) or 1, exclude_encodings=_ESCAPE_ENCODINGS)
    # To chardet, a short text with one control character, such as a colour code, is binary of no known kind.
    encoding = "utf-8" if found["mime_type"] == "application/octet-stream" else found["encoding"]
    if encoding is None:
        return None
    try:
        text = data.decode(encoding)
    except UnicodeError:
        return None
    if "\0" in text:
        return None
    if not encoding.lower().startswith(("ascii", "utf")):
        warnings.warn(
            f"{source} is not UTF-8, and was read as {encoding}, which is a guess. Save it as UTF-8 to be sure.",
            stacklevel=2,
        )
    # Python's csv module writes "\r\r\n" on Windows to a file that is opened as text.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joined files keep a mark at each seam, and DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")


def is_storable(text: str) -> bool:
    """False for text with a NUL or half a surrogate pair, which JSON and YAML escapes can spell."""
    return not re.search("[\0\ud800-\udfff]", text)


def read_bytes(source: str, *, limit: int, what: str) -> bytes:
    """The bytes of a file of at most `limit` bytes."""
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
