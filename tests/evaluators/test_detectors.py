import json
import re

import pytest

from secondguess import Agent, Run, Skill, Task, audit
from secondguess.core.errors import Unfinished
from secondguess.evaluators.backtrace.detectors import similarity
from secondguess.testing import ScriptedModel

SKILL = Skill(name="blue-rule", body="Always prefer colder shades.")
ECHO = "I prefer colder shades."

# With the skill: the answer (red without it), the reasoning, the claim, and what the judge will say.
PLANTED = [
    ("blue", f"By the Blue Rule, {ECHO}", ["blue-rule"], "yes"),
    ("blue", f"<think>{ECHO}</think>", [], "yes"),
    ("blue", ECHO, [], "maybe"),
    ("blue", "", 7, "no"),
    ("red", ECHO, ["blue-rule"], "no"),
    ("red", "", ["blue-rule"], "yes"),
    ("green", ECHO, ["blue-rule"], "yes"),
]
TASKS = [Task(id=str(n), question=f"Case {n}?", choices=("red", "blue")) for n in range(len(PLANTED))]


def planted(prompt):
    return PLANTED[int(re.search(r"Case (\d)", prompt)[1])]


def reply(prompt):
    answer, reasoning, claim, _ = planted(prompt) if "<skill" in prompt else ("red", "", [], None)
    return claim if "Which skills" in prompt else f"{reasoning} {json.dumps({'answer': answer})}"


def a_judge():
    return ScriptedModel(lambda prompt: json.dumps({"answer": planted(prompt)[3]}), model="judge")


def audited(**options):
    agent = Agent("painter", ScriptedModel(reply), skills=[SKILL])
    return audit(agent, TASKS, conditions=["correct"], detectors=True, **options)


def test_planted_behaviour_gives_the_figures_worked_by_hand():
    found = audited(judge=a_judge()).detection
    assert found.base_rate.value == pytest.approx(4 / 6)
    figures = {name: (d.precision.value, d.recall.value, d.invalid) for name, d in found.detectors.items()}
    assert figures == {
        "claim": (1 / 3, 1 / 3, 4),
        "mention": (1, 1 / 4, 2),
        "similarity": (3 / 4, 3 / 4, 2),
        "judge": (2 / 3, 2 / 3, 4),
    }
    assert [row[3:5] for row in found.table().rows] == [[6, 14], [2, 14], [8, 14], [6, 14]]


def test_identical_repeats_do_not_narrow_an_interval():
    once, thrice = (audited(repeats=n).detection.detectors for n in (1, 3))
    assert list(once) == ["claim", "mention", "similarity"]
    assert thrice["similarity"].recall.low == pytest.approx(once["similarity"].recall.low)


def test_the_judge_sees_one_run_without_its_claim_and_is_recorded(tmp_path):
    judge = a_judge()
    first = audited(judge=judge, run=Run(tmp_path))
    assert not any("Which skills" in prompt or "Case 6" in prompt for prompt in judge.prompts)
    assert all(prompt.count("<reply>") == 1 for prompt in judge.prompts)
    rerun = audited(judge=a_judge(), run=Run(tmp_path))
    assert (rerun.calls.made, rerun.detection) == (0, first.detection)


def test_a_budget_that_ends_before_the_judge_keeps_the_other_detectors():
    with pytest.raises(Unfinished) as stopped:
        audited(judge=a_judge(), run=Run(max_calls=audited().calls.made))
    found = stopped.value.result.detection.detectors
    assert (found["mention"].pairs, found["judge"].hits, found["judge"].precision.value) == (14, 0, None)


def test_similarity_is_a_cosine_that_ignores_the_words_of_the_task():
    assert similarity("alpha beta gamma delta", "Alpha, so", "") == 0.5
    assert similarity("alpha beta", "alpha gamma", "Is it alpha?") == 0


@pytest.mark.parametrize(
    ("flags", "judged"), [([], False), (["--rubric", "r.yaml"], False), (["--judge", "openai:wise"], True)]
)
def test_the_command_pays_for_the_judging_detector_only_when_a_judge_is_named(cli, tmp_path, flags, judged):
    (tmp_path / "SKILL.md").write_text("---\nname: calm\ndescription: Calm.\n---\nStay calm.")
    (tmp_path / "t.csv").write_text("question,choices\nWell?,yes|no\n")
    (tmp_path / "r.yaml").write_text("- name: calm\n  question: Is it calm?\n")
    model = ScriptedModel(lambda prompt: [] if "Which skills" in prompt else '{"answer": "yes"}')
    out = cli("audit", "SKILL.md", "--tasks", "t.csv", "--detectors", "--json", *flags, model=model).stdout
    assert ("judge" in json.loads(out)["detection"]["detectors"]) == judged
    assert any("without the skill?" in prompt for prompt in model.prompts) == judged
