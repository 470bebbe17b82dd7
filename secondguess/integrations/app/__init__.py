"""LangGraph apps and LangChain runnables that were built elsewhere, as players."""

from secondguess.integrations.app.player import App

__all__ = ["App"]
