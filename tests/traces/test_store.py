import sqlite3
from contextlib import closing

import pytest

from secondguess import InputError, Unfinished
from secondguess.core.records import Call
from secondguess.store.sqlite import FILE, Store


def call(key, text="Hello"):
    messages = [{"role": "system", "content": "One\n\nTwo"}, {"role": "user", "content": text}]
    return Call(key=key, model="m", messages=messages, reply={"role": "assistant", "content": "é"}, text="é")


def alter(folder, statement):
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute(statement)


@pytest.fixture
def folder(tmp_path):
    with Store(tmp_path) as store:
        store.add_call(call("a"))
    return tmp_path


def test_prompts_that_share_lines_come_back_exactly():
    texts = ["", "x\nx\nx", "x\nx\ny", "x\nx\n", "\\n}, \r\n\0😀", "line\n" * 3000]
    calls = [call(str(number), text) for number, text in enumerate(texts)]
    with Store() as store:
        for each in calls:
            store.add_call(each)
        assert [store.call(each.key) for each in calls] == calls
        assert store.call("missing") is None


@pytest.mark.parametrize("value", ["", "é", "\ud800", "x" * 500, float("inf"), [[]], None])
def test_a_call_s_tools_and_options_come_back_exactly(value):
    whole = call("a").replace(tools=[{"default": value}], options={"stop": value}, settings={})
    with Store() as store:
        store.add_call(whole)
        assert store.call("a") == whole


def test_a_second_writer_is_refused_and_a_reader_is_not(folder):
    with Store(folder) as writer:
        writer.add_call(call("b"))
        with pytest.raises(InputError, match="in use by another command"):
            Store(folder)
        with Store(folder, write=False) as reader:
            assert reader.call("b") == call("b")
    Store(folder).close()


@pytest.mark.parametrize("write", [True, False])
@pytest.mark.parametrize(
    ("change", "cause"),
    [("user_version = 3", "has format 3, .* up to 2"), ("application_id = 0", "not a secondguess run")],
)
def test_a_newer_or_foreign_file_is_refused_and_left_whole(folder, change, cause, write):
    alter(folder, f"PRAGMA {change}")
    before = (folder / FILE).read_bytes()
    with pytest.raises(InputError, match=cause):
        Store(folder, write=write)
    assert (folder / FILE).read_bytes() == before


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 500, lambda data: data[:5000]])
def test_a_damaged_file_is_named_as_such(folder, damage):
    (folder / FILE).write_bytes(damage((folder / FILE).read_bytes()))
    with pytest.raises(InputError, match="is damaged"), Store(folder) as store:
        store.call("a")


@pytest.mark.parametrize("change", ["UPDATE calls SET record = '{}'", "DELETE FROM lines"])
def test_a_damaged_record_is_never_replayed(folder, change):
    alter(folder, change)
    with pytest.raises(InputError, match="is damaged"), Store(folder) as store:
        store.call("a")


def test_a_full_disk_leaves_what_was_stored(folder):
    with Store(folder) as store:
        store._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(Unfinished, match="disk full"):
            store.add_call(call("b", "x" * 100_000))
        assert (store.call("a"), store.call("b")) == (call("a"), None)


def test_reading_a_missing_run_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="is not a run"):
        Store(tmp_path, write=False)
    assert list(tmp_path.iterdir()) == []
