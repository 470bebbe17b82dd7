"""Where a decision's inputs are taken down, and changed as a replay asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from secondguess.core.errors import InputError
from secondguess.core.interventions import Input, Intervention, Remove, SetMove, section_input, skill_input
from secondguess.core.sections import named_sections, split_sections
from secondguess.core.skill import Skill


@dataclass(frozen=True)
class Inputs:
    """Those of one player at one turn. `seen` gathers them for the whole episode."""

    player: str = ""
    turn: int = 0
    interventions: Sequence[Intervention] = ()
    seen: dict[tuple[int, str, str], Input] = field(default_factory=dict)

    def text(self, name: str, author: str, text: str, *, every_turn: bool = False) -> str | None:
        """The text that the player is to see, or None if the input is removed."""
        shown = self.edited(name, text)
        if shown is not None:
            self.note(name, author, shown, every_turn=every_turn)
        return shown

    def edited(self, name: str, text: str) -> str | None:
        shown = self._latest(name, text)
        if isinstance(shown, Skill):
            raise InputError(f"A Skill can replace only a whole skill, and not {name}.")
        return shown

    def note(self, name: str, author: str, text: str, *, every_turn: bool = False) -> None:
        key = -1 if every_turn else self.turn, self.player, name
        if key not in self.seen:
            turn = None if every_turn else self.turn
            self.seen[key] = Input(name=name, author=author, text=text, player=self.player, turn=turn)

    def skill(self, skill: Skill) -> Skill | None:
        """The skill that the player is to hold in the place of this one."""
        shown = self._latest(skill_input(skill), skill)
        if shown is None:
            return None
        shown = skill.replace(body=shown) if isinstance(shown, str) else shown
        shown = self._with_sections(shown)
        self.note(skill_input(shown), shown.name, shown.body, every_turn=True)
        files = []
        for file in shown.files:
            if file.text is None:
                files.append(file)
            elif (
                text := self.text(skill_input(shown, file.path), shown.name, file.text, every_turn=True)
            ) is not None:
                files.append(file if text == file.text else file.replace(text=text))
        return shown if tuple(files) == shown.files else shown.replace(files=tuple(files))

    def _with_sections(self, skill: Skill) -> Skill:
        if not named_sections(skill.body):
            return skill
        texts = []
        for name, text in split_sections(skill.body):
            shown = self.text(section_input(skill, name), skill.name, text, every_turn=True) if name else text
            # A replacement must not run into the next heading.
            texts.append(text if shown == text else f"{shown.rstrip()}\n\n" if shown else "")
        body = "".join(texts)
        return skill if body == skill.body else skill.replace(body=body.rstrip())

    def _latest(self, name: str, given: str | Skill) -> str | Skill | None:
        """Of several interventions on one input, the last counts."""
        for edit in reversed(self.interventions):
            if not isinstance(edit, SetMove) and edit.reaches(name, self.player, self.turn):
                return None if isinstance(edit, Remove) else edit.text
        return given
