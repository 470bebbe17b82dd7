"""The rule that an app's tool runs only if allowed or stubbed, and then once.

`BaseTool.run` and `arun` are patched while apps are at work, since no supported hook does the job. A callback,
also one from `register_configure_hook`, sees every call and can stop it by raising, but what it returns is
ignored, so it can give neither a stub nor a recorded result. The `wrap_tool_call` of middleware and of
`ToolNode` can answer, but has to be passed to each agent as the user builds it, and misses `tool.invoke` in a
node, a chain or another tool. Outside an episode's context the patches do nothing.
"""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from secondguess.core.errors import InputError
from secondguess.core.interventions import Intervention, SetMove
from secondguess.core.records import Call, Message
from secondguess.core.results import Usage
from secondguess.core.values import as_json, fingerprint
from secondguess.integrations.app import closures, outcomes
from secondguess.integrations.app.invocation import CALL_SITE, CallSite, Halt
from secondguess.models.transport import Request
from secondguess.runtime.scope import Trail
from secondguess.runtime.skills import is_read_skill
from secondguess.runtime.tools import calls_inside, edited_result, run_once


class Guard:
    """Installed from the first `hold` until the last one is released."""

    def __init__(self) -> None:
        self._holds = 0
        self._lock = threading.Lock()
        self._plain: dict[str, Any] = {}

    def hold(self) -> Callable[[object], None]:
        """Returns the function that releases the hold."""
        with self._lock:
            if not self._holds:
                self._plain = {"run": BaseTool.run, "arun": BaseTool.arun}
                _install({"run": _guard_run(BaseTool.run), "arun": _guard_arun(BaseTool.arun)})
            self._holds += 1
        return self._release

    def _release(self, _: object) -> None:
        with self._lock:
            self._holds -= 1
            if not self._holds:
                _install(self._plain)


def _install(methods: dict[str, Any]) -> None:
    for name, method in methods.items():
        setattr(BaseTool, name, method)


