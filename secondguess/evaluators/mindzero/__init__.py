"""Measures a belief tracker: by questions about a mind, and by how much its help speeds a person up."""
