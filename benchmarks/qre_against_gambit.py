"""Compares the logit solver and the fixed-point fit with Gambit's, in results and in CPU time.

    pip install --only-binary :all: --group bench
    OMP_NUM_THREADS=1 python benchmarks/qre_against_gambit.py

Exits with 1 if a profile differs by more than 1e-6, or a fit of ours is worse than Gambit's.
"""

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

seconds = Counter()


def timed(name, function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    seconds[name] += time.process_time() - start
    return result


def compare(seed):
    """The largest difference of a probability, and our log-likelihood less Gambit's."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 4, 3) if seed < THREE_PLAYERS else rng.integers(2, 6, 2)
    payoffs = [rng.uniform(0, 5, shape) for _ in shape]
    game = pygambit.Game.from_arrays(*payoffs)

    def flat(profile):
        return np.array([profile[strategy] for player in game.players for strategy in player.strategies])

    gaps = []
    for precision in PRECISIONS:
        theirs = timed(("solve", "Gambit"), pygambit.qre.logit_solve_lambda, game, precision)[0]
        ours = timed(("solve", "secondguess"), logit_equilibrium, payoffs, theirs.lam)
        gaps.append(np.abs(np.concatenate(ours) - flat(theirs.profile)).max())

    # Half of the games are played by logit players, and half by players with arbitrary habits.
    habits = [rng.dirichlet(np.ones(size)) for size in shape]
    chances = logit_equilibrium(payoffs, rng.uniform(0.2, 3)) if seed % 2 else habits
    counts = [rng.multinomial(CHOICES, each).astype(float) for each in chances]
    data = game.mixed_strategy_profile([each.tolist() for each in counts])
    theirs = timed(("fit", "Gambit"), pygambit.qre.logit_estimate, data)
    ours = timed(("fit", "secondguess"), fit_qre, payoffs, counts)
    return max(gaps), ours.log_likelihood - theirs.log_like


def main():
    gaps, leads = np.array([compare(seed) for seed in range(GAMES)]).T
    print(f"pygambit {pygambit.__version__}, {GAMES} games, of which {THREE_PLAYERS} have three players")
    print(f"Largest difference of a probability: {gaps.max():.1e}")
    print(f"Our log-likelihood less Gambit's: {leads.min():.1e} to {leads.max():.1e}")
    for (task, solver), spent in seconds.items():
        print(f"CPU time to {task}, {solver}: {spent:.2f} s")
    failed = np.flatnonzero(~((gaps <= TOLERANCE) & (leads >= -TOLERANCE)))
    if failed.size:
        sys.exit(f"Seeds that disagree: {failed.tolist()}")


if __name__ == "__main__":
    main()