def _guard_run(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if (site := CALL_SITE.get()) is None:
            return plain(tool, tool_input, *args, **options)
        use = _ToolCall(site, tool, tool_input, options.get("tool_call_id"))
        if use.begin().result():
            with use:
                use.value = use.stubbed() if use.is_stub else plain(tool, tool_input, *args, **options)
        return use.outcome(use.recorded.result())

    return run


def _guard_arun(plain: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    @functools.wraps(plain)
    async def arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if (site := CALL_SITE.get()) is None:
            return await plain(tool, tool_input, *args, **options)
        use = _ToolCall(site, tool, tool_input, options.get("tool_call_id"))
        try:
            if await asyncio.shield(asyncio.wrap_future(use.begin())):
                with use:
                    use.value = (
                        use.stubbed() if use.is_stub else await plain(tool, tool_input, *args, **options)
                    )
        finally:
            use.ended.cancel()
        return use.outcome(await asyncio.wrap_future(use.recorded))

    return arun


class _NoResult(Exception):
    """The tool ended in a way that is no result: bad arguments, an interrupt or a halt."""


class _ToolCall:
    """One call of a tool. The gateway says whether it is due; it then runs where the app called it."""

    def __init__(self, site: CallSite, tool: BaseTool, given: Any, id: str | None) -> None:
        app = site.invocation.app
        if tool.name not in app.allow and tool.name not in app.stubs and not is_read_skill(tool):
            raise site.invocation.refuse(
                InputError(
                    f"{app.name} called the tool {tool.name!r}, which is neither allowed nor stubbed, and it"
                    f" was not run. If it is safe to run many times, allow it (--allow-tool {tool.name},"
                    f" or allow=). Otherwise stub it (--stub-tool {tool.name}=TEXT, or stubs=)."
                )
            )
        self.site, self.name, self.id = site, tool.name, id
        self.is_stub = tool.name in app.stubs
        self.args = tool._filter_injected_args(given) if isinstance(given, dict) else {"input": given}
        self.plain_args = _plain(self.args)
        self.steps = (*site.next(self.name, self.plain_args), self.name)
        injected = given.keys() - self.args.keys() - {"tool_call_id"} if isinstance(given, dict) else ()
        if self.is_stub:
            self._constants: object = []
        else:
            self._constants = None if injected else closures.constants(tool, app.build, app.skills)
        self.value: Any = None
        self._edited: str | None = None
        self.ended: Future[ToolMessage | None] = Future()
        self._error: BaseException | None = None
        self._log: list[Message] = []
        self._due: Future[bool] = Future()

    def begin(self) -> Future[bool]:
        """Whether the tool must run, as no result is on record."""
        self.recorded = self.site.invocation.submit(self._once())
        self.recorded.add_done_callback(lambda _: None if self._due.done() else self._due.set_result(False))
        return self._due

    def stubbed(self) -> Any:
        stub = self.site.invocation.app.stubs[self.name]
        return self._as_result(stub(**self.args) if callable(stub) else stub)

    def _as_result(self, value: Any) -> Any:
        if self.id is None:
            return value
        text = value if isinstance(value, str) else as_json(value)
        return ToolMessage(text, tool_call_id=self.id, name=self.name)

    def __enter__(self) -> None:
        if self.site.invocation.stopped:
            self.ended.cancel()
            raise Halt
        steps = (*self.steps, fingerprint(self.plain_args)[:8])
        self._token = CALL_SITE.set(CallSite(self.site.invocation, steps, (*self.site.logs, self._log)))

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        CALL_SITE.reset(self._token)
        self._error = error
        if error and (isinstance(error, ValidationError | GraphBubbleUp) or not isinstance(error, Exception)):
            self.ended.set_result(None)
            return False
        try:
            self.ended.set_result(outcomes.record(self.value, error, self.id, self._log))
        finally:
            self.ended.cancel()
        return True

    def outcome(self, call: Call | None) -> Any:
        if self._edited is not None:
            return self._as_result(self._edited)
        if self._error:
            raise self._error
        if self._due.result():
            return self.value
        if call is None:
            raise Halt
        return outcomes.replay(call.reply, self.id)

    def _versions(self) -> tuple[list[object], list[object] | None]:
        """What decides the result in this condition, and in all of them if it cannot depend on that."""
        invocation, app = self.site.invocation, self.site.invocation.app
        rest: list[object] = [self.id is None]
        if self.is_stub:
            rest.append(_describe(app.stubs[self.name]))
        # A tool may also read what the user passed to the run, or replied at an interrupt.
        if app.context is not None or app.config or invocation.replies:
            rest.append(_plain([app.context, (app.config or {}).get("configurable"), invocation.replies]))
        version = [app.name, app.skills, app.model.identity, *rest]
        if self._constants is not None:
            return version, [app.name, self._constants, *rest]
        # Another tool's changed result may reach this one, through the graph's state or a call inside it.
        return [*version, *filter(self._edits_another_tool, invocation.scope.inputs.interventions)], None

    def _edits_another_tool(self, edit: Intervention) -> bool:
        target = "" if isinstance(edit, SetMove) else str(edit.input).partition("(")[0]
        inputs = self.site.invocation.scope.inputs
        return (
            target.startswith("tool:") and target != f"tool:{self.name}" and edit.turn in (None, inputs.turn)
        )

    async def _once(self) -> Call | None:
        async def run() -> ToolMessage:
            self._due.set_result(True)
            await asyncio.wait([ended := asyncio.wrap_future(self.ended)])
            if ended.cancelled() or (result := ended.result()) is None:
                raise _NoResult
            return result

        outer, (version, shared) = self.site.invocation.scope, self._versions()
        asked = {"name": self.name, "args": self.plain_args, "id": self.id or ""}
        scope = replace(outer.at(*self.steps), trail=Trail(outer.trail.spans))
        try:
            call = await run_once(scope, asked, run, version=version, shared=shared)
        except _NoResult:
            # If it ended so in another episode, whose result this one waited for, it is this one's turn.
            return None if self._due.done() else await self._once()
        for entry in [*([] if self._due.done() else calls_inside(call)), {"key": call.key}]:
            await self._note(entry)
        self._edited = edited_result(scope, call)
        return call

    async def _note(self, entry: Message) -> None:
        """Put a call on the episode's record. Those inside a replayed tool count too."""
        invocation = self.site.invocation
        call = invocation.scope.gateway.store.call(entry["key"])
        if call and "steps" in entry:
            request = Request(
                invocation.app.model, call.messages, tools=entry["tools"], options=entry["options"]
            )
            await self.site.call(tuple(entry["steps"]), request)
        else:
            invocation.scope.trail.calls[entry["key"]] = Usage()
            self.site.log(entry)
            if call:
                edited_result(invocation.scope, call)


def _plain(value: object) -> Any:
    return to_jsonable_python(value, fallback=lambda value: type(value).__name__)


def _describe(stub: object) -> object:
    if not callable(stub):
        return as_json(stub)
    try:
        return inspect.getsource(stub)
    except (OSError, TypeError):
        return type(stub).__name__
