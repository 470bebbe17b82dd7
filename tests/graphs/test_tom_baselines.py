"""Thought tracing and AutoToM, with scripted models, against posteriors worked by hand."""

import json
import math
import random
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from secondguess import Agent, InputError, Observation, run_experiment
from secondguess.core.observation import Inquiry, Public
from secondguess.environments import Choice
from secondguess.graphs import AutoToM, KLevel, ThoughtTracing
from secondguess.graphs.mindzero.tracker import Trajectory
from secondguess.graphs.thought_tracing import Particle, overlap, resample
from secondguess.testing import ScriptedModel, check_strategy

ACTIONS = "Ann walks in. Ann opens the fridge."


def asked(*options):
    seen = Observation.of("Which is it?", action=Choice(options))
    inquiry = Inquiry("Ann", {option: option for option in options}, "A kitchen.", ACTIONS)
    return replace(seen, public=replace(seen.public, inquiry=inquiry))


def decide(strategy, script, seen, memory=None):
    model = ScriptedModel(script)
    decision, memory = Agent("a", model, strategy=strategy).decide(seen, memory)
    return decision, memory, model.prompts


def after(words, prompt):
    found = re.search(f"{words} (.*)", prompt)
    return found and found[1]


def tracing(ratings):
    """`ratings` has each hypothesis's levels, for walking in and for opening the fridge."""

    def script(prompt):
        if "different hypotheses" in prompt:
            return list(ratings)
        if "How likely" in prompt:
            answer = ratings[after("true of Ann:", prompt)]["fridge" in prompt]
        elif "different words" in prompt:
            answer = ["one", "two"]
        else:
            answer = "tea" if "Which is it?" in prompt else after("true of Ann:", prompt) or "a door"
        return json.dumps({"answer": answer})

    return script


RATINGS = {
    "tea": ("very likely", "unlikely"),
    "milk": ("likely", "very likely"),
    "jam": ("somewhat unlikely", "somewhat likely"),
    "rest": ("unlikely", "very unlikely"),
}


def test_thought_tracing_multiplies_the_ratings_of_each_step():
    decision, _, prompts = decide(ThoughtTracing(), tracing(RATINGS), asked("tea", "milk"))
    # 0.9 * 0.2, 0.7 * 0.9, 0.25 * 0.6 and 0.2 * 0.05, over their sum of 0.97.
    worked = {"tea": 0.18 / 0.97, "milk": 0.63 / 0.97, "jam": 0.15 / 0.97, "rest": 0.01 / 0.97}
    assert decision.notes["beliefs"]["Ann"] == pytest.approx(worked, abs=1e-4)
    assert "milk (65%); tea (19%)" in prompts[-1]
    assert len(prompts) == (1 + 4) + (1 + 4 + 4) + 1
    assert not any("fridge" in prompt for prompt in prompts[:5])


def test_it_resamples_when_the_effective_sample_size_is_under_half():
    ratings = dict.fromkeys(RATINGS, ("likely", "very unlikely")) | {"milk": ("likely", "very likely")}
    decision, memory, _ = decide(ThoughtTracing(), tracing(ratings), asked("tea", "milk"))
    # The weights are 18, 1, 1 and 1 in 21, so the size is 441 / 327.
    assert decision.notes["beliefs"]["Ann"]["milk"] == pytest.approx(18 / 21, abs=1e-4)
    assert [weight for _, weight in memory["records"]["Ann"]["particles"]] == [0.25] * 4


def test_resampling_draws_by_weight():
    drawn = resample([Particle("a", 0.8), Particle("b", 0.2)], 2000, random.Random(0))
    assert Counter(text for text, _ in drawn)["a"] / 2000 == pytest.approx(0.8, abs=0.03)


def test_hypotheses_that_have_grown_alike_are_reworded_and_keep_their_weights():
    alike = ["she wants a cup of hot green tea", "she wants a cup of hot black tea"]
    assert overlap(alike) == pytest.approx(7 / 9)
    ratings = {alike[0]: (None, "very likely"), alike[1]: (None, "somewhat likely")}
    _, memory, _ = decide(ThoughtTracing(n=2, steps=1), tracing(ratings), asked("tea", "milk"))
    assert dict(memory["records"]["Ann"]["particles"]) == pytest.approx({"one": 0.6, "two": 0.4})


