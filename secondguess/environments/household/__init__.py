"""A symbolic flat, in which a person gathers objects and an assistant works out which, and for where."""
