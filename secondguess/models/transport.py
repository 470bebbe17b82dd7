"""One request to one provider, through its LangChain client, and the record of its reply."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from pydantic_core import to_jsonable_python

from secondguess.core.actions import Schema
from secondguess.core.errors import InputError, shorten
from secondguess.core.records import Call, Message
from secondguess.core.values import fingerprint
from secondguess.models import failures
from secondguess.models import messages as convert
from secondguess.models.answers import WITHHELD
from secondguess.models.model import Model, without_secrets
from secondguess.models.providers import connect

_BROKEN_OFF = {"error", "abort", "failed", "cancelled"}
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")

_clients: dict[asyncio.AbstractEventLoop, dict[str, BaseChatModel]] = {}


@dataclass(frozen=True)
class Request:
    """One call. `schema` and `reason` guide the local engine; `options` go to the provider as they are."""

    model: Model
    messages: Sequence[Message]
    schema: Schema | None = None
    reason: bool = False
    tools: Sequence[Schema] = ()
    options: dict[str, Any] = field(default_factory=dict)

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
        return cls(model, call.messages, call.answer_schema, call.reason, call.tools or (), options)

    def recorded_in(self, call: Call) -> Call:
        """The call, with all of this request that its messages do not tell."""
        tools, options = without_secrets(to_jsonable_python([self.tools, self.options]))
        return call.replace(
            tools=tools,
            options=options,
            answer_schema=self.schema,
            reason=self.reason,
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


def client(model: Model) -> BaseChatModel:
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
    chat: Any = client(model)
    if model.is_local:
        options |= {"answer_schema": request.schema, "reason": request.reason}
    asked_seed = model.settings.get("seed", getattr(model.source, "seed", None))
    if model.is_local or asked_seed is not None:
        options["seed"] = int(fingerprint(key, asked_seed)[:7], 16)
    if request.tools:
        choice = {name: options.pop(name) for name in _TOOL_OPTIONS if name in options}
        try:
            chat = chat.bind_tools(list(request.tools), **choice)
        except NotImplementedError:
            raise InputError(
                f"{model} cannot call tools. Use a model that can, or give the agent none."
            ) from None

    async def send() -> AIMessage:
        # The tag keeps a calling graph from streaming our inner replies as its own.
        config = {"tags": ["nostream"]}
        try:
            reply: AIMessage = await chat.ainvoke(convert.restore(request.messages), config, **options)
        except ValueError as error:
            # This is how ChatOpenAI passes on an error that came inside a 200.
            inside = error.args[0] if type(error) is ValueError and error.args else None
            if isinstance(inside, dict) or type(inside).__name__ == "ResponseError":
                raise failures.ProviderError(dict(inside or {})) from None
            raise
        return reply

    return partial(_attempt, send, model)


async def _attempt(send: Callable[[], Awaitable[AIMessage]], model: Model) -> AIMessage:
    """A refusal is a reply and a server's failure is an error, whatever status either came with."""
    try:
        reply = await send()
    except Exception as error:
        if not failures.is_refusal(error):
            raise
        reply, refusal = AIMessage(""), failures.words(error, model)
    else:
        if (finish := _finish_reason(reply)) in _BROKEN_OFF:
            raise ConnectionAbortedError(f"the server broke off its reply ({finish})")
        refusal = _refusal(reply)
    if refusal:
        reason = convert.encodable(shorten(failures.redact(refusal, model), 240))
        reply.response_metadata |= {"finish_reason": "refusal", "refusal": reason}
    return reply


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
    return next((str(reason).lower() for reason in map(reply.response_metadata.get, names) if reason), None)


def record(request: Request, key: str, reply: AIMessage) -> Call:
    about, tokens = reply.response_metadata, reply.usage_metadata
    version = about.get("model_name") or about.get("model")
    # Some servers send zeros for usage that they do not count.
    known = tokens if tokens and tokens["input_tokens"] else None
    if about.get("refusal") and not known:
        known = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}  # turned away before it was read
    return Call(
        key=key,
        model=request.model.identity,
        messages=list(request.messages),
        reply=convert.record(reply),
        text=convert.encodable(reply.text),
        finish_reason=_finish_reason(reply),
        version=str(version) if version else None,
        input_tokens=known["input_tokens"] if known else None,
        output_tokens=known["output_tokens"] if known else None,
        first_tokens=_first_tokens(about.get("logprobs")),
        refusal=about.get("refusal"),
    )


def _first_tokens(logprobs: Any) -> list[tuple[str, float]] | None:
    tokens = logprobs.get("content") if isinstance(logprobs, dict) else None
    alternatives = tokens[0].get("top_logprobs") if tokens else None
    # JSON has no minus infinity.
    return [(convert.encodable(a["token"]), max(a["logprob"], -9999.0)) for a in alternatives or []] or None
