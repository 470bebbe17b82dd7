"""Compares the logit solver and the fixed-point fit with Gambit's, in results and in CPU time.

    pip install --only-binary :all: --group bench
    OMP_NUM_THREADS=1 python benchmarks/qre_against_gambit.py

Exits with 1 if a profile differs by more than 1e-6, or a fit of ours is worse than Gambit's.
"""

import multiprocessing
import sys
import time
from collections import Counter

import numpy as np
import pygambit

from secondguess.evaluators import fit_qre, logit_equilibrium

GAMES = 100
THREE_PLAYERS = 10
PRECISIONS = (0.5, 2.0, 10.0)
CHOICES = 200
TOLERANCE = 1e-6
PATIENCE = 3


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def gambit_solve(payoffs, precision):
    game = pygambit.StrategicGame.from_arrays(*payoffs)
    (found,), spent = timed(pygambit.qre.logit_solve_lambda, game, precision)
    probs = [
        found.profile[player][action] for player in game.players for action in game.get_strategies(player)
    ]
    return found.lam, probs, spent


def gambit_fit(payoffs, counts, first_peak):
    data = pygambit.StrategicGame.from_arrays(*payoffs).mixed_strategy_profile(counts)
    fit, spent = timed(pygambit.qre.logit_estimate, data, local_max=first_peak)
    return fit.log_like, spent


class Comparison:
    """Gambit fits in a process of its own, because on some games it does not return."""

    def __init__(self):
        self.pool = multiprocessing.Pool(1)
        self.seconds = Counter()
        self.stalled = []

    def solve(self, payoffs, precision):
        """The largest difference of a probability."""
        precision, theirs, their_time = gambit_solve(payoffs, precision)
        ours, our_time = timed(logit_equilibrium, payoffs, precision)
        self.seconds.update({("solve", "Gambit"): their_time, ("solve", "secondguess"): our_time})
        return np.abs(np.concatenate(ours) - theirs).max()

    def fit(self, seed, payoffs, counts):
        """Our log-likelihood less Gambit's."""
        ours, our_time = timed(fit_qre, payoffs, counts)
        try:
            theirs, their_time = self.pool.apply_async(gambit_fit, (payoffs, counts, False)).get(PATIENCE)
            self.seconds.update({("fit", "Gambit"): their_time, ("fit", "secondguess"): our_time})
        except multiprocessing.TimeoutError:
            self.stalled.append(seed)
            self.pool.terminate()
            self.pool = multiprocessing.Pool(1)
            theirs, _ = self.pool.apply_async(gambit_fit, (payoffs, counts, True)).get(3 * PATIENCE)
        return ours.log_likelihood - theirs

    def game(self, seed):
        rng = np.random.default_rng(seed)
        shape = rng.integers(2, 4, 3) if seed < THREE_PLAYERS else rng.integers(2, 6, 2)
        payoffs = [rng.uniform(0, 5, shape) for _ in shape]
        # Half of the games are played by logit players, and half by players with arbitrary habits.
        habits = [rng.dirichlet(np.ones(size)) for size in shape]
        probs = logit_equilibrium(payoffs, rng.uniform(0.2, 3)) if seed % 2 else habits
        counts = [rng.multinomial(CHOICES, each).tolist() for each in probs]
        return max(self.solve(payoffs, each) for each in PRECISIONS), self.fit(seed, payoffs, counts)


def main():
    comparison = Comparison()
    gaps, leads = np.array([comparison.game(seed) for seed in range(GAMES)]).T
    comparison.pool.terminate()
    print(f"pygambit {pygambit.__version__}, {GAMES} games, of which {THREE_PLAYERS} have three players")
    print(f"Largest difference of a probability: {gaps.max():.1e}")
    print(f"Our log-likelihood less Gambit's: {leads.min():.1e} to {leads.max():.1e}")
    for (task, solver), spent in comparison.seconds.items():
        print(f"CPU time to {task}, {solver}: {spent:.2f} s")
    if comparison.stalled:
        print(f"Gambit's fit took over {PATIENCE} s on seeds {comparison.stalled}.")
        print("There its search to the first peak was compared instead, and neither fit was timed.")
    failed = np.flatnonzero(~((gaps <= TOLERANCE) & (leads >= -TOLERANCE)))
    if failed.size:
        sys.exit(f"Seeds that disagree: {failed.tolist()}")


if __name__ == "__main__":
    main()
