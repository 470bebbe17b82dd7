import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from secondguess import InputError, Run
from secondguess.store.sqlite import FILE, Store
from secondguess.testing import ScriptedModel
from tests.support.quiz import quiz


def contents(folder, keys):
    with Store(folder, write=False) as store:
        return [store.call(key) for key in keys], store.result(), list(store.episodes())


@pytest.fixture
def folder(tmp_path):
    quiz(ScriptedModel(lambda prompt: '{"answer": "red"}'), 3, run=Run(tmp_path / "run"))
    return tmp_path / "run"


@pytest.fixture
def keys(folder):
    with closing(sqlite3.connect(folder / FILE)) as db:
        return [key for (key,) in db.execute("SELECT key FROM calls")]


@pytest.mark.parametrize("text", [b'"text":"{\\"answer\\": \\"red', b"Question 1", b"accuracy"])
def test_one_changed_letter_in_a_reply_a_prompt_or_a_score_is_noticed(folder, keys, text):
    data = (folder / FILE).read_bytes()
    assert text in data
    (folder / FILE).write_bytes(data.replace(text, text[:-1] + b"x"))
    with pytest.raises(InputError, match="is damaged"):
        contents(folder, keys)


def test_a_flipped_bit_is_named_or_changes_no_record(folder, keys):
    calls, result, episodes = contents(folder, keys)
    whole, chance, named = (folder / FILE).read_bytes(), random.Random(0), 0
    for place in chance.sample([place for place, byte in enumerate(whole) if byte], 300):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << chance.randrange(8)
        (folder / FILE).write_bytes(damaged)
        try:
            found = contents(folder, keys)
        except InputError:
            named += 1
        else:
            # Damage to an index can hide a record, which the next command then makes again.
            assert all(call in (*calls, None) for call in found[0])
            assert found[1] in (result, None)
            assert all(episode in episodes for episode in found[2])
        assert (folder / FILE).read_bytes() == damaged
    assert named > 150


@pytest.mark.parametrize("command", [["show"], ["report"], ["export", "--csv", "rows.csv"]])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[:6000], "is damaged"), (lambda data: data[:63] + b"\3" + data[64:], "has format 3")],
)
def test_a_command_refuses_a_damaged_or_newer_run_in_one_line(cli, folder, command, damage, cause):
    data = damage((folder / FILE).read_bytes())
    (folder / FILE).write_bytes(data)
    status, _, said = cli(command[0], folder, *command[1:])
    assert (status, said.count("\n"), (folder / FILE).read_bytes()) == (2, 1, data)
    assert cause in said


def test_on_a_real_small_disk_nothing_is_lost_and_a_run_opens_when_it_is_full_or_read_only(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    mount = ["mount", "-t", "tmpfs", "-o", "size=512k", "small", tmp_path]
    if not shutil.which("unshare") or subprocess.run([*private, *mount], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    script = Path(__file__).with_name("small_disk.py")
    done = subprocess.run([*private, sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
