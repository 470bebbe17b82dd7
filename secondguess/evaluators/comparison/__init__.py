"""Paired differences between two runs: two models, or two versions of a skill."""
