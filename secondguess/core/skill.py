"""A skill: a name, a description and a body of Markdown."""

from os import PathLike

from secondguess.core.values import Frozen, fingerprint


class Skill(Frozen):
    """Text that an agent is given to work with. Its scripts, if it has any, are never run."""

    name: str
    description: str = ""
    body: str = ""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Skill":
        """Read a folder with a `SKILL.md`, or that file. Warns where the format is broken."""
        from secondguess.core.skill_file import read_skill

        name, description, body = read_skill(path)
        return cls(name=name, description=description, body=body)

    @property
    def digest(self) -> str:
        """A hash of the content, without the name."""
        return fingerprint(self.description, self.body)[:12]
