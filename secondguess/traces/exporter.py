"""One signal's way to an OTLP collector, over HTTP or gRPC. Unlike the SDK's exporter, it reads the reply."""

import logging
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any
from urllib.parse import SplitResult, urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource

from secondguess.core.errors import InputError, missing_extra, shorten
from secondguess.core.plain import plain
from secondguess.traces import settings
from secondguess.traces.settings import Signal

_EXPORTERS = {"traces": ("trace_exporter", "OTLPSpanExporter"), "logs": ("log_exporter", "OTLPLogExporter")}


def resource() -> Resource:
    """The service, as the standard variables name it, or else `secondguess`."""
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    return Resource.create({} if named else {"service.name": "secondguess"})


def address(url: str, example: str) -> SplitResult:
    """The parts of a web address. The error leaves it out, since it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(f"An endpoint is an address that starts with http:// or https://, as in {example}.")


def quoted(text: str, secrets: Sequence[str]) -> str:
    """A server's words, fit for an error message."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return shorten(plain(text), 200)


def read_reply(body: bytes, signal: Signal = "traces") -> Any:
    """An OTLP/HTTP reply, which some servers give in JSON. One that is not OTLP reports nothing."""
    reply = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if body.lstrip(b" ").startswith(b"{"):
            json_format.Parse(body, reply, ignore_unknown_fields=True)
        else:
            reply.ParseFromString(body)
    return reply


def rejection(reply: Any, secrets: Sequence[str]) -> str | None:
    """What a reply's `partial_success` says was rejected. A message with no count is only advice."""
    partial = reply.partial_success
    spans = isinstance(reply, ExportTraceServiceResponse)
    if not (count := partial.rejected_spans if spans else partial.rejected_log_records):
        return None
    reason = quoted(partial.error_message, secrets) or "no reason given"
    return f"rejected {count} of the {'spans' if spans else 'log events'} ({reason})"


class Exporter:
    """A failure is a result, never an exception or a log line."""

    def __init__(self, url: str, signal: Signal = "traces") -> None:
        self.signal, grpc = signal, settings.grpc(signal)
        # gRPC's endpoints may be a bare HOST:PORT, and OTEL_EXPORTER_OTLP_INSECURE then decides on TLS.
        whole = f"https://{url}" if grpc and "://" not in url else url
        self.host = address(whole, f"http://localhost:{4317 if grpc else 4318}").hostname
        self.unsupported = False
        """True once the collector has said that it has no such service."""
        self._rejection: str | None = None
        module, name = _EXPORTERS[signal]
        try:
            package = f"opentelemetry.exporter.otlp.proto.{'grpc' if grpc else 'http'}"
            kind = getattr(import_module(f"{package}.{module}"), name)
        except ImportError:
            raise missing_extra("grpc", "OTLP over gRPC") from None
        try:
            self._otlp = self._over_grpc(kind, url) if grpc else self._over_http(kind, url)
        except Exception as error:
            raise InputError(f"An OTEL_EXPORTER_OTLP_* variable cannot be used: {error}") from None

    def _over_http(self, kind: Any, url: str) -> Any:
        def read(response: requests.Response, **options: Any) -> None:
            self.unsupported = response.status_code in (404, 405, 501)
            if response.is_redirect:
                # The SDK would count it as delivered, though it follows no redirect.
                self._rejection = f"answered with a redirect (status {response.status_code})"
            elif response.ok:
                reply = read_reply(response.content, self.signal)
                self._rejection = rejection(reply, _header_values())

        session = requests.Session()
        session.hooks["response"].append(read)
        return kind(endpoint=url, session=session)

    def _over_grpc(self, kind: Any, url: str) -> Any:
        import grpc

        def read(export: Any, **request: Any) -> None:
            try:
                self._rejection = rejection(export(**request), _header_values())
            except grpc.RpcError as error:
                self.unsupported = error.code() is grpc.StatusCode.UNIMPLEMENTED
                raise

        class Reading(kind):  # type: ignore[misc]
            # The SDK has no public hook that is given the reply.
            def _initialize_channel_and_stub(self) -> None:
                super()._initialize_channel_and_stub()
                export = self._client.Export
                self._client.Export = lambda **request: read(export, **request)

        return Reading(endpoint=url)

    def send(self, batch: Sequence[Any]) -> str | None:
        """What the collector did wrong, or None if it took the whole batch."""
        self._rejection = None
        with _quiet(), suppress(Exception):
            if self._otlp.export(batch).name == "SUCCESS":
                return self._rejection
        return f"did not take every {'span' if self.signal == 'traces' else 'log event'}"

    def shutdown(self) -> None:
        with _quiet():
            self._otlp.shutdown()


def _header_values() -> list[str]:
    """Each word of the headers that is long enough to be a key."""
    headers = [value for name, value in os.environ.items() if re.fullmatch("OTEL_EXPORTER_.*HEADERS", name)]
    return [word for word in re.split(r"[=,\s]|%20|%3D", ",".join(headers)) if len(word) >= 8]


@contextmanager
def _quiet() -> Iterator[None]:
    """Drops this thread's log lines from the SDK, which writes one for each retry."""
    thread = threading.get_ident()

    def others_only(record: logging.LogRecord) -> bool:
        return record.thread != thread

    names = [
        name for name in list(logging.root.manager.loggerDict) if name.startswith("opentelemetry.exporter")
    ]
    for name in names:
        logging.getLogger(name).addFilter(others_only)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(others_only)
