import pytest

from secondguess import Agent, InputError, Run, SecondguessError, Team, Unfinished, audit, play
from secondguess.agents.catalogue import make_players
from secondguess.core import registry
from secondguess.environments.catalogue import make_environment
from secondguess.graphs import KLevel
from secondguess.graphs.organisations import ROLES
from secondguess.models.model import Model
from secondguess.testing import ScriptedModel
from tests.support.games import short
from tests.support.server import Server, error
from tests.support.stand_in import serve_legal_answers
from tests.support.teams import SKILL, heard, script, speaker, tasks, team

TASK = tasks(1)[0]
WORKERS, DEBATERS = ["worker-1", "worker-2", "worker-3"], ["debater-1", "debater-2", "debater-3"]


def hearing(model):
    return sorted((speaker(prompt), list(heard(prompt))) for prompt in model.prompts)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("pipeline", [("planner", []), ("solver", ["planner"]), ("reviewer", ["solver"])]),
        ("hub", [("lead", []), *((worker, ["lead"]) for worker in WORKERS), ("lead", WORKERS)]),
        ("debate", [*((d, told) for d in DEBATERS for told in ([], DEBATERS)), ("judge", DEBATERS)]),
        ("vote", [(voter, []) for voter in ROLES["vote"]]),
    ],
)
def test_a_member_hears_only_what_is_sent_to_it(kind, expected):
    model = script(words=lambda prompt: "<think>unspoken</think>")
    play(TASK, [team(kind, model)])
    assert hearing(model) == sorted(expected)
    assert not any("unspoken" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(
    ("votes", "value", "author"),
    [
        ([["red"], "blue", "blue"], "blue", "voter-2"),
        (["red", "blue", "blue"], "blue", "voter-2"),
        (["?", "blue", "red"], "blue", "voter-2"),
        (["?", "?", "?"], None, "voter-1"),
    ],
)
def test_a_vote_goes_to_the_first_who_gave_the_commonest_valid_answer(votes, value, author):
    model = ScriptedModel(lambda prompt: f'{{"answer": "{votes[int(speaker(prompt)[-1]) - 1]}"}}')
    (decision,) = play(TASK, [team("vote", model)]).episode.decisions("Player 1")
    assert (decision.value, decision.author, decision.valid) == (value, author, value is not None)


def own(model, edges, names="abc", **options):
    return Team("team", [Agent(name, model) for name in names], organisation=edges, **options)


def test_own_edges_wait_for_every_sender():
    model = script()
    play(TASK, [own(model, [("b", "a"), ("a", "c"), ("b", "c")])])
    assert [(speaker(p), list(heard(p))) for p in model.prompts] == [
        ("b", []),
        ("a", ["b"]),
        ("c", ["a", "b"]),
    ]


def test_a_cycle_runs_for_its_rounds():
    model = script()
    play(TASK, [own(model, [("a", "b"), ("b", "a")], "ab", rounds=2)])
    assert [(speaker(p), *heard(p)) for p in model.prompts] == [("a",), ("b", "a"), ("a", "b"), ("b", "a")]


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([("a", "b"), ("b", "a"), ("b", "c")], "form a cycle, a → b → a. Bound it with rounds"),
        ([("a", "c"), ("d", "c")], "Unknown member 'd'"),
        ([("a", "c")], "No message from b can reach c"),
        (["ac"], "An edge is a pair"),
        ("pipe", "Did you mean 'pipeline'"),
    ],
)
def test_a_faulty_organisation_is_refused(edges, cause):
    with pytest.raises(InputError, match=cause):
        own(script(), edges)


@pytest.mark.parametrize("kind", ROLES)
@pytest.mark.parametrize("game", registry.names("environments"))
def test_a_team_takes_a_seat_in_any_game(game, kind, monkeypatch):
    serve_legal_answers(monkeypatch)
    environment = short(game)
    players = make_players([kind, *["direct"] * (environment.seats - 1)], lambda name: Model("openai:any"))
    result = play(environment, players)
    assert result.invalid[kind] == 0
    assert {decision.author for decision in result.episode.decisions("Player 1")} <= set(ROLES[kind])


def test_members_have_their_own_strategies_and_models(monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    pair = Team("pair", [Agent("a", "openai:a", strategy=KLevel(k=2)), Agent("b", "openai:b")])
    rival = Agent("rival", "openai:rival")
    play(make_environment("guess-average:rounds=1,seats=2"), [pair, rival])
    assert sorted(request.model.name for request in requests) == ["a", "a", "b", "rival"]


def test_a_member_that_crashes_is_named_and_finished_calls_are_kept(tmp_path):
    def crash(prompt):
        raise KeyError("drawer")

    class Crashing(KLevel):
        async def decide(self, observation, memory, mind):
            crash("")

    first = script()
    with pytest.raises(SecondguessError, match="The member b of team failed: KeyError: 'drawer'"):
        play(
            TASK,
            [Team("team", [Agent("a", first), Agent("b", first, strategy=Crashing())])],
            run=Run(tmp_path),
        )
    mended = play(TASK, [Team("team", [Agent("a", first), Agent("b", first)])], run=Run(tmp_path))
    assert (mended.calls.made, mended.calls.reused) == (1, 1)


def test_a_member_whose_server_fails_leaves_the_audit_unfinished():
    with Server(error(500)) as server, pytest.raises(Unfinished, match="The member b of team failed"):
        pair = Team("team", [Agent("a", script()), Agent("b", server.model(retries=0))])
        audit(pair, [TASK], skill=SKILL, repeats=1)
