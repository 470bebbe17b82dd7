"""Predictions of the others' moves: as they are recorded, and as they are told to a model."""

from collections.abc import Mapping

from pydantic import JsonValue

from secondguess.core.observation import Observation
from secondguess.core.values import as_json

Predictions = Mapping[str, JsonValue]
"""Each seat's predicted move as JSON, or None where it is unknown."""

EXPECT = "You predict these moves from the others:\n{moves}\nChoose your best move, given them."


def expecting(seen: Observation, predictions: Predictions) -> Observation:
    """The view with the predictions as its last paragraph, or as it is when there are none."""
    lines = [
        f"- {seat}: {'unknown' if move is None else as_json(move)}" for seat, move in predictions.items()
    ]
    return seen.noting(EXPECT.format(moves="\n".join(lines))) if lines else seen
