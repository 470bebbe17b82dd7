"""The standard OTEL_* variables that we read ourselves. The SDK reads the rest, such as the headers."""

import os
from typing import Literal

from secondguess.core.errors import InputError

Signal = Literal["traces", "logs"]
TRACES_PATH = "/v1/traces"


def _read(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def endpoint(signal: Signal = "traces") -> str | None:
    """The full address for a signal, if one is set."""
    base = _read("EXPORTER_OTLP_ENDPOINT")
    if base and _protocol(signal)[1] != "grpc":
        base = f"{base.rstrip('/')}/v1/{signal}"
    return _read(f"EXPORTER_OTLP_{signal.upper()}_ENDPOINT") or base or None


def disabled() -> bool:
    return _read("SDK_DISABLED").lower() == "true"


def wanted(signal: Signal = "traces") -> bool:
    """False when OTEL_TRACES_EXPORTER or OTEL_LOGS_EXPORTER is `none`, or lists only other exporters."""
    return "otlp" in (_read(f"{signal.upper()}_EXPORTER") or "otlp").lower().replace(",", " ").split()


def content() -> bool:
    """Whether live spans hold message text."""
    asked = _read("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return asked.lower() in ("true", "span_only", "span_and_event")


def _protocol(signal: Signal) -> tuple[str, str]:
    own = f"EXPORTER_OTLP_{signal.upper()}_PROTOCOL"
    name = own if _read(own) else "EXPORTER_OTLP_PROTOCOL"
    return f"OTEL_{name}", _read(name).lower() or "http/protobuf"


def grpc(signal: Signal = "traces") -> bool:
    """Whether the protocol is gRPC. Any other than that and `http/protobuf` is refused."""
    variable, protocol = _protocol(signal)
    if protocol not in ("grpc", "http/protobuf"):
        raise InputError(f"{variable} is {protocol!r}. Set it to http/protobuf or grpc.")
    return protocol == "grpc"
