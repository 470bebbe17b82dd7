from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess.core.errors import InputError
from secondguess.core.yaml_text import read_yaml


def test_modest_aliases_and_merges_load():
    text = "base: &b {turns: 3, open: no}\nlong: {<<: *b, turns: 9}"
    assert read_yaml(text, "a.yaml")["long"] == {"turns": 9, "open": False}


def test_as_text_keeps_scalars_as_written():
    assert read_yaml("[no, 007, 1.10, null]", "a.yaml", as_text=True) == ["no", "007", "1.10", "null"]


def test_an_escaped_emoji_is_one_character():
    assert read_yaml(r'"\ud83d\ude42"', "a.yaml") == "🙂"


@pytest.mark.parametrize("level", ["[{0}, {0}]", "{{<<: [{0}, {0}]}}"])
def test_an_alias_bomb_is_refused(level):
    text = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {level.format(f'*a{n}')}\n" for n in range(60))
    with pytest.raises(InputError, match=r"^a.yaml, line \d+: YAML aliases expand past"):
        read_yaml(text, "a.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "- " * 100_000,
        "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(60)),
    ],
    ids=["flow", "block", "aliases"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(InputError, match="nested more than 50 levels"):
        read_yaml(text, "a.yaml")


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        ("b: c: d", "mapping values are not allowed"),
        ("a: 2", "'a' appears twice"),
        ("b: &b [*b]", "refers to itself"),
        ("b: *c", "undefined alias"),
        ("b: !!python/name:math.pi", "could not determine a constructor"),
        ("b: 2024-13-45", "impossible timestamp"),
        ("b: !!bool maybe", "impossible bool"),
        ("b: " + "1:" * 300 + "1", "number is too long"),
        (r'b: "\ud800"', "not a character"),
        ("b: \x07", "control character"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_names_its_line_in_the_file(second_line, cause):
    with pytest.raises(InputError, match=f"^a.yaml, line 11: .*{cause}"):
        read_yaml(f"a: 1\n{second_line}\n", "a.yaml", first_line=10)


PIECES = [*"[]{},'\"\n\t#|0", "a: ", "- ", "? ", "&a ", "*a ", "<<: ", "=", "---\n", "\\UFFFFFFFF", "%YAML "]
TAGS = [f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "binary", "timestamp", "str", "map")]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES + TAGS) | st.text(max_size=2)).map("".join), st.booleans())
def test_any_text_gives_a_value_or_an_input_error(text, as_text):
    with suppress(InputError):
        read_yaml(text, "a.yaml", as_text=as_text)
