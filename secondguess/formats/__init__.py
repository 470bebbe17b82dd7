"""Readers of users' task and rubric files. They give plain records, and import only `core`."""
