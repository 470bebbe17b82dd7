"""Arrays kept in the run's folder, under a hash of what they were computed from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from secondguess.core.errors import Unfinished
from secondguess.core.values import fingerprint

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Cache:
    """Without a `folder`, nothing is kept. `weights` identifies the network, and is part of every key."""

    folder: Path | None
    weights: str

    def get(self, name: str, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        if self.folder is None:
            return compute()
        path = self.folder / "activations" / f"{name}-{fingerprint(self.weights, inputs)}.npz"
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, BadZipFile):
            arrays = compute()  # missing or damaged
        try:
            path.parent.mkdir(exist_ok=True)
            with path.with_suffix(".partial").open("wb") as partial:
                np.savez(partial, **arrays)  # type: ignore[arg-type]
            path.with_suffix(".partial").replace(path)
        except OSError as error:
            raise Unfinished(f"Cannot write to {path.parent}: {error.strerror}.") from error
        return arrays
