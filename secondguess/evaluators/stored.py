"""Reads a stored run. No model is needed."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.records import Episode
from secondguess.core.results import Result
from secondguess.core.spec import import_object
from secondguess.store.sqlite import Store

KINDS = {
    "audit": "secondguess.evaluators.backtrace.report:AuditReport",
    "audit-game": "secondguess.evaluators.backtrace.in_game.report:GameAuditReport",
    "audit-sotopia": "secondguess.evaluators.sotopia.audit:JudgedAuditReport",
    "experiment": "secondguess.experiments.experiment:ExperimentResult",
    "hypocrisy": "secondguess.evaluators.hypocrisy.report:HypocrisyResult",
    "mindzero-assist": "secondguess.evaluators.mindzero.assistance:AssistanceResult",
    "mindzero-qa": "secondguess.evaluators.mindzero.questions:QuestionsResult",
    "play": "secondguess.evaluators.play:PlayResult",
    "qre": "secondguess.evaluators.qre.report:QreResult",
    "replay": "secondguess.counterfactual.replay:ReplayResult",
    "sotopia": "secondguess.evaluators.sotopia.report:SotopiaResult",
    "sophistication": "secondguess.evaluators.sophistication.report:SophisticationResult",
    "tournament": "secondguess.evaluators.tournament.report:TournamentResult",
    "training": "secondguess.training.report:TrainingReport",
    "vary": "secondguess.evaluators.vary:Drafts",
}


def load_result(folder: str | PathLike[str]) -> Result:
    """The result of the latest command in a run."""
    with Store(Path(folder), write=False) as store:
        text = store.result()
    if text is None:
        raise Unfinished(f"The latest command in {folder} was stopped before it had a result.")
    return parse_result(json.loads(text)).replace(run=str(folder))


def parse_result(fields: dict[str, object]) -> Result:
    kind = str(fields.get("kind"))
    if kind not in KINDS:
        raise InputError(f"This secondguess does not know results of the kind {kind!r}. Upgrade it.")
    result: Result = import_object(KINDS[kind]).model_validate(fields)
    return result


def load_episodes(folder: str | PathLike[str]) -> Iterator[Episode]:
    """The episodes of the latest command in a run, one at a time."""
    with Store(Path(folder), write=False) as store:
        for episode, _ in store.episodes():
            yield episode
