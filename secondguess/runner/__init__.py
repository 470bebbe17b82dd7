"""Runs, the one turn loop, and progress."""
