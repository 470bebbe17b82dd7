"""Kills all that a program started. A watchdog runs this file as a script, so it imports nothing of ours."""

import os
import signal
import sys
from contextlib import suppress

import psutil

SKILLS_VARIABLE = "SECONDGUESS_SKILLS"


def kill_all(group: int, mark: str, since: float) -> None:
    """The process group, and those that left it, which are known by their parents or by the run's variable.

    No process from before the time `since` is looked at.
    """
    killed: set[psutil.Process] = set()
    while True:
        found = {each for each in psutil.process_iter() if _is_of(each, group, mark, since)}
        for parent in list(found):
            with suppress(psutil.Error):
                found |= set(parent.children(recursive=True))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        if found <= killed:
            return
        for each in found - killed:
            with suppress(psutil.Error):
                each.kill()
        killed |= found


def _is_of(process: psutil.Process, session: int, mark: str, since: float) -> bool:
    try:
        if process.create_time() < since:
            return False
        return os.getsid(process.pid) == session or process.environ().get(SKILLS_VARIABLE) == mark
    except (psutil.Error, OSError):
        return False


if __name__ == "__main__":
    kill_all(int(sys.argv[1]), sys.argv[2], since=0)
