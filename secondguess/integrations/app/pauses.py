"""Runs an app to its end, through the interrupts at which it waits for a person."""

import asyncio
import inspect
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import merge_configs
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from secondguess.core.errors import InputError, shorten
from secondguess.integrations.app.invocation import Invocation

MOST_RESUMES = 25


class StillPaused(Exception):
    """The app went on pausing, however often it was resumed."""


class _PauseListener(GraphCallbackHandler):
    """A result shows no trace of `interrupt_before` or `interrupt_after`, nor of a pause inside a chain."""

    def __init__(self) -> None:
        self.pauses: list[tuple[Interrupt, ...]] = []

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self.pauses.append(event.interrupts)

    def on_resume(self, event: GraphResumeEvent) -> None:
        if not event.checkpoint_ns:
            del self.pauses[-1:]


async def finish(invocation: Invocation, graph: Runnable[Any, Any], given: Any, *, sync: bool) -> Any:
    """The result of a run that is not paused."""
    app, thread = invocation.app, str(uuid.uuid4())
    options = {} if app.context is None else {"context": app.context}
    if options and not isinstance(graph, Pregel):
        raise InputError(f"{app.name} is no LangGraph graph, so it takes no context. Use `config`.")
    if app.resume is not None and isinstance(graph, Pregel) and not graph.checkpointer:
        graph = graph.copy({"checkpointer": InMemorySaver()})
    fresh = {"thread_id": thread, "session_id": thread}
    for _ in range(MOST_RESUMES + 1):
        listener = _PauseListener()
        config = merge_configs(app.config, {"configurable": fresh, "callbacks": [listener]})
        if sync:
            result = await asyncio.to_thread(graph.invoke, given, config, **options)
        else:
            result = await graph.ainvoke(given, config, **options)
        shown = result.get("__interrupt__", ()) if isinstance(result, Mapping) else ()
        if not listener.pauses and not shown:
            return result
        interrupts = [each for pause in listener.pauses for each in pause] or shown
        asked = f" ({shorten(str(interrupts[0].value))})" if interrupts else ""
        paused = f"{app.name} paused to wait for a person{asked}, so it has not finished."
        if not isinstance(graph, Pregel):
            raise InputError(
                f"{paused} A graph inside a chain cannot be resumed. Return the graph itself from your"
                " function, and give the reply to resume with (--resume, or resume=)."
            )
        if app.resume is None:
            raise InputError(f"{paused} Give the reply to resume with (--resume, or resume=).")
        # A breakpoint asks nothing, and goes on when given None.
        replies = {each.id: await _reply(invocation, each) for each in interrupts}
        given = Command(resume=replies) if replies else None
    raise StillPaused


async def _reply(invocation: Invocation, interrupt: Interrupt) -> Any:
    reply = invocation.app.resume
    if callable(reply):
        reply = await asyncio.to_thread(reply, interrupt.value)
        reply = await reply if inspect.isawaitable(reply) else reply
    invocation.replies.append(reply)
    return reply
