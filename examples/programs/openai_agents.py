"""An agent on the OpenAI Agents SDK, which opens a skill with a tool and gives a structured answer."""

import os
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool
from pydantic import BaseModel

files = sorted(Path(os.environ["SECONDGUESS_SKILLS"]).glob("*/SKILL.md"))
skills = {str(file): file.read_text() for file in files}


class Answer(BaseModel):
    answer: str


@function_tool
def read_file(path: str) -> str:
    """Read a skill's file."""
    return skills.get(path, "No such file.")


clerk = Agent(
    name="Clerk",
    instructions=f"You are a clerk. Your skills: {', '.join(skills) or 'none'}",
    tools=[read_file],
    output_type=Answer,
)
print(Runner.run_sync(clerk, sys.stdin.read()).final_output.answer)
