"""A package outside secondguess, which extends it through entry points and public names alone."""
