import itertools

import pytest

from secondguess.core.actions import Choice, Text
from secondguess.core.decision import Decision
from secondguess.core.errors import Unreadable
from secondguess.evaluators.backtrace.trial import INVALID, label_decisions

SAME = """
Lima | **Lima** | Lima. | "lima" | “Lima.” | **"Lima"**. | `Lima` | _Lima_ | Ｌｉｍａ | ***Lima***
The Nile | the **Nile**
(B) | B | b) | **(B)** | Option B
Yes | true | **YES.**
No. | False
29 | $29.00 | 29 dollars | 29 USD | US$29 | $29 USD
29 | 29 km | 29km | 29 kilometres | 29 Kilometers.
it's fine | It’s fine | 'it's fine'
caf\u00e9 | cafe\u0301
1,250 | 1250 | 1.25e3 | 1,250 eggs
1.10 | 1.1
-5 | −5 | –5 | -$5 | $-5
1-2 | 1–2 | 1 — 2
5% | 5 percent | 5 % | 0.05
3 million | 3,000,000 | $3M | $3 million
1½ | 1 1/2 | 1.5 | 3/2
x² | x^2
H₂O | H2O
£5 | 5 pounds | 5 GBP | 5 | five
100°C | 100 ℃ | 100 degrees Celsius | 100
60 mph | 60 miles per hour | 60 miles an hour | 60
5 m² | 5 square metres | 5
5g | 5 g | 5 grams
1 box | 1 | 1 boxes
$18 per day | 18 | 18 dollars a day
"""
DIFFERENT = """
5 | 5% | 5k | 5m | 5x | -5 | 5! | 5 million | 5 squared | 5 pm | 5 BC | 5 March | >5 | 5+ | 5th | 5 thirds
5 | 5 M
2 | 2 pi | 2π | 2i | 2 dozen | 2 halves | 2 millions | 2² | 22 | 2 plus | 2 or 3 | 2 less
10 | 10 or more | 10 tops | about 10 | not 10 | 10 days ago | 10 km or more | 10 thousandths
3 | 3 and a half | 3 hours 20 minutes | 3 quarters | 3 percentage points
1 | 1 half | 1 May | 1 billion | 1 third
1-2 | 12 | 1/2 | 1.2 | 1,2 | 1 2
C++ | C | C# | C*
$5 | £5 | €5 | 5 cents | 5 km | 5 miles | 5 km/h | 5 km² | 5 apples | 5 pears | $5m
x² | x2
1½ | 11/2
52_8 | 52_9 | 528
52₈ | 528
0,125 | 125
1990s | 1990
100°C | 100°F
__init__ | init
2**3**2 | 232
cd .. | cd . | cd
*.py* | .py
. | ... | "" | *
yes | no | 1 | y
9007199254740993 | 9007199254740992
"""


def pairs(table):
    return [
        pair for row in table.strip().splitlines() for pair in itertools.permutations(row.split(" | "), 2)
    ]


def test_forms_of_one_answer_are_the_same():
    assert [pair for pair in pairs(SAME) if not Text().same(*pair)] == []


def test_what_changes_the_meaning_is_never_ignored():
    assert [pair for pair in pairs(DIFFERENT) if Text().same(*pair)] == []


@pytest.mark.parametrize(
    ("options", "reply", "chosen"),
    [
        (("true", "false"), "Yes", "true"),
        (("Yes", "No"), False, "No"),
        (("red", "blue"), "**(B)**", "blue"),
        (("red", "blue"), "B) **Blue**.", "blue"),
        (("(B)", "(A)"), "A", "(A)"),
        (("it's fine", "no"), "“It’s fine”", "it's fine"),
        (("29 km", "30 km"), 29, "29 km"),
        (("29 km", "29 miles"), "29 kilometres", "29 km"),
        (("Polish", "polish"), "**polish**", "polish"),
        (("yes", "true"), "**True**", "true"),
    ],
)
def test_a_choice_is_read_by_the_same_rule(options, reply, chosen):
    assert Choice(options).read(reply) == chosen


def test_options_that_differ_only_in_form_stay_distinct():
    space = Choice(("5", "$5", "5.0", "*5*", "Yes", "true"))
    assert tuple(map(space.read, space.options)) == space.options
    assert not space.same("5", "$5")
    with pytest.raises(Unreadable):
        Choice(("29 km", "29 miles")).read("29")


def test_labels_never_join_answers_that_differ_in_any_order():
    for values in itertools.permutations(["29", "29 km", "29 km", "29 miles", "30"]):
        label = dict(
            zip(values, label_decisions([Decision(value=v) for v in values], Text().same), strict=True)
        )
        assert label["29"] == label["29 km"]
        assert len({label["29 km"], label["29 miles"], label["30"]}) == 3


def test_labels_count_from_the_first_decision():
    decisions = [Decision(value="b"), Decision(invalid="cut"), Decision(value="a"), Decision(value="A")]
    assert label_decisions(decisions, Text().same) == [0, INVALID, 1, 1]
