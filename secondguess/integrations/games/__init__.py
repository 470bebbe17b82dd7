"""Games of other libraries as environments."""
