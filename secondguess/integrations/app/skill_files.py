"""Skills as files, for apps that load them on demand, and whether an app did."""

import getpass
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from secondguess.core.errors import InputError
from secondguess.core.records import Call
from secondguess.core.skill import Skill
from secondguess.core.skill_file import MAIN_FILE
from secondguess.core.values import fingerprint
from secondguess.runtime.skills import instructions


def for_build(skills: Sequence[Skill]) -> list[Skill]:
    """Where all is preloaded, the body holds the files too, for apps that know of the body alone."""
    return [skill.replace(body=instructions(skill)) if skill.preload == "all" else skill for skill in skills]


def as_written(skills: Sequence[Skill]) -> list[Skill]:
    """Undoes `for_build`, so that no file is given twice."""

    def undo(skill: Skill) -> Skill:
        added = instructions(skill.replace(body="")) if skill.preload == "all" else ""
        body = "" if skill.body == added else skill.body.removesuffix(f"\n\n{added}")
        return skill.replace(body=body) if added else skill

    return [undo(skill) for skill in skills]


def folder(skills: Sequence[Skill]) -> Path:
    cache = Path(tempfile.gettempdir(), f"secondguess-{fingerprint(getpass.getuser())[:8]}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and cache.lstat().st_uid != os.getuid():
        raise InputError(f"{cache} belongs to another user. Set TMPDIR to a folder of your own.")
    root = cache / fingerprint(list(skills))[:16] / "skills"
    root.mkdir(parents=True, exist_ok=True)
    for skill in skills:
        own = root / (re.sub(r"[^\w-]+", "-", skill.name)[:64] or "skill")
        for path, content in _contents(skill).items():
            file = own / path
            if not file.is_file() or file.read_bytes() != content:
                file.parent.mkdir(parents=True, exist_ok=True)
                # Other episodes may be reading it.
                with tempfile.NamedTemporaryFile(dir=cache, delete=False) as draft:
                    draft.write(content)
                os.replace(draft.name, file)
    return root


def _contents(skill: Skill) -> dict[str, bytes]:
    about = {"name": skill.name, "description": skill.description}
    front = yaml.safe_dump(about, sort_keys=False, allow_unicode=True)
    contents = {MAIN_FILE: f"---\n{front}---\n\n{skill.body}\n".encode()}
    for file in skill.files:
        # Windows reads both kinds of slash, and drives, so its reading is the stricter one.
        path = PureWindowsPath(file.path)
        if path.anchor or ".." in path.parts or path.parts in ((), (MAIN_FILE,)):
            raise InputError(f"{file.path!r} is no path for another file inside the skill {skill.name!r}.")
        contents[file.path] = (file.data or b"") if file.text is None else file.text.encode()
    return contents


def reached(skills: Sequence[Skill], calls: Sequence[Call], task: str) -> dict[str, Any]:
    """The notes `loaded` and `files`: the bodies and the other files that reached a prompt."""
    prompts = ["\n".join(texts_in(call.messages)) for call in calls]
    loaded = bodies_in(skills, prompts)
    files = {skill.name: _files_shown(skill, prompts, task) for skill in skills if skill.files}
    return {"loaded": loaded, "files": files} if files else {"loaded": loaded}


def bodies_in(skills: Sequence[Skill], prompts: Sequence[str]) -> list[str]:
    """The names of the skills whose body is in one of the prompts."""
    return [s.name for s in skills if _shown(_opening(s.body, f"{s.name} {s.description}"), prompts)]


def _files_shown(skill: Skill, prompts: Sequence[str], task: str) -> list[str]:
    known = "\n".join([task, skill.name, skill.description, skill.body])
    openings = {file.path: _opening(file.text, known) for file in skill.files if file.text}
    # Files often share a header, which does not tell which of them was read.
    holders = Counter(line for lines in openings.values() for line in set(lines))
    return [
        path
        for path, lines in openings.items()
        if _shown([line for line in lines if holders[line] == 1] or lines, prompts)
    ]


def _opening(text: str, known: str) -> list[str]:
    """File tools number the lines, break long ones and show a file by pages, so no whole text is asked for."""
    lines = [line.strip()[:1000] for line in text.splitlines()[:50]]
    return [line for line in lines if line and line not in known]


def _shown(lines: Sequence[str], prompts: Sequence[str]) -> bool:
    whole = sum(map(len, lines))
    return any(2 * sum(len(line) for line in lines if line in prompt) > whole for prompt in prompts)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
