"""The tables of a run's file, and the migration from format 1. A new file takes the same steps as an old one."""

import re
from collections.abc import Iterable

FORMAT = 2
APPLICATION = int.from_bytes(b"2ndG")

FORMAT_1 = f"""
BEGIN;
CREATE TABLE lines (id BLOB PRIMARY KEY, previous BLOB NOT NULL, text TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE calls (key TEXT PRIMARY KEY, prompt BLOB NOT NULL, record TEXT NOT NULL);
CREATE TABLE episodes (id TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, result BLOB);
CREATE TABLE played (
    command INTEGER NOT NULL, episode TEXT NOT NULL, scores TEXT NOT NULL DEFAULT '[]',
    UNIQUE (command, episode)
);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = 1;
COMMIT;
"""

# These only add, so a record of format 1 is one of format 2, and none is rewritten.
TO_FORMAT_2 = (
    "CREATE TABLE shared (id TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "ALTER TABLE episodes ADD COLUMN inputs BLOB",
    "ALTER TABLE commands ADD COLUMN name TEXT",
    "ALTER TABLE commands ADD COLUMN derived INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE commands ADD COLUMN task_source TEXT",
    "PRAGMA user_version = 2",
)

# Made with its first row. A file without it has no trace outside its episodes.
TRACES = """
CREATE TABLE IF NOT EXISTS traces (
    id TEXT NOT NULL, command INTEGER NOT NULL, spans BLOB NOT NULL, UNIQUE (id, command)
)
"""


def result_name(kind: str, taken: Iterable[str]) -> str:
    """`audit-1`, `audit-2` and so on. A result keeps its name for good."""
    kind = re.sub(r"[^\w.]+", "-", kind)
    return f"{kind}-{1 + sum(name.rpartition('-')[0] == kind for name in taken)}"
