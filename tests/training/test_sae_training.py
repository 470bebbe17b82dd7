"""Training on activations that are sparse sums of known directions."""

import numpy as np
import pytest

from secondguess import InputError
from secondguess.training.sae import train_sae

RANDOM = np.random.default_rng(0)
DIRECTIONS = np.linalg.qr(RANDOM.normal(size=(32, 16)))[0].T
X = 7 + 50 * (DIRECTIONS[RANDOM.integers(16, size=(2500, 2))] * RANDOM.uniform(1, 2, (2500, 2, 1))).sum(1)


def test_planted_directions_are_found_despite_outsize_first_tokens():
    seen = X[:2000].copy()
    seen[::20, 0] = 30_000
    sae = train_sae(seen, layer=4, latents=48, k=3)
    assert (sae.layer, sae.latents, (sae.encode(X) > 0).sum(1).max()) == (4, 48, 3)
    assert sae.variance_explained(X[2000:]) > 0.9
    assert np.median((DIRECTIONS @ sae.w_dec.T).max(1)) > 0.9


def test_the_seed_decides_the_result():
    first, rerun, other = (train_sae(X, layer=0, latents=8, k=2, seed=s, steps=5).w_enc for s in (1, 1, 2))
    assert first.tolist() == rerun.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("x", "k", "cause"),
    [
        (X, 9, "not 9"),
        (X[:0], 2, "a row for each token"),
        (X[:1], 2, "differ"),
        (X * np.nan, 2, "not finite"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(x, k, cause):
    with pytest.raises(InputError, match=cause):
        train_sae(x, layer=0, latents=8, k=k)
