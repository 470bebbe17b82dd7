"""Each player against each kind of opponent."""
