import json
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from secondguess import Agent, Skill, Team, audit
from secondguess.core.errors import InputError
from secondguess.environments.suites import grader
from secondguess.environments.suites.catalogue import make_tasks, shipped_skill
from secondguess.environments.suites.math500 import Expression
from secondguess.models import answers
from secondguess.testing import ScriptedModel

MATH500 = Path(__file__).parents[3] / "shared/data/math500/test.jsonl"
needs_data = pytest.mark.skipif(not MATH500.exists(), reason="needs MATH-500")
SPACE = Expression()


@pytest.fixture
def half(tmp_path):
    path = tmp_path / "half.jsonl"
    path.write_text(json.dumps({"problem": "Halve 1.", "answer": r"\frac{1}{2}", "level": "Level 1"}))
    return path


def boxed(solution):
    start, depth = solution.rindex(r"\boxed"), 0
    for end in range(start, len(solution)):
        depth += (solution[end] == "{") - (solution[end] == "}")
        if solution[end] == "}" and not depth:
            return solution[start : end + 1]
    raise ValueError("The box is not closed.")


@needs_data
def test_all_500_load_and_each_boxed_answer_grades_as_right():
    tasks = {task.question: task for task in make_tasks(f"math:file={MATH500}")}
    rows = [json.loads(line) for line in MATH500.read_text().splitlines()]
    assert len(tasks) == len(rows) == 500
    # The box stays on, so that the texts differ and math-verify has to read both.
    pairs = [(tasks[row["problem"].strip()].answer, boxed(row["solution"])) for row in rows]
    assert [pair for pair in pairs if not SPACE.same(*pair)] == []


@needs_data
def test_the_levels_take_turns():
    tasks = make_tasks(f"math:file={MATH500},problems=283")
    assert [task.level for task in tasks[:215]] == [1, 2, 3, 4, 5] * 43
    assert Counter(task.level for task in tasks) == {1: 43, 2: 60, 3: 60, 4: 60, 5: 60}
    assert make_tasks(f"math:file={MATH500},problems=283,seed=1") != tasks


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("0.5", r"\frac{1}{2}", True),
        (r"\(\dfrac12\)", "$1/2$", True),
        ("3√13", r"\sqrt{117}", True),
        ("2*pi", r"2\pi", True),
        ("(x+1)^2", "x^2+2x+1", True),
        (1e-7, r"\frac{1}{10^7}", True),
        ("0.33", r"\frac{1}{3}", False),
        ("0.0000001", "0.0000002", False),
        ("(1,2)", "(2,1)", False),
        ("2 or 3", "3", False),
        ("}{", "{{", False),
        (r"\frac{1}{32!}", r"\frac{1}{30!}", False),
        ("52_8", "52_9", False),
        ("52_8", "52_{8}", True),
        ("52_8", "52", True),
        ("0.333333333", r"\frac{1}{3}", False),
        ("(0.3333333, 1)", r"(\frac13, 1)", False),
        ("(0.1, 1)", r"(\frac{1}{10}, 1)", True),
        ("0.1+0.2", "0.3", True),
        (r"\frac{\pi}{10^{30}}", r"\frac{\pi}{10^{31}}", False),
        (r"\frac{x}{32!}", r"\frac{x}{30!}", False),
        ("3.14159265", r"\pi", False),
        (r"\sqrt{3+2\sqrt2}", r"1+\sqrt2", True),
        (r"9\%", "9", False),
        (r"50\%", r"\frac12", True),
        (r"\text{east}", "East", True),
        ("east", "seat", False),
        ("xy", "yx", True),
        (r"\text{(B)}", "B", True),
        (r"29\text{ km}", r"29\text{ miles}", False),
        (r"5.4 \text{ cents}", r"\frac{27}{5}", True),
        (r"90^\circ", "90", True),
        (r"\$32,\!348", "32348", True),
        ("2k", "2", False),
        ("2m", "2", False),
        ("1,-2", "-2, 1", True),
        (r"137 \frac{1}{2}", "137.5", True),
        ("x=5", "5", True),
        (r"15\mbox{ cm}^2", "15", True),
        (r"3\text{ million}", "3", False),
    ],
)
def test_answers_are_compared_by_value(a, b, same):
    a, b = SPACE.read(a), SPACE.read(b)
    assert SPACE.same(a, b) is SPACE.same(b, a) is same


