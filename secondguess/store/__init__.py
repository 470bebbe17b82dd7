"""The run store: one SQLite file, and its migrations."""
