"""The text that a viewer shows as each span's input and output, for a stored episode."""

from collections import defaultdict

from secondguess.core.records import Attributes, Episode, Span
from secondguess.core.values import as_json
from secondguess.store.sqlite import Store
from secondguess.traces import conventions
from secondguess.traces.conventions import INPUT, OPERATION, OUTPUT


def with_content(spans: list[Span], store: Store, episode: Episode | None = None) -> list[Span]:
    """A call shows its messages. A span around calls shows what was first asked in it, and how it ended."""
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    texts: dict[str, Attributes] = {}
    for span in reversed(spans):
        inside = [child for child in reversed(children[span.span_id]) if texts[child.span_id]]
        members = [child for child in inside if child.attributes[OPERATION] == "invoke_agent"]
        key = span.attributes.get(conventions.CALL)
        call = store.call(str(key)) if key else None
        text: Attributes = {}
        if call and span.attributes[OPERATION] in ("chat", "execute_tool"):
            text = conventions.content(call)
        elif call:
            text = {INPUT: conventions.question(call), OUTPUT: call.text}
        elif inside:
            text = {INPUT: texts[inside[0].span_id][INPUT], OUTPUT: texts[inside[-1].span_id][OUTPUT]}
        if members:
            text[INPUT] = texts[members[0].span_id][INPUT]
        if episode and span is spans[0]:
            text[OUTPUT] = _outcome(episode)
        texts[span.span_id] = text
        children[span.parent_id].append(span)
    return [s.model_copy(update={"attributes": s.attributes | texts[s.span_id]}) for s in spans]


def _outcome(episode: Episode) -> str:
    """A game's transcript, or where there is none the decisions."""
    if episode.transcript:
        return "\n".join(episode.transcript)
    return "\n".join(
        f"{episode.players[seat]}: {as_json(made.value) if made.valid else f'invalid ({made.invalid})'}"
        for turn in episode.turns
        for seat, made in turn.decisions.items()
    )