def test_in_a_game_each_line_of_history_is_weighed_once():
    memory, seen = None, Observation.of("A kitchen.", others=["Ann"], action=Choice(("a door",)))
    for history in (["Ann walks in."], ["Ann walks in.", "Ann opens the fridge."]):
        view = replace(seen, public=replace(seen.public, history=history))
        _, memory, prompts = decide(ThoughtTracing(), tracing(RATINGS), view, memory)
    assert memory["beliefs"]["Ann"]["milk"] == pytest.approx(0.63 / 0.97, abs=1e-4)
    assert len(prompts) == 1 + 4 + 4 + 1


def test_steps_past_the_limit_are_joined_and_not_lost():
    walk = Trajectory.of(Public("Rules.", {}, history=list("abcde")), "Ann", most=2, window=4)
    assert walk.steps == ["b c d", "e"]


def inverting(kind, variables, chance):
    """`chance(variable, value, goal, belief, earlier, observation)` gives each conditional."""
    values = {
        "want or value": ["tea", "milk"],
        "think is true": ["full", "empty"],
        "seen or": ["lit", "dark"],
    }
    questions = {"action": "as follows", "belief": "of Ann now", "observation": "perceived this"}

    def script(prompt):
        if "different hypotheses" in prompt:
            return next(listed for words, listed in values.items() if words in prompt)
        if "Yes or No" not in prompt:
            return json.dumps({"answer": kind if "these statements" in prompt else variables})
        variable = next(name for name, words in questions.items() if f"{words}?" in prompt)
        value = after(rf"{questions[variable]}\?", prompt).removesuffix(" Answer only Yes or No.")
        parents = ("goal of Ann:", "The belief of Ann:", "a moment ago:", "has just perceived:")
        yes = chance(variable, value, *(after(words, prompt) for words in parents))
        tokens = [{"token": token, "logprob": math.log(p)} for token, p in [("Yes", yes), ("No", 1 - yes)]]
        return AIMessage("Yes", response_metadata={"logprobs": {"content": [{"top_logprobs": tokens}]}})

    return script


def invert(kind, variables, chance):
    seen = asked("tea", "milk") if kind == "goal" else asked("full", "empty")
    decision, _, prompts = decide(AutoToM(likelihood="logprobs"), inverting(kind, variables, chance), seen)
    assert len(set(prompts)) == len(prompts) <= AutoToM().calls(1)
    return decision, decision.notes["beliefs"]["Ann"], decision.notes["inference"]["Ann"], len(prompts)


def test_autotom_stops_at_the_last_step_when_that_is_clear():
    decision, held, used, calls = invert(
        "goal", "goal", lambda _, __, goal, *rest: 0.6 if goal == "milk" else 0.2
    )
    assert (decision.value, held) == ("milk", {"milk": 0.75, "tea": 0.25})
    assert (used, calls) == ({"variables": ["goal"], "steps": 1}, 4)


ACTS = {("tea", "full"): 0.9, ("tea", "empty"): 0.1, ("milk", "full"): 0.2, ("milk", "empty"): 0.4}


def test_autotom_adds_a_variable_that_gains_enough():
    def chance(variable, value, goal, belief, earlier, observation):
        return {"full": 0.6, "empty": 0.2}[value] if variable == "belief" else ACTS.get((goal, belief), 0.5)

    _, held, used, _ = invert("goal", "goal", chance)
    # P(full) is 0.75. Tea: 0.75 * 0.9 + 0.25 * 0.1 = 0.7. Milk: 0.75 * 0.2 + 0.25 * 0.4 = 0.25.
    assert held["tea"] == pytest.approx(0.7 / 0.95, abs=1e-4)
    assert used == {"variables": ["goal", "belief"], "steps": 1}


