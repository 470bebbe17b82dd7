import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess.core.errors import InputError
from secondguess.environments.task import Task, load_tasks

PRONTOQA = Path(__file__).resolve().parents[3] / "shared" / "data" / "prontoqa" / "dev.json"
HEADER = ["question", "context", "choices", "answer"]
ROWS = [
    ["Is the café open, or shut?", "It is noon;\nthe lights are on.", "A) Open|B) Shut", "A"],
    ['What is "half" of 5?', "", "", "2.5"],
    ["Write a poem.", "", "", ""],
]
TASKS = [
    Task(id="1", question=ROWS[0][0], context=ROWS[0][1], choices=("Open", "Shut"), answer="Open"),
    Task(id="2", question='What is "half" of 5?', answer="2.5"),
    Task(id="3", question="Write a poem."),
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def load(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return load_tasks(folder / name)


FORMS = {
    "clean.csv": table(lineterminator="\n"),
    "clean.tsv": table(delimiter="\t"),
    "clean.json": json.dumps(RECORDS, indent=2),
    "clean.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.txt": json.dumps(RECORDS),
    "semicolons.csv": table(delimiter=";").replace("2.5", "2,5"),
    "hint.csv": "sep=;\r\n" + table(delimiter=";"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "title.csv": table([["Quiz, week 3", "", "", ""], ["Saved", "Monday"], [], HEADER, *ROWS]),
    "title-is-a-column-name.csv": table([["Problem"], HEADER, *ROWS]),
    "blank-rows.csv": table([[], HEADER, [""] * 4, ROWS[0], [], *ROWS[1:], [""] * 4]),
    "blank-columns.csv": table(["", *row, "", ""] for row in [HEADER, *ROWS]),
    "short-row.csv": table([HEADER, *ROWS[:2], ROWS[2][:2]]),
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "synonyms.csv": table([[" PROMPT ", "Context", "Options", "Expected"], *ROWS]),
    "extra-columns.csv": table([["notes", "notes", *HEADER], *(["x", "y", *row] for row in ROWS)]),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_tasks(tmp_path, name, encoding):
    assert load(tmp_path, name, FORMS[name], encoding) == TASKS


def test_a_single_column_is_not_split(tmp_path):
    tasks = load(tmp_path, "t.csv", 'question\nWhy, and when?\n"Who, then?"\n')
    assert [task.question for task in tasks] == ["Why, and when?", "Who, then?"]


def test_a_long_cell_loads_and_the_csv_limit_is_left_alone(tmp_path):
    before = csv.field_size_limit()
    assert len(load(tmp_path, "t.csv", "question\n" + "x" * 200_000)[0].question) == 200_000
    assert csv.field_size_limit() == before


@pytest.mark.parametrize(
    ("written", "answer", "choices", "chosen"),
    [
        (["A) True", "B) False"], "B", ("True", "False"), "False"),
        (["(a) Tea", "(b) Milk"], "(b) milk", ("Tea", "Milk"), "Milk"),
        (["A. x", "B. y"], "B", ("x", "y"), "y"),
        ({"A": "Tea", "B": "Milk"}, "A", ("Tea", "Milk"), "Tea"),
        (["E. coli", "B. cereus"], "e. coli", ("E. coli", "B. cereus"), "E. coli"),
        (["True", "False"], False, ("True", "False"), "False"),
        ([10, 20], 20.0, ("10", "20"), "20"),
        (["Tea", "Milk"], None, ("Tea", "Milk"), None),
    ],
)
def test_the_answer_is_stored_as_its_options_text(tmp_path, written, answer, choices, chosen):
    [task] = load(tmp_path, "t.jsonl", json.dumps({"input": "Which?", "options": written, "target": answer}))
    assert (task.choices, task.answer) == (choices, chosen)


@pytest.mark.parametrize("answer", ["0", "1.10", "false", "9" * 5000], ids=lambda text: text[:5])
def test_json_numbers_and_booleans_stay_as_written(tmp_path, answer):
    [task] = load(tmp_path, "t.json", f'[{{"id": 0, "question": "Q", "answer": {answer}}}]')
    assert (task.id, task.answer) == ("0", answer)


FAULTS = [
    ("t.csv", "text,answer\nQ,1", ", line 1: no 'question' column.* Found: 'text', 'answer'"),
    ("t.csv", "text,kind\nQ,sum\nR,problem\nS,sum", ", line 1: no 'question' column"),
    ("t.csv", "Quiz\n\ninput,Prompt\nQ,R", ", line 3: the columns 'input' and 'Prompt' both mean"),
    (
        "t.csv",
        'question,choices,answer\n"Q\nR",x1|x2,x1\nS,x1|x2,x3',
        ", line 4: the answer 'x3' is not among",
    ),
    ("t.csv", "question,choices,answer\nQ,A) B|B) A,A", ", line 2: the answer 'A' is both a label"),
    ("t.csv", "question,choices\nQ,tea|tea", ", line 2: a choice appears twice"),
    ("t.csv", "question,choices\nQ,tea||milk", ", line 2: a choice is empty"),
    ("t.csv", "question,choices\nQ,tea or milk", ", line 2: only one choice"),
    ("t.csv", "id,question\n7,Q\n\n7,R", ", line 4: duplicate id '7', first at line 2"),
    ("t.csv", "question,answer\n,1", ", line 2: the question is empty"),
    ("t.csv", "question,answer\nWhy, then?,1", ", line 2: 3 cells under a header of 2"),
    ("t.csv", "question,answer\nQ,1\nPage 1 of 1", ", line 3: one cell under a header of 2"),
    ("t.csv", 'question,answer\n"Q,1\nR,2\n', ", line 2: a quote is not closed"),
    ("t.csv", "question;answer\nQ;1,250", ", line 2: the answer '1,250' is ambiguous"),
    ("t.csv", "question,answer\n", ": the file holds no tasks"),
    ("t.csv", "\n,,\n", ": the file is empty"),
    ("t.json", '[\n{"question": "Q"},\n\n{"answer": 1}]', ", line 4: no 'question' key"),
    ("t.json", '[{"id": 1,\n"input": "Q"},\n{"id": "1", "input": "R"}]', ", line 3: duplicate id '1'"),
    ("t.json", '[\n{"input": "Q", "options": [1, 2], "answer": 3}]', ", line 2: the answer '3' is not among"),
    ("t.json", '[{"question": "Q"}\n{"question": "R"}]', ", line 2: not valid JSON"),
    ("t.json", '[{"question": "Q"},\n', ", line 2: not valid JSON"),
    ("t.json", '["Q"]', ", line 1: expected a JSON object"),
    ("t.json", "[" * 100_000, ", line 1: the JSON is nested too deeply"),
    ("t.jsonl", '{"question": "Q"}\n{question}', ", line 2: not valid JSON"),
    ("t.jsonl", '{"question": "Q", "question": "R"}', ", line 1: the keys 'question' and 'question'"),
    ("t.jsonl", '{"question": "Q", "answer": [[1]]}', ", line 1: the answer must be text or a number"),
    ("t.jsonl", r'{"question": "\ud800"}', ", line 1: the question holds a NUL or half of a surrogate"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS, ids=[message for *_, message in FAULTS])
def test_a_fault_is_refused_with_file_line_and_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=name + message) as caught:
        load(tmp_path, name, text)
    assert len(str(caught.value).removeprefix(str(tmp_path))) < 160


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent.csv: no such task file"):
        load_tasks(tmp_path / "absent.csv")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match=r"big.csv: .* limit of 100 MB"):
        load_tasks(tmp_path / "big.csv")


@pytest.mark.skipif(not PRONTOQA.is_file(), reason="PrOntoQA is absent")
def test_prontoqa_loads_as_500_tasks():
    tasks = load_tasks(PRONTOQA)
    assert len(tasks) == 500
    assert {task.choices for task in tasks} == {("True", "False")}
    assert [(task.id, task.answer) for task in tasks] == [
        (record["id"], {"A": "True", "B": "False"}[record["answer"]])
        for record in json.loads(PRONTOQA.read_bytes())
    ]


PIECES = st.sampled_from([*',;\t|"\n\r\0[]{}:', "question", "A) ", "\\ud800", "1e999", "null"])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(list(FORMS)),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 30), PIECES | st.text(max_size=3)), max_size=4),
)
def test_a_damaged_file_gives_tasks_or_an_input_error(tmp_path_factory, name, edits):
    text = FORMS[name]
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    with suppress(InputError):
        assert load(tmp_path_factory.getbasetemp(), name, text)


SCALARS = st.none() | st.booleans() | st.floats() | st.text("AaBb)(. |1\ud800ß", max_size=5)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.sampled_from("AB"), SCALARS)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(["id", "context", "choices", "answer"]), VALUES))
def test_any_json_values_give_a_task_or_an_input_error(tmp_path_factory, record):
    with suppress(InputError):
        [task] = load(tmp_path_factory.getbasetemp(), "t.json", json.dumps({"question": "Q", **record}))
        assert not task.choices or task.answer in (None, *task.choices)