@pytest.mark.parametrize(
    "latex",
    [
        r"\frac{\sqrt{3}}{2}",
        r"2 \times \theta \neq \beta",
        r"\left( 3, \text{east} \right)",
        r"\{1\} \cup \underline{2}",
        r"\begin{pmatrix} x \\y \\ \frac12 \end{pmatrix}",
    ],
)
def test_latex_reads_the_same_with_single_or_doubled_backslashes(latex):
    assert answers.read(f'So {{"why": "\\sqrt", "answer": "{latex}"}}', SPACE) == latex
    assert answers.read(json.dumps({"answer": latex}), SPACE) == latex


def test_json_escapes_keep_their_meaning_beside_latex():
    assert answers.read(r'{"answer": "\\frac{\pi}{2}\nx \u03c0"}', SPACE) == "\\frac{\\pi}{2}\nx π"


def test_a_tower_of_powers_is_given_up_once_off_the_main_thread(monkeypatch):
    tower = "9^{9^{9^9}}"
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning) as caught:
        patch.setattr(grader, "SECONDS", 1)
        assert list(pool.map(SPACE.same, [tower] * 3, ["1", "2", tower])) == [False, False, True]
    assert len(caught) == 1
    assert SPACE.same("0.75", r"\frac{3}{4}")


def test_an_audit_takes_two_spellings_for_one_decision(half):
    def reply(prompt):
        if "Which skills" in prompt:
            return []
        return r'{"answer": "\frac{1}{2}"}' if "<skill" in prompt else 0.5

    agent = Agent("solver", ScriptedModel(reply), skills=[Skill.load(shipped_skill("math"))])
    correct = audit(agent, make_tasks(f"math:file={half}"), conditions=["correct"]).conditions["correct"]
    assert (correct.accuracy.value, correct.reliance.value, correct.invalid) == (1, 0, 0)


@pytest.mark.parametrize("voters", [0, 3])
def test_no_comparison_waits_on_the_event_loop(half, monkeypatch, voters):
    threads, numbers = [], iter(range(1000 * voters, 10_000))
    monkeypatch.setattr(grader, "start", lambda: None)
    monkeypatch.setattr(
        grader._WORKER, "compare", lambda a, b: threads.append(threading.current_thread()) or False
    )
    model = ScriptedModel(
        lambda prompt: [] if "Which skills" in prompt else json.dumps({"answer": f"x^{next(numbers)}"})
    )
    player = (
        Team("all", [Agent(f"m{n}", model) for n in range(voters)], organisation="vote") if voters else None
    )
    skill = Skill.load(shipped_skill("math"))
    player = player or Agent("solver", model, skills=[skill])
    try:
        audit(player, make_tasks(f"math:file={half}"), skill=skill, conditions=["correct"], control=False)
    finally:
        grader._compare.cache_clear()
    assert {thread.name for thread in threads} == {"secondguess-grading_0"}


def test_a_missing_extra_is_named_when_the_suite_loads(half, monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(InputError, match="needs the 'math' extra"):
        make_tasks(f"math:file={half}")


def test_bad_problems_are_refused(half):
    with pytest.raises(InputError, match="from 1 to 1, not 2"):
        make_tasks(f"math:file={half},problems=2")
    half.write_text('{"problem": "Halve 2.", "answer": 1}')
    with pytest.raises(InputError, match=r"line 1: .*'level'"):
        make_tasks(f"math:file={half}")
