"""The built-in evaluators. Each imports its work only when it is planned, so that `--help` answers at once."""
