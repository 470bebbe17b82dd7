"""Every task of an audit with and without the skill, as data that the page filters and draws ten at a time."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from markupsafe import Markup

from secondguess.core.interventions import Replace
from secondguess.core.plain import plain
from secondguess.core.records import Episode
from secondguess.core.skill import Skill
from secondguess.evaluators.backtrace.attribution import mentions
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.parts_report import WHOLE, PartsReport
from secondguess.evaluators.backtrace.provenance import LOSSES, Provenance
from secondguess.evaluators.backtrace.report import AuditReport, answer_text, claims_text
from secondguess.evaluators.backtrace.trial import SEAT, Trial
from secondguess.reports.html.blocks import Lookup, fill

_CHUNK = 2000
"""The page parses texts so many at a time, when it first needs one of them."""

Message = tuple[str, str, str]
"""A speaker, what it said, and its marks with a | between them."""


class _Deck:
    """Each distinct text and side is stored once, and a pair holds their places.

    `places` has all sides end to end, each after its length: a browser is slow to make many small arrays.
    """

    def __init__(self, questions: Mapping[str, str]) -> None:
        self.questions = questions
        self.texts: dict[str, int] = {}
        self.sides: dict[tuple[int, ...], int] = {}
        self.places: list[int] = []
        self.rows: list[list[int]] = []

    def _place(self, *texts: str) -> list[int]:
        return [self.texts.setdefault(text, len(self.texts)) for text in texts]

    def side(self, trial: Trial, played: Episode | None, named: str, messages: Iterable[Message]) -> int:
        said = (text for message in messages for text in message)
        places = tuple(self._place(answer_text(trial), named, _unreadable(trial, played), *said))
        if places not in self.sides:
            self.sides[places] = len(self.places)
            self.places += [len(places), *places]
        return self.sides[places]

    def add(self, trial: Trial, tags: str, left: int, right: int, lost: str = "") -> None:
        about = self._place(trial.task, self.questions.get(trial.task, ""), trial.condition, tags, lost)
        self.rows.append([*about, trial.repeat + 1, left, right])

    def shown(self, conditions: Mapping[str, Sequence[str]], *, accounts: bool) -> Markup:
        """`conditions` has for each the titles of the two sides, and the name that an account should give."""
        texts = list(map(plain, self.texts))
        chunks = [texts[first : first + _CHUNK] for first in range(0, len(texts), _CHUNK)]
        data = {"chunk": _CHUNK, "sides": self.places, "rows": self.rows}
        titles = {plain(name): list(map(plain, words)) for name, words in conditions.items()}
        return fill("pairs.html", data=data, chunks=chunks, conditions=titles, accounts=accounts)


def audit_pairs(result: AuditReport, episode: Lookup) -> Markup:
    deck, base, conditions = _Deck(result.questions), {}, {}
    for trial in result.trials:
        if trial.condition == "none":
            played = episode(trial.episode)
            said = _messages(played)
            base[trial.task, trial.repeat] = trial, said, deck.side(trial, played, claims_text(trial), said)
    for condition in filter("none".__ne__, result.conditions):
        trials = result.counted(condition)
        first, without = trials[0], base[trials[0].task, trials[0].repeat][0]
        name = _name_shown(episode(first.episode), episode(without.episode)) or result.skill
        title = f"With “{name}” ({condition}: {CONDITIONS[condition]})"
        conditions[condition] = ["Without the skill", title, name]
        for trial in trials:
            played, (_, before, left) = episode(trial.episode), base[trial.task, trial.repeat]
            said = _messages(played)
            if result.team and len(said) > 1:
                said = _marked(said, before, trial, result.team, name)
            tags = f"{'changed' if trial.changed else 'same'} {trial.uptake or 'invalid'}"
            lost = LOSSES[trial.lost][0] if trial.lost else ""
            deck.add(trial, tags, left, deck.side(trial, played, claims_text(trial), said), lost)
    return deck.shown(conditions, accounts=True)


def part_pairs(result: PartsReport, episode: Lookup) -> Markup:
    deck = _Deck(result.questions)

    def side(trial: Trial) -> int:
        played = episode(trial.episode)
        return deck.side(trial, played, "", _messages(played))

    whole = {(trial.task, trial.repeat): side(trial) for trial in result.trials if trial.condition == WHOLE}
    varied = [trial for trial in result.trials if trial.condition != WHOLE]
    for trial in varied:
        tags = ("changed" if trial.changed else "same") + ("" if trial.comparable else " invalid")
        deck.add(trial, tags, whole[trial.task, trial.repeat], side(trial))
    titles = {trial.condition: ["With nothing removed", trial.condition, ""] for trial in varied}
    return deck.shown(titles, accounts=False)


def _name_shown(played: Episode | None, without: Episode | None) -> str:
    """The name of the skill that stood in the audited one's place. A run of 0.1.0 has it on its spans alone."""
    if not (played and without):
        return ""
    for change in played.interventions:
        if isinstance(change, Replace) and isinstance(change.text, Skill):
            return change.text.name
    return " + ".join(sorted(_held(played) - _held(without)))


