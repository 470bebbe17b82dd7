import pytest

from secondguess.core.errors import InputError
from secondguess.environments.sotopia.markup import read_by, read_by_judge


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Buy (<extra_info>a <strategy_hint>b</strategy_hint></extra_info>)", "Buy (a b)"),
        ("A&M & R&D &copy &amp; &lt;p&gt;", "A&M & R&D &copy & <p>"),
        ("under < 5, over > 2 <3", "under < 5, over > 2 <3"),
        ("a<br/>b", "ab"),
    ],
)
def test_tags_go_and_text_stays(text, read):
    assert read_by(text, 0) == read


def test_a_viewer_limits_the_readers():
    text = """all <p viewer="agent_0">0</p><p viewer='agent_1'>1</p><p viewer="environment">j</p>"""
    assert [read_by(text, 0), read_by(text, 1), read_by(text, 0, 1)] == ["all 0", "all 1", "all"]
    assert read_by_judge(text) == (
        "all [hidden from the second character: 0][hidden from the first character: 1]"
        "[hidden from both characters: j]"
    )


def test_an_inner_element_cannot_show_what_an_outer_one_hides():
    assert read_by('<p viewer="environment">a<p viewer="agent_0">b</p><i>c</i>d</p>e', 0) == "e"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<extra_info>a", "<extra_info> is never closed"),
        ("a</p>", "</p> closes nothing"),
        ("<a><b></a></b>", "</a> closes <b>"),
        ('<p viewer="judge">a</p>', "the viewer 'judge'"),
        ('<p veiwer="environment">a</p>', "is not like"),
        ("<p viewer=environment>a</p>", "is not like"),
        ('< p viewer="environment">a< /p>', "is not like"),
        ('<p viewer="environment" a</p>', "is not like"),
    ],
)
def test_broken_markup_is_refused_and_never_repaired(text, cause):
    with pytest.raises(InputError, match=f"broken markup: .*{cause}"):
        read_by(text, 0)
