"""Skills as files, for apps that load them on demand, and whether an app did."""

import getpass
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from secondguess.core.errors import InputError
from secondguess.core.skill import Skill
from secondguess.core.values import fingerprint
from secondguess.traces.records import Call


def folder(skills: Sequence[Skill]) -> Path:
    home = Path(tempfile.gettempdir(), f"secondguess-{fingerprint(getpass.getuser())[:8]}")
    home.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and home.lstat().st_uid != os.getuid():
        raise InputError(f"{home} belongs to another user. Set TMPDIR to a folder of your own.")
    root = home / fingerprint(list(skills))[:16] / "skills"
    root.mkdir(parents=True, exist_ok=True)
    for skill in skills:
        file = root / (re.sub(r"[^\w-]+", "-", skill.name)[:64] or "skill") / "SKILL.md"
        front = yaml.safe_dump(skill.model_dump(exclude={"body"}), sort_keys=False, allow_unicode=True)
        content = f"---\n{front}---\n\n{skill.body}\n".encode()
        if not file.is_file() or file.read_bytes() != content:
            file.parent.mkdir(exist_ok=True)
            # Other episodes may be reading it.
            with tempfile.NamedTemporaryFile(dir=home, delete=False) as draft:
                draft.write(content)
            os.replace(draft.name, file)
    return root


def loaded(skills: Sequence[Skill], calls: Sequence[Call]) -> list[str]:
    """The skills of whose body one prompt holds most of the opening lines.

    File tools number the lines and show a long file by pages, so the whole body cannot be asked for.
    """
    prompts = ["\n".join(_texts(call.messages)) for call in calls]

    def reached(skill: Skill) -> bool:
        lines = [line.strip() for line in skill.body.splitlines()[:50]]
        lines = [line for line in lines if line and line not in f"{skill.name} {skill.description}"]
        whole = sum(map(len, lines))
        return any(2 * sum(len(line) for line in lines if line in prompt) > whole for prompt in prompts)

    return [skill.name for skill in skills if reached(skill)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
