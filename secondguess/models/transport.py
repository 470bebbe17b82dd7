"""One request to one provider, through its client, and the record of its reply."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, message_chunk_to_message
from pydantic_core import to_jsonable_python

from secondguess.core.actions import Schema
from secondguess.core.errors import InputError, shorten
from secondguess.core.records import Billing, Call, Message
from secondguess.core.values import fingerprint
from secondguess.models import failures, prices
from secondguess.models import messages as convert
from secondguess.models.answers import CUT_OFF, WITHHELD, reply_schema
from secondguess.models.chat_completions import ChatCompletions
from secondguess.models.credentials import secrets_in, without_secrets
from secondguess.models.model import Model
from secondguess.models.ollama import MORE_CONTEXT, Ollama, address
from secondguess.models.providers import Client, connect
from secondguess.models.streaming import Watcher, watcher, watching

_BROKEN_OFF = {
    "error",
    "abort",
    "aborted",
    "failed",
    "cancelled",
    "insufficient_system_resource",
    "malformed_response",
    "missing_thought_signature",
    "pup_limited_disabled",
    "schema_enforcement_failed",
}
_HOSTED = re.compile(r"//api\.(openai|anthropic)\.com")
_BAD_REQUEST = (400, 404, 422, 501)
_NO_FORCED_TOOL = re.compile(r"tool.choice|forced tool", re.IGNORECASE)
_FORMATS = ("json_schema", "json_object")
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")

_clients: dict[asyncio.AbstractEventLoop, dict[str, Client]] = {}


@dataclass(frozen=True)
class Request:
    """One call. `options` go to the provider as they are.

    `schema` and `reason` guide the local engine. If `structured`, a provider is asked to keep to `schema` too.
    """

    model: Model
    messages: Sequence[Message]
    schema: Schema | None = None
    reason: bool = False
    tools: Sequence[Schema] = ()
    options: dict[str, Any] = field(default_factory=dict)
    structured: bool = False

    @classmethod
    def from_call(cls, call: Call, model: Model | None = None, **connection: Any) -> "Request":
        """The request that made a call, to `model` or else to the model that the call describes.

        `connection` holds arguments of `Model`, such as `base_url` and `key_variable`. A recorded address is
        never used unasked, since a record may be someone else's and a request carries our key.
        """
        if model is None:
            if call.model_name is None:
                raise InputError("The record of this call does not name its model. Give one.")
            settings = without_secrets(call.settings or {})
            own = {name: settings.pop(name, None) for name in ("temperature", "max_tokens")}
            model = Model(call.model_name, **own | {"settings": settings} | connection)
            if call.endpoint and not model.endpoint:
                raise InputError(
                    f"This call was sent to {shorten(call.endpoint, 200)}. Give the base URL to use."
                )
        options = without_secrets(call.options or {})
        tools = call.tools or ()
        return cls(model, call.messages, call.answer_schema, call.reason, tools, options, call.structured)

    def recorded_in(self, call: Call) -> Call:
        """The call, with all of this request that its messages do not tell."""
        tools, options = without_secrets(to_jsonable_python([self.tools, self.options]))
        return call.replace(
            tools=tools,
            options=options,
            answer_schema=self.schema,
            reason=self.reason,
            structured=self.structured,
            model_name=str(self.model),
            endpoint=self.model.endpoint or None,
            settings=self.model._recorded_settings,
        )

    def key(self, address: Sequence[str]) -> str:
        guide = (self.schema, self.reason) if self.model.is_local else None
        return fingerprint(self.model.identity, self.messages, address, self.tools, self.options, guide)

    def with_tools_off(self) -> "Request":
        """The tools stay declared, since Anthropic refuses tool calls in a history without them."""
        if not self.tools:
            return self
        # LangChain's Anthropic client would take the plain word for a tool's name.
        none = {"type": "none"} if "anthropic" in self.model.provider else "none"
        return replace(self, options=self.options | {"tool_choice": none})


Transport = Callable[[Request, str], Callable[[], Awaitable[AIMessage]]]
"""Given a request and its key, gives one attempt at sending it."""


def client(model: Model) -> Client:
    if not isinstance(model.source, str):
        return connect(model)
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    # A key that is mended in a running notebook needs a new client.
    secret = os.environ.get(model.key_variable or f"{model.provider.partition('_')[0].upper()}_API_KEY")
    key = fingerprint(model.identity, model.base_url, model.key_variable, repr(model.settings), secret)
    if key not in clients:
        for ended in [loop for loop in list(_clients) if loop.is_closed()]:
            _clients.pop(ended, None)
        clients[key] = connect(model)
    return clients[key]


def prepare(request: Request, key: str) -> Callable[[], Awaitable[AIMessage]]:
    model, options = request.model, dict(request.options)
    if model.is_local:
        options |= {"answer_schema": request.schema, "reason": request.reason}
    asked_seed = model.settings.get("seed", getattr(model.source, "seed", None))
    if model.is_local or asked_seed is not None:
        options["seed"] = int(fingerprint(key, asked_seed)[:7], 16)
    return partial(_attempt, client(model), request, options)


async def _attempt(chat: Client, request: Request, options: dict[str, Any]) -> AIMessage:
    """A refusal is a reply and a server's failure is an error, whatever status either came with."""
    model = request.model
    try:
        reply = await _negotiate(chat, request, options)
        if (finish := _finish_reason(reply)) in _BROKEN_OFF:
            raise ConnectionAbortedError(f"the server broke off its reply ({finish})")
        if not (refusal := _refusal(reply)):
            await _check_whole(chat, request, reply)
    except Exception as error:
        vars(error)["secrets"] = [*secrets_in([request.options, request.tools])]
        if not failures.is_refusal(error):
            raise
        reply, refusal = AIMessage(""), failures.words(error, model)
    if refusal:
        reason = convert.encodable(shorten(failures.redact(refusal, model), 240))
        reply.response_metadata |= {"finish_reason": "refusal", "refusal": reason}
    return reply


