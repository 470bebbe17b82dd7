"""One episode as a tree in the terminal: its steps, what was said, and what evaluators found."""

from collections.abc import Callable, Sequence

from rich.text import Text
from rich.tree import Tree

from secondguess.core.errors import shorten
from secondguess.core.plain import plain
from secondguess.core.records import Call, Episode, Score, Span
from secondguess.core.values import as_json
from secondguess.reports.terminal import console
from secondguess.traces.conventions import CALL, OPERATION

_DETAILS = ("seat", "skills", "level", "imagined", "belief")


def print_episode(
    episode: Episode, scores: Sequence[Score], call: Callable[[str], Call | None], prompts: bool = False
) -> None:
    about = ", ".join(f"{name} {value}" for name, value in episode.labels.items())
    root = Tree(_line(f"{episode.environment} {episode.id}", about))
    nodes = {episode.spans[0].span_id: root}
    moves = {
        episode.span_at(episode.path(number, seat)).span_id: (number, decision)
        for number, turn in enumerate(episode.turns)
        for seat, decision in turn.decisions.items()
    }
    for span in episode.spans[1:]:
        label = _line(span.name.removeprefix("invoke_agent "), _details(span))
        if span.span_id in moves:
            number, decision = moves[span.span_id]
            move = shorten(as_json(decision.value)) if decision.valid else f"invalid: {decision.invalid}"
            label = Text.assemble(
                f"turn {number}: ", label, " → ", (plain(move), "green" if decision.valid else "red")
            )
        node = nodes[span.span_id] = nodes.get(span.parent_id or "", root).add(label)
        made = span.attributes[OPERATION] in ("chat", "execute_tool") and call(str(span.attributes.get(CALL)))
        if made:
            for message in made.messages if prompts else []:
                node.add(Text(plain(f"{message['role']}: {message['content']}"), "dim"))
            node.add(Text(plain(made.text or as_json(made.reply.get("tool_calls", "")))))
    for score in scores:
        found = ", ".join(filter(None, [None if score.value is None else f"{score.value:g}", score.label]))
        nodes[episode.span_at(score.path).span_id].add(Text(plain(f"{score.name}: {found}"), "cyan"))
    out = console()
    out.print(root)
    for line in episode.transcript:
        out.print(Text(plain(line)))


def _line(name: str, details: str) -> Text:
    return Text.assemble((plain(name), "bold"), (plain(f" ({details})") if details else "", "dim"))


def _details(span: Span) -> str:
    found = {name: span.attributes.get(f"secondguess.{name}") for name in _DETAILS}
    words = [
        f"{name} {', '.join(v) if isinstance(v, list) else v}" for name, v in found.items() if v is not None
    ]
    return ", ".join([*words, *(["reused"] if span.attributes.get("secondguess.reused") else [])])
