"""One span as a `Call` that can be sent again, or with the reason why it cannot."""

import json
import math
import re
from collections import Counter
from typing import Any
from urllib.parse import urlsplit

from secondguess.core.actions import Schema
from secondguess.core.files import is_storable
from secondguess.core.records import Call, Message, SpanId
from secondguess.core.values import as_json, fingerprint
from secondguess.traces.reading import conventions
from secondguess.traces.reading.conventions import LANGFUSE
from secondguess.traces.reading.dialects import (
    GIVE_BODY,
    RAISE_LENGTH,
    SEND_ALL,
    Conversation,
    Incomplete,
    definition,
    texts,
)
from secondguess.traces.reading.records import TracedCall
from secondguess.traces.reading.spans import Json, RawSpan, first, parsed

MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError)
"""What Python raises when a value of someone else's JSON has another type than its convention says."""

# Each provider as LangChain names it, and how traces do. A model that would be downloaded is never named.
_PROVIDERS = {
    "azure_openai": r"azure([._ ]ai)?([._ ]openai|\.chat|\.responses|$)",
    "openai": "openai",
    "anthropic": "anthropic",
    "google_vertexai": r"(gcp\.|google[._])?vertex",
    "google_genai": r"google|gcp\.gemini|gcp\.gen_ai|gemini",
    "bedrock_converse": r"aws|(amazon.)?bedrock",
    "mistralai": "mistral",
    "xai": "x_?ai",
    **{
        name: name for name in ("cohere", "deepseek", "fireworks", "groq", "ollama", "openrouter", "together")
    },
}
FAMILIES = {"openai": r"(ft:)?(gpt-(?!oss)|o\d|chatgpt)", "anthropic": "claude", "google_genai": "gemini"}
_HOSTS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}

# Only these settings are taken from a trace, so that none can redirect a request. Each has its other
# spellings, and the value that means "not set".
_NUMBERS = {
    "temperature": ((), None),
    "max_tokens": (("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"), 0),
    "top_p": (("topP",), 1),
    "top_k": (("topK",), 0),
    "frequency_penalty": (("frequencyPenalty",), 0),
    "presence_penalty": (("presencePenalty",), 0),
}
_UNSENT = ("logit_bias", "extra_body", "output_config", "verbosity", "web_search_options", "mcp_servers")
_KEPT_ELSEWHERE = ("previous_response_id", "conversation", "cached_content", "cachedContent")

_HIDDEN = re.compile(
    r"__REDACTED__|[\[<]\s*(redacted|(fully )?masked|scrubbed due to|truncated due to)[^\]>]{0,80}[\]>]", re.I
)
_SHORTENED = re.compile(r"[\[<(][^\[<(\n]{0,30}truncated[^\n]{0,40}[\]>)]|truncated\W{0,5}$", re.I)


