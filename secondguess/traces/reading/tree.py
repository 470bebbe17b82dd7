"""The calls of many spans: each counted once, with its author, and with what its neighbours tell of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from secondguess.core.grouping import grouped
from secondguess.core.records import SpanId
from secondguess.core.values import fingerprint
from secondguess.traces.reading import conventions
from secondguess.traces.reading.calls import traced_call, unexplained_tokens
from secondguess.traces.reading.dialects import rebuilt, texts
from secondguess.traces.reading.records import ToolRun, Trace, TracedCall
from secondguess.traces.reading.spans import Event, Json, RawSpan

Key = tuple[str, str]

# LangGraph's own agents call their nodes so, which names no agent.
_PLAIN_NODES = {"model", "agent", "tools", "call_model", "model_request"}
_DEEPEST = 1000


@dataclass(slots=True)
class _Node:
    """What is kept of every span. `agent` is the agent that it names, and `schema` an answer's."""

    parent: Key
    kind: str
    agent: str | None
    end: int
    schema: object
    response_id: str | None


@dataclass
class Tree:
    """Takes spans in any order, and keeps the text of model calls and tool runs only."""

    nodes: dict[Key, _Node] = field(default_factory=dict)
    models: dict[Key, RawSpan] = field(default_factory=dict)
    _logs: defaultdict[Key, list[Event]] = field(default_factory=lambda: defaultdict(list))
    _runs: dict[Key, ToolRun] = field(default_factory=dict)
    _descriptions: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, span: RawSpan) -> None:
        key = (span.trace_id, span.span_id)
        if span.is_log:
            self._logs[key] += [event for event in span.events if event.name.startswith("gen_ai.")]
            return
        kind = conventions.kind(span)
        # An export may list a span twice, once without its text.
        if key in self.models and len(self.models[key].attributes) > len(span.attributes):
            return
        parent = (span.trace_id, span.parent_id)
        response_id = conventions.response_id(span) if kind == "model" else None
        self.nodes[key] = _Node(
            parent, kind, _agent(span, kind), span.end, span.first("ai.schema"), response_id
        )
        if kind == "model":
            self.models[key] = span
        elif kind == "tool":
            tool = conventions.tool_output(span)
            self._descriptions[span.trace_id][tool.name] = tool.description
            self._runs[key] = ToolRun(
                name=tool.name,
                span=SpanId(trace_id=span.trace_id, span_id=span.span_id),
                call_id=tool.call_id,
                output=tool.text.encode(errors="replace").decode(),
                start=span.start,
            )

    def trace(self) -> Trace:
        calls = {key: self._call(key) for key in list(self.models)}
        once = self._without_twins(self._without_nested(calls), calls)
        traces = grouped(once, lambda key: key[0])
        done = [
            call for name, keys in traces.items() for call in self._with_tools(name, [calls[k] for k in keys])
        ]
        return Trace(
            calls=sorted(done, key=lambda call: call.start),
            tools=sorted(self._runs.values(), key=lambda run: run.start),
        )

    def _call(self, key: Key) -> TracedCall:
        span, line = self.models.pop(key), [self.nodes[each] for each in (key, *self._ancestors(key))]
        span.events += sorted(self._logs.pop(key, []), key=lambda event: event.start)
        if len(line) > 1 and line[1].schema:
            span.attributes["ai.settings.schema"] = line[1].schema
        traced = traced_call(span)
        author = next((node.agent for node in line if node.agent), None)
        return traced.replace(call=traced.call.replace(author=author))

    def _ancestors(self, key: Key) -> Iterator[Key]:
        # The bound ends a circle of parents.
        for _ in range(_DEEPEST):
            if (key := self.nodes[key].parent) not in self.nodes:
                return
            yield key

    def _without_nested(self, calls: dict[Key, TracedCall]) -> list[Key]:
        """A framework's span around its client's span is one call. The fuller record stays, or else the inner."""
        inside: defaultdict[Key, list[Key]] = defaultdict(list)
        kept: set[Key] = set()
        lines = {key: list(self._ancestors(key)) for key in calls}
        for key in sorted(calls, key=lambda key: -len(lines[key])):
            inner = inside.pop(key, [])
            outer_is_fuller = all(_fullness(calls[key]) > _fullness(calls[each]) for each in inner)
            # Several inner calls that have their input are calls of their own, whatever lies around them.
            several = sum(calls[each].missing is None for each in inner) > 1
            chosen = [key] if outer_is_fuller and not several else inner
            above = next((each for each in lines[key] if self.nodes[each].kind != "other"), None)
            if above in calls and len(lines[above]) < len(lines[key]):
                inside[above] += chosen
            else:
                kept.update(chosen)
        return [key for key in calls if key in kept]

    def _without_twins(self, keys: list[Key], calls: dict[Key, TracedCall]) -> list[Key]:
        """Two instrumentations may record one call apart: one span during the other, with the same id or text."""
        marks: list[Callable[[Key], str | None]] = [
            lambda key: self.nodes[key].response_id,
            lambda key: None if calls[key].missing else _wording(calls[key]),
        ]
        for mark in marks:
            twins = set()
            for shared, alike in grouped(sorted(keys, key=lambda key: calls[key].start), mark).items():
                for outer, inner in pairwise(alike if shared else []):
                    during = 0 < self.nodes[inner].end <= self.nodes[outer].end
                    if during and calls[outer].name != calls[inner].name:
                        twins.add(min(inner, outer, key=lambda key: _fullness(calls[key])))
            keys = [key for key in keys if key not in twins]
        return keys

    def _with_tools(self, trace_id: str, calls: list[TracedCall]) -> Iterator[TracedCall]:
        """Where an agent called tools and no call of its holds their definitions, they are rebuilt."""
        for own in grouped(calls, lambda traced: traced.call.author).values():
            defined = any(traced.call.tools is not None for traced in own)
            asked = _tool_calls(own)
            for traced in own:
                call, warnings, missing = traced.call, list(traced.warnings), traced.missing
                # Where definitions are recorded, a call with none was offered none, unless it used one.
                seen = asked if not defined or call.reply.get("tool_calls") else []
                if call.tools is None and seen and not missing:
                    call = call.replace(tools=rebuilt(seen, self._descriptions[trace_id]))
                    warnings.append(
                        "The tools' definitions were not recorded, and are rebuilt from the calls of them."
                        " A tool that was never called is left out."
                    )
                elif not missing:
                    call = call.replace(tools=call.tools or [])
                if not call.tools:
                    kept = {k: v for k, v in (call.options or {}).items() if "tool" not in k}
                    call = call.replace(options=kept)
                if not missing and (gap := unexplained_tokens(call)):
                    only_text = all(isinstance(message["content"], str) for message in call.messages)
                    if (
                        traced.call.tools is not None
                        and only_text
                        and not any("left out" in w for w in warnings)
                    ):
                        call = call.replace(messages=[])
                        missing = f"Its input is not all there. {gap} Record each call's whole input."
                    else:
                        warnings.append(f"{gap} Part of the input may be missing.")
                yield traced.replace(call=call, warnings=warnings, missing=missing)


def _agent(span: RawSpan, kind: str) -> str | None:
    node = conventions.metadata(span, "langgraph_node")
    name = (
        conventions.metadata(span, "lc_agent_name")
        or (node if node not in _PLAIN_NODES else None)
        or span.first("gen_ai.agent.name", "agent.name", "agent_name", "ai.telemetry.functionId")
        or (span.name if kind == "agent" and not node else None)
    )
    return str(name) if name else None


def _fullness(traced: TracedCall) -> tuple[bool, bool, int]:
    return traced.missing is None, traced.call.tools is not None, -len(traced.warnings)


def _wording(traced: TracedCall) -> str:
    return fingerprint(["".join(texts(message)) for message in (*traced.call.messages, traced.call.reply)])


def _tool_calls(calls: Iterable[TracedCall]) -> list[Json]:
    messages = (message for traced in calls for message in (*traced.call.messages, traced.call.reply))
    return [call for message in messages for call in message.get("tool_calls", [])]
