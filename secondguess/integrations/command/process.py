"""One run of a user's program: its arguments, its environment, its limits, and the end of all its processes."""

import asyncio
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from secondguess.core.errors import InputError, shorten
from secondguess.core.values import fingerprint
from secondguess.integrations.command import cleanup
from secondguess.integrations.command.cleanup import SKILLS_VARIABLE
from secondguess.models.credentials import secrets_in
from secondguess.models.model import Model

MOST_BYTES = {1: 1_000_000, 2: 50_000_000}
"""On stdout and on stderr."""

_TICK = 0.05
_SHORTEST_KEY = 8
_SHELL_WORD = re.compile(r"\|\|?|&&?|;|\d?>>?(&\d)?|<")
_MODEL_KEYS = re.compile(
    r"(^|_)(OPENAI|ANTHROPIC|CLAUDE_CODE|CODEX|GEMINI|OPENROUTER)_(\w+_)?(KEY|TOKEN|HEADERS)$", re.IGNORECASE
)
# Ends the program's processes when its own stdin closes, which happens even if we are killed outright.
_WATCHDOG = 'read _; "$1" "$2" "$0" "$3"; kill -s KILL -- "-$0"'


class Failed(Exception):
    """The program crashed, hung or went past a limit. The message goes on from "the program"."""


def arguments(command: str | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    """The words of a command. Those that name a file get its full path, since it runs in another folder."""
    if os.name != "posix":
        raise InputError("A command can be audited on Linux and macOS. On Windows, use WSL.")
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fspath(w) for w in command]
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read the command {shorten(repr(command))}: {error}.") from None
    if not words:
        raise InputError('The command is empty. Give a program to run, such as "python my_agent.py".')
    if isinstance(command, str) and (
        any(map(_SHELL_WORD.fullmatch, words)) or re.match(r"\w+=|cd$", words[0])
    ):
        raise InputError(
            "The command runs without a shell, so it can hold no pipe, redirection, `cd` or NAME=VALUE."
            " Put those in a script."
        )
    if not (program := shutil.which(os.path.expanduser(words[0]))):
        raise InputError(f"Found no program {words[0]!r} that can be run. A script may need its interpreter.")
    return (os.path.abspath(program), *map(_with_full_path, words[1:]))


def _with_full_path(word: str) -> str:
    flag, path = re.findall(r"^(--[\w-]+=)?(.*)", word, re.DOTALL)[0]
    path = os.path.expanduser(path)
    # A bare word, as in `npm test`, is no path even if a file has that name.
    return flag + os.path.abspath(path) if re.search("[./]", path) and os.path.isfile(path) else word


def version(words: Sequence[str]) -> str:
    """A hash of a command, of the files that it names, and of those beside them with the same ending."""
    files = {Path(path) for word in words if os.path.isfile(path := re.sub(r"^--[\w-]+=", "", word))}
    # The ending of python3.11 is no file type.
    scripts = [file for file in files if file.suffix[1:].isalpha()]
    files |= {each for file in scripts for each in file.parent.glob(f"*{file.suffix}") if each.is_file()}
    return fingerprint(words, [_digest(file) for file in sorted(files) if os.access(file, os.R_OK)])


def _digest(file: Path) -> object:
    about = file.stat()
    large = about.st_size > 1_000_000
    return (about.st_size, about.st_mtime_ns) if large else hashlib.sha256(file.read_bytes()).hexdigest()


def environment(model: Model, origin: str, token: str, skills: Path) -> dict[str, str]:
    """Our own, with the recorder in the place of the providers, and no variable that holds a model's key."""
    own = {model.key_variable, f"{model.provider.partition('_')[0].upper()}_API_KEY"}
    named = {name: key for name, key in os.environ.items() if name in own or _MODEL_KEYS.search(name)}
    given = secrets_in([model.settings, getattr(model.source, "__dict__", {}), {"url": model.url}])
    keys = [key for key in map(str.strip, (*named.values(), *given)) if len(key) >= _SHORTEST_KEY]
    # A stand-in for a key, such as lm-studio, may also be the name of a folder.
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.endswith(("PATH", "HOME", "DIR")) or not any(key in value for key in keys)
    }
    tokens = [name for name in named if not name.upper().endswith("HEADERS")]
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    paths = kept.get("PYTHONPATH", "").split(os.pathsep)
    return {
        **{name: value for name, value in kept.items() if name not in named},
        **dict.fromkeys([*tokens, "OPENAI_API_KEY", "ANTHROPIC_API_KEY"], token),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{origin}/v1"),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], origin),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], direct),
        **({"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))} if any(paths) else {}),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "NO_COLOR": "1",
        SKILLS_VARIABLE: str(skills),
    }


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr, self.sizes = bytearray(), b"", dict.fromkeys(MOST_BYTES, 0)
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.sizes[fd] += len(data)
        if fd == 2:
            self.stderr = (self.stderr + data)[-4000:]
        elif self.sizes[fd] <= MOST_BYTES[fd]:
            self.stdout += data

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def check(self) -> None:
        for fd, name in enumerate(("stdout", "stderr"), 1):
            if self.sizes[fd] > MOST_BYTES[fd]:
                raise Failed(f"wrote more than {MOST_BYTES[fd] // 1_000_000} MB to {name}")

    def last_words(self) -> str:
        lines = [line for line in self.stderr.decode(errors="replace").splitlines() if line.strip()]
        line = next((line for line in reversed(lines) if re.match(r"[\w.]*Error\b", line)), "")
        return f" ({shorten(line or lines[-1], 240)})" if lines else ""


async def run(
    words: Sequence[str],
    stdin: str,
    folder: Path,
    env: Mapping[str, str],
    timeout: float,
    waiting: Callable[[], bool],
) -> str:
    """What the program printed. Raises `Failed`, and however it ends, leaves no process running.

    The clock stands still while `waiting()` is true, and what that raises ends the program.
    """
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output, *words, cwd=folder, env={**env, "PWD": str(folder)}, start_new_session=True
        )
    except OSError as error:
        raise InputError(f"Cannot start {words[0]}: {error.strerror}.") from None
    pid, watchdog = process.get_pid(), None
    try:
        try:
            given = [str(pid), sys.executable, cleanup.__file__, env[SKILLS_VARIABLE]]
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, *given], stdin=subprocess.PIPE, env={}, start_new_session=True
            )
            pipe = process.get_pipe_transport(0)
            assert isinstance(pipe, asyncio.WriteTransport)
            pipe.write(stdin.encode(errors="replace"))
            pipe.write_eof()
            used = 0.0
            while process.get_returncode() is None:
                await asyncio.sleep(_TICK)
                output.check()
                used += 0 if waiting() else _TICK
                if used > timeout:
                    raise Failed(f"was still running after {timeout:g} seconds{output.last_words()}")
        finally:
            cleanup.kill_all(pid, env[SKILLS_VARIABLE], psutil.Process().create_time())
            if watchdog:
                watchdog.kill()
                watchdog.communicate()
            with suppress(TimeoutError):
                await asyncio.wait_for(output.closed.wait(), 5)
    finally:
        process.close()
    output.check()
    if status := process.get_returncode():
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise Failed(how + output.last_words())
    return output.stdout.decode("utf-8-sig", errors="replace")
