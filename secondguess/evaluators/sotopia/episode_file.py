"""SOTOPIA's episode files: its own logs, and its exports with and without the raw messages."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, ValidationError

from secondguess.core.errors import InputError, explain, shorten
from secondguess.core.files import MEGABYTE, fault, is_storable, read_text
from secondguess.core.values import as_json, fingerprint
from secondguess.environments.sotopia.library import Library
from secondguess.environments.sotopia.records import Character, Pairing, Scenario
from secondguess.environments.sotopia.state import ActionType, SotopiaState, Turn, own_view, shared_view
from secondguess.evaluators.sotopia.judge import (
    DIMENSIONS,
    FLAT,
    OVERALL,
    SCALES,
    Conversation,
    Judgement,
    with_overall,
)
from secondguess.formats.json_records import JsonObject, read_records

Log = list[list[tuple[str, str, str]]]
"""Each turn's messages, as sender, receiver and text."""

_WORLD = "Environment"
_NOTHING = "did nothing"
_FORMS: dict[ActionType, tuple[str, str]] = {
    "speak": ('said: "', '"'),
    "non-verbal communication": ("[non-verbal communication] ", ""),
    "action": ("[action] ", ""),
    "leave": ("left the conversation", ""),
    "none": (_NOTHING, ""),
}

_LARGEST = 1000 * MEGABYTE
_OVERALL = "overall_score"
_COMMENTS = re.compile(r"^Agent [12] comments:\n", re.MULTILINE)
_REASON = re.compile(rf"^({'|'.join(DIMENSIONS)}): ", re.MULTILINE)

Reward = tuple[FiniteFloat, dict[str, FiniteFloat]] | dict[str, FiniteFloat] | FiniteFloat | None


def _read(seat: int, text: str) -> Turn:
    for kind, (opening, closing) in _FORMS.items():
        if text.startswith(opening.rstrip()):
            return Turn(seat=seat, type=kind, text=text[len(opening) :].removesuffix(closing))
    raise InputError(f"{shorten(text, 40)!r} is none of the five kinds of action.")


def _written(turn: Turn) -> str:
    opening, closing = _FORMS[turn.type or "none"]
    return opening + turn.text + closing


def read_log(log: Log, names: Sequence[str]) -> list[Turn]:
    """The character who waits also "did nothing", so that counts only where neither acted."""
    turns: list[Turn] = []
    for sent in log:
        moves = []
        for sender, _, text in sent:
            if sender in names:
                moves.append(_read(names.index(sender), text))
            elif sender != _WORLD:
                raise InputError(f"{shorten(sender, 40)!r} speaks, but is not {' or '.join(names)}.")
        if moves:
            due = 1 - turns[-1].seat if turns else 0
            turns += [move for move in moves if move.type != "none"] or [Turn(seat=due, type="none")]
    return turns


def read_script(script: str, names: Sequence[str]) -> list[Turn]:
    """Each turn is a paragraph, which is empty for `none`. Speech may hold paragraphs of its own."""
    start = re.compile(rf"({'|'.join(map(re.escape, names))}):? (?=said: |\[|left the conv|{_NOTHING})")
    moves: list[tuple[int, str]] = []
    for paragraph in script.split("\n\n") if script else []:
        if match := start.match(paragraph):
            moves.append((names.index(match[1]), paragraph[match.end() :]))
        elif not paragraph:
            moves.append((1 - moves[-1][0] if moves else 0, _NOTHING))
        elif moves and moves[-1][1] != _NOTHING:
            moves[-1] = moves[-1][0], f"{moves[-1][1]}\n\n{paragraph}"
        else:
            raise InputError(f"{shorten(paragraph, 40)!r} is not a turn of {' or '.join(names)}.")
    return [_read(*move) for move in moves]


def write_log(state: SotopiaState, contexts: Sequence[str]) -> Log:
    names, log = state.pairing.names, []
    told = [(_WORLD, name, context) for name, context in zip(names, contexts, strict=True)]
    for number, turn in enumerate(state.turns):
        texts = [_written(turn) if seat == turn.seat else _NOTHING for seat in (0, 1)]
        log.append([*told, *((name, _WORLD, text) for name, text in zip(names, texts, strict=True))])
        told = [(_WORLD, name, f"Turn #{number}: {names[turn.seat]} {_written(turn)}\n") for name in names]
    return [*log, told]


