"""A fault in a user's own environment, strategy or team file, in a line and without a traceback."""

import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typer import Abort, Exit

import secondguess
from secondguess.core.errors import InputError, SecondguessError, Unfinished, shorten

CHECKERS = "check_environment and check_strategy, in secondguess.testing, test such code with no model."


@contextmanager
def own_faults() -> Iterator[None]:
    """An error that no file of the user's can have caused is ours, and keeps its traceback."""
    before = set(sys.modules)
    try:
        yield
    except (Unfinished, Exit, Abort, BrokenPipeError):
        raise
    except SecondguessError as error:
        if error.__cause__ and (place := _own_place(error.__cause__)):
            raise InputError(f"{error} ({place})") from error
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {shorten(str(error), 200)}"
        if place := _own_place(error):
            raise InputError(f"{place}: {cause}") from error
        loaded = (getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - before)
        files = sorted(file for file in loaded if isinstance(file, str) and _is_own(file))
        if not files:
            raise
        place = _place(traceback.extract_tb(error.__traceback__)[-1])
        raise InputError(
            f"Something that {' or '.join(Path(file).name for file in files[:3])} gave back may not be what"
            f" secondguess expects: {cause} ({place}).\n{CHECKERS}"
        ) from error


def _own_place(error: BaseException) -> str | None:
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_own(frame.filename)]
    return _place(own[-1]) if own else None


def _place(frame: traceback.FrameSummary) -> str:
    return f"{frame.filename}, line {frame.lineno}, in {frame.name}"


def _is_own(file: str) -> bool:
    libraries = [*secondguess.__path__, *site.getsitepackages(), site.getusersitepackages()]
    libraries += [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    path = Path(file).resolve()
    return path.is_file() and not any(path.is_relative_to(Path(each).resolve()) for each in libraries)
