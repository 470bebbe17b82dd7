"""The run store: one SQLite file with every call, episode, score and result."""

import hashlib
import json
import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import zstandard
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.records import Call, Episode, Score

FORMAT = 1
FILE = "run.sqlite"

_APPLICATION = int.from_bytes(b"2ndG")
_SCHEMA = f"""
BEGIN;
CREATE TABLE lines (id BLOB PRIMARY KEY, previous BLOB NOT NULL, text TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE calls (key TEXT PRIMARY KEY, prompt BLOB NOT NULL, record TEXT NOT NULL);
CREATE TABLE episodes (id TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, result BLOB);
CREATE TABLE played (
    command INTEGER NOT NULL, episode TEXT NOT NULL, scores TEXT NOT NULL DEFAULT '[]',
    UNIQUE (command, episode)
);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_PROMPT = """
WITH RECURSIVE chain (previous, text, depth) AS (
    SELECT previous, text, 0 FROM lines WHERE id = ?
    UNION ALL SELECT lines.previous, lines.text, depth + 1 FROM lines, chain WHERE lines.id = chain.previous
) SELECT text FROM chain ORDER BY depth DESC
"""
_LINE_END = re.compile(r"(?<=\\n)(?!\\n)|(?<=\}, )")
_SCORES = TypeAdapter(list[Score])
_CANNOT_WRITE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
# Damage can change a column's type as well as its bytes.
_UNREADABLE = (zstandard.ZstdError, ValidationError, json.JSONDecodeError, UnicodeDecodeError, TypeError)


class Store:
    """A run's records, in a folder or, without one, in memory. One writer at a time, and any readers."""

    def __init__(self, folder: Path | None = None, *, write: bool = True) -> None:
        self.folder = folder
        self._guard = threading.RLock()
        self._lock: FileLock | None = None
        if folder is not None and write:
            self._claim(folder)
        elif folder is not None and not (folder / FILE).is_file():
            raise InputError(f"{folder} is not a run: it has no {FILE}.")
        try:
            with self._errors():
                self._db = sqlite3.connect(folder / FILE if folder else ":memory:", check_same_thread=False)
                try:
                    self._prepare(write)
                except sqlite3.Error as error:
                    if write or folder is None or _code(error) not in _CANNOT_WRITE + _NO_ROOM:
                        raise
                    self._open_untouched(folder)
        except BaseException:
            self.close()
            raise

    def _claim(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(folder / "run.lock", thread_local=False)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{folder} is in use by another command. Wait, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot keep a run in {folder}: {error.strerror}.") from None

    def _open_untouched(self, folder: Path) -> None:
        """SQLite's readers share an index in a file, which a full or read-only disk cannot hold."""
        self._db.close()
        how = "vfs=unix-none" if (folder / f"{FILE}-wal").exists() else "immutable=1"
        address = f"{(folder / FILE).absolute().as_uri()}?mode=ro&{how}"
        self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the index in memory
        self._prepare(write=False)

    def _prepare(self, write: bool) -> None:
        application, version = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        empty = self._db.execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if application != _APPLICATION and not (empty and write):
            raise InputError(f"{self.folder}/{FILE} is not a secondguess run. It was left as it is.")
        if version > FORMAT:
            raise InputError(
                f"{self.folder} has format {version}, and this secondguess reads up to {FORMAT}. Upgrade it."
            )
        if write:
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            self._db.execute("PRAGMA cache_size = -65536")  # keys are hashes, so inserts land all over
            if empty:
                self._db.executescript(_SCHEMA)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._guard:
                yield
        except (sqlite3.Error, *_UNREADABLE) as error:
            code = _code(error)
            if code in _NO_ROOM:
                raise Unfinished(f"Cannot write to {self.folder}: {error}. Is the disk full?") from error
            if code in (*_CANNOT_WRITE, sqlite3.SQLITE_BUSY):
                raise InputError(f"Cannot use {self.folder}/{FILE}: {error}.") from error
            cause = error if code else "a record cannot be read"
            raise InputError(
                f"{self.folder}/{FILE} is damaged: {cause}. Restore it, or choose another folder."
            ) from error

    def close(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()
        if self._lock is not None:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def add_call(self, call: Call) -> None:
        """Commit a call. Its prompt is a chain of lines, so a beginning that prompts share is stored once."""
        chain, last, prompt = [], b"", json.dumps(call.messages)
        for line in _LINE_END.split(prompt):
            previous, last = last, hashlib.blake2b(last + line.encode(), digest_size=12).digest()
            chain.append((last, previous, line))
        record = _seal(
            call.model_dump_json(exclude={"key", "messages"}, exclude_none=True), call.key + prompt
        )
        with self._errors(), self._db:
            for link in reversed(chain):
                if not self._db.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)", link).rowcount:
                    break
            self._db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?)", (call.key, last, record))

    def call(self, key: str) -> Call | None:
        with self._errors():
            row = self._db.execute("SELECT prompt, record FROM calls WHERE key = ?", (key,)).fetchone()
            if row is None:
                return None
            prompt = "".join(text for (text,) in self._db.execute(_PROMPT, (row[0],)))
            return Call(key=key, messages=json.loads(prompt), **json.loads(_unseal(row[1], key + prompt)))

    def begin(self) -> int:
        """Start a command. Readers see the latest command alone."""
        with self._errors(), self._db:
            return int(self._db.execute("INSERT INTO commands (result) VALUES (NULL)").lastrowid or 0)

    def abandon(self, command: int) -> None:
        """Forget a command that was refused, so that the one before it is the latest again."""
        with self._errors(), self._db:
            self._db.execute("DELETE FROM played WHERE command = ?", (command,))
            self._db.execute("DELETE FROM commands WHERE id = ?", (command,))

    def finish(self, command: int, result: str) -> None:
        with self._errors(), self._db:
            self._db.execute("UPDATE commands SET result = ? WHERE id = ?", (_pack(result), command))

    def add_episode(self, command: int, episode: Episode) -> None:
        """An episode that was played before keeps its first record, which has the real timings and usage."""
        record = _pack(episode.model_dump_json())
        with self._errors(), self._db:
            self._db.execute("INSERT OR IGNORE INTO episodes VALUES (?, ?)", (episode.id, record))
            self._db.execute(
                "INSERT OR IGNORE INTO played (command, episode) VALUES (?, ?)", (command, episode.id)
            )

    def add_scores(self, command: int, episode: str, scores: Sequence[Score]) -> None:
        where = "WHERE command = ? AND episode = ?"
        with self._errors(), self._db:
            (stored,) = self._db.execute(f"SELECT scores FROM played {where}", (command, episode)).fetchone()
            merged = {(score.path, score.name): score for score in [*_scores(stored, episode), *scores]}
            text = _seal(_SCORES.dump_json(list(merged.values()), exclude_none=True).decode(), episode)
            self._db.execute(f"UPDATE played SET scores = ? {where}", (text, command, episode))

    def result(self) -> str | None:
        """The latest command's result as JSON, or None if it was stopped before it had one."""
        with self._errors():
            row = self._db.execute("SELECT result FROM commands ORDER BY id DESC LIMIT 1").fetchone()
            return _unpack(row[0]).decode() if row and row[0] else None

    def episode(self, id: str) -> Episode | None:
        with self._errors():
            row = self._db.execute("SELECT record FROM episodes WHERE id = ?", (id,)).fetchone()
            return Episode.model_validate_json(_unpack(row[0])) if row else None

    def episodes(self, prefix: str = "") -> Iterator[tuple[Episode, list[Score]]]:
        """The latest command's episodes whose id starts with `prefix`, with their scores, one at a time."""
        with self._errors():
            rows = self._db.execute(
                "SELECT record, scores FROM played LEFT JOIN episodes ON episodes.id = episode"
                " WHERE command = (SELECT max(id) FROM commands) AND substr(episode, 1, ?) = ?"
                " ORDER BY episode",
                (len(prefix), prefix),
            )
        while True:
            with self._errors():
                row = rows.fetchone()
                if row is None:
                    return
                episode = Episode.model_validate_json(_unpack(row[0]))
                scores = _scores(row[1], episode.id)
            yield episode, scores


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _seal(record: str, subject: str) -> str:
    """JSON, then a checksum of it and of what it is about. SQLite would not notice a changed letter."""
    return f"{record}{zlib.crc32((subject + record).encode()):08x}"


def _unseal(stored: str, subject: str) -> str:
    """Format 1 also allows bare JSON."""
    if stored[-1:] in ("}", "]"):
        return stored
    if stored != _seal(stored[:-8], subject):
        raise sqlite3.DataError("wrong checksum")
    return stored[:-8]


def _scores(stored: str, episode: str) -> list[Score]:
    return _SCORES.validate_json(_unseal(stored, episode))


def _pack(text: str) -> bytes:
    # Each turn's state repeats the one before, and zstd's long window stores that once.
    return zstandard.ZstdCompressor(write_checksum=True).compress(text.encode())


def _unpack(record: bytes) -> bytes:
    return zstandard.decompress(record)