def write_script(state: SotopiaState) -> str:
    return "\n\n".join(
        ""
        if turn.type in (None, "none")
        else f"{state.pairing.names[turn.seat]}{'' if turn.type == 'speak' else ':'} {_written(turn)}"
        for turn in state.turns
    )


class _Own(BaseModel):
    """What our exports add, because SOTOPIA's format has no place for it."""

    pairing: Pairing
    players: tuple[str, str]
    flat: bool
    invalid_turns: list[int]
    judges: tuple[str | None, str | None]


class _Record(BaseModel):
    environment: str | None = Field(None, validation_alias=AliasChoices("environment_id", "environment"))
    agents: list[str] | None = Field(None, validation_alias=AliasChoices("agent_ids", "agents"))
    log: Log | None = Field(None, validation_alias=AliasChoices("raw_messages", "messages"))
    rewards: tuple[Reward, Reward] = Field(
        (None, None), validation_alias=AliasChoices("raw_rewards", "rewards")
    )
    models: list[str] = Field([], validation_alias=AliasChoices("experiment_model_name_pairs", "models"))
    scenario: str | None = None
    codename: str = ""
    agents_background: dict[str, str] = {}
    social_goals: dict[str, str] = {}
    social_interactions: str | None = None
    reasoning: str = ""
    secondguess: _Own | None = None


def read_episodes(path: Path, library: Library | None = None) -> list[Conversation]:
    """With a `library`, a record's ids are looked up in it. A fault names its file, line and record."""
    found = []
    for line, record in read_records(read_text(path, limit=_LARGEST, what="episode file"), str(path)):
        name = str(next((v for k, v in record.pairs if k in ("episode_id", "pk") and v), f"line-{line}"))
        try:
            fields = _plain(record)
            if not is_storable(as_json(fields)):
                raise InputError("an escape is not a character.")
            found.append(_conversation(name, _Record.model_validate(fields), library))
        except (InputError, ValidationError) as error:
            cause = f"{explain(error)}." if isinstance(error, ValidationError) else str(error)
            raise fault(str(path), line, f"record {shorten(name, 40)}: {cause}") from None
    if not found:
        raise fault(str(path), None, "the file holds no episode.")
    return found


def _plain(value: object) -> Any:
    if isinstance(value, JsonObject):
        return {key: _plain(item) for key, item in value.pairs if item is not None}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _conversation(name: str, record: _Record, library: Library | None) -> Conversation:
    own = record.secondguess
    if own:
        pairing, flat = own.pairing, own.flat
    elif library and record.environment and record.agents:
        pairing, flat = library.pairing(record.environment, record.agents), False
    else:
        pairing, flat = _described(record), True
    if record.log is not None:
        turns = read_log(record.log, pairing.names)
    elif record.social_interactions is not None:
        turns = read_script(record.social_interactions, pairing.names)
    else:
        raise InputError("it has no messages, raw_messages or social_interactions.")
    if own:
        turns = [turn.replace(type=None) if n in own.invalid_turns else turn for n, turn in enumerate(turns)]
    # SOTOPIA lists the judge's model before the characters'.
    judges = own.judges if own else [next(iter(record.models), None)] * 2
    comments = [*_COMMENTS.split(record.reasoning)[1:], "", ""]
    first, second = (_judgement(record.rewards[s], comments[s]).replace(judge=judges[s]) for s in (0, 1))
    return Conversation(
        id=name,
        state=SotopiaState(pairing=pairing, turns=tuple(turns)),
        players=own.players if own else ("first character", "second character"),
        labels={FLAT: "true"} if flat else {},
        judgements=(first, second),
    )


