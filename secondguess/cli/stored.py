"""What the commands that read a stored run share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, TextIO

from typer import Argument

from secondguess.core.errors import InputError

RunFolder = Annotated[
    Path, Argument(metavar="RUN", help="A run's folder, or FOLDER@NAME for one of its results.")
]


@contextmanager
def writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is complete."""
    if path.suffix == ".sqlite":
        raise InputError(f"Will not write over {path}, which may be a run's store.")
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
        if not in_place:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not in_place:
            with suppress(OSError):
                draft.unlink()
