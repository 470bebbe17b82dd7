"""Every task with and without the skill, as data that the page filters and shows a few at a time."""

from markupsafe import Markup

from secondguess.core.plain import plain
from secondguess.evaluators.backtrace.report import AuditReport, answer_text, claims_text
from secondguess.evaluators.backtrace.trial import SEAT, Trial
from secondguess.reports.html.blocks import Lookup, fill
from secondguess.reports.html.transcript import reply


def pairs(result: AuditReport, episode: Lookup) -> Markup:
    """Each distinct text is stored once, and a pair holds the places of its texts."""
    places: dict[str, int] = {}

    def place(*texts: str) -> list[int]:
        return [places.setdefault(text, len(places)) for text in texts]

    def side(trial: Trial) -> list[int]:
        played = episode(trial.episode)
        said = "\n\n".join(map(reply, played.decisions(SEAT))) if played else ""
        return place(answer_text(trial), said, claims_text(trial))

    base = {(trial.task, trial.repeat): side(trial) for trial in result.trials if trial.condition == "none"}
    rows = [
        [
            *place(t.task, result.questions[t.task], t.condition, _tags(t), f"repeat {t.repeat}"),
            *base[t.task, t.repeat],
            *side(t),
        ]
        for t in result.trials
        if t.condition != "none"
    ]
    conditions = [name for name in result.conditions if name != "none"]
    return fill("pairs.html", data={"texts": list(map(plain, places)), "rows": rows}, conditions=conditions)


def _tags(trial: Trial) -> str:
    return f"{'changed' if trial.changed else 'same'} {trial.uptake or 'invalid'}"
