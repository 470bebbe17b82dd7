"""From a `Model` to the LangChain chat model that serves it, with the provider's own retries off."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel

from secondguess.core.errors import InputError, missing_extra, shorten
from secondguess.models.failures import redact
from secondguess.models.model import Model

_EXTRAS = {"local": "local", "anthropic": "anthropic", "google_genai": "google", "ollama": "ollama"}


def connect(model: Model) -> BaseChatModel:
    """A chat model for the running event loop. No request is made."""
    if not isinstance(model.source, str):
        return _without_retries(model.source)
    try:
        return _without_retries(_create(model))
    except ImportError as error:
        if model.provider in _EXTRAS:
            raise missing_extra(_EXTRAS[model.provider], f"The model {model}") from error
        raise InputError(f"Cannot use {model}: {error}") from error
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot use {model}: {shorten(redact(str(error), model), 300)}") from None


def _create(model: Model) -> BaseChatModel:
    limit = "num_predict" if model.provider == "ollama" else "max_tokens"
    asked = {"temperature": model.temperature, limit: model.max_tokens, "base_url": model.base_url}
    settings: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    settings |= model.settings
    # A seed is derived for each call: one seed for all would make repeats identical.
    settings.pop("seed", None)
    if model.is_local:
        from secondguess.models.local.chat import LocalChat

        return LocalChat.create(model.name, settings)
    if model.key_variable:
        if not os.environ.get(model.key_variable):
            raise InputError(f"{model} takes its key from ${model.key_variable}, which is not set.")
        settings["api_key"] = os.environ[model.key_variable]
    if model.provider == "openai":
        return _openai(model, settings)
    from langchain.chat_models import init_chat_model

    chat: BaseChatModel = init_chat_model(model.name, model_provider=model.provider, **settings)
    return chat


def _openai(model: Model, settings: dict[str, Any]) -> BaseChatModel:
    from langchain_openai import ChatOpenAI

    from secondguess.models.served import ServedChat, http_client

    if not settings.get("api_key") and not os.environ.get("OPENAI_API_KEY"):
        if not model.endpoint:
            raise InputError(f"{model} needs a key. Set OPENAI_API_KEY, or give the base URL of your server.")
        settings["api_key"] = "no-key"
    if model.base_url:
        # ChatOpenAI renames max_tokens to a newer field that many servers ignore, and its client refuses
        # settings that only such servers know, such as top_k.
        fields = {name for key, info in ChatOpenAI.model_fields.items() for name in (key, info.alias)}
        body = {key: settings.pop(key) for key in list(settings) if key == "max_tokens" or key not in fields}
        if "api.openai.com" in model.base_url and "max_tokens" in body:
            settings["max_tokens"] = body.pop("max_tokens")
        settings = {
            "use_responses_api": False,
            **settings,
            "extra_body": body | settings.get("extra_body", {}),
        }
    # LangChain would share one connection pool between event loops, which fails once a loop has closed.
    own = {"model": model.name, "max_retries": 0, "http_async_client": http_client(model.base_url)}
    return (ServedChat if model.base_url else ChatOpenAI)(**own | settings)


def _without_retries(chat: BaseChatModel) -> BaseChatModel:
    """A copy that sends each request once, and never answers from LangChain's cache."""
    changes: dict[str, Any] = {"cache": False}
    if "max_retries" in type(chat).model_fields:
        changes["max_retries"] = 0
    if root := getattr(chat, "root_async_client", None):
        root = root.with_options(max_retries=0)
        changes |= {"root_async_client": root, "async_client": root.chat.completions}
    copy = chat.model_copy(update=changes)
    for cached in ("_client_params", "_async_client"):
        vars(copy).pop(cached, None)
    return copy
