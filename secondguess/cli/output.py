"""Does a command's work and prints it: the result on stdout, and all else on stderr."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from secondguess.cli.flags import RunFlags
from secondguess.core.errors import Unfinished
from secondguess.core.plain import plain
from secondguess.core.results import Result

if TYPE_CHECKING:
    from secondguess.runner.session import Session

R = TypeVar("R", bound=Result)


def say(line: str) -> None:
    print(plain(line), file=sys.stderr)


def present(result: Result, as_json: bool) -> None:
    if as_json:
        import json

        print(json.dumps(result.summary(), indent=2))
    else:
        from secondguess.reports.terminal import print_result

        print_result(result)


def perform(work: Callable[[Session], Awaitable[R]], flags: RunFlags, folder: Path) -> R:
    from secondguess.core.sync import wait
    from secondguess.runner.run import Run, conduct

    run = Run(folder, max_calls=flags.max_calls, concurrency=flags.concurrency, progress=True)
    try:
        result = wait(conduct(run, work))
    except KeyboardInterrupt:
        raise Unfinished(f"Interrupted. The run is in {folder}.") from None
    except Unfinished as error:
        if error.result:
            _close(error.result, flags)
        raise
    _close(result, flags)
    return result


def _close(result: Result, flags: RunFlags) -> None:
    present(result, flags.json)
    calls = result.calls
    sys.stdout.flush()
    say(f"\nCalls: {calls.made} made, {calls.reused} reused, {calls.failed} failed.")
    say(f"The run is in {result.run}.")
