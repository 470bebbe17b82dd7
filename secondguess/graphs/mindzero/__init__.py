"""MindZero: infer what another wants from what it does, hold several guesses, and act on them all."""
