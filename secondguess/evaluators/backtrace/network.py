"""Who hears whom in a team, or in an app of several agents, and where on the way a skill's name is lost."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

from secondguess.agents.team import Team, final_speeches, order_of, speakers
from secondguess.core.interventions import message_input
from secondguess.core.records import Episode
from secondguess.evaluators.backtrace.attribution import Claim, credited, mentions, names
from secondguess.evaluators.backtrace.trial import SEAT, Loss

Link = tuple[str, str]
"""A sender and a receiver."""


def furthest(losses: Iterable[Loss | None]) -> Loss | None:
    """Of several skills' names, the one that got furthest. One right credit is enough: the rest may be idle."""
    return max(losses, key=[*get_args(Loss), None].index)


@dataclass(frozen=True)
class Network:
    """A node is a speech of a team's member, or an agent of an app with all that it says.

    `members` has each node's member, `links` the inputs that go along each edge, and `finals` the nodes that
    may give the answer. An inner team is a node too, which takes its members' answer by edges with no input.
    `unsure` says that some message of an app could have come from more than one agent.
    """

    members: Mapping[str, str]
    links: Mapping[Link, Sequence[str]]
    finals: Sequence[str]
    holders: Sequence[str]
    unsure: bool = False

    @classmethod
    def of_team(cls, team: Team, holders: Sequence[str]) -> "Network":
        members: dict[str, str] = {}
        links: dict[Link, list[str]] = {}

        def add(team: Team, prefix: str, place: str, outside: Sequence[str]) -> list[str]:
            for speech, member in speakers(team):
                id, heard = prefix + speech.id, [*outside, *(prefix + each for each in speech.hears)]
                if isinstance(member, Team):
                    last = add(member, f"{id}/", f"{place}{member.name}/", heard)
                    links.update({(each, id): [] for each in last})
                else:
                    links.update({(each, id): [message_input(each, id)] for each in heard})
                members[id] = place + member.name
            order = order_of(team)
            return [prefix + speech.id for speech in order.speeches[0 if order.votes else -1 :]]

        finals = add(team, "", "", [])
        return cls(members, links, finals, holders)

    @classmethod
    def of_app(cls, episodes: Sequence[Episode], skills: Collection[str]) -> "Network":
        """All that any of the episodes shows. A holder is an agent that had one of the skills in its prompt."""
        seen = [each for e in episodes for each in e.decisions(SEAT)[0].notes.get("members", {}).items()]
        links: dict[Link, list[str]] = {}
        for name, member in seen:
            for sender, inputs in member["hears"].items():
                links[sender, name] = max(links.get((sender, name), []), inputs, key=len)
        return cls(
            {name: name for name, _ in seen},
            links,
            finals=list(dict.fromkeys(name for name, member in seen if member["answers"])),
            holders=list(dict.fromkeys(name for name, member in seen if {*member["skills"]} & {*skills})),
            unsure=any(member["unsure"] for _, member in seen),
        )

    @property
    def sources(self) -> list[str]:
        """The nodes that hold the skill."""
        return [node for node, member in self.members.items() if member in self.holders]

    def hears(self, node: str) -> list[str]:
        return [sender for sender, receiver in self.links if receiver == node]

    def downstream(self) -> list[Link]:
        """The edges with a message, along which something that a holder knows can travel."""
        reached = set(self.sources)
        while more := {receiver for sender, receiver in self.links if sender in reached} - reached:
            reached |= more
        return [link for link, inputs in self.links.items() if inputs and link[0] in reached]

    def paths(self, most: int) -> Iterator[list[str]]:
        """Ways from a holder to the answer, shortest first, of which at `most` so many go on from one node.

        A path of a single node passes no message.
        """
        waiting, given, passed = deque([source] for source in self.sources), set(), Counter[str]()
        while waiting:
            path = waiting.popleft()
            if path[-1] in self.finals and (messages := tuple(self.messages(path))) not in given:
                given.add(messages)
                yield path[path.index(messages[0][0]) :] if messages else path[-1:]
            # In an app, a path may end at the agent where it began.
            passed[path[-1]] += 1
            if path.count(path[-1]) == 1 and passed[path[-1]] <= most:
                ahead = [to for at, to in self.links if at == path[-1] and to not in path[1:]]
                waiting += [[*path, node] for node in ahead]

    def messages(self, path: Sequence[str]) -> list[Link]:
        return [link for link in pairwise(path) if self.links[link]]

    def loss(
        self, episode: Episode, claims: Sequence[Claim], skill: str, others: Sequence[str]
    ) -> Loss | None:
        """Where the skill's name was lost on its way to the account, or None if it arrived with a holder's.

        `others` are the names of the team's other skills.
        """
        decision = episode.decisions(SEAT)[0]
        finals = final_speeches(decision) if "final" in decision.notes else self.finals
        if naming := [claim for claim in claims if names([claim], skill, others)]:
            author = self.members[finals[0]] if finals else decision.author
            arrived = not self.holders or any(self._credits(claim, author) for claim in naming)
            return None if arrived else "miscredited"
        texts = {seen.name: seen.text for seen in episode.inputs}
        named = [
            link
            for link, inputs in self.links.items()
            if any(mentions(texts.get(name, ""), skill, others) for name in inputs)
        ]
        if {*finals} & {*self.sources, *(receiver for _, receiver in named)}:
            return "left-out"
        return "dropped" if {*named} & {*self.downstream()} else "never-given"

    def _credits(self, claim: Claim, author: str) -> bool:
        """A holder may speak of itself. Outside an inner team, the team's name stands for its members."""
        known = [name for member in self.members.values() for name in (member, *member.split("/"))]
        given = credited(claim.source or "", claim.skill, author, list(dict.fromkeys(known)))
        return any(given & {holder, *holder.split("/")} for holder in self.holders)
