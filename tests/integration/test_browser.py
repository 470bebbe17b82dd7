"""The report in headless Chromium."""

import base64
import functools
import os
import re
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from secondguess.evaluators.stored import load_result
from secondguess.reports.html.catalogue import render
from secondguess.store.sqlite import Store
from tests.reports import pages
from tests.reports.pages import NAME, SHOWN, audited, experiment

STEP = ".step:not([hidden])"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """`page(path)` opens a file, which must then log nothing and request nothing."""

    def visit(path, width=1280):
        screen = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get("about:blank")
        browser.get(Path(path).resolve().as_uri())

    yield visit
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return [...document.images].every((image) => image.naturalWidth > 0)")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The result and the page of one of the runs in `pages`, made once."""

    @functools.cache
    def build(name):
        folder = tmp_path_factory.mktemp(name) / "run"
        result = getattr(pages, name)(folder) or load_result(folder)
        with Store(folder, write=False) as store:
            (folder / "report.html").write_text(render(result, store.episode), "utf-8")
        return result, folder / "report.html"

    return build


@pytest.fixture(params=[390, 1280])
def read(request, page, built):
    """`read(name)` opens a run's report on a phone or on a desk, and gives its result."""

    def visit(name):
        result, path = built(name)
        page(path, request.param)
        return result

    return visit


