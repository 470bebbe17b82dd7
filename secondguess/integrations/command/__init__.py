"""Any program that calls OpenAI's or Anthropic's API, as a player."""

from secondguess.integrations.command.player import Command

__all__ = ["Command"]
