"""`score`: the user's scorer, applied to stored episodes."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
from pydantic import Field

from secondguess.core import registry, statistics
from secondguess.core.errors import InputError, shorten
from secondguess.core.grouping import grouped
from secondguess.core.records import Episode, Score
from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.scorer import Scorer, records_of
from secondguess.core.sync import blocking, on_thread
from secondguess.core.values import Frozen
from secondguess.store.sqlite import Store

_GROUPING = ("condition", "replay", "fork_turn", "player", "opponent", "kind")


class ScoredEpisode(Frozen):
    """Episodes of one `unit`, such as a task, are not independent of each other."""

    episode: str
    labels: dict[str, str]
    unit: str
    values: dict[str, float]


class ScoreGroup(Frozen):
    """Each score's mean over some `episodes`, and how many of them are `missing` a value for it."""

    episodes: int
    scores: dict[str, Estimate]
    missing: dict[str, int]


class ScoreResult(Result, ScoreGroup):
    """The figures of all episodes, and in `groups` of those that share labels such as `condition=correct`.

    `source` names the result whose episodes were scored, unless its command was stopped before it had one.
    """

    kind: Literal["score"] = "score"
    scorer: str
    source: str | None
    units: int
    groups: dict[str, ScoreGroup]
    scored: list[ScoredEpisode] = Field(repr=False)

    details = ("scored",)
    derived = True

    def finding(self) -> str:
        name, mean = next(iter(self.scores.items()))
        return f"The mean of {name} is {mean}, over {self.episodes - self.missing[name]} of {self.episodes} episodes."

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, labels, group.scores[name], group.episodes, group.missing[name]]
            for name in self.scores
            for labels, group in {"all": self, **self.groups}.items()
        ]
        caption = (
            f"95% intervals. Independent units, such as tasks or games: {self.units}."
            " An episode with no value is left out of the mean."
        )
        columns = ["score", "group", "mean", "episodes", "no_value"]
        return [Table(title=f"Scores by {self.scorer}", columns=columns, rows=rows, caption=caption)]

    def records(self) -> Table:
        labels = list(dict.fromkeys(label for each in self.scored for label in each.labels))
        rows: list[list[Cell]] = [
            [each.episode, *map(each.labels.get, labels), *map(each.values.get, self.scores)]
            for each in self.scored
        ]
        columns = ["episode", *labels, *(f"scores.{name}" for name in self.scores)]
        return Table(title="Episodes", columns=columns, rows=rows)


async def ascore(run: str | PathLike[str], scorer: Scorer | str) -> ScoreResult:
    """Apply a scorer to the episodes stored in the folder `run`, and put its scores on their spans.

    The scorer is a function, plain or async, or its name: `module:function`, `file.py:function`, or an entry
    point. No model is called, and the run's result stays its latest. If the scorer fails, nothing is stored.
    """
    function = registry.find("scorers", scorer) if isinstance(scorer, str) else scorer
    if not callable(function):
        raise InputError(
            f"A scorer is a function of an episode, and {shorten(repr(scorer))} cannot be called."
        )
    title = scorer if isinstance(scorer, str) else getattr(scorer, "__name__", type(scorer).__name__)
    given: dict[str, list[Score]] = {}
    scored, names, taken = [], dict[str, None](), set[str]()
    with Store(Path(run), write=False) as store:
        folder, command, warnings = store.folder, store.command, _warnings(store.result())
        source = next((name for name, number in store.names().items() if number == command), None)
        for episode, before in store.episodes():
            named, given[episode.id] = await _apply(function, title, episode)
            names |= dict.fromkeys(named)
            taken |= {score.name for score in before if score.scorer is None}
            scored.append(_reduced(episode, given[episode.id]))
    if command is None or not scored:
        raise InputError(f"{run} has no episodes to score.")
    if not names:
        raise InputError(
            f'The scorer {title} gave no score for any episode. Return a mapping: {{"length": 3}}.'
        )
    kept_as = {name: f"{name} (yours)" if name in taken else name for name in names}
    warnings += [
        f"The run has its own {name!r}, so yours is exported as {kept_as[name]!r}."
        for name in names
        if name in taken
    ]
    binary = {name: all(each.values.get(name, 0) in (0, 1) for each in scored) for name in names}
    groups = grouped(
        scored, lambda each: ",".join(f"{k}={each.labels[k]}" for k in _GROUPING if k in each.labels)
    )
    result = ScoreResult(
        **dict(_group(scored, binary)),
        run=str(run),
        warnings=warnings,
        scorer=title,
        source=source,
        units=len({each.unit for each in scored}),
        groups={labels: _group(groups[labels], binary) for labels in sorted(groups) if labels},
        scored=scored,
    )
    records = {
        id: [s.replace(name=kept_as[s.name], scorer=title) for s in each] for id, each in given.items()
    }
    with Store(folder) as store:
        store.replace_scores(command, records, set(kept_as.values()))
        store.finish(store.begin(derived=True), result)
    return result


score = blocking(ascore)


async def _apply(scorer: Scorer, title: str, episode: Episode) -> tuple[list[str], list[Score]]:
    """The names of the scores, those with no value too, and their records."""
    try:
        scores = await on_thread(scorer, episode)
        records = records_of({} if scores is None else scores, episode.path())
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {shorten(str(error), 200)}"
        where = ", ".join([episode.id, *(f"{label}={value}" for label, value in episode.labels.items())])
        raise InputError(
            f"The scorer {title} failed on episode {where}: {error if isinstance(error, InputError) else cause}"
            "\nNo score was stored."
        ) from error
    return list(scores) if isinstance(scores, Mapping) else [score.name for score in records], records


def _warnings(stored: str | None) -> list[str]:
    result = json.loads(stored) if stored else {"unfinished": True}
    warnings = (
        ["The run is unfinished, so these are only some of its episodes."] if result.get("unfinished") else []
    )
    if result.get("stop_early"):
        warnings.append(
            "The audit chose when to stop (--stop-early), and these intervals do not allow for that. They may be"
            " too narrow. For valid ones, run it again without the flag, which reuses its calls."
        )
    if result.get("kind") == "experiment":
        warnings.append("These figures pool the parts of an experiment, whose models or tasks may differ.")
    return warnings


def _reduced(episode: Episode, scores: Sequence[Score]) -> ScoredEpisode:
    by_name = grouped((score for score in scores if score.value is not None), lambda score: score.name)
    values = {name: fmean(score.value or 0 for score in each) for name, each in by_name.items()}
    return ScoredEpisode(episode=episode.id, labels=episode.labels, unit=_unit(episode), values=values)


def _group(scored: Sequence[ScoredEpisode], binary: Mapping[str, bool]) -> ScoreGroup:
    return ScoreGroup(
        episodes=len(scored),
        scores={name: _estimate(scored, name, binary[name]) for name in binary},
        missing={name: sum(name not in each.values for each in scored) for name in binary},
    )


def _unit(episode: Episode) -> str:
    if episode.environment == "sotopia":
        return str(episode.state["pairing"]["scenario"]["id"])
    if episode.environment == "question":
        # MindZero's questions come in groups about one episode of a world.
        return "/".join(episode.address[:-1])
    return episode.labels.get("task") or episode.labels.get("game") or episode.path()


def _estimate(scored: Sequence[ScoredEpisode], name: str, binary: bool) -> Estimate:
    units = grouped((each for each in scored if name in each.values), lambda each: each.unit).values()
    totals = np.array([sum(each.values[name] for each in unit) for unit in units])
    counts = np.array([len(unit) for unit in units])
    return statistics.share(totals, counts) if binary else statistics.quotient(totals, counts)
