from pathlib import Path

import pytest

from secondguess import Check, InputError
from secondguess.formats.checks import read_checks

pytestmark = pytest.mark.filterwarnings("error")


def read(folder, text):
    (folder / "r.yaml").write_text(text, encoding="utf-8")
    return read_checks(str(folder / "r.yaml"))


def test_equals_and_a_tool_with_typed_arguments(tmp_path):
    text = "- {name: a, equals: 007}\n- {name: b, tool: find, arguments: {days: 2, zip: '2', land: no}, expect: no}"
    assert read(tmp_path, text) == [
        Check("a", equals="007"),
        Check("b", tool="find", arguments={"days": 2, "zip": "2", "land": "no"}, expect=False),
    ]


def test_a_backspace_is_refused_with_the_way_to_quote_it():
    with pytest.raises(InputError, match=r"check 1: .*backspace.* single quotes: '\\bsorry\\b'"):
        read_checks(str(Path(__file__).resolve().parents[1] / "cases" / "rubric-backspace.yaml"))


def test_only_an_unquoted_pattern_before_a_comment_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="line 2: .* so the pattern is 'ticket'"):
        read(tmp_path, "- name: a\n  pattern: ticket #\\d+")
    assert read(tmp_path, "- name: a  # why\n  pattern: 'ticket #1' # why")[0].pattern == "ticket #1"