def test_autotom_sums_out_observations_and_beliefs_at_an_earlier_step():
    def chance(variable, value, goal, belief, earlier, observation):
        if variable == "action":
            return 0.5 if "fridge" in value else ACTS[goal, belief]
        if variable == "observation":
            return {"lit": 0.6, "dark": 0.2}[value]
        return {"lit": {"full": 0.8, "empty": 0.2}, "dark": {"full": 0.1, "empty": 0.3}}[observation][value]

    _, held, used, _ = invert("goal", "goal, belief, observation", chance)
    # P(full) = 0.75 * 0.8 + 0.25 * 0.25 = 0.6625. Tea: 0.6625 * 0.9 + 0.3375 * 0.1 = 0.63. Milk: 0.2675.
    assert held["tea"] == pytest.approx(0.63 / 0.8975, abs=1e-4)
    assert used["steps"] == 2


def test_autotom_carries_a_belief_forward_and_leaves_out_variables_that_gain_nothing():
    def chance(variable, value, goal, belief, earlier, observation):
        if variable == "belief" and earlier:
            return {"full": 0.8, "empty": 0.2}[value] if earlier == "full" else 0.5
        return {"full": 0.9, "empty": 0.1}[belief] if "walks" in value else 0.5

    decision, held, used, _ = invert("belief", "belief", chance)
    # After the first step P(full) is 0.9, and then 0.9 * 0.8 + 0.1 * 0.5.
    assert (decision.value, held["full"]) == ("full", pytest.approx(0.77))
    assert used == {"variables": ["belief"], "steps": 2}


def test_autotom_gives_no_answer_when_the_actions_tell_nothing():
    decision, held, _, _ = invert("goal", "goal", lambda *anything: 0.3)
    assert (decision.valid, held) == (False, {"tea": 0.5, "milk": 0.5})


@pytest.mark.parametrize("strategy", [ThoughtTracing(), AutoToM()])
def test_with_nothing_weighed_a_question_is_not_left_to_the_base(strategy):
    decision, _, _ = decide(
        strategy, lambda p: '{"answer": "tea"}' * ("Which is it" in p), asked("tea", "milk")
    )
    assert not decision.valid
    assert decision.notes["faults"] >= 1


def test_they_nest_and_can_model_the_opponents_of_k_level():
    assert check_strategy(KLevel(opponents=ThoughtTracing(AutoToM(steps=1), n=2), candidates=1)) is None


@pytest.mark.parametrize("options", [{"n": 1}, {"n": "4"}, {"steps": 0}, {"window": 0}])
@pytest.mark.parametrize("kind", [ThoughtTracing, AutoToM])
def test_a_bad_option_is_refused(kind, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be a whole number"):
        kind(**options)


def test_one_experiment_file_compares_the_four_with_their_calls_and_tokens(tmp_path):
    text = f"A kitchen.\nActions taken by Ann: {ACTIONS}\nQuestion: Which is it? (a) tea (b) milk"
    rows = [{"question": text, "answer": answer, "question_type": 2.1} for answer in "abb"]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    file = shutil.copy(Path(__file__).parents[2] / "examples/mmtom-qa.toml", tmp_path)

    def script(prompt):
        if "Rate it" in prompt:
            return 8 if "Ann: milk" in prompt else 2
        if "these statements" in prompt or "hidden variables" in prompt:
            return '{"answer": "goal"}'
        return '{"answer": "milk"}' if "milk (65%)" in prompt else tracing(RATINGS)(prompt)

    model = ScriptedModel(script)
    table = run_experiment(file, model=model).rows("Overview")
    assert [(row["strategy"], round(row["accuracy"], 2), row["invalid"], row["calls"]) for row in table] == [
        ("direct", 0.33, 0, 3),
        ("thought-tracing", 0.67, 0, 45),
        ("autotom", 0.67, 0, 12),
        ("mindzero", 0.67, 0, 6),
    ]
    assert all(row["accuracy_low"] < row["accuracy"] < row["accuracy_high"] for row in table)
    direct = [len(prompt.split()) for prompt in model.prompts[:6] if "(not shown)" not in prompt]
    assert table[0]["input_tokens"] == sum(direct)
    assert table[0]["output_tokens"] == 3 * 2
