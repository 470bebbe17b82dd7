"""The files that belong to a skill beside its `SKILL.md`."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from secondguess.core.errors import shorten
from secondguess.core.files import MEGABYTE, decode, fault
from secondguess.core.skill_file import MAIN_FILE

MOST_FILES = 1000
MOST_BYTES = 50 * MEGABYTE

# `evals` holds the answers, and `variants` the other conditions.
_WITHHELD = ("evals", "variants")
# LICENSE-MIT is a licence, and license-guide.md is the skill's own matter.
_LICENCE = re.compile(r"(?i:(un)?licen[cs]e|copying)(S?|[-.][A-Z][\w.-]*)(?i:\.(txt|md|rst))?")
_HIDDEN = re.compile(r"\..*|__pycache__|__MACOSX|thumbs\.db|desktop\.ini", re.IGNORECASE)
_CURE = "Give the skill a folder of its own."


def read_files(folder: Path) -> dict[str, str | bytes]:
    """The text, or the bytes of a binary file, by path. Past the limits, no file is read."""
    unused: list[str] = []
    found, size = [], 0
    for path in _walk(folder, folder.resolve(), (), unused):
        found.append(path)
        size += path.stat().st_size
        if len(found) > MOST_FILES:
            raise fault(str(folder), None, f"the skill has more than {MOST_FILES:,} files. {_CURE}")
        if size > MOST_BYTES:
            raise fault(str(folder), None, f"the skill is larger than {MOST_BYTES // MEGABYTE} MB. {_CURE}")
    named = {os.fsencode(p.relative_to(folder).as_posix()).decode(errors="replace"): p for p in found}
    if unused:
        warnings.warn(f"{folder}: left out of the skill: {shorten('; '.join(unused), 400)}.", stacklevel=3)
    return {name: read_file(path) for name, path in sorted(named.items())}


def _walk(folder: Path, root: Path, above: tuple[Path, ...], unused: list[str]) -> Iterator[Path]:
    above = (*above, folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise fault(str(folder), None, f"cannot read the skill's folder ({error.strerror}).") from None
    for path in entries:
        if not _belongs((above[-1] / path.name).relative_to(root)):
            continue
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(root):
            unused.append(f"{path.name}, a link that leaves the folder")
        elif real in above or not _belongs(real.relative_to(root)) or not (real.is_file() or real.is_dir()):
            unused.append(f"{path.name}, which leads to no file of the skill")
        elif real.is_file():
            yield path
        elif (real / "run.sqlite").exists():
            unused.append(f"{path.name}, a stored run")
        else:
            yield from _walk(path, root, above, unused)


def _belongs(path: Path) -> bool:
    if path.parts[0].casefold() in (*_WITHHELD, MAIN_FILE.casefold()):
        return False
    return not any(_HIDDEN.fullmatch(part) or _LICENCE.fullmatch(part) for part in path.parts)


def read_file(path: Path) -> str | bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise fault(str(path), None, f"cannot read the skill's file ({error.strerror}).") from None
    text = decode(data, str(path))
    return data if text is None else text