def traced_call(span: RawSpan) -> TracedCall:
    """Tool definitions that were not recorded are None."""
    sent, warnings = conventions.parameters(span), list[str]()
    provider, name = _model(span, sent)
    settings, options = _settings(sent, provider, warnings)
    # any-agent's output type describes its own record of the reply.
    asked_json = span.first("gen_ai.output.type") == "json" and not span.first("gen_ai.output")
    if (asked_json or span.first("ai.response.object")) and "response_format" not in options:
        warnings.append("The answer's JSON schema was not recorded, so replies may take another form.")
    reply = _reply(span)
    if reply is None and span.span_id:
        warnings.append("Its reply was not recorded.")
    reply = reply or {"role": "assistant", "content": ""}
    messages: list[Message] = []
    tools = missing = None
    try:
        if kept := next((key for key in _KEPT_ELSEWHERE if sent.get(key)), None):
            raise Incomplete(f"continues a conversation that the provider keeps ({kept})", SEND_ALL)
        messages, tools = _input(span, warnings)
    except Incomplete as lack:
        advice = lack.advice or conventions.setting(span)
        missing = f"Its input {lack}. {advice if span.span_id else ''}".strip()
    finish = span.first("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
    version = span.first("gen_ai.response.model", "llm.model_name", f"{LANGFUSE}.model.name")
    call = Call(
        key=fingerprint(span.trace_id, span.span_id),
        model=name,
        model_name=f"{provider}:{name}" if provider and name else None,
        endpoint=_endpoint(span, provider),
        settings=settings,
        options=options,
        messages=messages,
        tools=tools,
        reply=reply,
        text="".join(texts(reply)),
        finish_reason=str(finish[0] if isinstance(finish, list) else finish).lower() if finish else None,
        version=version and str(version),
        input_tokens=_tokens(span, "input", "prompt"),
        output_tokens=_tokens(span, "output", "completion"),
        span=SpanId(trace_id=span.trace_id, span_id=span.span_id) if span.span_id else None,
    )
    if not is_storable(written := as_json(call.model_dump())):
        # JSON inside an attribute can spell half a surrogate pair, which no request can carry.
        call = Call.model_validate(json.loads(written.encode(errors="replace")))
    return TracedCall(call=call, name=span.name, start=span.start, missing=missing, warnings=warnings)


def _input(span: RawSpan, warnings: list[str]) -> tuple[list[Message], list[Schema] | None]:
    """Of the conventions that hold a whole input, the one with the most messages gives it.

    A framework may add to its own arguments after it has recorded them. With none, the first fault is raised.
    """
    faults: list[Incomplete] = []
    whole: list[tuple[Conversation, list[Schema | None]]] = []
    for read in conventions.inputs(span):
        conversation = Conversation()
        try:
            conversation.add(read())
            if conversation.paired():
                _require_whole(span, conversation.messages)
                saved = conventions.tools(span) or conversation.tools
                whole.append((conversation, [definition(tool) for tool in saved]))
        except Incomplete as fault:
            faults.append(fault)
        except MALFORMED:
            faults.append(Incomplete("is in a form that is not known", GIVE_BODY))
    if not whole:
        raise faults[0] if faults else Incomplete("was not recorded")
    conversation, defined = max(whole, key=lambda found: len(found[0].messages))
    if left_out := Counter(conversation.left_out):
        parts = ", ".join(f"{count} {kind!r}" for kind, count in left_out.items())
        warnings.append(f"Parts that are not text, and cannot be sent again, are left out: {parts}.")
    if None in defined:
        warnings.append("Tools that the provider runs itself, such as a web search, are left out.")
    said = [text for message in conversation.messages for text in texts(message)]
    if any(_HIDDEN.search(text) or _SHORTENED.search(text[-200:]) for text in said):
        warnings.append("Some text is marked as redacted or truncated. The model may have seen more.")
    return conversation.messages, [tool for tool in defined if tool] if defined else None


def _require_whole(span: RawSpan, messages: list[Message]) -> None:
    said = [text for message in messages for text in texts(message)]
    if any(_HIDDEN.fullmatch(text.strip()) for text in said):
        raise Incomplete("was redacted")
    # A limit on length leaves no mark, except that several values stop at the same length, or JSON breaks off.
    values = {value for value in span.attributes.values() if isinstance(value, str)}
    limit = max(map(len, values), default=0)
    longest = [value for value in values if len(value) == limit]
    if any(text in longest for text in said):
        broken = any(value.startswith(('{"', '[{"')) and parsed(value) is value for value in longest)
        round_number = limit >= 256 and (limit % 500 == 0 or limit.bit_count() == 1 or limit == 4095)
        if round_number or (len(longest) > 1 and (broken or limit >= 256)):
            raise Incomplete(f"was cut short after {limit:,} characters", RAISE_LENGTH)


def _reply(span: RawSpan) -> Message | None:
    for read in conventions.replies(span):
        conversation = Conversation()
        try:
            conversation.add(read() or [], "assistant")
        except (Incomplete, *MALFORMED):
            continue
        reply = next((message for message in conversation.messages if message["role"] == "assistant"), None)
        if reply and not _HIDDEN.fullmatch("".join(texts(reply))):
            return reply
    return None


def _model(span: RawSpan, sent: Json) -> tuple[str | None, str]:
    recorded = span.first("ai.model.id", "llm.model_name", f"{LANGFUSE}.model.name", "gen_ai.response.model")
    name = str(
        first(sent, "model", "model_name") or conventions.metadata(span, "ls_model_name") or recorded or ""
    )
    named = span.first(
        "gen_ai.provider.name", "llm.provider", "ai.model.provider", "gen_ai.system", "llm.system"
    )
    if named is None or str(named).lower() in ("langchain", "langgraph", "litellm"):
        named = conventions.metadata(span, "ls_provider")
    if named:
        return _matching(_PROVIDERS, str(named)), name
    prefix, slash, rest = name.partition("/")
    if slash and (provider := _matching(_PROVIDERS, prefix)):
        return provider, rest
    return _matching(FAMILIES, name), name


def _matching(patterns: dict[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.match(pattern, text, re.I)), None)


def _endpoint(span: RawSpan, provider: str | None) -> str | None:
    """The host, where it is not the provider's own. Such a call is not sent until the user gives an address."""
    saved = span.first("gen_ai.openai.api_base", "server.address")
    if not saved or provider not in _HOSTS:
        return None
    try:
        host = urlsplit(str(saved) if "//" in str(saved) else f"//{saved}").netloc.rpartition("@")[2]
    except ValueError:
        return "an unreadable address"
    return None if host.removesuffix(":443") == _HOSTS[provider] else host


def _settings(sent: Json, provider: str | None, warnings: list[str]) -> tuple[Json, Json]:
    """Those of the model, and the options that hold for this call on any model."""
    settings: Json = {}
    for name, (spellings, unset) in _NUMBERS.items():
        number = _number(first(sent, name, *spellings))
        if number is not None and number != unset:
            settings[name] = int(number) if name in ("max_tokens", "top_k") else number
    reasoning = parsed(sent.get("reasoning"))
    effort = reasoning.get("effort") if isinstance(reasoning, dict) else sent.get("reasoning_effort")
    if isinstance(effort, str) and effort:
        settings["reasoning_effort"] = effort
    if provider == "anthropic" and isinstance(thinking := parsed(sent.get("thinking")), dict):
        settings["thinking"] = thinking
    if unsent := [name for name in _UNSENT if sent.get(name)]:
        warnings.append(f"These settings are not sent again: {', '.join(unsent)}.")
    stop = parsed(first(sent, "stop", "stop_sequences", "stopSequences"))
    parallel = sent.get("parallel_tool_calls")
    options = {
        "stop": (stop if isinstance(stop, list) else [stop]) if stop else None,
        "tool_choice": _tool_choice(parsed(first(sent, "tool_choice", "toolChoice")), provider),
        "parallel_tool_calls": False if parallel is False else None,
        "response_format": _response_format(sent),
    }
    return settings, {name: value for name, value in options.items() if value is not None}


def _tool_choice(saved: Any, provider: str | None) -> Any:
    """As every LangChain client takes it: `any`, or a tool's name."""
    if isinstance(saved, dict):
        function = saved.get("function")
        saved = first(function if isinstance(function, dict) else saved, "name", "toolName", "type")
    if saved == "none" and provider == "anthropic":
        return {"type": "none"}
    return {"auto": None, "required": "any"}.get(saved, saved) if isinstance(saved, str) else None


def _response_format(sent: Json) -> Schema | None:
    text = sent.get("text")
    shape = parsed(text.get("format") if isinstance(text, dict) else sent.get("response_format"))
    if isinstance(schema := parsed(first(sent, "structured_output_schema", "schema")), dict):
        shape = {"type": "json_schema", "name": "answer", "schema": schema}
    if not isinstance(shape, dict) or shape.get("type") not in ("json_schema", "json_object"):
        return None
    if "schema" in shape:
        return {"type": "json_schema", "json_schema": {k: v for k, v in shape.items() if k != "type"}}
    return shape


def _tokens(span: RawSpan, new: str, old: str) -> int | None:
    count = span.first(f"gen_ai.usage.{new}_tokens", f"gen_ai.usage.{old}_tokens", f"llm.token_count.{old}")
    usage = parsed(span.first(f"{LANGFUSE}.usage_details"))
    if count is None and isinstance(usage, dict):
        count = first(usage, new, f"{new}_tokens", f"{old}_tokens")
    number = _number(count)
    return None if number is None else int(number)


def _number(saved: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(saved)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def unexplained_tokens(call: Call) -> str | None:
    """Says so if the provider counted far more tokens than the recorded input can hold."""
    size = len(as_json([call.messages, call.tools, call.options]).encode())
    # No token is shorter than a byte, and a provider adds some hundreds of its own around tools.
    if call.input_tokens is None or call.input_tokens <= size + 1000:
        return None
    return f"The provider counted {call.input_tokens:,} tokens of input, and the trace holds {size:,} bytes."
