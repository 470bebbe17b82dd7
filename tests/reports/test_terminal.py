import pytest

from secondguess.core.results import Estimate, Result, Table
from secondguess.reports.terminal import print_result

MARKUP = "[bold]x[/red] :smile: \x1b[2J"


class Wide(Result):
    kind: str = "wide"

    def finding(self):
        return MARKUP

    def tables(self):
        row = ["content-swap", *[Estimate(value=-0.25, low=-0.5, high=0.1)] * 5]
        return [
            Table(title="Estimates", columns=list("abcdef"), rows=[row]),
            Table(title=MARKUP, columns=[MARKUP], rows=[[MARKUP]], caption=MARKUP),
        ]


@pytest.mark.parametrize(("width", "parts"), [(60, 3), (80, 2), (132, 1)])
def test_a_wide_table_is_cut_into_parts_and_no_estimate_is_broken(width, parts, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    print_result(Wide())
    text = capsys.readouterr().out
    assert (text.count("-0.25 [-0.50, 0.10]"), text.count("content-swap")) == (5, parts)
    assert max(map(len, text.splitlines())) <= width


def test_markup_and_escape_codes_stay_text(capsys):
    print_result(Wide(warnings=[MARKUP]))
    text = capsys.readouterr().out
    assert text.count("[bold]x[/red] :smile:") == 6
    assert "\x1b[2J" not in text
