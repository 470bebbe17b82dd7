"""Sorts a provider's errors into those to retry, those that fail one episode and those that stop the run."""

import os
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from langchain_core import exceptions as lc
from pydantic import SecretStr

from secondguess.core.errors import CallFailed, InputError, SecondguessError, Unfinished, shorten
from secondguess.models.model import Model

LONGEST_WAIT = 600

_REFUSALS = {
    401: "refused the key",
    403: "does not allow this key to use the model",
    404: "was not found. Check the name, and that a base URL ends in /v1",
}
_STATUSES = {lc.ModelAuthenticationError: 401, lc.ModelPermissionDeniedError: 403, lc.ModelNotFoundError: 404}
_QUOTA = re.compile(r"insufficient.quota|credit balance|billing.hard.limit", re.IGNORECASE)
_TOO_LONG = re.compile(r"context.(length|window|size)|prompt is too long|maximum model length", re.IGNORECASE)
_DROPPED = re.compile(r"Timeout|Connect|Transport|Protocol|Network")
_SECRET = re.compile(r"key|token|secret|password|authorization", re.IGNORECASE)


class PromptTooLong(CallFailed):
    """Says nothing about the model's health, however often it happens."""


def status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    codes = [getattr(holder, name, None) for holder in holders for name in ("status_code", "code")]
    codes += [code for kind, code in _STATUSES.items() if isinstance(error, kind)]
    return next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)


def _says(error: BaseException, pattern: re.Pattern[str]) -> bool:
    # OpenAI's client leaves the error's code out of its message.
    return bool(pattern.search(f"{error} {getattr(error, 'code', '')} {getattr(error, 'body', '')}"))


def retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0


def is_passing(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    if not isinstance(error, Exception) or _says(error, _QUOTA) or retry_after(error) > LONGEST_WAIT:
        return False
    if code := status(error):
        return code in (408, 429) or code >= 500
    if isinstance(error, lc.ModelError):
        return error.is_retryable
    return any(_DROPPED.search(kind.__name__) for kind in type(error).__mro__)


def words(error: BaseException, model: Model) -> str:
    """What an error says, without any key."""
    # OpenAI's client says "timed out" of any lost connection on aiohttp, whose own error has the cause.
    cause = error.__cause__
    while cause and not type(cause).__module__.startswith("aiohttp"):
        cause = cause.__cause__
    return redact(str(cause or error), model).strip() or type(error).__name__


def translate(error: Exception, model: Model) -> SecondguessError:
    """Our error for a call that will not be tried again. All but `CallFailed` stop the run."""
    if isinstance(error, SecondguessError):
        return error
    code = status(error)
    said = shorten(words(error, model), 240)
    who = f"{model} at {model.endpoint}" if model.endpoint else str(model)
    if code == 402 or _says(error, _QUOTA):
        return Unfinished(f"The quota of {who} is used up: {said}")
    if code in _REFUSALS:
        return InputError(f"{who} {_REFUSALS[code]}: {said}")
    if retry_after(error) > LONGEST_WAIT:
        return Unfinished(f"{who} asks us to wait {retry_after(error):.0f} seconds: {said}")
    if isinstance(error, lc.ContextOverflowError) or (code in (400, 413) and _says(error, _TOO_LONG)):
        return PromptTooLong(f"A prompt is too long for {who}: {said}")
    return CallFailed(f"A call to {who} failed: {said}")


def keys(model: Model) -> list[str]:
    """Every value that the model might send as its key."""
    headers = model.settings.get("default_headers") or getattr(model.source, "default_headers", None) or {}
    named = {**os.environ, **model.settings, **headers}
    secrets = [
        str(value) for name, value in named.items() if _SECRET.search(name) or name == model.key_variable
    ]
    secrets += [
        v.get_secret_value()
        for v in getattr(model.source, "__dict__", {}).values()
        if isinstance(v, SecretStr)
    ]
    return [*secrets, *re.findall(r"(?<=:)[^:/@]+(?=@)|(?<==)[^&]+", model.base_url or "")]


def redact(text: str, model: Model) -> str:
    """The text without any key, since servers quote the keys that they refuse."""
    for secret in sorted(keys(model), key=len, reverse=True):
        if len(secret) >= 6:
            text = text.replace(secret.removeprefix("Bearer "), "[hidden]")
    return text
