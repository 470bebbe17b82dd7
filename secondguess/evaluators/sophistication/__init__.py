"""How well the players of a stored run reason about each other, in the four theory-of-mind games."""