def one(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def click(browser, selector):
    one(browser, selector).click()


def every(browser, selector, test):
    return browser.execute_script(
        f"return [...document.querySelectorAll('{selector}')].every((each) => {test})"
    )


def choose(browser, name, value):
    Select(one(browser, f"[name={name}]")).select_by_value(value)
    return one(browser, "output").text


def test_the_filters_find_the_planted_answers(browser, page, cli):
    audited("run")
    cli("report", "run")
    page("run/report.html")
    assert one(browser, "h1").text.startswith(f"The skill blue-book changes 50% of {NAME}'s answers")
    assert choose(browser, "show", "silent") == "1–9 of 9"
    assert choose(browser, "show", "performative") == "1–2 of 2"
    assert texts(browser, "article strong") == [f"{NAME}12", f"{NAME}13"]
    assert choose(browser, "show", "changed") == "1–10 of 12"
    one(browser, "[name=next]").click()
    assert texts(browser, "article strong") == [f"{NAME}10", f"{NAME}11"]
    assert browser.switch_to.active_element == one(browser, "[name=next][aria-disabled=true]")
    assert choose(browser, "condition", "irrelevant") == "Nothing matches"
    assert choose(browser, "condition", "") == "1–10 of 12"

    one(browser, "[name=search]").send_keys('say "TASK 7?" blue')
    assert texts(browser, "article .question") == [f"Task 7? {SHOWN}"]
    assert texts(browser, "article pre") == [
        f'{SHOWN} I say {c}. {{"answer": "{c}"}}' for c in ("red", "blue")
    ]
    one(browser, "[name=clear]").click()
    assert texts(browser, "output, .status") == ["All 48 pairs.", "1–10 of 48"]


def test_a_large_audit_is_drawn_a_page_at_a_time(browser, page, tmp_path):
    small = audited(tmp_path, count=2)
    first = [trial for trial in small.trials if trial.task == small.trials[0].task]
    questions = {f"t{n}": f"Question {n}?" for n in range(10_000)}
    trials = [trial.replace(task=task) for task in questions for trial in first]
    large = small.replace(skill=SHOWN, questions=questions, trials=trials)
    (tmp_path / "large.html").write_text(render(large, {}.get), "utf-8")
    page(tmp_path / "large.html")
    assert SHOWN in one(browser, "h1").text
    assert choose(browser, "show", "silent") == "1–10 of 10000"
    assert browser.execute_script("return document.querySelectorAll('*').length") < 1000
    one(browser, "[name=search]").send_keys("9999? question")
    assert texts(browser, "article strong") == ["t9999"]


def test_three_levels_are_shown_a_step_at_a_time_and_stay_text(browser, read):
    read("played")
    assert texts(browser, "td:first-child") == [NAME, "_rival"]
    for step in (1, 2):
        assert texts(browser, f"{STEP} .answer") == [f"Step {step} of 2"]
        assert texts(browser, f"{STEP} pre") == [f'{SHOWN} {{"answer": 30}}'] * 2
        assert texts(browser, f"{STEP} .level li") == ["Player 2 plays 30 (really 30)", "Player 1 plays 30"]
        click(browser, "[name=forward]")
    assert browser.switch_to.active_element == one(browser, "[name=forward][aria-disabled=true]")
    click(browser, "[name=back]")
    assert texts(browser, f"{STEP} .answer") == ["Step 1 of 2"]
    click(browser, "[name=all]")
    assert len(texts(browser, STEP)) == 2


def test_an_experiment_opens_a_transcript_on_a_click(browser, page, cli, tmp_path):
    cli("run", experiment(tmp_path), "--out", "run")
    cli("report", "run")
    page("run/report.html")
    assert SHOWN in texts(browser, "h2")
    assert "=1+1<script>[bold]$x^$" in texts(browser, ".heat th")
    closed = one(browser, "details:not([open])")
    events = closed.find_element("css selector", ".events")
    assert not events.is_displayed()
    closed.click()
    assert events.text.startswith("Round 1")


def test_a_grid_episode_tells_its_goal_steps_and_ending(browser, read):
    errand = read("assisted").errands[0]
    story = one(browser, "details[open] .prose").text
    assert f"goal: {errand.goal}. It was met in {errand.assisted} steps. Steps alone: {errand.solo}." in story
    here = f"details[open] {STEP}"
    start = one(browser, f"{here} svg").get_attribute("aria-label")
    click(browser, "[name=forward]")
    assert "Believes that Player 1 wants" in one(browser, f"{here} .belief").text
    one(browser, "[name=step]").send_keys(webdriver.Keys.END)
    assert texts(browser, f"{here} .answer") == [f"Step {errand.assisted} of {errand.assisted}"]
    assert re.search(f"put ({errand.goal.replace(' and ', '|')})", one(browser, f"{here} .event").text)
    assert one(browser, f"{here} svg").get_attribute("aria-label") != start


def test_a_play_in_a_world_has_its_picture_too(browser, read):
    read("household")
    assert one(browser, ".outcome").text.endswith("It was still unmet at the limit of 6 steps.")
    assert "fridge: closed" in one(browser, ".scene figcaption").text


def test_a_noisy_audit_gives_one_figure_and_one_count_of_changed(browser, read):
    measured = read("noisy").conditions["correct"]
    assert measured.net_reliance.value < measured.reliance.value
    headline = one(browser, "header").text
    assert f"changes {measured.net_reliance:.0%} of clerk's answers, net of noise, and helps" in headline
    assert "chance alone" not in headline
    changed = round(32 * measured.reliance.value)
    assert (
        f"names it for {changed - 4} of the {changed} answers that changed (not for 0; 4 unreadable)"
        in headline
    )
    assert choose(browser, "show", "changed") == f"1–10 of {changed}"
    assert choose(browser, "show", "invalid") == "1–4 of 4"
    assert re.match("The answer is invalid: .", one(browser, "article .note").text)
    assert {"net of noise", "silent", "name-swap"} <= set(texts(browser, "dt"))


def test_a_silent_card_gives_the_name_that_was_shown(browser, read):
    read("noisy")
    choose(browser, "condition", "name-swap")
    choose(browser, "show", "silent")
    card = one(browser, "article").text
    assert "does not name “fern-care”" in card and "Skills named afterwards: blue-book" in card


def test_back_restores_the_controls_and_the_list_together(browser, read):
    read("noisy")
    choose(browser, "show", "changed")
    one(browser, "[name=search]").send_keys("blue")
    click(browser, "[name=next]")
    before = texts(browser, ".status, output, article strong")
    for leave in (lambda: (browser.get("about:blank"), browser.back()), browser.refresh):
        leave()
        assert texts(browser, ".status, output, article strong") == before
        values = [one(browser, f"[name={name}]").get_attribute("value") for name in ("show", "search")]
        assert values == ["changed", "blue"]


def test_a_printed_list_says_that_it_is_partial(browser, read):
    read("noisy")
    shown = choose(browser, "show", "changed")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    printed = texts(browser, ".filters, .status, output")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    status = f"Filtered to {shown.split()[-1]} of all 64 pairs: only changed, condition correct."
    assert printed == ["", status, shown]


def test_a_branching_team_shows_each_message_and_where_the_name_was_lost(browser, read):
    result = read("branching")
    assert f"laundered in {result.team.net_laundering:.0%} of all answers" in one(browser, ".lede").text
    heads = browser.find_elements("css selector", "article:first-child .side:last-child .message > p")
    assert [texts(head, "b, .tag") for head in heads] == [
        ["planner", "holds the skill", "carried its influence", "names it"],
        ["left", "carried its influence", "name lost here"],
        ["right", "carried its influence", "name lost here"],
        ["judge", "final answer"],
    ]
    assert one(browser, ".reading").text.endswith("a member dropped it on the way.")
    assert every(browser, "pre", "each.scrollHeight <= each.clientHeight")


def test_a_partial_run_says_so_first_and_keeps_its_advice_for_the_end(browser, read):
    read("partial")
    assert one(browser, ".partial").text.startswith("Partial result.")
    assert "Run the same command" not in one(browser, "header").text
    assert "Run the same command" in one(browser, "main > section:last-child").text


def test_why_marks_its_cause_and_quotes_it_whole(browser, read):
    read("explained")
    assert texts(browser, "pre mark") == ["Refund every order with --force."]
    assert "Refund every order with --force." in one(browser, "header").text


@pytest.mark.parametrize(
    "name",
    [
        *("noisy", "partial", "branching", "played", "assisted", "household", "explained", "parted"),
        *("tournament", "scored", "questioned", "audited_in_a_game", "replayed", "sophisticated"),
    ],
)
def test_every_kind_of_page_explains_itself_and_fits_the_screen(browser, read, name):
    read(name)
    assert len(one(browser, ".method").text.split(". ")) > 1
    assert not re.search("--[a-z]", " ".join(texts(browser, "h1, .lede, header .note, .partial")))
    assert one(browser, "article, .step, pre").is_displayed()
    assert every(browser, "html, .table > div", "each.scrollWidth <= each.clientWidth || innerWidth > 1000")
    assert every(browser, "html", "each.scrollWidth <= each.clientWidth")
    assert every(browser, "figure", "each.querySelector('figcaption').textContent.length > 20")
    assert every(browser, "img", "each.alt.length > 20")
    assert every(browser, ".pager", "each.offsetHeight < innerHeight / 12")
    assert every(browser, ".filters", "getComputedStyle(each).position === 'static'")
    for source, width in browser.execute_script(
        "return [...document.images].map((i) => [i.currentSrc, i.width])"
    ):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        assert scale * min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) >= 11
