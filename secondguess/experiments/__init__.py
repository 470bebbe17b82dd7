"""A grid of evaluators from a file, and dry runs."""
