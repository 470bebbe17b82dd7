"""A skill: a name, a description, a body of Markdown, and the other files of its folder."""

import os
import warnings
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from pydantic import ConfigDict, Field

from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.skill_file import (
    inner_folders,
    is_folder_of_skills,
    read_file,
    read_files,
    read_skill,
    skill_folder,
)
from secondguess.core.values import Frozen, fingerprint

Preload = Literal["all", "body", "description"]


class SkillFile(Frozen):
    """A file at `path`, written with slashes from the skill's folder. A binary one has `data` and no `text`."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: str
    text: str | None = None
    data: bytes | None = Field(default=None, repr=False)


class Skill(Frozen):
    """Text that an agent is given to work with. Its scripts are text to read, and are never run.

    `preload` says what stands in the prompt from the start: `all` of the text, the `body` and the list of
    files, or the name and `description` alone. The agent reads the rest with the tool `read_skill`.
    """

    name: str
    description: str = ""
    body: str = ""
    # Left out where unused, so that the keys of stored calls, which hash a skill, stay as they are.
    files: tuple[SkillFile, ...] = Field(default=(), exclude_if=lambda files: not files)
    preload: Preload = Field(default="body", exclude_if=lambda preload: preload == "body")

    @classmethod
    def load(cls, path: str | PathLike[str], *, preload: Preload = "body") -> "Skill":
        """Read a folder with a `SKILL.md`, that file with its folder, or another Markdown file alone.

        Warns where the format is broken.
        """
        name, description, body = read_skill(path)
        found = read_files(folder) if (folder := skill_folder(path)) else {}
        files = tuple(_file(*each) for each in found.items())
        return cls(name=name, description=description, body=body, files=files).preloading(preload)

    def preloading(self, preload: Preload) -> "Skill":
        """A copy with another part in the prompt from the start."""
        if preload not in get_args(Preload):
            raise unknown("preload", str(preload), get_args(Preload))
        return self.replace(preload=preload)

    @property
    def digest(self) -> str:
        """A hash of the content, without the name."""
        return fingerprint(self.description, self.body, *self.files)[:12]


def load_skills(folder: str | PathLike[str], *, preload: Preload = "body") -> list[Skill]:
    """Read each `NAME/SKILL.md` of a folder, in the order of the folders' names."""
    if not is_folder_of_skills(folder):
        raise InputError(f"{folder} is not a folder of skills, each as NAME/SKILL.md.")
    inner, skills, found = inner_folders(folder), [], dict[str, Path]()
    if others := ", ".join(path.name for path in inner if not inner[path]):
        warnings.warn(f"{folder}: left out, with no SKILL.md: {shorten(others, 200)}.", stacklevel=2)
    for path in filter(inner.get, inner):
        skills.append(skill := Skill.load(path, preload=preload))
        if found.setdefault(skill.name, path) != path:
            raise InputError(f"{found[skill.name]} and {path} are both named {skill.name!r}. Rename one.")
    return skills


def _file(path: str, content: str | bytes) -> SkillFile:
    return (
        SkillFile(path=path, text=content) if isinstance(content, str) else SkillFile(path=path, data=content)
    )


def without_copy_of(skill: Skill, path: str | PathLike[str]) -> Skill:
    """The skill without the file at `path`: tasks or a rubric that lie in its folder, and hold the answers."""
    twins = [file for file in skill.files if file.path.rpartition("/")[2] == Path(path).name]
    if not twins or not os.path.isfile(path):
        return skill
    content = read_file(Path(path))
    copies = [file.path for file in twins if file == _file(file.path, content)]
    if copies:
        warnings.warn(
            f"{', '.join(copies)} is left out of the skill, as the audit grades by it.", stacklevel=2
        )
    return skill.replace(files=tuple(file for file in skill.files if file.path not in copies))
