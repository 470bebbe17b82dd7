"""The judge of SOTOPIA, and the commands that use it."""