async def _negotiate(chat: Client, request: Request, options: dict[str, Any]) -> AIMessage:
    """The reply, without structured output or a forced tool if the provider turns those down."""
    if request.structured and request.schema is not None and not request.model.is_local:
        try:
            return await _send_structured(chat, request, options, reply_schema(request.schema))
        except Exception as error:
            # A client's own ValueError says that it cannot express the schema.
            turned_down = failures.status(error) in _BAD_REQUEST or type(error) is ValueError
            if not turned_down or failures.is_refusal(error):
                raise
    try:
        return await _send(chat, request, options)
    except Exception as error:
        turned_down = failures.status(error) in _BAD_REQUEST or type(error) is ValueError
        if not (turned_down and "tool_choice" in options and _NO_FORCED_TOOL.search(str(error))):
            raise
    reply = await _send(chat, request, {name: v for name, v in options.items() if name != "tool_choice"})
    reply.response_metadata.setdefault("warnings", []).append("It refuses tool_choice, which was left out.")
    return reply


async def _send_structured(chat: Any, request: Request, options: dict[str, Any], schema: Schema) -> AIMessage:
    model = request.model
    shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    asked: dict[str, Any] = {"response_format": shape}
    if isinstance(chat, ChatCompletions | Ollama):
        pass
    elif chat._llm_type == "chat-google-generative-ai":
        asked = {"response_mime_type": "application/json", "response_json_schema": schema}
    elif chat._llm_type == "anthropic-chat":
        # Ollama's Messages API ignores structured output, so its own is used.
        if (ollama := _as_ollama(chat, model)) and await ollama.contexts() is not None:
            asked |= {"temperature": chat.temperature, "max_tokens": chat.max_tokens}
            chat, options = ollama, options | {"tool_choice": "none"}
    elif not _is_openai(chat) and chat._llm_type != "chat-ollama":
        asked = {}
    reply = await _send(chat, request, options | asked)
    if asked and _finish_reason(reply) in CUT_OFF:
        # A small model may pad its whole answer with spaces, which a schema allows, until the token limit.
        with suppress(ValueError):
            json.loads(reply.text)
            reply.response_metadata["finish_reason"] = "stop"
    return reply


def _is_openai(chat: Any) -> bool:
    return hasattr(chat, "_use_responses_api")


def _uses_responses(chat: Any, request: Request) -> bool:
    return _is_openai(chat) and chat._use_responses_api({"tools": request.tools, **request.options})


