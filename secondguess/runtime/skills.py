"""How skills reach a model: as text in its system prompt, and through the tool `read_skill`."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from secondguess.core.errors import unknown
from secondguess.core.skill import Skill
from secondguess.core.skill_file import MAIN_FILE

READ_SKILL = "read_skill"
SKILLS = "You have these skills. Use them where they apply."
SKILL = '<skill name="{name}">\n{text}\n</skill>'
FILE = '<file path="{path}">\n{text}\n</file>'
FILES = f"Files of this skill, which you can read with {READ_SKILL}:"
BINARY = "Binary files of this skill, which cannot be read:"
UNOPENED = f"If this skill applies, read its {MAIN_FILE} with {READ_SKILL} before you answer."
_ABOUT = "Read a file of one of your skills. `skill` is the skill's name, and `path` the file's."
# The path may be left out, but a small model that is told so leaves it out, reads SKILL.md again and guesses.
_ARGUMENTS = {
    "type": "object",
    "properties": {"skill": {"type": "string"}, "path": {"type": "string"}},
    "required": ["skill", "path"],
}
_VERSION = "secondguess_skills"


def skill_prompt(skills: Sequence[Skill]) -> str:
    """The part of a system prompt that gives these skills, each as far as its `preload` says."""
    shown = [SKILL.format(name=skill.name, text=preloaded(skill)) for skill in skills]
    return "\n\n".join([SKILLS, *shown]) if skills else ""


def preloaded(skill: Skill) -> str:
    """The skill's text that is in the prompt from the start."""
    rest = UNOPENED if skill.preload == "description" else instructions(skill)
    return "\n\n".join(filter(None, [skill.description, rest]))


def instructions(skill: Skill) -> str:
    """The body, and then the text of the other files if all is preloaded, or else their list."""
    texts = {file.path: file.text for file in skill.files if file.text is not None}
    if skill.preload == "all":
        files = [FILE.format(path=path, text=text.strip("\n")) for path, text in texts.items()]
    else:
        files = [_listed(FILES, texts)]
    binary = _listed(BINARY, [file.path for file in skill.files if file.text is None])
    return "\n\n".join(filter(None, [skill.body, *files, binary]))


def _listed(heading: str, paths: Iterable[str]) -> str:
    lines = [f"- {path}" for path in paths]
    return "\n".join([heading, *lines]) if lines else ""


def has_more(skill: Skill) -> bool:
    """Whether some of the skill's text is left for the tool to read."""
    if skill.preload == "body":
        return any(file.text is not None for file in skill.files)
    return skill.preload == "description"


def skill_tools(skills: Sequence[Skill]) -> tuple[BaseTool, ...]:
    """`read_skill` over these skills alone, or no tool when there is nothing to read."""
    if not any(map(has_more, skills)):
        return ()

    def read(skill: object = "", path: object = None, **unknown: object) -> str:
        return _find(skills, str(skill), str(path or MAIN_FILE))[2]

    async def aread(**arguments: object) -> str:
        return read(**arguments)

    version = [[skill.name, skill.digest, skill.preload] for skill in skills]
    return (
        StructuredTool.from_function(
            read,
            aread,
            READ_SKILL,
            _ABOUT,
            args_schema=_ARGUMENTS,
            handle_tool_error=True,
            metadata={_VERSION: version},
        ),
    )


def skills_version(tool: BaseTool) -> object:
    """What decides the results of our `read_skill`, and None for any other tool."""
    return (tool.metadata or {}).get(_VERSION)


def is_read_skill(tool: BaseTool) -> bool:
    return skills_version(tool) is not None


def _find(skills: Sequence[Skill], name: str, path: str) -> tuple[str, str, str]:
    """The skill's name, the file's path and its text. Only what is in memory is read, never the disk."""
    named = {skill.name: skill for skill in skills}
    skill = named[_spelt("skill", name.strip(), named)]
    texts = {MAIN_FILE: instructions(skill), **{file.path: file.text for file in skill.files}}
    path = posixpath.normpath(path.strip().replace("\\", "/") or MAIN_FILE).lstrip("/")
    path = _spelt("file", path if path in texts else path.removeprefix(f"{skill.name}/"), texts)
    if (text := texts[path]) is None:
        raise ToolException(f"{path} is binary, and cannot be read.")
    return skill.name, path, text or "(The file is empty.)"


def _spelt(kind: str, given: str, known: Mapping[str, object]) -> str:
    matches = [given] if given in known else [name for name in known if name.casefold() == given.casefold()]
    if len(matches) != 1:
        raise ToolException(str(unknown(kind, given, known)))
    return matches[0]


def reading_notes(skills: Sequence[Skill], tool_calls: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A decision's notes on the skills that were `loaded`, and on the other `files` of each that were read.

    A skill is loaded once the agent has read a part that was not in its prompt, or when all was preloaded.
    """
    read: dict[str, set[str]] = {skill.name: set() for skill in skills}
    for call in tool_calls:
        name, path = call["args"].get("skill"), call["args"].get("path") or MAIN_FILE
        if call["name"] == READ_SKILL and isinstance(name, str) and isinstance(path, str):
            try:
                name, path, _ = _find(skills, name, path)
            except ToolException:
                continue
            read[name].add(path)
    files = {skill.name: sorted(read[skill.name] - {MAIN_FILE}) for skill in skills if skill.files}
    loaded = []
    for skill in skills:
        if skill.preload == "all" and skill.files:
            files[skill.name] = [file.path for file in skill.files if file.text is not None]
        opened = read[skill.name] if skill.preload == "description" else files.get(skill.name)
        if opened or not has_more(skill):
            loaded.append(skill.name)
    notes: dict[str, Any] = {"files": files} if files else {}
    return notes | {"loaded": loaded} if files or any(map(has_more, skills)) else {}
