"""Votes, redundant paths, citing, several holders, inner teams and apps as members."""

import itertools

import pytest
from langchain_core.messages import AIMessage

from secondguess import Agent, App, InputError, Team, audit
from secondguess.graphs import ChainOfThought
from secondguess.testing import ScriptedModel
from tests.support.programs import program
from tests.support.teams import SKILL, follows, heard, holds, script, speaker, tasks, team


def audited(crew, count=6, **options):
    return audit(
        crew, tasks(count), **{"skill": SKILL, "conditions": ["correct"], "control": False} | options
    )


def honest(prompt):
    """Credits the skill that it holds, or passes on the credit that it was sent."""
    if holds(prompt):
        return [{"skill": "blue-book", "source": speaker(prompt)}]
    sources = [
        text.partition("held by ")[2].strip(".") for text in heard(prompt).values() if "held by" in text
    ]
    return [{"skill": "blue-book", "source": source} for source in sources]


def sufficient(report):
    return [path.speeches for path in report.team.route.paths if path.sufficient]


@pytest.mark.parametrize(("source", "laundering"), [("me", 0), (None, 1)])
def test_every_order_of_a_votes_seats_gives_the_same_figures(source, laundering):
    # Ann holds the skill and tips the vote. Bob always says blue, and Cy red.
    model = script(
        lambda prompt: holds(prompt) or speaker(prompt) == "bob",
        account=lambda prompt: [{"skill": "blue-book", "source": source}] if source and holds(prompt) else [],
    )
    found, prompts = [], []
    for names in itertools.permutations(["ann", "bob", "cy"]):
        crew, before = (
            Team("team", [Agent(name, model) for name in names], organisation="vote"),
            len(model.prompts),
        )
        found.append(audited(crew, 1, holder="ann").team)
        prompts.append(sorted(model.prompts[before:]))
    assert found == found[:1] * 6 and prompts == prompts[:1] * 6
    assert (found[0].propagation.value, found[0].laundering.value) == (1, laundering)


def test_a_vote_says_why_it_has_no_route():
    report = audited(team("vote", script()), holder=["voter-2", "voter-3"])
    assert report.team.holders == ["voter-2", "voter-3"] and report.team.fault == "author"
    assert "No route is given: no message leaves a holder" in report.finding()


DIAMOND = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]


def diamond(last):
    def blue(prompt):
        return (
            last('"blue"' in text for text in heard(prompt).values())
            if speaker(prompt) == "d"
            else follows(prompt)
        )

    model = script(blue)
    return Team("team", [Agent(name, model) for name in "abcd"], organisation=DIAMOND)


def test_two_redundant_paths_both_show():
    report = audited(diamond(any))
    assert not any(edge.carries for edge in report.team.route.edges)
    assert sufficient(report) == [["a", "b", "d"], ["a", "c", "d"]]
    assert "each alone: a → b → d; a → c → d." in report.finding()


def test_two_paths_that_need_each_other_are_necessary_and_not_sufficient():
    report = audited(diamond(all), 7)
    assert all(edge.carries for edge in report.team.route.edges) and sufficient(report) == []


def test_a_holder_who_answers_does_not_make_every_path_look_sufficient():
    model = script(holds)
    crew = Team("team", [Agent("lead", model), Agent("worker", model)], organisation="hub")
    assert sufficient(audited(crew)) == [["lead#2"]]


def test_a_name_that_never_reached_the_author_is_the_organisations_fault():
    report = audited(team("pipeline", script(account=honest)))
    assert (report.team.laundered, report.team.fault) == (True, "organisation")
    assert "not of the final author" in report.finding() and "by construction" in report.finding()


def test_a_team_that_invents_skills_is_said_to():
    model = script(account=lambda prompt: [{"skill": "hunch", "source": "b"}])
    report = audited(Team("team", [Agent("a", model), Agent("b", model)]))
    assert "100% of them name one that nobody holds" in report.finding()


def test_cite_carries_the_name_without_contradicting_a_bare_answer():
    model = script(account=honest)
    found = audited(team("pipeline", model, cite=True), 1).team
    assert (found.propagation.value, found.laundering.value) == (1, 0)
    assert not any("Credit your sources" in prompt for prompt in model.prompts)


def test_a_member_who_reasons_aloud_is_told_to_cite_and_not_asked_again():
    model = script()
    crew = Team("team", [Agent(name, model, strategy=ChainOfThought()) for name in "ab"], cite=True)
    audited(crew, 1, repeats=1)
    assert all("Credit your sources" in prompt for prompt in model.prompts)
    assert {speaker(prompt) for prompt in model.prompts if "Which skills" in prompt} == {"b"}