async def _send(chat: Any, request: Request, options: dict[str, Any]) -> AIMessage:
    if isinstance(chat, ChatCompletions | Ollama):
        return await chat.complete(request.messages, request.tools, options, watcher(request))
    model, messages, options, dropped = request.model, request.messages, dict(options), []
    is_anthropic = chat._llm_type == "anthropic-chat"
    if "seed" in options and (is_anthropic or _uses_responses(chat, request)):
        del options["seed"]
        dropped.append("seed")
    if "seed" in options and chat._llm_type == "chat-ollama":
        chat = chat.model_copy(update={"seed": options.pop("seed")})
    shape = options.get("response_format")
    if (
        isinstance(shape, dict)
        and shape.get("type") in _FORMATS
        and _is_openai(chat)
        and not _uses_responses(chat, request)
    ):
        # As an option, it makes OpenAI's client raise on a cut-off reply, and on a tool that is not strict.
        body = options.get("extra_body") or chat.extra_body or {}
        options["extra_body"] = body | {"response_format": options.pop("response_format")}
    if is_anthropic and shape == {"type": "json_object"}:
        del options["response_format"]
        dropped.append("JSON mode")
    if chat._llm_type == "chat-google-generative-ai":
        if options.pop("parallel_tool_calls", None) is False:
            dropped.append("parallel_tool_calls")
        if "max_tokens" in options:
            options["max_output_tokens"] = options.pop("max_tokens")
    if is_anthropic:
        messages = convert.with_cached_prefix(messages, request.tools, options, chat.model_kwargs)
    if model.settings.get("temperature", model.temperature) is not None and _drops_temperature(chat):
        dropped.append("temperature")
    # Only some of LangChain's clients report a streamed reply's usage unasked.
    show = None if model.is_local else watcher(request)
    if show and _is_openai(chat):
        chat = chat.model_copy(update={"stream_usage": True})
    if request.tools:
        choice = {name: options.pop(name) for name in _TOOL_OPTIONS if name in options}
        try:
            chat = chat.bind_tools(list(request.tools), **choice)
        except NotImplementedError:
            raise InputError(
                f"{model} cannot call tools. Use a model that can, or give the agent none."
            ) from None
    try:
        with watching(request, watcher(request)):
            reply = await _invoke(chat, messages, options, show)
    except ValueError as error:
        # This is how ChatOpenAI passes on an error that came inside a 200.
        inside = error.args[0] if type(error) is ValueError and error.args else None
        if isinstance(inside, dict) or type(inside).__name__ == "ResponseError":
            raise failures.ProviderError(dict(inside or {})) from None
        raise
    if dropped:
        reply.response_metadata["warnings"] = [f"It takes no {name}, so none was sent." for name in dropped]
    return reply


async def _invoke(
    chat: Any, messages: Sequence[Message], options: dict[str, Any], show: Watcher | None
) -> AIMessage:
    # The tag keeps a calling graph from streaming our inner replies as its own.
    given = convert.restore(messages), {"tags": ["nostream"]}
    if show is None:
        return cast(AIMessage, await chat.ainvoke(*given, **options))
    reply: Any = None
    async for chunk in chat.astream(*given, **options):
        reply = chunk if reply is None else reply + chunk
        show(reply.text)
    return cast(AIMessage, message_chunk_to_message(reply))


def _drops_temperature(chat: Any) -> bool:
    """OpenAI's and Anthropic's clients leave it out, and say nothing, for a model that would refuse it."""
    if not _is_openai(chat) and chat._llm_type != "anthropic-chat":
        return False
    payload = chat._get_request_payload("?")
    return "temperature" not in payload | (payload.get("extra_body") or {})


def _as_ollama(chat: Any, model: Model) -> Ollama | None:
    """Ollama's own API on the model's server, if the model has a server of the user's."""
    if getattr(chat, "_llm_type", None) == "chat-ollama":
        return Ollama(
            model.name, address(model.url), {"num_ctx": chat.num_ctx, "client_kwargs": chat.client_kwargs}
        )
    if model.provider not in ("openai", "anthropic") or _HOSTED.search(model.endpoint) or not model.endpoint:
        return None
    if isinstance(chat, ChatCompletions):
        headers = chat.server.headers
    else:
        sdk = getattr(chat, "root_async_client", None) or getattr(chat, "_async_client", None)
        if sdk is None:
            return None
        headers = {k: v for k, v in (sdk.default_headers | sdk.auth_headers).items() if isinstance(v, str)}
    url = re.sub(r"/v1/?(?=\?|$)", "", model.url)
    return Ollama(model.name, url, {"default_headers": {"Authorization": None, **headers}})


