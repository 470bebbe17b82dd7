"""Reads `SKILL.md` as people write it, with the files beside it, and warns where the format is broken."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from secondguess.core.errors import shorten
from secondguess.core.files import MEGABYTE, decode, fault, read_text
from secondguess.core.yaml_text import MalformedYaml, read_yaml

LIMIT = MEGABYTE
MAX_NAME = 64
MAX_DESCRIPTION = 1024

MAIN_FILE = "SKILL.md"
_KEYS = ("name", "description")
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_OPENING = re.compile(r"\s*-{3,}[^\S\n]*\n")
_CLOSING = re.compile(r"^(-{3,}|\.{3})[^\S\n]*$", re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+)[ \t]*:(?!//)", re.MULTILINE)


def read_skill(path: str | os.PathLike[str]) -> tuple[str, str, str]:
    """The name, description and body of a folder's `SKILL.md`, or of a Markdown file.

    Without a name in front matter, `SKILL.md` takes its folder's name and any other file its stem.
    """
    file = _locate(Path(path))
    text = read_text(file, limit=LIMIT, what="skill file")
    faults: list[str] = []
    fields, body = _split(text, str(file), faults)
    name, description = (fields.get(key, "").strip() for key in _KEYS)
    body = _trim(body)
    if not description and not body:
        raise fault(str(file), None, "the skill is empty. Write its instructions in Markdown.")

    is_main = file.name.casefold() == MAIN_FILE.casefold()
    if is_main and not fields and not faults:
        faults.append("no front matter with a name and a description")
    elif is_main and fields:
        faults += [f"no {key}" for key in _KEYS if not fields.get(key, "").strip()]
    if name and (len(name) > MAX_NAME or not _NAME.fullmatch(name)):
        faults.append(f"the name {shorten(name, 40)!r} is not 1 to {MAX_NAME} of a-z, 0-9 and single hyphens")
    if len(description) > MAX_DESCRIPTION:
        faults.append(f"the description is longer than {MAX_DESCRIPTION} characters")
    if not body:
        faults.append("no body")
    if faults:
        warnings.warn(f"{file}: {'; '.join(faults)}.", stacklevel=3)

    # The path is not resolved, so a linked folder keeps the name that the user gave it.
    fallback = Path(os.path.abspath(file)).parent.name if is_main else file.stem
    return " ".join(name.split()) or fallback or file.stem, description, body


def skill_folder(path: str | os.PathLike[str]) -> Path | None:
    """The folder that is the skill. None for a Markdown file of another name, which stands alone."""
    file = _locate(Path(path))
    return file.parent if file.name.casefold() == MAIN_FILE.casefold() else None


def inner_folders(path: str | os.PathLike[str]) -> dict[Path, bool]:
    """Each folder in a folder, hidden ones apart, and whether it is a skill."""
    inner = (each for each in sorted(Path(path).glob("*/")) if not _HIDDEN.fullmatch(each.name))
    return {each: os.path.exists(_locate(each)) for each in inner}


def is_folder_of_skills(path: str | os.PathLike[str]) -> bool:
    """Whether it holds skills, each as `NAME/SKILL.md`, and is not itself one."""
    return (
        os.path.isdir(path) and not os.path.exists(_locate(Path(path))) and any(inner_folders(path).values())
    )


def _locate(path: Path) -> Path:
    if not os.path.isdir(path):
        return path
    # A folder made on Windows or macOS may spell the file's name in another case.
    spellings = (path / name for name in (MAIN_FILE, "skill.md", "Skill.md", "SKILL.MD"))
    return next(filter(os.path.exists, spellings), path / MAIN_FILE)


def _trim(body: str) -> str:
    """Without blank lines at either end. The first line keeps its indent, which Markdown reads."""
    indent = len(body) - len(body.lstrip())
    return body[body.rfind("\n", 0, indent) + 1 :].rstrip()


def _split(text: str, source: str, faults: list[str]) -> tuple[dict[str, str], str]:
    """The name and description that the front matter has, and the text after it."""
    opening = _OPENING.match(text)
    if not opening:
        return {}, text
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        if _ENTRY.match(text, opening.end()):
            faults.append("the front matter has no closing ---, so it is read as part of the body")
        return {}, text
    matter, body = text[opening.end() : closing.start()], text[closing.end() :]
    if not matter.strip():
        return {}, body

    try:
        loaded = read_yaml(matter, source, opening.group().count("\n") + 1, as_text=True)
    except MalformedYaml as error:
        if fields := _read_entries(matter, source):
            where = f" at line {error.line}" if error.line else ""
            faults.append(f"the front matter is not valid YAML{where}, so it is read as plain text")
            return fields, body
        loaded = None
    if not isinstance(loaded, dict):
        # Prose between two horizontal rules is part of the skill, and must not vanish.
        fields = _read_entries(matter, source)
        if fields:
            faults.append("the front matter is not a YAML mapping, so it is read as plain text")
        return fields, body if fields else text

    fields = {}
    for written, value in loaded.items():
        key = str(written).casefold()
        if key in _KEYS and key not in fields:
            if not isinstance(value, str):
                faults.append(f"the {key} needs quotes")
                value = _read_entries(matter, source).get(key, "")
            fields[key] = value
    return fields, body


def _read_entries(matter: str, source: str) -> dict[str, str]:
    """Reads each entry alone, so that one that breaks YAML spoils no other."""
    fields: dict[str, str] = {}
    parts = _ENTRY.split(matter)[1:]
    for written, value in zip(parts[::2], parts[1::2], strict=True):
        key = written.casefold()
        if key in _KEYS and key not in fields:
            # A description may run on without an indent, but a stray line is no part of a name.
            lines = value.lstrip().partition("\n")[0] if key == "name" else value
            fields[key] = _read_value(lines, source)
    return fields


def _read_value(value: str, source: str) -> str:
    try:
        loaded = read_yaml(f"key: {value}", source, as_text=True)
    except ValueError:
        loaded = None
    if isinstance(loaded, dict) and len(loaded) == 1 and isinstance(loaded["key"], str):
        return loaded["key"]
    lines = [line.strip() for line in value.split("\n") if not line.startswith("#")]
    if re.fullmatch(r"[|>][+-]?", lines[0] if lines else ""):
        del lines[0]
    text = " ".join(filter(None, lines))
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if quoted else text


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
