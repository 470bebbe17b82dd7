import errno
from contextlib import suppress
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess.core.errors import InputError
from secondguess.core.files import decode, read_text

TEXT = "Café “au lait” – 3 €\nsecond line\n"
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def read(folder, data, limit=1000):
    (folder / "notes.txt").write_bytes(data)
    return read_text(folder / "notes.txt", limit=limit, what="note")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", [TEXT, "问题\n今天天气怎么样？\n一 🙂\n"])
def test_unicode_is_read_with_or_without_a_mark(tmp_path, text, encoding, mark):
    assert read(tmp_path, (mark + text).encode(encoding)) == text


CODE_PAGES = {
    "cp1252": TEXT,
    "big5": "question,answer\n台灣最高的山是哪一座？,玉山\n一年有幾個月？,十二個月\n",
    "shift_jis": "question,answer\n日本で一番高い山は何ですか？,富士山\n",
    "cp1250": "question,answer\nKterá řeka protéká Prahou a vlévá se do Labe u Mělníka?,řeka Vltava\n",
    "cp1251": "question,answer\nКакая река течёт через Москву?,Москва-река\n",
    "cp1253": "question,answer\nΠοια είναι η πρωτεύουσα της Ελλάδας;,Αθήνα\n",
    "cp1254": "question,answer\nTürkiye'nin en kalabalık şehri ve en yüksek dağı hangisidir?,İstanbul ve Ağrı\n",
    "cp1257": "question,answer\nKuri upė teka per Vilnių ir įteka į Nemuną?,Neris yra didžiausias intakas\n",
}


@pytest.mark.parametrize("encoding", CODE_PAGES)
def test_a_code_page_is_read_and_named_as_a_guess(tmp_path, encoding):
    with pytest.warns(UserWarning, match=r"notes.txt is not UTF-8, and was read as \S+, which is a guess"):
        assert read(tmp_path, CODE_PAGES[encoding].encode(encoding)) == CODE_PAGES[encoding]


def test_an_accent_late_in_a_long_file_is_seen():
    text = "Where is the kettle?\n" * 20_000 + "It is in the café.\n"
    with pytest.warns(UserWarning, match="a guess"):
        assert decode(text.encode("cp1252"), "notes.txt") == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["", TEXT, "\x1b[31mred\n", '(format t "~{ab~}" items)'])
def test_utf_8_is_read_without_a_warning(text):
    assert decode(text.encode(), "notes.txt") == text


@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n"])
def test_line_ends_become_newlines(tmp_path, end):
    assert read(tmp_path, TEXT.replace("\n", end).encode()) == TEXT


@pytest.mark.parametrize(
    "data",
    [b"PK\x03\x04sheet", b"%PDF-1.4 text", b"first line\nsecond\0line\n", TEXT.encode("utf-16")[:-1]],
    ids=["zip", "pdf", "nul", "cut"],
)
def test_what_is_not_readable_text_is_refused(tmp_path, data):
    assert decode(data, "notes.txt") is None
    with pytest.raises(InputError, match=r"notes.txt: this is binary data or damaged text"):
        read(tmp_path, data)


def test_the_limit_is_inclusive(tmp_path):
    assert read(tmp_path, b"12345", limit=5) == "12345"
    with pytest.raises(InputError, match="larger than the limit of 5 bytes"):
        read(tmp_path, b"123456", limit=5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "no such note"), ("", "a folder"), ("a\0b", "cannot read"), ("x" * 5000, "cannot read")],
    ids=["missing", "folder", "nul", "long"],
)
def test_a_path_that_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / name, limit=10, what="note")


def test_a_file_without_permission_is_refused(tmp_path, monkeypatch):
    # A file's mode would not stop root, who runs the tests in most containers.
    denied = Mock(side_effect=PermissionError(errno.EACCES, "Permission denied"))
    monkeypatch.setattr("secondguess.core.files.open", denied, raising=False)
    path = tmp_path / "locked.txt"
    with pytest.raises(InputError, match=r"locked.txt: cannot read the note \(Permission denied\)"):
        read_text(path, limit=10, what="note")


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"a\0b\0"]), st.binary())
def test_any_bytes_give_clean_text_or_an_input_error(tmp_path_factory, start, data):
    with suppress(InputError):
        assert not {"\r", "\0"} & set(read(tmp_path_factory.getbasetemp(), start + data))
