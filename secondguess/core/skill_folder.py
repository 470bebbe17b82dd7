"""The files that belong to a skill beside its `SKILL.md`."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from secondguess.core.errors import shorten
from secondguess.core.files import MEGABYTE, decode, fault
from secondguess.core.skill import MAIN_FILE, Skill, SkillFile

MOST_FILES = 1000
MOST_BYTES = 50 * MEGABYTE

# `evals` holds the answers, and `variants` the other conditions.
_WITHHELD = ("evals", "variants")
# LICENSE-MIT is a licence, and license-guide.md is the skill's own matter.
_LICENCE = re.compile(r"(?i:(un)?licen[cs]e|copying)(S?|[-.][A-Z][\w.-]*)(?i:\.(txt|md|rst))?")
_HIDDEN = re.compile(r"\..*|__pycache__|__MACOSX|thumbs\.db|desktop\.ini", re.IGNORECASE)
_CURE = "Give the skill a folder of its own."


def read_files(folder: Path) -> tuple[SkillFile, ...]:
    """In order of their paths. Raises `InputError` past the limits, before any file is read."""
    unused: list[str] = []
    found, size = [], 0
    for path in _walk(folder, folder.resolve(), (), unused):
        found.append(path)
        size += path.stat().st_size
        if len(found) > MOST_FILES:
            raise fault(str(folder), None, f"the skill has more than {MOST_FILES:,} files. {_CURE}")
        if size > MOST_BYTES:
            raise fault(str(folder), None, f"the skill is larger than {MOST_BYTES // MEGABYTE} MB. {_CURE}")
    if unused:
        warnings.warn(f"{folder}: left out of the skill: {shorten('; '.join(unused), 400)}.", stacklevel=3)
    return tuple(sorted((_read(folder, path) for path in found), key=lambda file: file.path))


def without_copy_of(skill: Skill, path: str | os.PathLike[str]) -> Skill:
    """The skill without the file at `path`: tasks or a rubric that lie in its folder, and hold the answers."""
    twins = [file for file in skill.files if file.path.rpartition("/")[2] == Path(path).name]
    if not twins or not os.path.isfile(path):
        return skill
    own = _read(Path(path).parent, Path(path))
    copies = [file.path for file in twins if (file.text, file.data) == (own.text, own.data)]
    if copies:
        warnings.warn(
            f"{', '.join(copies)} is left out of the skill, as the audit grades by it.", stacklevel=2
        )
    return skill.replace(files=tuple(file for file in skill.files if file.path not in copies))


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


def _read(folder: Path, path: Path) -> SkillFile:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise fault(str(path), None, f"cannot read the skill's file ({error.strerror}).") from None
    name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace")
    text = decode(data, str(path))
    return SkillFile(path=name, data=data) if text is None else SkillFile(path=name, text=text)
