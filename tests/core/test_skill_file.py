import hashlib
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess.core.errors import InputError
from secondguess.core.skill import Skill
from secondguess.core.skill_file import read_skill

pytestmark = pytest.mark.filterwarnings("error")

PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "data" / "skills"
BODY = "# Haggle\n\nOpen low.\n\n---\n\nname: not front matter"
CLEAN = f"---\nname: haggle\ndescription: Bargains at a café.\nlicense: MIT\n---\n\n{BODY}\n"


def write(folder, text, name="SKILL.md", encoding="utf-8"):
    path = folder / "market" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def test_a_folder_and_its_file_give_the_same_skill(tmp_path):
    path = write(tmp_path, CLEAN)
    expected = Skill(name="haggle", description="Bargains at a café.", body=BODY)
    assert Skill.load(path) == Skill.load(path.parent) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_skill_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = write(tmp_path, CLEAN.replace("\n", "\r\n"), encoding=encoding)
    with pytest.warns(UserWarning, match="a guess") if encoding == "cp1252" else nullcontext():
        assert read_skill(path) == ("haggle", "Bargains at a café.", BODY)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (">-\n  Opens low,\n  ends fair.", "Opens low, ends fair."),
        ("|\n  Opens low\n  ---\n  Ends fair", "Opens low\n---\nEnds fair"),
        ('"Use when: buying"', "Use when: buying"),
        ("no", "no"),
    ],
)
def test_valid_yaml_loads_without_a_warning(tmp_path, written, meant):
    path = write(tmp_path, f"---\nname: 007\ndescription: {written}\n---\nOpen low.")
    assert read_skill(path) == ("007", meant, "Open low.")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: buying", "Use when: buying"),
        ("\n  Opens low. Next: ends\n  fair.\nmeta:\n  name: other", "Opens low. Next: ends fair."),
        ("[draft] Opens low", "[draft] Opens low"),
        ("[draft]", "[draft]"),
        ('"Says "no" twice"', 'Says "no" twice'),
        ("|\n  One\n  Two\nhint: [a] [b]", "One\nTwo"),
        ("x" * 1025, "x" * 1025),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_description_loads_with_one_short_warning(tmp_path, written, meant):
    path = write(tmp_path, f"---\nname: haggle\ndescription: {written}\n---\nOpen low.")
    with pytest.warns(UserWarning, match=r"SKILL.md: [^\n]{10,100}$") as caught:
        assert read_skill(path) == ("haggle", meant, "Open low.")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("Open low.", ("market", "", "Open low."), "no front matter"),
        ("---\ndescription: D\n---\nB", ("market", "D", "B"), "no name"),
        ("---\nname: a\n---\nB", ("a", "", "B"), "no description"),
        ("---\nname: a\ndescription: D\n---", ("a", "D", ""), "no body"),
        ("---\nname: Hard Bargain\ndescription: D\n---\nB", ("Hard Bargain", "D", "B"), "'Hard Bargain'"),
        ("---\nname: a\nstray line\ndescription: D\n---\nB", ("a", "D", "B"), "not valid YAML"),
        ("---\nname: a\nB", ("market", "", "---\nname: a\nB"), "no closing ---"),
        ("---\nOpen low.\n---\nB", ("market", "", "---\nOpen low.\n---\nB"), "no front matter"),
    ],
)
def test_a_broken_format_loads_with_a_warning(tmp_path, text, expected, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read_skill(write(tmp_path, text)) == expected


def test_another_file_is_named_by_its_stem_without_a_warning(tmp_path):
    assert read_skill(write(tmp_path, "Start low.\n", "paraphrase.md")) == ("paraphrase", "", "Start low.")


@pytest.mark.parametrize("text", ["", " \n\n", "---\n---\n", "---\nname: haggle\n---\n"])
def test_an_empty_skill_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"SKILL.md: the skill is empty"):
        read_skill(write(tmp_path, text))


def test_a_folder_without_the_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"SKILL.md: no such skill file"):
        read_skill(tmp_path)


def test_a_skill_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"SKILL.md: .* limit of 1 MB"):
        read_skill(write(tmp_path, "x" * 1_000_001))


def test_an_alias_bomb_is_refused(tmp_path):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
    # Level n holds about 10^n copies, so level 6 passes a million, on line 9.
    with pytest.raises(InputError, match=r"SKILL.md, line 9: YAML aliases expand"):
        read_skill(write(tmp_path, f"---\nname: bomb\na0: &a0 x\n{levels}---\nBody"))


PIECES = [
    "---\n",
    "name:",
    "description: ",
    "\n",
    "  ",
    ": ",
    "!!int ",
    "&a ",
    "*a",
    "\\ud800",
    *"[]{}|>\"'#",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_any_front_matter_gives_a_skill_or_an_input_error(tmp_path_factory, matter):
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        assert Skill.load(write(tmp_path_factory.getbasetemp(), f"---\n{matter}\n---\nBody")).name


# The start of each description's SHA-256, so that other people's text stays out of this repository.
# They come from PyYAML alone, or from the joined lines for the two files that it refuses.
DESCRIPTIONS = {
    "analyze-market": "2426791127",
    "brand-guidelines": "5678c04b11",
    "console-clear-logs": "eb9799d344",
    "content-creator": "76a506e4f9",
    "create-skill": "f5f12c56e4",
    "exam-ready": "a540ab7ebf",
    "executing-plans": "89cd35dd5f",
    "grill-me": "c45b588bfa",
    "handoff": "ca459f68b5",
    "host-driven-xcuitest-e2e": "3d0efb87b2",
    "humanizer-zh": "7375562340",
    "korea-weather": "02334add1f",
    "mcp-csharp": "2a45d90b6f",
    "understand-chat": "64ffed579e",
}


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published skills are absent")
@pytest.mark.parametrize("folder", DESCRIPTIONS)
def test_published_skills_load_with_their_name_and_description(folder):
    with warnings.catch_warnings(record=True, action="always") as caught:
        skill = Skill.load(PUBLISHED / folder)
    assert skill.name == {"executing-plans": "Executing Plans"}.get(folder, folder)
    assert hashlib.sha256(skill.description.encode()).hexdigest().startswith(DESCRIPTIONS[folder])
    assert skill.body
    assert len(caught) == (folder in {"executing-plans", "grill-me", "host-driven-xcuitest-e2e"})
