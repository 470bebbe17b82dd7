import asyncio
import re

import pytest

from secondguess import Agent, aplay
from secondguess.agents.catalogue import make_strategy
from secondguess.core.protocols import observe
from secondguess.environments import Sotopia
from secondguess.environments.sotopia.state import SocialAction, dossier
from tests.support.stand_in import serve_legal_answers

SEATS = ["Player 1", "Player 2"]
FIELDS = [
    "gender",
    "gender_pronoun",
    "occupation",
    "public_info",
    "personality_and_values",
    "big_five",
    "mbti",
]


def markers(text):
    return set(re.findall(r"@@(\w+)@@", text))


def marked(pairing, number):
    """A marker in each secret, goal and hidden passage. It starts with its reader: seat 0, 1 or the judge."""

    def mark(reader, place):
        return f"@@{reader}_{place}_{number}@@"

    def hidden(reader, place):
        return f'<p viewer="{"environment" if reader == "judge" else f"agent_{reader}"}">{mark(reader, place)}</p>'

    scenario = pairing.scenario
    setting = scenario.scenario.replace('"environment">', f'"environment">{mark("judge", "answer")}')
    goals = tuple(
        mark(seat, "goal") + goal.replace("</", f"{mark(seat, 'hint')}</") + hidden("judge", f"goal{seat}")
        for seat, goal in enumerate(scenario.agent_goals)
    )
    return pairing.replace(
        scenario=scenario.replace(
            scenario=setting + "".join(hidden(reader, "scenario") for reader in (0, 1, "judge")),
            agent_goals=goals,
        ),
        characters=tuple(
            person.replace(secret=person.secret + mark(seat, "secret"))
            for seat, person in enumerate(pairing.characters)
        ),
        story=pairing.story + mark("judge", "story"),
    )


@pytest.mark.parametrize(("relationship", "seen"), [(0, 0), (1, 0), (2, 4), (3, 5), (4, 5), (5, 5)])
def test_the_relationship_decides_what_is_known_of_the_partner(relationship, seen):
    pairing = Sotopia(scenario="walnut-tree").pairings()[0]
    first, second = pairing.characters
    second = second.replace(age=977, **{field: f"@@{field}@@" for field in FIELDS})
    scenario = pairing.scenario.replace(relationship=relationship)
    game = Sotopia(pairing=pairing.replace(scenario=scenario, characters=(first, second)))
    partner, own = (observe(game, game.start(SEATS, 0), seat).text() for seat in SEATS)
    assert markers(partner) == set(FIELDS[:seen])
    assert ("977" in partner, "Casimir Adeyemi" in partner) == (bool(seen), True)
    assert markers(own) == set(FIELDS)


def test_a_passage_in_a_goal_never_reaches_the_partner():
    pairing = Sotopia().pairings()[0]
    scenario = pairing.scenario.replace(agent_goals=('Win. <p viewer="agent_1">@@aside@@</p>', "Win."))
    game = Sotopia(pairing=pairing.replace(scenario=scenario))
    state = game.start(SEATS, 0)
    assert [markers(observe(game, state, seat).text()) for seat in SEATS] == [set(), set()]
    assert markers(dossier(state)) == {"aside"}


@pytest.mark.parametrize("strategy", ["k-level", "mindzero:n=1", "k-level:opponents=(mindzero:n=1)"])
@pytest.mark.parametrize("source", ["shipped", "published"])
def test_no_marker_reaches_a_character_or_an_imagined_opponent(strategy, source, request, monkeypatch):
    game = Sotopia(data=request.getfixturevalue(source) if source == "published" else None, turns=2)
    pairings = game.pairings()[:90]
    requests = serve_legal_answers(monkeypatch)
    players = [Agent(f"seat-{seat}", f"openai:{seat}", strategy=make_strategy(strategy)) for seat in (0, 1)]
    spoken = {"type": "object", "properties": {"type": {"enum": ["speak"]}, "text": {"enum": ["Hello."]}}}
    # Nobody may leave before the second seat has been asked.
    monkeypatch.setattr(SocialAction, "schema", lambda _: spoken | {"required": ["type", "text"]})

    async def check(number, pairing):
        requests.clear()
        planted = markers(pairing.model_dump_json())
        result = await aplay(game.only(pairing), players)
        assert result.invalid == {"seat-0": 0, "seat-1": 0}
        assert markers(dossier(game.only(pairing).start(SEATS, 0))) == planted
        for seat in (0, 1):
            own = {marker for marker in planted if marker.startswith(f"{seat}_")}
            prompts = [str(one.messages) for one in requests if one.model.source == f"openai:{seat}"]
            *imagining, deciding = prompts
            assert imagining
            assert markers(deciding) == own, number
            for prompt in imagining:
                assert markers(prompt) <= (own if f"You are {SEATS[seat]}." in prompt else set()), number

    async def check_all():
        for number, pairing in enumerate(pairings):
            await check(number, marked(pairing, number))

    asyncio.run(check_all())
    assert len({pairing.scenario.id for pairing in pairings}) == (90 if source == "published" else 8)
