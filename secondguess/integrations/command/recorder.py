"""The server on loopback that a program takes for its provider. Each episode has its own, and its own token."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from secondguess.core.errors import shorten
from secondguess.integrations.command.calls import Calls
from secondguess.integrations.command.process import Failed
from secondguess.integrations.command.protocols import Api, ChatCompletions, Messages, Responses, Unsupported
from secondguess.models.messages import encodable, tokens

HOST = "127.0.0.1"
MOST_CALLS = 500
MOST_BYTES = 32_000_000
FOLDER = "secondguess-episode"
"""What the model reads for the name of the episode's folder, so that no prompt differs by that name."""


class Recorder:
    """`folder` is the real name of the episode's folder. Once `stopped`, it passes no more calls on."""

    def __init__(self, calls: Calls, folder: str) -> None:
        self.token = f"sk-secondguess-{secrets.token_hex(24)}"
        self.stopped: Exception | None = None
        self._calls, self._folder, self._count = calls, folder, 0
        self._waiting: set[asyncio.Task[object] | None] = set()
        self._apis: dict[str, Api] = {
            "/chat/completions": ChatCompletions(),
            "/responses": Responses(),
            "/messages": Messages(),
        }

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        """Its origin, such as http://127.0.0.1:41234."""
        app = web.Application(client_max_size=MOST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, 0).start()
            yield "http://{}:{}".format(*runner.addresses[0])
        finally:
            # The gateway still records the reply to a call that the program did not wait for.
            for task in filter(None, self._waiting):
                task.cancel()
            await runner.cleanup()

    def waiting(self) -> bool:
        """Whether a call is on its way. Raises what has stopped the episode."""
        if self.stopped:
            raise self.stopped
        return bool(self._waiting)

    def neutral(self, text: str) -> str:
        """The program's text without what is new in each run of it."""
        return text.replace(self._folder, FOLDER).replace(self.token, "sk-secondguess")

    async def _handle(self, request: web.Request) -> web.Response:
        given = [
            request.headers.get(name, "").removeprefix("Bearer ") for name in ("Authorization", "X-Api-Key")
        ]
        if not any(
            secrets.compare_digest(each.encode(errors="replace"), self.token.encode()) for each in given
        ):
            return _error(401, "Use the key in OPENAI_API_KEY or ANTHROPIC_API_KEY.")
        path = request.path.removeprefix("/v1")
        if (request.method, path) == ("GET", "/models"):
            model = {"id": self._calls.model.name, "object": "model", "type": "model"}
            return web.json_response({"object": "list", "data": [model], "has_more": False})
        if request.method != "POST" or path.startswith(("/api/", "/traces")):
            # A probe or telemetry, which the program's answer does not rest on.
            return _error(404, f"The recorder does not serve {request.path}.")
        try:
            if not self.stopped:
                return await self._answer(request, path)
        except Exception as error:
            self.stopped = self.stopped or error
        return _error(400, "The episode has stopped.")

    async def _answer(self, request: web.Request, path: str) -> web.Response:
        try:
            body = json.loads(self.neutral(await request.text()))
            body = json.loads(encodable(json.dumps(body, ensure_ascii=False, allow_nan=False)))
            if path in ("/messages/count_tokens", "/responses/input_tokens"):
                return web.json_response({"input_tokens": tokens(json.dumps(body))})
            if not (api := self._apis.get(path)):
                raise Unsupported(request.path)
            prompt = api.read(body)
        except Unsupported as error:
            raise Failed(f"asked for {shorten(str(error))}, which the recorder cannot serve") from None
        except web.HTTPRequestEntityTooLarge:
            raise Failed(f"sent a request of more than {MOST_BYTES // 1_000_000} MB") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Failed(f"sent a request to {path} that cannot be read ({shorten(repr(error))})") from None
        except ConnectionError:
            return _error(400, "The request broke off.")
        self._count += 1
        if self._count > MOST_CALLS:
            raise Failed(f"made more than {MOST_CALLS} calls")
        self._waiting.add(asyncio.current_task())
        try:
            call = await self._calls.call(prompt, request.headers.get("X-Stainless-Retry-Count", "0") != "0")
        finally:
            self._waiting.discard(asyncio.current_task())
        reply = api.reply(call, body)
        text = "".join(api.events(reply, body)) if body.get("stream") else json.dumps(reply)
        kind = "text/event-stream" if body.get("stream") else "application/json"
        return web.Response(text=text.replace(FOLDER, self._folder), content_type=kind)


def _error(status: int, message: str) -> web.Response:
    """In a shape that both providers' clients read."""
    kind = "authentication_error" if status == 401 else "invalid_request_error"
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)
