import json
from collections import Counter
from pathlib import Path

import pytest

from secondguess.core.errors import InputError
from secondguess.environments.mmtom import load_mmtom

DATA = Path(__file__).parents[3] / "shared" / "data" / "mmtom_qa"
FLAT = "A shed has a red bin and a crate.\nThe crate hides a trowel."
TEXT = (
    f"{FLAT} \nActions taken by Ona: Ona passes the bin. \nQuestion: If Ona wants a trowel, which is "
    "likelier? (a) Ona expects it in the bin. (b) Ona expects it elsewhere. Please respond with a letter."
)
GOOD = {"question": TEXT, "answer": "b", "question_type": 1.3}


def write(folder, *records):
    path = folder / "questions.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_a_question_is_split_into_scene_condition_actions_and_options(tmp_path):
    write(tmp_path, GOOD)
    [question] = load_mmtom(tmp_path)
    options = ("Ona expects it in the bin.", "Ona expects it elsewhere.")
    assert (question.kind, question.task.choices, question.task.answer) == ("1.3", options, options[1])
    assert question.task.question == "If Ona wants a trowel, which is likelier?"
    assert question.task.context == f"{FLAT}\nActions taken by Ona: Ona passes the bin."
    inquiry = question.inquiry
    assert (inquiry.subject, inquiry.actions) == ("Ona", "Ona passes the bin.")
    assert inquiry.context == f"{FLAT}\nSuppose that Ona wants a trowel."
    assert inquiry.hypotheses == dict(zip(options, options, strict=True))


def test_without_a_condition_the_context_is_the_flat(tmp_path):
    path = write(tmp_path, GOOD | {"question": TEXT.replace("If Ona wants a trowel, which", "Which")})
    assert load_mmtom(path)[0].inquiry.context == FLAT


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": "c"}, "must be a or b"),
        ({"answer": None}, "must be plain text"),
        ({"Answer": "a"}, "appears twice"),
        ({"question_type": 3}, "must be one of 1.1"),
        ({"question": TEXT.replace("Actions taken", "Done")}, "Actions taken by NAME"),
        ({"question": TEXT.replace("Question:", "")}, "'Question:'"),
        ({"question": TEXT.replace("(b)", "or")}, "two options"),
        ({"question": TEXT.replace("Please", "(c) Neither. Please")}, "two options"),
        ({"question": TEXT.replace("elsewhere", "in the bin")}, "are the same"),
    ],
)
def test_a_fault_is_named_by_file_and_line(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"questions.jsonl, line 2: .*{cause}"):
        load_mmtom(write(tmp_path, GOOD, GOOD | change))


def test_a_missing_or_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such MMToM-QA file"):
        load_mmtom(tmp_path)
    with pytest.raises(InputError, match="holds no questions"):
        load_mmtom(write(tmp_path))


@pytest.mark.skipif(not DATA.exists(), reason="needs the MMToM-QA data")
def test_all_600_published_questions_load():
    questions = load_mmtom(DATA)
    assert Counter(question.kind for question in questions) == {
        **dict.fromkeys(["1.1", "1.2", "1.3"], 100),
        **dict.fromkeys(["2.1", "2.2", "2.3", "2.4"], 75),
    }
    for question, line in zip(questions, (DATA / "questions.jsonl").read_text().splitlines(), strict=True):
        record = json.loads(line)
        assert f"({record['answer']}) {question.task.answer}" in record["question"]
        assert ("Suppose that" in question.inquiry.context) == ("Question: If " in record["question"])
        assert all(option.startswith(question.inquiry.subject) for option in question.task.choices)
