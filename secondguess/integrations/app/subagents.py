"""A span for each graph that runs inside an app's graph and makes a call."""

import contextvars
import re
from contextlib import ExitStack
from typing import NamedTuple

from langchain_core.runnables.config import var_child_runnable_config

from secondguess.core.records import Attributes
from secondguess.runtime.scope import Scope


class Nesting(NamedTuple):
    """The `hosts` are the running nodes, as NAME:ID, that hold a graph. `agent` is the innermost graph's name.

    `node` is the one that runs in that graph, as NAME:ID, at the graph's `step`.
    """

    hosts: tuple[str, ...] = ()
    agent: str | None = None
    node: str = ""
    step: int | None = None

    @classmethod
    def here(cls) -> "Nesting":
        about = (var_child_runnable_config.get() or {}).get("metadata", {})
        # A bare number counts the graphs that one node has run.
        *hosts, node = re.findall(
            r"[^|]+:[^|]+(?:\|\d+(?=\|))?", about.get("langgraph_checkpoint_ns", "")
        ) or [""]
        return cls(tuple(hosts), about.get("lc_agent_name"), node, about.get("langgraph_step"))


class Subagents:
    """Used on the gateway's loop. A span opens at its sub-agent's first call, and ends with its last."""

    def __init__(self) -> None:
        self._scopes: dict[tuple[str | None, str], Scope] = {}
        self._open: ExitStack | None = ExitStack()

    def scope(self, scope: Scope, outer: Nesting, inner: Nesting, tool: str | None) -> Scope:
        """The scope of a call made at `inner`, given that of the app or the `tool` that runs at `outer`."""
        hosts = inner.hosts[len(outer.hosts) :]
        for depth, host in enumerate(hosts, 1):
            # A graph with no name of its own inherits the name of the one around it.
            own = inner.agent if depth == len(hosts) and inner.agent != outer.agent else None
            name = own or (tool if depth == 1 else None) or host.partition(":")[0]
            key = scope.open.span_id if scope.open else None, host
            if key not in self._scopes and self._open is not None:
                self._scopes[key] = self._enter(scope, name, self._open)
            scope = self._scopes.get(key, scope)
        return scope

    @staticmethod
    def _enter(scope: Scope, name: str, stack: ExitStack) -> Scope:
        # The span outlives the task that opens it, so it has a context of its own.
        context, span = contextvars.copy_context(), ExitStack()
        about: Attributes = {"gen_ai.agent.name": name}
        inner = context.run(span.enter_context, scope.span(f"invoke_agent {name}", "invoke_agent", about))

        def end() -> None:
            if opened := inner.open:
                ends = [each.end for each in scope.trail.spans if each.parent_id == opened.span_id]
                opened.end = max(ends, default=0)
            context.run(span.close)

        stack.callback(end)
        return inner

    def close(self) -> None:
        stack, self._open = self._open, None
        if stack is not None:
            stack.close()
