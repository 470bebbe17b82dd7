"""How soon Ctrl-C or a faulty file ends a command, and how the readers' time grows on input made to slow them."""

import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from secondguess import Skill, load_tasks
from secondguess.core import spec
from secondguess.core.actions import Choice, Text
from secondguess.core.errors import SecondguessError
from secondguess.models.answers import read

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from tests.support.server import DROP, Server, error  # noqa: E402

SIZE = 8_000
COMMAND = ["-m", "secondguess"]
# Stands in for the local engine: a thread inside PyTorch, which is joined at exit.
PASS = """
import atexit, threading, torch
from secondguess.cli import main

def endless():
    while True:
        torch.ones(500, 500) @ torch.ones(500, 500)

torch.set_num_threads(1)
thread = threading.Thread(target=endless, daemon=True)
thread.start()
atexit.register(thread.join)
main()
"""


class Formula(Text):
    latex = True


def interrupt(program: list[str], model: list[str], asked: threading.Event) -> float:
    """Seconds from the signal to the end of the process."""
    with tempfile.TemporaryDirectory() as out:
        audit = ["audit", "examples/stockroom", "--tasks", "examples/stockroom.csv", "--out", out, *model]
        process = subprocess.Popen(
            [sys.executable, *program, *audit],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            asked.wait(120)
            time.sleep(1)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == 3 and "resume" in said, said
        return time.perf_counter() - start


def stalled(program: list[str], hang: bool) -> float:
    asked, over = threading.Event(), threading.Event()

    def stall(request: object) -> object:
        asked.set()
        return over.wait() and DROP if hang else error(429, retry_after=500)

    with Server(stall) as server:
        model = ["--model", "openai:bench", "--base-url", server.url, "--setting", "api_key=none"]
        seconds = interrupt(program, model, asked)
        over.set()
    return seconds


def ctrl_c() -> None:
    print(f"Ctrl-C while the server hangs: {stalled(COMMAND, hang=True):.2f} s")
    print(f"Ctrl-C during a Retry-After wait: {stalled(COMMAND, hang=False):.2f} s")
    seconds = stalled(["-c", PASS], hang=True)
    print(f"Ctrl-C during a forward pass that never ends: {seconds:.2f} s")


def processor_seconds(status: int, *words: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *COMMAND, *map(str, words)], capture_output=True)
    assert done.returncode == status, done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def refusal(folder: str) -> None:
    faulty = Path(folder, "faulty.csv")
    faulty.write_text("question,choices,answer\nWhere?,Red|Blue,Green\n")
    audit = ("audit", ROOT / "examples/stockroom", "--tasks", faulty)
    ratios = [processor_seconds(2, *audit) / processor_seconds(0, "--help") for _ in range(7)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(
        f"A faulty task file, in processor time over that of --help: {statistics.median(ratios):.2f} ({spread})"
    )


def from_file(name: str, load: Callable[[Path], object], folder: str) -> Callable[[str], object]:
    def reader(text: str) -> object:
        Path(folder, name).write_text(text)
        return load(Path(folder, name))

    return reader


def seconds(reader: Callable[[str], object], text: str) -> float:
    """Processor time, the least of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        with suppress(SecondguessError):
            reader(text)
        times.append(time.process_time() - start)
    return min(times)


def growth(folder: str) -> None:
    """Each input is a start, a piece that is repeated with its number in place of @, and an end."""
    answers = [("", piece, "") for piece in ('{"', "{ ", ", ", '{"a":', '{"a":1}', '"a":"', '"a', "</think>")]
    answers += [("{", " ", "x"), ('{"answer":', " ", "x"), ('"', "a", ""), ('{"a"', " ", "")]
    answers += [('{"answer":"', piece, '"}') for piece in ("\\", "\\n", "\\begin", "1", ".", "a ", ",111")]
    matter = [
        "k@: v\n",
        "name: [\n",
        "a ",
        " ",
        "\n",
        "-",
        "[",
        "- ",
        "? ",
        "&a@ ",
        "k@: &a@ x\n",
        "'",
        "#\n",
        "a:",
    ]
    skills = [("---\ndescription: ", piece, "\n---\nBody") for piece in matter]
    skills += [("---\nk: v\n", piece, "\n---\nBody") for piece in matter]
    skills += [("", "\n", "x"), ("", "-", "x"), ("---\n---", " ", "x"), ("---\nname: ", "a-", "!\n---\nB")]
    skills += [("---\n", "a", "\n---\nB"), ("---\nk: [", "a,", "]\n---\nB")]
    tables = [("question\n", piece, "") for piece in ("q@\n", "\n", '"', '""', "question\n", " ")]
    tables += [("question", ",c@", "\nq,"), ("", ",", ""), ("", "title\n", ""), ("", " ", "[")]
    tables += [("question,answer,choices\nq,z,", "c@|", "z"), ("question;answer\nq;", "1", ",x")]
    records = [
        ("", '{"question":"q"}\n', ""),
        ("[", '{"question":"q"},', "]"),
        ("", "[", ""),
        ("", '{"a":', ""),
    ]
    records += [("{", '"k@":1,', '"question":"q"}'), ('{"question":', "9", "}")]
    options = [("a:", piece, "") for piece in ("k@=v,", "(", "()", ",", "=", "b", ":", " ")] + [
        ("", "a", "=")
    ]
    readers = {
        "answer": (lambda text: read(text, Choice(("red", "blue"))), answers),
        "LaTeX answer": (lambda text: read(text, Formula()), answers),
        "skill": (from_file("SKILL.md", Skill.load, folder), skills),
        "CSV tasks": (from_file("tasks.csv", load_tasks, folder), tables),
        "JSON tasks": (from_file("tasks.json", load_tasks, folder), records),
        "options": (spec.parse, options),
    }
    print(f"Time at {8 * SIZE:,} characters over time at {SIZE:,}; linear is 8, quadratic 64")
    for name, (reader, inputs) in readers.items():
        found = []
        for start, piece, end in inputs:
            small, large = (
                seconds(reader, start + "".join(piece.replace("@", f"{n:05}") for n in range(count)) + end)
                for count in (times * SIZE // len(piece.replace("@", "00000")) for times in (1, 8))
            )
            found.append((large / small, large, start + piece))
        ratio, _, worst = max(found)
        slowest = max(large for _, large, _ in found)
        print(f"  {name}, {len(found)} inputs: at most {ratio:.1f} ({worst!r}); slowest {slowest:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        refusal(scratch)
        growth(scratch)
    ctrl_c()
