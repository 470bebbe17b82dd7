"""An agent on Anthropic's SDK, which streams its replies and opens a skill with a tool."""

import os
import sys
from pathlib import Path

from anthropic import Anthropic

files = sorted(Path(os.environ["SECONDGUESS_SKILLS"]).glob("*/SKILL.md"))
skills = {str(file): file.read_text() for file in files}
read_file = {
    "name": "read_file",
    "description": "Read a skill's file.",
    "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}
client, messages = Anthropic(), [{"role": "user", "content": sys.stdin.read()}]
while True:
    with client.messages.stream(
        model="claude-haiku-4-5",
        max_tokens=1024,
        system=f"You are a clerk. Your skills: {', '.join(skills) or 'none'}",
        tools=[read_file],
        messages=messages,
    ) as stream:
        text, reply = "".join(stream.text_stream), stream.get_final_message()
    if reply.stop_reason != "tool_use":
        break
    results = [
        {
            "type": "tool_result",
            "tool_use_id": use.id,
            "content": skills.get(use.input.get("path"), "No such file."),
        }
        for use in reply.content
        if use.type == "tool_use"
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(text)
