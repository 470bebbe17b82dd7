"""Joins a running Ray cluster, quietly, or says soon why it cannot."""

import os
import socket
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from secondguess.core.errors import InputError, missing_extra, shorten

_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
_HTTP2_SETTINGS = b"\x04"

_joining = threading.Lock()


def read_address(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(f"//{address}")
        if url.hostname and url.port and url.netloc == address:
            return url.hostname, url.port
    raise InputError(f"A Ray address is the head node's HOST:PORT, such as 10.0.0.1:6379, not {address!r}.")


def join(address: str) -> Any:
    """The `ray` module, connected. A program that has called `ray.init` keeps its connection as it is."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise missing_extra("ray", "A Ray cluster") from None
    with _joining:
        _knock(address)
        if ray.is_initialized():
            joined = ray.get_runtime_context().gcs_address
            if not _same(address, joined):
                raise InputError(
                    f"This program is in the Ray cluster at {joined}, and cannot join {address}."
                )
            return ray
        # Even without log_to_driver, Ray prints each death of a worker or node on stdout.
        ray._private.worker._worker_logs_enabled = False
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except Exception as error:
            ray.shutdown()
            raise InputError(
                f"Cannot join the Ray cluster at {address}: {shorten(str(error), 240)}"
            ) from None
    return ray


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes. Its head speaks gRPC, which its dashboard does not."""
    try:
        with socket.create_connection(read_address(address), timeout=5) as head:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return
            head.sendall(_HTTP2_GREETING)
            if head.recv(9)[3:4] == _HTTP2_SETTINGS:
                return
            cause = "another kind of server does"
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(
        f"No Ray cluster answers at {address} ({cause}). Give the address that `ray start` printed."
    )


def _same(asked: str, joined: str) -> bool:
    (host, port), (joined_host, joined_port) = read_address(asked), read_address(joined)
    names = {host, *(str(found[4][0]) for found in socket.getaddrinfo(host, port))}
    # Ray replaces a loopback address by the machine's own.
    return port == joined_port and bool(names & {joined_host, "127.0.0.1", "::1"})
