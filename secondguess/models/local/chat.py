"""The local engine as a LangChain chat model."""

import asyncio
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from secondguess.core.actions import Schema
from secondguess.core.errors import unknown
from secondguess.models.local.engine import Engine, engine
from secondguess.models.local.loading import best_device, best_dtype
from secondguess.models.local.writing import Order, Writing
from secondguess.models.messages import record
from secondguess.models.model import sample_weights

REASONING_TOKENS = 256
TEXT_TOKENS = 512

_SETTINGS = ("temperature", "max_tokens", "device", "dtype", "seed")


class LocalChat(BaseChatModel):
    """Greedy unless given a temperature. `max_tokens` bounds the free text, and not the answer after it."""

    model: str
    engine: Engine
    temperature: float = 0.0
    max_tokens: int | None = None

    @classmethod
    def create(cls, name: str, settings: dict[str, Any]) -> "LocalChat":
        for key in settings:
            if key not in _SETTINGS:
                raise unknown("setting of a local model", key, _SETTINGS)
        device = settings.pop("device", None) or best_device()
        dtype = settings.pop("dtype", None) or best_dtype(device)
        return cls(model=name, engine=engine(name, device, dtype, sample_weights(Path(name))), **settings)

    @property
    def _llm_type(self) -> str:
        return "local"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return self._result(self._submit(messages, **kwargs).result())

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return self._result(await asyncio.wrap_future(self._submit(messages, **kwargs)))

    def _submit(
        self,
        messages: list[BaseMessage],
        answer_schema: Schema | None = None,
        reason: bool = False,
        seed: int = 0,
        max_tokens: int | None = None,
        logprobs: bool = False,
        top_logprobs: int = 1,
    ) -> Future[Writing]:
        chat = [{"role": record(message)["role"], "content": message.text} for message in messages]
        prompt = self.engine.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=False
        )
        if answer_schema is None:
            free = max_tokens or self.max_tokens or TEXT_TOKENS
        else:
            free = (self.max_tokens or REASONING_TOKENS) if reason else 0
        return self.engine.submit(
            Order(prompt, answer_schema, free, self.temperature, seed, top_logprobs * logprobs)
        )

    def _result(self, writing: Writing) -> ChatResult:
        read, written = len(writing.order.prompt), len(writing.written)
        revision = getattr(self.engine.network.config, "_commit_hash", None)
        version = f"{self.model}@{revision[:8]}" if revision else self.model
        first = [{"token": token, "logprob": log} for token, log in writing.first_tokens]
        logprobs = {"content": [{"top_logprobs": first}]} if first else None
        reply = AIMessage(
            writing.text,
            response_metadata={
                "finish_reason": writing.finish_reason,
                "model_name": version,
                "logprobs": logprobs,
            },
            usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])
