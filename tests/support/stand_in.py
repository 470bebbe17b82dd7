"""Serves every model name with random legal answers, for tests of examples and plumbing."""

import json
import random

from langchain_core.messages import AIMessage

from secondguess.core.sampling import sample
from secondguess.models import gateway


def serve_legal_answers(monkeypatch):
    """Returns the list of requests so far. Chat models passed as objects still answer for themselves."""
    requests, real = [], gateway._prepare

    def prepare(request, key):
        if not isinstance(request.model.source, str):
            return real(request, key)

        async def send():
            requests.append(request)
            value = sample(request.schema, random.Random(key))
            text = value if request.schema is None else json.dumps({"answer": value})
            return AIMessage(text, usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10})

        return send

    monkeypatch.setattr(gateway, "_prepare", prepare)
    return requests
