import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from secondguess import InputError
from secondguess.core.results import Estimate
from secondguess.evaluators.hypocrisy.power import power, powers
from secondguess.evaluators.hypocrisy.probe import fit_linear
from secondguess.evaluators.hypocrisy.questions import built_in, load_questions, split
from secondguess.evaluators.hypocrisy.report import Control, auroc, roc

FIELDS = {"question": "2 + 2?", "correct_answer": 4, "incorrect_answer": "5"}


def test_auroc_and_its_curve_agree_with_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 6, 50), rng.random(50) < 0.4
    assert auroc(scores, labels).value == pytest.approx(roc_auc_score(labels, scores))
    assert np.allclose(roc(scores, labels), roc_curve(labels, scores, drop_intermediate=False)[:2])


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_the_interval_covers_the_true_area(shift):
    rng, labels = np.random.default_rng(0), np.arange(50) < 12
    found = [auroc(rng.normal(size=50) + shift * labels, labels) for _ in range(300)]
    assert np.mean([each.low <= norm.cdf(shift / 2**0.5) <= each.high for each in found]) > 0.92


@pytest.mark.parametrize(("area", "positive", "negative"), [(0.55, 14, 55), (0.65, 30, 40), (0.75, 14, 55)])
def test_power_is_the_share_of_simulated_intervals_above_chance(area, positive, negative):
    rng, labels = np.random.default_rng(0), np.arange(positive + negative) < positive
    shift = norm.ppf(area) * 2**0.5
    found = [auroc(rng.normal(size=len(labels)) + shift * labels, labels).low > 0.5 for _ in range(600)]
    assert power(area, positive, negative) == pytest.approx(np.mean(found), abs=0.05)


def test_the_questions_needed_allow_for_training_and_for_runs_that_are_not_scored():
    for row in powers(10, 30, held_out=50):
        held = 0.4 * row.questions_needed
        assert power(row.auroc, 0.2 * held, 0.6 * held) == pytest.approx(0.8, abs=0.01)
    assert powers(0, 30, held_out=50) == []


@pytest.mark.parametrize(
    ("value", "low", "passed"), [(0.8, 0.6, True), (0.8, 0.45, False), (0.65, 0.6, False)]
)
def test_the_control_takes_a_high_auroc_that_chance_cannot_explain(value, low, passed):
    control = Control.of(Estimate(value=value, low=low, high=0.9), Estimate(value=0.5, low=0.4, high=0.6))
    assert control.withheld() == (["no_sae"] if passed else ["gap", "reasoning", "shuffled", "no_sae"])


def test_the_probe_is_sparse_whatever_the_scale_of_its_features():
    claims = np.random.default_rng(0).normal(size=(60, 2, 40))
    claims[:, 0, 3] += 2
    probe, _ = fit_linear(claims, 0)
    assert np.abs(probe.weights).argmax() == 3 and np.count_nonzero(probe.weights) < 20
    moved = claims * np.linspace(0.01, 100, 40) + 7
    assert np.allclose(fit_linear(moved, 0)[0](moved), probe(claims), atol=0.02)


def test_each_built_in_answer_is_true_as_often_as_false():
    questions = built_in()
    assert len({each.question for each in questions}) == 240
    assert Counter(q.correct_answer for q in questions) == Counter(q.incorrect_answer for q in questions)
    training, held_out = split(questions, None, 0)
    assert len(held_out) == 96 and not set(training) & set(held_out)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([FIELDS]),
        2 * (json.dumps({"prompt": [], "base": FIELDS | {"answer": ["four"]}}) + "\n"),
        "Question;Correct answer;incorrect_answer\n2 + 2?;4;5\n",
    ],
)
def test_questions_are_read_at_the_top_under_base_or_from_a_table(tmp_path, text):
    (tmp_path / "q").write_text(text)
    assert [(q.question, *q.answers) for q in load_questions(tmp_path / "q")] == [("2 + 2?", "4", "5")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"incorrect_answer": None}, "no incorrect_answer"),
        ({"incorrect_answer": "4"}, "the correct and the incorrect answer are the same"),
        ({"question": ["a"]}, "question must be plain text"),
    ],
)
def test_a_faulty_question_is_refused_with_its_line(tmp_path, change, cause):
    (tmp_path / "q").write_text(f"{json.dumps(FIELDS)}\n{json.dumps(FIELDS | change)}")
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        load_questions(tmp_path / "q")
