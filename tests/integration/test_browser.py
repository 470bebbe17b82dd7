"""The report in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from secondguess.reports.html.catalogue import render
from tests.reports.pages import NAME, SHOWN, audited, experiment, played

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
    yield lambda path: browser.get(Path(path).resolve().as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return [...document.images].every((image) => image.naturalWidth > 0)")


def one(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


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
    assert not one(browser, "[name=next]").is_enabled()
    assert choose(browser, "condition", "irrelevant") == "Nothing matches"
    assert choose(browser, "condition", "") == "1–10 of 12"

    one(browser, "[name=search]").send_keys("TASK 7?")
    assert texts(browser, "article .prose") == [f"Task 7? {SHOWN}"]
    assert texts(browser, "article pre") == [
        f'{SHOWN} I say {c}. {{"answer": "{c}"}}' for c in ("red", "blue")
    ]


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
    one(browser, "[name=search]").send_keys("n 9999?")
    assert texts(browser, "article strong") == ["t9999"]


def test_a_transcript_keeps_names_and_replies_as_text(browser, page, cli):
    played("run")
    cli("report", "run")
    page("run/report.html")
    assert texts(browser, ".move pre") == [f'{SHOWN} {{"answer": 30}}'] * 4
    assert texts(browser, ".level .level li") == ["Player 1 plays 30"] * 2
    assert texts(browser, "td:first-child") == [NAME, "_rival"]


def test_an_experiment_opens_a_transcript_on_a_click(browser, page, cli, tmp_path):
    cli("run", experiment(tmp_path), "--out", "run")
    cli("report", "run")
    page("run/report.html")
    assert SHOWN in texts(browser, "h2")
    assert "=1+1<script>[bold]$x^$" in texts(browser, ".heat th")
    assert not one(browser, ".events").is_displayed()
    one(browser, "summary").click()
    assert one(browser, ".events").text.startswith("Round 1")
