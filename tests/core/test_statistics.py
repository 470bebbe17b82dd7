import itertools

import numpy as np
import pytest
from scipy import stats

from secondguess.core import statistics


def net_by_definition(labels, base):
    pairs = list(itertools.permutations(range(len(labels)), 2))
    return np.mean(
        [(labels[i] != base[j]) - (labels[i] != labels[j]) / 2 - (base[i] != base[j]) / 2 for i, j in pairs]
    )


@pytest.mark.parametrize(("tasks", "repeats", "seed"), [(4, 2, 0), (4, 2, 1), (3, 3, 2), (2, 4, 3)])
def test_net_reliance_and_its_test_agree_with_trying_every_swap(tasks, repeats, seed):
    rng = np.random.default_rng(seed)
    labels, base = rng.integers(0, 2, (tasks, repeats)), rng.integers(1, 3, (tasks, repeats))
    observed = list(map(net_by_definition, labels, base))
    swaps = np.reshape(list(itertools.product([0, 1], repeat=labels.size)), (-1, tasks, repeats))
    sums = [sum(map(net_by_definition, np.where(s, base, labels), np.where(s, labels, base))) for s in swaps]
    assert statistics.net_reliance(labels, base) == pytest.approx(observed)
    assert statistics.swap_test(labels, base) == pytest.approx(np.mean(np.array(sums) > sum(observed) - 1e-9))


@pytest.mark.parametrize("values", [[1, 1, 0.5, 0, -0.5, 1, 1], [-1, -1 / 3, -2 / 3, 1 / 3, -1], [1, -1]])
def test_the_sign_flip_test_agrees_with_scipy(values):
    exact = stats.permutation_test([values], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert statistics.sign_flip_test(values) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize(("gains", "losses"), [(15, 5), (170, 130), (270, 230)])
def test_with_equal_sizes_the_sign_flip_test_is_the_sign_test(gains, losses):
    exact = stats.binomtest(gains, gains + losses).pvalue
    assert statistics.sign_flip_test([1] * gains + [-1] * losses) == pytest.approx(exact, rel=0.01)


def test_holm_passes_the_weight_of_a_rejected_test_to_the_others():
    levels = statistics.holm({"a": 0.019, "b": 0.03, "c": 0.06}, {"a": 0.4, "b": 0.4, "c": 0.2})
    assert levels == pytest.approx({"a": 0.02, "b": 0.05 * 0.4 / 0.6, "c": 0.05})


def test_a_rate_reports_the_plain_mean_inside_the_padded_interval():
    # Padded, 0 of 16 is 2 of 20: mean 0.1, variance 1.8 / 19.
    estimate = statistics.rate([0] * 16)
    assert (estimate.value, estimate.low) == (0, 0)
    assert estimate.high == pytest.approx(0.1 + 1.96 * (1.8 / 19 / 20) ** 0.5)


@pytest.mark.parametrize("hits", [0, 1, 20, 50])
def test_a_ratio_of_single_trials_has_the_clopper_pearson_interval(hits):
    estimate = statistics.ratio(np.arange(50) < hits, np.ones(50))
    exact = stats.binomtest(hits, 50).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(exact), abs=0.01)


@pytest.mark.parametrize("interval", [statistics.rate, lambda hits: statistics.ratio(hits, np.ones(50))])
def test_intervals_cover_every_true_share_at_50_tasks(interval):
    estimates = [interval(np.arange(50) < hits) for hits in range(51)]
    for truth in np.linspace(0, 1, 201):
        covering = [hits for hits, e in enumerate(estimates) if e.low <= truth <= e.high]
        assert stats.binom.pmf(covering, 50, truth).sum() >= 0.93, truth
