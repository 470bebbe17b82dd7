"""What the engines of this process are busy with, for the progress line. It does not import torch."""

loading: set[str] = set()
"""The names of the models that are being loaded."""

in_flight: dict[int, tuple[int, float]] = {}
"""For each engine, its unfinished calls, and about how many calls' worth of their work is done."""