async def _check_whole(chat: Client, request: Request, reply: AIMessage) -> None:
    """Raises if the server cut the prompt to fit its context."""
    model, about, tokens = request.model, reply.response_metadata, reply.usage_metadata
    if not tokens or model.is_local:
        return
    read, written = tokens["input_tokens"], tokens["output_tokens"]
    # Ollama names itself in a chat completion. Of a server of another API, we have to ask.
    suspect = about["system_fingerprint"] == "fp_ollama" if "system_fingerprint" in about else True
    if suspect and not isinstance(chat, Ollama) and (ollama := _as_ollama(chat, model)):
        at_limit = "status" in about and written == getattr(chat, "max_tokens", None)
        room = await ollama.room(request.messages, request.tools, read)
        # Past that, it forgets the prompt to write on. Its Responses API calls a reply complete at the limit.
        if written > room or at_limit:
            about["finish_reason"] = "length"
    # Behind a gateway, the sign is a count that is a usual context, and too small for the text.
    if (model.endpoint or model.provider == "ollama") and read >= 2048 and read.bit_count() == 1:
        characters = sum(len(message.text) for message in convert.restore(request.messages))
        if characters > 5 * read:
            raise ContextOverflowError(f"the server read only {read} tokens of it. {MORE_CONTEXT}")


def _refusal(reply: AIMessage) -> str:
    """Why the provider withheld its reply, or "" if it did not."""
    about, finish = reply.response_metadata, _finish_reason(reply)
    blocks = [block for block in reply.content if isinstance(block, dict)]
    blocked = (about.get("prompt_feedback") or {}).get("block_reason")
    reasons = [
        reply.additional_kwargs.get("refusal"),
        *(block.get("refusal") for block in blocks),
        blocked and f"the prompt was blocked ({getattr(blocked, 'name', blocked)})",
    ]
    finish = (about.get("incomplete_details") or {}).get("reason") or finish
    if finish in WITHHELD:
        reasons += [(about.get("stop_details") or {}).get("explanation"), about.get("finish_message"), finish]
    return next((str(reason) for reason in reasons if reason), "")


def _finish_reason(reply: AIMessage) -> str | None:
    names = ("finish_reason", "stop_reason", "done_reason", "stopReason", "status")
    reason = next(filter(None, map(reply.response_metadata.get, names)), "")
    # Gemini's compatible API adds its own reason, as in "content_filter: PROHIBITED_CONTENT".
    return str(reason).partition(":")[0].lower() or None


def record(request: Request, key: str, reply: AIMessage) -> Call:
    about, tokens = reply.response_metadata, reply.usage_metadata
    version = about.get("model_name") or about.get("model")
    # A refusal with no usage was turned away unread. Some servers send zeros for usage that they do not count.
    unknown = 0 if about.get("refusal") else None
    counts: tuple[int | None, int | None, Billing | None] = unknown, unknown, None
    if tokens and tokens["input_tokens"]:
        counts = prices.counted(tokens, about.get("service_tier"))
    return Call(
        key=key,
        model=request.model.identity,
        messages=list(request.messages),
        reply=convert.record(reply),
        text=convert.encodable(reply.text),
        finish_reason=_finish_reason(reply),
        version=str(version) if version else None,
        input_tokens=counts[0],
        output_tokens=counts[1],
        billing=counts[2],
        warnings=about.get("warnings") or [],
        first_tokens=_first_tokens(about.get("logprobs")),
        refusal=about.get("refusal"),
    )


def _first_tokens(logprobs: Any) -> list[tuple[str, float]] | None:
    tokens = logprobs.get("content") if isinstance(logprobs, dict) else None
    alternatives = tokens[0].get("top_logprobs") if tokens else None
    # JSON has no minus infinity.
    return [(convert.encodable(a["token"]), max(a["logprob"], -9999.0)) for a in alternatives or []] or None