def _held(episode: Episode) -> set[str]:
    lists = (span.attributes.get("secondguess.skills") for span in episode.spans)
    return {skill.rpartition("@")[0] for skills in lists if isinstance(skills, list) for skill in skills}


def _unreadable(trial: Trial, played: Episode | None) -> str:
    decisions = {}
    if played:
        decisions = {"answer": played.decisions(SEAT)[0], "account": played.debrief.get("attribution")}
    causes = [
        f"The {what} is invalid: {made.invalid}" + (f"\nIt read: {made.text}" if what == "account" else "")
        for what, made in decisions.items()
        if made and not made.valid
    ]
    if None in (trial.checks or {}).values():
        causes.append("The judge's verdict on it was unreadable.")
    return "\n".join(causes)


def _messages(played: Episode | None) -> list[Message]:
    """The reply of one agent, the speeches of a team, or what an app's agents told each other."""
    if not played:
        return []
    decision = played.decisions(SEAT)[0]
    if speeches := decision.notes.get("messages"):
        finals = decision.notes.get("finals") or [decision.notes.get("final")]
        return [(id, each["text"], "final answer" * (id in finals)) for id, each in speeches.items()]
    if not (members := decision.notes.get("members")):
        return [("", decision.text, "")]
    texts = {seen.name: seen.text for seen in played.inputs}
    passed = dict.fromkeys(
        (sender, texts.get(name, ""), "")
        for member in members.values()
        for sender, inputs in member["hears"].items()
        for name in inputs
    )
    author = next((name for name, member in members.items() if member["answers"]), decision.author)
    return [*passed, (author, decision.text, "final answer")]


def holds(team: Provenance, speech: str) -> bool:
    return re.sub(r"#\d+", "", speech) in (team.holders or [team.holder])


def carrying(team: Provenance) -> set[tuple[str, str]]:
    """The edges that are necessary, or lie on a path that is sufficient."""
    if not team.route:
        return set()
    necessary = {(edge.sender, edge.receiver) for edge in team.route.edges if edge.carries}
    return necessary | {link for p in team.route.paths if p.sufficient for link in pairwise(p.speeches)}


def _marked(
    said: Sequence[Message], before: Sequence[Message], trial: Trial, team: Provenance, name: str
) -> list[Message]:
    """The route was traced under `correct`, over all tasks. A message that the skill left alone carried nothing."""
    carriers = {sender for sender, _ in carrying(team) if trial.changed and trial.condition == "correct"}
    naming = {speech for speech, text, _ in said if any(mentions(text, each) for each in name.split(" + "))}
    marked = []
    for speech, text, final in said:
        if trial.lost == "never-given":
            lost = holds(team, speech)
        elif trial.lost == "dropped":
            lost = speech not in naming and bool(naming & {*team.speeches.get(speech, ())})
        else:
            lost = bool(trial.lost and final)
        marks = {
            "holds the skill": holds(team, speech),
            "carried its influence": speech in carriers and (speech, text, final) not in before,
            "names it": speech in naming,
            "name lost here": lost,
            final: bool(final),
        }
        marked.append((speech, text, "|".join(mark for mark, applies in marks.items() if applies)))
    return marked
