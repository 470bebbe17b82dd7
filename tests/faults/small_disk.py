"""Fills a real file system. Run by test_bad_disk.py, in a mount namespace of its own."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.records import Call
from secondguess.store.sqlite import FILE, Store

disk = Path(sys.argv[1])


def mount(options):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", disk], check=True)


def call(number):
    return Call(key=str(number), model="m", messages=[{"content": number}], reply={}, text="x" * 2000)


def check(name, count):
    with Store(disk / name, write=False) as store:
        assert [store.call(str(n)) for n in range(count + 1)] == [*map(call, range(count)), None], name


def refusal(work, kind):
    try:
        work()
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


mount("size=512k")
with Store(disk / "closed") as store:
    store.add_call(call(0))
written = []
with Store(disk / "run") as store:
    said = refusal(lambda: written.extend(store.add_call(call(n)) for n in range(1000)), Unfinished)
    assert "Is the disk full?" in said and len(written) > 5
with suppress(OSError):
    (disk / "ballast").write_bytes(bytes(512_000))
check("run", len(written))
check("closed", 1)

mount("remount,size=4m")
with Store(disk / "run") as store:
    store.add_call(call(len(written)))
    # What a killed writer leaves, with and without the log's index.
    shutil.copytree(disk / "run", disk / "killed")
    shutil.copytree(disk / "run", disk / "copied ?#", ignore=shutil.ignore_patterns(f"{FILE}-shm"))

mount("remount,ro")
for name in ("run", "killed", "copied ?#"):
    check(name, len(written) + 1)
assert "Read-only file system" in refusal(lambda: Store(disk / "run"), InputError)
