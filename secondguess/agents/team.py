"""A team: members who pass messages, and take one seat together."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from secondguess.agents.agent import Agent, checked_name
from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import CallFailed, InputError, SecondguessError, shorten, unknown
from secondguess.core.interventions import message_input
from secondguess.core.observation import Observation
from secondguess.core.skill import Skill
from secondguess.graphs import organisations
from secondguess.graphs.baselines import reasons_aloud
from secondguess.graphs.organisations import Organisation, Speech, run_team
from secondguess.runtime.asking import follow_up
from secondguess.runtime.claims import TEAM_QUESTION, Claims
from secondguess.runtime.player import take_turn
from secondguess.runtime.scope import Scope

PLACE = "You are {member}, in a team with {others}. {duty}"
CITE = "Credit your sources: name any skill that you or a teammate relied on, and who held it."
SOURCES = "I relied on {skills}."
MESSAGE = '<message from="{sender}">\n{text}\n</message>'


@dataclass(frozen=True)
class Team:
    """Agents who take one seat. Each sees what the seat sees, and the messages sent to it.

    `organisation` is `pipeline`, `hub`, `debate` or `vote`, or a list of (sender, receiver) names, and then
    the last member answers for the team. A cycle needs `rounds`. With `cite`, members are told to credit
    their sources. A decision's `notes["messages"]` holds what each member said.
    """

    name: str
    members: Sequence[Agent]
    _: KW_ONLY
    organisation: str | Sequence[tuple[str, str]] = "pipeline"
    rounds: int | None = None
    cite: bool = False

    def __post_init__(self) -> None:
        checked_name(self.name)
        members = tuple(self.members) if isinstance(self.members, Iterable) else ()
        if not members or not all(isinstance(member, Agent) for member in members):
            raise InputError(f"The members of {self.name} are a list of Agents.")
        object.__setattr__(self, "members", members)
        names = [member.name for member in self.members]
        for name in names:
            if names.count(name) > 1 or "#" in name:
                raise InputError(f"Each member of {self.name} needs its own name, with no '#', not {name!r}.")
        if not isinstance(self.organisation, Collection):
            raise InputError("`organisation` is a name such as 'hub', or a list of (sender, receiver) pairs.")
        if self.rounds is not None and isinstance(self.organisation, str):
            raise InputError(f"rounds bounds your own edges, and has no effect on {self.organisation}.")
        _ = self._order

    @cached_property
    def _order(self) -> Organisation:
        names = [member.name for member in self.members]
        if isinstance(self.organisation, str):
            return organisations.named(self.organisation, names)
        return organisations.from_edges(self.organisation, names, self.rounds)

    @property
    def skills(self) -> tuple[Skill, ...]:
        """The skills that any member holds."""
        return tuple({skill.name: skill for member in self.members for skill in member.skills}.values())

    def swapping(self, skill: Skill, shown: Skill | None) -> Team:
        """A copy with `shown` in the place of `skill`, or with nothing there, whoever holds it."""
        return replace(self, members=[member.swapping(skill, shown) for member in self.members])

    def calls(self, players: int) -> int | None:
        """The most model calls in one decision. None if unknown."""
        counts = [self._member(speech.member).calls(players) for speech in self._order.speeches]
        asked = 2 * sum(self._is_asked(speech, None) for speech in self._order.speeches)
        return None if None in counts else sum(count or 0 for count in counts) + asked

    def _member(self, name: str) -> Agent:
        for member in self.members:
            if member.name == name:
                return member
        raise unknown(f"member of {self.name}", name, [member.name for member in self.members])

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        # By speech, not by member: one who speaks twice would otherwise learn from each turn twice.
        memories = dict(memory)

        async def speak(speech: Speech, heard: Mapping[str, Decision]) -> Decision:
            view, member = self._view(observation, speech, heard, scope), self._member(speech.member)
            failed = f"The member {member.name} of {self.name} failed"
            try:
                decision, memories[speech.id] = await take_turn(
                    member, view, memory.get(speech.id, {}), scope.at(speech.id)
                )
                if self._is_asked(speech, observation.action):
                    decision = await _with_sources(decision, scope.at(speech.id))
            except (CallFailed, InputError) as error:
                raise type(error)(f"{failed}. {error}") from error
            except SecondguessError:
                raise
            except Exception as error:
                raise SecondguessError(
                    f"{failed}: {type(error).__name__}: {shorten(str(error), 200)}"
                ) from error
            return decision

        said = await run_team(self._order, speak)
        final = _winner(said, observation.action) if self._order.votes else self._order.speeches[-1].id
        messages = {
            id: {"member": made.author, "text": made.text, "value": to_jsonable_python(made.value)}
            for id, made in said.items()
        }
        decision = said[final].noting(messages=messages, final=final, **_joined_notes(said.values()))
        return decision, {id: memories[id] for id in said}

    def _view(
        self, observation: Observation, speech: Speech, heard: Mapping[str, Decision], scope: Scope
    ) -> Observation:
        others = ", ".join(member.name for member in self.members if member.name != speech.member)
        for id, made in heard.items():
            if (text := scope.inputs.text(message_input(id, speech.id), made.author, made.text)) is not None:
                observation = observation.noting(MESSAGE.format(sender=made.author, text=text))
        place = PLACE.format(member=speech.member, others=others, duty=speech.duty)
        told = self.cite and _writes_freely(self._member(speech.member), observation.action)
        return observation.noting(f"{place} {CITE}" if told else place)

    def _is_asked(self, speech: Speech, action: ActionSpace | None) -> bool:
        """Whether a member is asked for its sources afterwards, since its reply has no room for them."""
        heard = any(speech.id in other.hears for other in self._order.speeches)
        return self.cite and heard and not _writes_freely(self._member(speech.member), action)


def _writes_freely(member: Agent, action: ActionSpace | None) -> bool:
    return isinstance(member, Agent) and (
        reasons_aloud(member.strategy) or (action is not None and action.schema() is None)
    )


async def _with_sources(decision: Decision, scope: Scope) -> Decision:
    """The decision with a last line that credits its sources, if its author names any."""
    if decision.call is None:
        return decision
    with scope.at("cite").span("cite", "reason") as inner:
        sources = await follow_up(inner, decision, TEAM_QUESTION, Claims(sources=True))
    skills = [
        f"the skill {claim['skill']}" + (f", held by {claim['source']}" if claim["source"] else "")
        for claim in sources.value or ()
    ]
    credit = SOURCES.format(skills=", and on ".join(skills))
    return decision.replace(text=f"{decision.text}\n{credit}") if skills else decision


def order_of(team: Team) -> Organisation:
    return team._order


def _joined_notes(decisions: Collection[Decision]) -> dict[str, Any]:
    """The skills and files that any member read, and the tools that any called."""
    notes: dict[str, Any] = {}
    for own in (decision.notes for decision in decisions):
        if "tool_calls" in own:
            notes["tool_calls"] = [*notes.get("tool_calls", []), *own["tool_calls"]]
        if "loaded" in own:
            notes["loaded"] = sorted({*notes.get("loaded", []), *own["loaded"]})
        for skill, paths in own.get("files", {}).items():
            files = notes.setdefault("files", {})
            files[skill] = sorted({*files.get(skill, []), *paths})
    return notes


def _winner(votes: Mapping[str, Decision], action: ActionSpace) -> str:
    """The first voter who gave the commonest valid answer. With no valid vote, the team's move is invalid."""
    valid = [vote.value for vote in votes.values() if vote.valid]

    def support(voter: str) -> int:
        return sum(action.same(votes[voter].value, other) for other in valid) if votes[voter].valid else 0

    return max(votes, key=support)


def holding(team: Team, skill: Skill, holder: str | None) -> tuple[Team, str]:
    """The team with `holder` alone holding the skill, and that name: by default who has it, or the first."""
    having = [member.name for member in team.members if any(s.name == skill.name for s in member.skills)]
    if holder is None and len(having) > 1:
        raise InputError(
            f"{' and '.join(having)} hold {skill.name}. Give it to one member, or name a holder."
        )
    chosen = team._member(holder if holder is not None else having[0] if having else team.members[0].name)
    members = [
        member.swapping(skill, skill if member is chosen else None)
        if member.name in having or member is not chosen
        else replace(member, skills=(*member.skills, skill))
        for member in team.members
    ]
    return replace(team, members=members), chosen.name
