"""The standard OTEL_* variables that we read ourselves. The SDK reads the rest, such as the headers."""

import os

from secondguess.core.errors import InputError

TRACES_PATH = "/v1/traces"


def _read(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def endpoint() -> str | None:
    """The full address for traces, if one is set."""
    base = _read("EXPORTER_OTLP_ENDPOINT")
    return _read("EXPORTER_OTLP_TRACES_ENDPOINT") or (base.rstrip("/") + TRACES_PATH if base else None)


def disabled() -> bool:
    return _read("SDK_DISABLED").lower() == "true"


def content() -> bool:
    """Whether live spans hold message text."""
    asked = _read("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return asked.lower() in ("true", "span_only", "span_and_event")


def require_protocol() -> None:
    names = ("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    name = next(filter(_read, names), None)
    if name and _read(name).lower() != "http/protobuf":
        raise InputError(
            f"OTEL_{name} is {_read(name)!r}, and secondguess speaks only http/protobuf."
            " Set it to that, and use the collector's HTTP port, usually 4318."
        )
