"""Players and environments that were built elsewhere."""
