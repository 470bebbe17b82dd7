from pathlib import Path

import pytest

from secondguess.core.sections import named_sections, split_sections
from secondguess.core.skill_file import read_skill

PUBLIC = sorted((Path(__file__).resolve().parents[3] / "shared" / "data").glob("skill*/*/SKILL.md"))


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("# A\na\n```sh\n# comment\n```\n# B\n~~~\n# x\n~~~\n\n    # code", ["A", "B"]),
        ("First.\n## A\na", ["(opening)", "A"]),
        ("# Title\n\n## A\na\n### Deep\nd\n### Deeper\nd\n## B\nb", ["A", "B"]),
        ("# Title\nWords.\n## A\na\n## B\nb", ["Title", "A", "B"]),
        ("# Title\n## Steps\n### One\n1\n### Two\n2", ["One", "Two"]),
        ("## N\na\n## N\nb\n## N (2)\nc\n##\nd", ["N", "N (2)", "N (2) (2)", "(untitled)"]),
        ("A\n===\na\n\nB\n===\n> # Quoted\n\n- # Listed\n\n#hashtag", ["A", "B"]),
        ("# A\r\na\x0c\u2028a\r# B #\rb", ["A", "B"]),
        ("# Only\ntext", []),
        ("", []),
    ],
)
def test_sections_are_those_of_markdown(body, names):
    assert list(named_sections(body)) == names
    assert "".join(section.text for section in split_sections(body)) == body


def test_a_section_holds_its_heading_and_its_subsections():
    assert named_sections("## A\na\x0ca\n### Deep\nd\n## B\nb") == {
        "A": "## A\na\x0ca\n### Deep\nd\n",
        "B": "## B\nb",
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", PUBLIC, ids=lambda file: file.parent.name)
def test_a_public_skill_is_cut_without_loss_and_never_inside_a_fence(file):
    body = read_skill(file)[2]
    texts = [section.text for section in split_sections(body)]
    assert "".join(texts) == body
    assert all(sum(line.strip().startswith("```") for line in text.split("\n")) % 2 == 0 for text in texts)
