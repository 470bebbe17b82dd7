"""Four games for two, each of which tests one side of theory of mind."""
