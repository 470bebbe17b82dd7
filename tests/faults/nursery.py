"""Real `secondguess` processes that start at once, as forks of one that has imported everything."""

import gc
import importlib
import json
import os
import resource
import signal
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
_HEAVY = (
    "secondguess.evaluators.backtrace.entry",
    "secondguess.runner.execute",
    "langchain_openai",
    "openai.resources.chat",
    "scipy.stats",
)
_PATIENCE = 120  # ends a process that would otherwise hang the tests


class Nursery:
    """Runs one command at a time."""

    def __init__(self, folder):
        self._folder = folder
        self._started = threading.Event()
        pipe = subprocess.PIPE
        self._parent = subprocess.Popen(
            [sys.executable, "-m", __name__], cwd=ROOT, stdin=pipe, stdout=pipe, text=True
        )

    def start(self, *arguments, file_size=None):
        self._started.clear()
        print(json.dumps([list(map(str, arguments)), str(self._folder), file_size]), file=self._parent.stdin)
        self._parent.stdin.flush()
        self._pid = int(self._parent.stdout.readline())
        self._started.set()

    def signal(self, number):
        self._started.wait()
        with suppress(ProcessLookupError):
            os.kill(self._pid, number)

    def wait(self):
        """The exit status, stdout and stderr."""
        status = int(self._parent.stdout.readline())
        return status, (self._folder / "stdout").read_text(), (self._folder / "stderr").read_text()

    def run(self, *arguments, **options):
        self.start(*arguments, **options)
        return self.wait()

    def close(self):
        self._parent.communicate()


def _serve():
    from secondguess.cli import main

    for module in _HEAVY:
        importlib.import_module(module)
    # Loading the system's certificates would be most of each process's work, and no test speaks TLS.
    certificates = ssl.create_default_context()
    ssl.create_default_context = lambda *_, **__: certificates
    gc.freeze()
    for order in sys.stdin:
        arguments, folder, file_size = json.loads(order)
        if pid := os.fork():
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            continue
        os.chdir(folder)
        for descriptor, name in enumerate(["stdout", "stderr"], 1):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        if file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
        # A shell starts background jobs with Ctrl-C ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(_PATIENCE)
        sys.argv = ["secondguess", *arguments]
        main()


if __name__ == "__main__":
    _serve()
