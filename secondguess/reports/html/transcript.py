"""An episode that opens on a click: what happened, each reply, and whom a K-level player imagined."""

from markupsafe import Markup

from secondguess.core.decision import Decision
from secondguess.core.records import Episode, Turn
from secondguess.core.values import as_json
from secondguess.reports.html.blocks import fill, fold


def transcript(episode: Episode, summary: str, *, open: bool = False) -> Markup:
    body = fill("transcript.html", episode=episode, move=move, reply=reply, ladder=_ladder)
    return fold(summary, [body], open=open)


def move(decision: Decision) -> str:
    return _shown(decision.value) if decision.valid else f"invalid ({decision.invalid})"


def reply(decision: Decision) -> str:
    """All that was said for a decision: the reply, or each message of a team."""
    messages = decision.notes.get("messages")
    if not messages:
        return decision.text
    return "\n\n".join(f"▸ {speech}\n{message['text']}" for speech, message in messages.items())


def _shown(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def _ladder(decision: Decision, turn: Turn) -> list[tuple[str, list[str]]]:
    """Each level from the top, with its imagined moves. Those used as predictions have the real move too."""
    levels, depths = decision.notes.get("levels", {}), decision.notes.get("depths", {})

    def rung(level: str, seat: str, value: object) -> str:
        text = f"{seat} plays {_shown(value)}" if value is not None else f"{seat}: invalid"
        real = turn.decisions.get(seat) if str(depths.get(seat)) == level else None
        return f"{text} (really {move(real)})" if real else text

    return [
        (level, [rung(level, seat, value) for seat, value in levels[level].items()])
        for level in sorted(levels, key=int, reverse=True)
    ]
