"""The search finds planted causes and blames nothing else, on simulated models."""

import asyncio
import random

import pytest

from secondguess.counterfactual.search import most_calls, search, typical_calls

MODES = [{"deterministic": True}, {}, {"sampled": True}]


def run(model, size=24, seed=0, **options):
    """The finding, and each (pieces, draw) that was asked."""
    asked = []

    async def oracle(kept, draw):
        asked.append((kept, draw))
        return model(kept)

    return asyncio.run(search([piece // 6 for piece in range(size)], oracle, seed=seed, **options)), asked


def answer(finding):
    return finding.joint, [cause.pieces for cause in finding.causes]


def noisy(model, seed, high=0.9, low=0.1):
    rng = random.Random(seed)
    return lambda kept: rng.random() < (high if model(kept) else low)


def near_tie(size, seed):
    return lambda kept: len(kept) == size or random.Random(f"{seed} {sorted(kept)}").random() < 0.5


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        pytest.param(lambda k: 0 in k, ("single", [(0,)]), id="first"),
        pytest.param(lambda k: 23 in k, ("single", [(23,)]), id="last"),
        pytest.param(lambda k: {3, 17} <= k, ("all", [(3,), (17,)]), id="together"),
        pytest.param(lambda k: 3 in k or 17 in k, ("any", [(3,), (17,)]), id="either"),
        pytest.param(lambda k: {3, 9} <= k or 17 in k, ("any", [(3, 9), (17,)]), id="a pair or another"),
        pytest.param(lambda k: 5 in k and (9 in k or 20 in k), ("single", [(5,)]), id="a fact given twice"),
        pytest.param(lambda k: 14 in k or 2 not in k, ("single", [(14,)]), id="overrides a policy"),
    ],
)
def test_planted_causes_are_found(model, expected, mode, width):
    finding, asked = run(model, width=width, **mode)
    assert (finding.status, finding.reason, answer(finding)) == ("found", None, expected)
    assert [draw for _, draw in asked] == list(range(finding.calls))


def test_a_great_width_does_not_use_up_the_calls():
    assert answer(run(lambda kept: 11 in kept, deterministic=True, width=64)[0]) == ("single", [(11,)])


def test_one_sentence_in_200_is_found_through_noise_in_under_50_calls():
    findings = [run(noisy(lambda k, s=seed: 3 * s in k, seed), 200, seed)[0] for seed in range(60)]
    assert sum(answer(each) == ("single", [(3 * seed,)]) for seed, each in enumerate(findings)) >= 59
    assert sum(each.calls for each in findings) / 60 <= 50


@pytest.mark.parametrize("mode", MODES)
def test_an_outcome_that_never_or_always_occurs_has_no_cause(mode):
    assert run(lambda kept: False, **mode)[0].status == "not-reproduced"
    assert run(lambda kept: True, **mode)[0].status == "no-cause-found"
    assert run(lambda kept: True, size=0, **mode)[0].status == "no-cause-found"


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("size", [2, 4, 16])
def test_a_near_tie_is_seldom_blamed_on_a_piece_whether_or_not_the_model_is_known_to_repeat(
    size, deterministic
):
    findings = [run(near_tie(size, seed), size, seed, deterministic=deterministic)[0] for seed in range(60)]
    assert sum(each.status == "found" for each in findings) <= 3
    assert size < 16 or sum("too close to call" in (each.reason or "") for each in findings) >= 40


def test_a_model_that_repeats_itself_is_asked_each_prompt_once():
    finding, asked = run(lambda kept: 11 in kept, 20, deterministic=True)
    assert len({kept for kept, _ in asked}) == finding.calls <= 20
    assert abs(finding.calls - typical_calls(20, deterministic=True)) <= 2


def test_the_counts_are_of_the_last_calls_and_those_were_never_asked_before():
    finding, asked = run(lambda kept: 11 in kept)
    (cause,) = finding.causes
    sets = [kept for kept, _ in asked]
    confirming = sets[-(cause.with_it.trials + cause.without_it.trials) :]
    assert cause.with_it.successes == cause.with_it.trials == sum(11 in kept for kept in confirming) >= 3
    assert cause.without_it.successes == 0 and cause.without_it.trials >= 3
    assert all(sets.count(kept) == 1 and 18 <= len(kept) <= 21 for kept in confirming)


def test_two_pieces_can_be_told_from_a_near_tie_only_on_a_model_that_samples():
    assert answer(run(lambda kept: 1 in kept, 2, sampled=True)[0]) == ("single", [(1,)])
    finding, _ = run(lambda kept: 1 in kept, 2)
    assert finding.status == "inconclusive" and "too few pieces" in finding.reason


def test_three_pieces_are_settled_by_asking_all_eight_prompts():
    finding, _ = run(lambda kept: 1 in kept, 3, deterministic=True)
    assert (answer(finding), finding.calls) == (("single", [(1,)]), 8)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "model",
    [
        lambda kept: None,
        lambda kept: 11 in kept or None,
        lambda kept: 11 in kept or (None if kept else False),
    ],
)
def test_unreadable_replies_are_no_evidence(model, mode):
    finding, asked = run(model, **mode)
    assert (finding.status, finding.causes) == ("inconclusive", ())
    assert finding.invalid == sum(model(kept) is None for kept, _ in asked) > 0


@pytest.mark.parametrize("mode", MODES)
def test_a_few_unreadable_replies_do_not_hide_a_cause(mode):
    finding, _ = run(lambda kept: None if len(kept) in (0, 12) else 7 in kept, **mode)
    assert answer(finding) == ("single", [(7,)]) and finding.invalid > 0


@pytest.mark.parametrize("mode", MODES)
def test_no_search_exceeds_its_bound_whatever_the_replies(mode):
    for seed in range(40):
        rng = random.Random(seed)
        size, width = rng.choice([0, 1, 2, 3, 5, 7, 40]), rng.choice([1, 3, 16])
        replies = [True, True, True, False, False, None]
        finding, asked = run(lambda kept, r=rng, of=replies: r.choice(of), size, seed, width=width, **mode)
        assert finding.calls == len(asked) <= most_calls(size, deterministic="deterministic" in mode)
        assert (finding.status == "found") == bool(finding.causes) == (finding.reason is None)


def test_the_draws_do_not_depend_on_the_order_in_which_calls_return():
    def draws(delay):
        asked, running, peaks = {}, set(), []

        async def oracle(kept, draw):
            asked[draw] = kept
            running.add(draw)
            peaks.append(len(running))
            for _ in range(delay(draw)):
                await asyncio.sleep(0)
            running.remove(draw)
            return random.Random(draw).random() < (0.9 if 11 in kept else 0.1)

        return asyncio.run(search([0] * 30, oracle, seed=1, width=4)), asked, max(peaks)

    first = draws(lambda draw: 1 + draw % 4)
    assert first == draws(lambda draw: 4 - draw % 4) and first[2] == 4


def test_an_error_of_the_oracle_is_raised_after_the_calls_beside_it_return():
    returned = []

    async def oracle(kept, draw):
        if draw == 0:
            raise KeyError("over budget")
        await asyncio.sleep(0)
        returned.append(draw)
        return True

    with pytest.raises(KeyError, match="over budget"):
        asyncio.run(search([0] * 9, oracle, seed=0, width=4))
    assert returned == [1, 2, 3]


@pytest.mark.parametrize("options", [{"width": 0}, {"deterministic": True, "sampled": True}])
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(ValueError, match=r"width|both"):
        run(lambda kept: True, **options)
