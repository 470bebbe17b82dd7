"""Loads a trained proposer of any kind."""

import os
from pathlib import Path

from secondguess.core import spec
from secondguess.core.errors import InputError, missing_extra
from secondguess.graphs.mindzero.trained import Manifest, Proposer


def load_proposer(folder: str | os.PathLike[str], world: str | None = None) -> Proposer:
    """The product of `secondguess mindzero train`. Given a `world`, one trained for another is refused."""
    path = Path(folder)
    manifest = Manifest.read(path)
    trained = spec.parse(manifest.world)[0]
    if world is not None and spec.parse(world)[0] != trained:
        raise InputError(f"The proposer in {path} was trained for {trained}, not for {spec.parse(world)[0]}.")
    try:
        if manifest.task == "ranking":
            from secondguess.models.compact import checkpoint_path
            from secondguess.models.ranker import RankingProposer

            return RankingProposer(str(manifest.base), checkpoint_path(path, manifest.steps, "ranker"))
        if manifest.kind == "language":
            from secondguess.graphs.mindzero.language import LanguageProposer

            return LanguageProposer(path, manifest)
        from secondguess.models.compact import CompactProposer, checkpoint_path

        return CompactProposer(
            checkpoint_path(path, manifest.steps), single=manifest.ablation == "one-hypothesis"
        )
    except ModuleNotFoundError as error:
        raise missing_extra("train", "A trained proposer") from error