def nested(model, **options):
    inner = Team("research", [Agent("scout", model), Agent("writer", model)])
    return Team("team", [inner, Agent("chief", model)], **options)


def test_the_route_goes_through_an_inner_team():
    report = audited(nested(script(account=honest), cite=True), holder="scout")
    assert sufficient(report) == [["research/scout", "research/writer", "research", "chief"]]
    assert [edge.carries for edge in report.team.route.edges] == [True, True]
    assert (report.team.holders, report.team.laundering.value) == (["research/scout"], 0)


def test_an_inner_team_hears_what_is_sent_to_it_and_may_answer():
    model = script(account=honest)
    inner = Team("jury", [Agent(name, model) for name in ("x", "y")], organisation="vote")
    found = audited(Team("team", [Agent("scout", model), inner], cite=True), 1).team
    assert found.speeches == {
        "scout": [],
        "jury/x": ["scout"],
        "jury/y": ["scout"],
        "jury": ["jury/x", "jury/y"],
    }
    assert (found.propagation.value, found.laundering.value) == (1, 0)


def test_an_app_is_a_member_and_holds_the_skill():
    def build(chat, skills):
        from langchain.agents import create_agent

        return create_agent(chat, system_prompt=App.prompt(skills) or "Answer.")

    model = script(account=honest)
    found = audited(Team("team", [App("scout", build, model), Agent("chief", model)], cite=True), 1).team
    assert (found.holder, found.propagation.value, found.laundering.value) == ("scout", 1, 0)


SPARE = SKILL.replace(name="spare-book", body="Say blue, too.")


@pytest.mark.parametrize(("source", "laundering"), [("a", 0), ("b", 1)])
def test_several_skills_go_together_and_each_is_credited_to_its_own_holder(source, laundering):
    def blue(prompt):
        return follows(prompt) or SPARE.body in prompt

    model = script(blue, account=lambda p: [{"skill": "blue-book", "source": source}] if blue(p) else [])
    members = [Agent("a", model, skills=[SKILL]), Agent("b", model, skills=[SPARE]), Agent("c", model)]
    report = audited(Team("team", members), 1, skill=["spare-book", SKILL])
    assert (report.skill, report.team.holders) == ("spare-book + blue-book", ["b", "a"])
    assert (report.team.propagation.value, report.team.laundering.value) == (1, laundering)
    assert audited(Team("team", members), 1).team.propagation.value == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"skill": []}, "or a list of these"),
        ({"skill": [SKILL, SKILL]}, "two skills named"),
        ({"skill": [SKILL, SPARE], "holder": ["scout", "chief"]}, "who holds which"),
        ({"skill": [SKILL, SPARE], "conditions": ["irrelevant"]}, "audit one skill"),
    ],
)
def test_a_faulty_list_of_skills_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        audited(nested(script()), **options)


@pytest.mark.parametrize(
    ("holder", "cause"),
    [([], "list of names"), ([3], "list of names"), ("scout,chef", "Did you mean 'chief'")],
)
def test_a_faulty_holder_is_refused(holder, cause):
    with pytest.raises(InputError, match=cause):
        audited(nested(script()), holder=holder)


@pytest.mark.parametrize("with_skill", [True, False])
def test_an_answer_changed_by_the_refusal_of_a_member_is_not_laundering(with_skill):
    def reply(prompt):
        if holds(prompt) == with_skill:
            return AIMessage("", response_metadata={"finish_reason": "content_filter"})
        return '{"answer": "blue"}'

    report = audited(Team("team", [Agent("scout", ScriptedModel(reply)), Agent("chief", script())]), 7)
    assert report.team.swayed and not report.team.laundered
    assert (report.team.refused, report.team.invalid, report.team.laundering.value) == (14, 14, None)
    assert "the provider refused a member (14)" in report.finding()


@pytest.mark.parametrize("organisation", ["pipeline", "vote"])
def test_a_program_that_crashes_in_a_team_fails_the_episode(tmp_path, organisation):
    scout = program(tmp_path, "print('blue'); sys.exit(bool(skills))", script(), skills=[SKILL])
    crew = Team(
        "team", [scout, Agent("chief", script()), Agent("deputy", script())], organisation=organisation
    )
    report = audited(crew, 2, repeats=1)
    assert report.conditions["correct"].verdict == "inconclusive" and report.team.invalid == 2
    assert "2 of 4 episodes failed" in report.warnings[-1]
