"""Starts a real server on loopback, and stops it again."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


GRPC_PORT = free_port()
"""Phoenix's."""


def eventually(read, seconds=60):
    """The first true value of `read()`."""
    deadline = time.monotonic() + seconds
    while not (value := read()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return value


@contextmanager
def serving(command, health, folder, settings=None):
    """Runs `command` from when the address `health` answers."""
    if not command[0].exists():
        pytest.fail(f"{command[0]} is missing. Run `make test-integration`.")
    inherited = {
        name: v for name, v in os.environ.items() if not name.startswith(("PHOENIX_", "MLFLOW_", "OTEL_"))
    }
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env=inherited | (settings or {}),
            cwd=folder,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def settled():
        with suppress(httpx.TransportError):
            return process.poll() is not None or httpx.get(health, trust_env=False).is_success

    try:
        if not eventually(settled, 400) or process.poll() is not None:
            pytest.fail(f"The server did not start:\n{log.read_text()[-3000:]}")
        yield
    finally:
        # A server may run its model in a process of its own.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
