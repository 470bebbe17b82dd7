"""From a file or an address to a `Trace`."""

import json
import os

from langchain_core.messages import convert_to_messages

from secondguess.core.files import MEGABYTE, read_text
from secondguess.core.records import Call
from secondguess.core.values import fingerprint
from secondguess.traces.reading.records import Trace, TracedCall


def read_trace(source: str | os.PathLike[str]) -> Trace:
    """The one call of a file that holds a Chat Completions request."""
    body = json.loads(read_text(source, limit=1000 * MEGABYTE, what="trace"))
    convert_to_messages(body["messages"])
    call = Call(
        key=fingerprint(body),
        model=body["model"],
        model_name=f"openai:{body['model']}",
        messages=body["messages"],
        tools=body.get("tools", []),
        reply={"role": "assistant", "content": ""},
        text="",
    )
    return Trace(calls=[TracedCall(call=call, name="request", start=0)], tools=[])
