"""The files that skill-creator's evals give to their tasks."""

import os
import warnings
from pathlib import Path

from secondguess.core.errors import InputError
from secondguess.core.files import MEGABYTE, read_text
from secondguess.formats.values import as_list, as_text, listed

LIMIT = MEGABYTE


class Attachments:
    """Reads files under `evals/` alone. Any other would show the skill to a run that must not have it."""

    def __init__(self, source: str) -> None:
        self.source = source
        folder = Path(os.path.abspath(source)).parent
        self.evals = folder if folder.name.lower() == "evals" else folder / "evals"
        self.left_out: dict[str, None] = {}

    def text(self, files: object) -> str:
        """Each file that may be attached, under its name."""
        parts: list[str] = []
        for name in dict.fromkeys(as_text(name, "file's name") for name in as_list(files)):
            path = self._find(name.replace("\\", "/"))
            if path is None:
                self.left_out[name] = None
                continue
            content = read_text(path, limit=LIMIT, what="attached file").strip("\n")
            parts.append(f'<file name="{name}">\n{content}\n</file>')
            if sum(map(len, parts)) > LIMIT:
                raise InputError(f"the attached files are larger than the limit of {LIMIT // MEGABYTE} MB.")
        return "\n\n".join(parts)

    def warn(self) -> None:
        if self.left_out:
            warnings.warn(
                f"{self.source}: only input files under evals/ are attached to tasks, since a file of the skill "
                f"would reach the runs without it. Not attached: {listed(self.left_out, 1000)}.",
                stacklevel=2,
            )

    def _find(self, name: str) -> Path | None:
        # The format counts from the skill's folder, but many files count from evals/.
        path, top = self.evals.parent / name, name.removeprefix("./").partition("/")[0]
        if not os.path.exists(path) and top not in ("..", "evals") and os.path.exists(self.evals / top):
            path = self.evals / name
        real = Path(os.path.realpath(path))
        holds_answers = real.name.lower() == "evals.json" or str(real) == os.path.realpath(self.source)
        return path if real.is_relative_to(os.path.realpath(self.evals)) and not holds_answers else None
