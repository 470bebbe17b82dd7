"""Serves every model name with random legal answers, for tests of examples and plumbing."""

import json
import random
import zlib

import numpy as np
from langchain_core.messages import AIMessage

from secondguess.core.sampling import sample
from secondguess.models import transport


def serve_legal_answers(monkeypatch, script=lambda messages, tools: None):
    """Returns the list of requests so far. Chat models passed as objects still answer for themselves.

    `script` is given a request's messages and its tools' names, and may return the reply as an `AIMessage`.
    """
    requests, real = [], transport.prepare

    def prepare(request, key):
        if not isinstance(request.model.source, str):
            return real(request, key)

        async def send():
            requests.append(request)
            if reply := script(request.messages, [tool["function"]["name"] for tool in request.tools]):
                return reply
            value = sample(request.schema, random.Random(key))
            text = value if request.schema is None else json.dumps({"answer": value})
            return AIMessage(text, usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10})

        return send

    monkeypatch.setattr(transport, "prepare", prepare)
    return requests


class _Noise:
    """Stands in for a local model's hidden states. A token is a word, and its state is seeded noise."""

    width, layers = 4, 2

    def __init__(self):
        self.tokenizer = self

    def encode(self, text, add_special_tokens=True):
        return [zlib.crc32(word.encode()) for word in text.split()]

    def apply_chat_template(self, messages, **options):
        return self.encode(" ".join(message["content"] for message in messages))

    def read(self, sequences, layers):
        for tokens in sequences:
            size = len(tokens), self.width
            yield {layer: np.random.default_rng([layer, *tokens]).normal(size=size) for layer in layers}

    def log_probs(self, pairs):
        return (-1.0 - ending[0] % 3 for _, ending in pairs)


def serve_hidden_states(monkeypatch):
    monkeypatch.setattr("secondguess.models.local.states.Reader.of", lambda _: _Noise())