def _described(record: _Record) -> Pairing:
    """The pairing that a record spells out in words."""
    names = list(record.social_goals)
    if record.scenario is None and record.environment:
        raise InputError("it gives its scenario by id alone. Add --data DIR, the folder of the profiles.")
    if record.scenario is None or len(names) != 2 or set(names) != set(record.agents_background):
        raise InputError("it needs a scenario, and social_goals and agents_background for two characters.")
    first, second = (
        Character(id=id, first_name=name, public_info=record.agents_background[name])
        for name, id in zip(names, [*(record.agents or []), *names], strict=False)
    )
    goals = record.social_goals[names[0]], record.social_goals[names[1]]
    # Codenames repeat, and so do the texts of scenarios that differ in their goals.
    id = record.environment or fingerprint(record.scenario, goals)[:16]
    scenario = Scenario(id=id, codename=record.codename, scenario=record.scenario, agent_goals=goals)
    return Pairing(id=f"{id}+{first.id}+{second.id}", scenario=scenario, characters=(first, second))


def _judgement(reward: Reward, comments: str) -> Judgement:
    given = reward[1] if isinstance(reward, tuple) else reward
    if not given:
        # SOTOPIA writes a bare 0 where its judge failed.
        return Judgement(missing="the file has no judgement")
    scores = {n: given[n] for n in DIMENSIONS if n in given} if isinstance(given, dict) else {OVERALL: given}
    for name, value in scores.items():
        if not SCALES[name][0] <= value <= SCALES[name][1]:
            return Judgement(missing=f"the file's {name} score, {value:g}, is out of range")
    if not isinstance(given, dict):
        return Judgement(scores=scores)
    if absent := [name for name in DIMENSIONS if name not in scores]:
        return Judgement(missing=f"the file has no {absent[0]} score")
    parts = _REASON.split(comments)
    reasons = {name: text.strip() for name, text in zip(parts[1::2], parts[2::2], strict=True)}
    return Judgement(scores=with_overall(scores), reasons=reasons)


def write_episodes(conversations: Iterable[Conversation], file: TextIO) -> int:
    """One line each, in the shape of SOTOPIA's full exports. A missing judgement is null."""
    return sum(bool(file.write(json.dumps(_exported(each)) + "\n")) for each in conversations)


def _exported(conversation: Conversation) -> dict[str, object]:
    state, judgements, flat = conversation.state, conversation.judgements, FLAT in conversation.labels
    pairing, scenario = state.pairing, state.pairing.scenario
    backgrounds = {one.name: one.public_info if flat else _background(one) for one in pairing.characters}
    contexts = [
        f"Scenario: {scenario.scenario}\nYour goal: {scenario.goal(seat)}"
        if flat
        else f"{shared_view(pairing)}\n\n{own_view(pairing, seat)}"
        for seat in (0, 1)
    ]
    rewards = list(map(_reward, judgements))
    own = _Own(
        pairing=pairing,
        players=conversation.players,
        flat=flat,
        invalid_turns=[number for number, turn in enumerate(state.turns) if turn.type is None],
        judges=(judgements[0].judge, judgements[1].judge),
    )
    return {
        "episode_id": conversation.id,
        "environment_id": scenario.id,
        "agent_ids": [one.id for one in pairing.characters],
        "raw_messages": write_log(state, contexts),
        "raw_rewards": [[each[_OVERALL], each] if isinstance(each, dict) else each for each in rewards],
        "scenario": scenario.scenario,
        "codename": scenario.codename,
        "agents_background": backgrounds,
        "social_goals": dict(zip(pairing.names, scenario.agent_goals, strict=True)),
        "social_interactions": write_script(state),
        "reasoning": "".join(
            f"Agent {number} comments:\n" + "".join(f"{key}: {why}\n" for key, why in each.reasons.items())
            for number, each in enumerate(judgements, 1)
        ),
        "rewards": rewards,
        "secondguess": own.model_dump(mode="json"),
    }


def _reward(judgement: Judgement) -> dict[str, float] | float | None:
    scores = dict(judgement.scores)
    overall = scores.pop(OVERALL, None)
    return scores | {_OVERALL: overall} if scores and overall is not None else overall


def _background(character: Character) -> str:
    known = character.model_dump(exclude={"id", "first_name", "last_name"}, exclude_defaults=True)
    return "; ".join(f"{field.replace('_', ' ')}: {as_json(value)}" for field, value in known.items())
