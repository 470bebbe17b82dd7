"""The hypocrisy gap: what a local model takes to be true, against what it argues under pressure."""
