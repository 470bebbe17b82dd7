"""Change one thing that a decision saw, run it again, and test the difference."""
