"""The audit of a skill inside a game."""
