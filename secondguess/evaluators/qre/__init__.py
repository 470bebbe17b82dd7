"""Quantal response: the logit equilibrium, and estimates of its precision λ."""
