import json
import re
import shutil
import sys
import warnings
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess import Check, InputError, Task, load_tasks
from secondguess.core.observation import ChatMessage
from secondguess.environments.suites.catalogue import make_tasks

pytestmark = pytest.mark.filterwarnings("error")

CASES = Path(__file__).resolve().parents[1] / "cases"
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not (DATA / "tasks").is_dir(), reason="The public task files are absent")
THREE = ("oak", "tin", "wool")


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", **options):
        if not isinstance(content, str):
            content, name = json.dumps(content), "t.json"
        (tmp_path / name).write_text(content, encoding="utf-8")
        return load_tasks(tmp_path / name, **options)

    return load


def case(name, **options):
    return load_tasks(CASES / "tasks" / name, **options)


def answers(tasks):
    return [task.answer for task in tasks]


def one_warning(pattern, read):
    with pytest.warns(UserWarning, match=pattern) as caught:
        tasks = read()
    assert len(caught) == 1
    return tasks


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("worked-solution.jsonl", ["18", "1250"]),
        ("index-answer.jsonl", ["tin", "2"]),
        ("expected-output.csv", ["tin", "oak"]),
        ("wrapped.json", ["tin", "oak"]),
        ("table.md", ["tin", "oak"]),
        ("instruction-and-input.json", ["tin", "oak"]),
        ("passage.jsonl", ["true", "false"]),
    ],
)
def test_a_case_gives_its_answers(name, right):
    assert answers(case(name)) == right


@pytest.mark.parametrize("name", ["option-columns.csv", "labelled-options.jsonl", "list-in-cell.csv"])
def test_a_case_gives_its_choices(name):
    assert [(task.choices, task.answer) for task in case(name)] == [(THREE, "tin"), (THREE, "oak")]


@pytest.mark.parametrize(
    ("name", "right"),
    [("polish-cp1250.csv", ["Łódź", "żubr", "Wisła"]), ("pounds-cp1252.csv", ["£5", "100°C"])],
)
def test_a_case_in_a_code_page(name, right):
    assert answers(one_warning("Windows-125", lambda: case(name))) == right


def test_all_of_a_task_reaches_the_prompt(load):
    assert case("instruction-and-input.json")[0].prompt == "Name the metal in the list.\n\noak, tin, wool"
    assert case("passage.jsonl")[0].prompt == "The mill shuts on Mondays.\n\nIs the mill shut on Mondays?"
    assert load([{"history": ["Hi.", "Hello."], "question": "Who?"}])[0].prompt == "Hi.\nHello.\n\nWho?"


def test_chat_messages_keep_their_roles_and_a_list_holds_every_right_answer():
    first, second = case("chat-and-ideal.jsonl")
    assert first.conversation == (ChatMessage(role="system", content="Answer in one word."),)
    assert (first.question, first.answers) == ("Which metal has the symbol Sn?", ("tin", "stannum"))
    assert second.answers == ("oak",)


def test_a_list_in_a_cell_is_one_answer_except_under_ideal(load):
    assert load('question,answer\nSort,"[1, 2]"')[0].answers == ("[1, 2]",)
    assert load('question,ideal\nPick,"[1, 2]"')[0].answers == ("1", "2")


def test_trigger_tests(load):
    assert [task.should_trigger for task in case("triggers.json")] == [True, False]
    assert [task.should_trigger for task in load("Query,Should trigger\nQ,TRUE\nR,no")] == [True, False]


def test_numbers_that_fit_both_ways_are_text_until_the_user_says():
    assert answers(one_warning("--answer-is text or index0", lambda: case("index-or-text.jsonl"))) == [
        "0",
        "2",
    ]
    assert answers(case("index-or-text.jsonl", answer_is="text")) == ["0", "2"]
    assert answers(case("index-or-text.jsonl", answer_is="index0")) == ["2", "1"]


@pytest.mark.parametrize(
    ("numbers", "right"), [([0, 2], ["oak", "wool"]), ([1, 3], ["oak", "wool"]), ([0.0, 1.0], ["oak", "tin"])]
)
def test_an_index_counts_from_where_the_file_shows(load, numbers, right):
    assert answers(load([{"question": "Q", "choices": THREE, "label": n} for n in numbers])) == right


@pytest.mark.parametrize(
    ("numbers", "cause"), [([1, 2], "index0 or index1"), ([0, 3], "not among the choices")]
)
def test_an_index_that_the_file_does_not_settle_is_refused(load, numbers, cause):
    with pytest.raises(InputError, match=cause):
        load([{"question": "Q", "choices": THREE, "answer": n} for n in numbers])


@pytest.mark.parametrize(
    ("text", "choices", "answer"),
    [
        ('question,choices,answer\nQ,"oak, tin, wool",B', THREE, "tin"),
        ("question,Option A,Option B,Option C,Option D,answer\nQ,oak,tin,wool,,c", THREE, "wool"),
        ("question,a,b,c,answer\nQ,oak,tin,wool,a", THREE, "oak"),
        ("question,A,B,C,D,answer\nQ,oak,oak,tin,wool,C", THREE, "tin"),
        ("question,choices,answer\nQ,oak|oak|tin|wool,C", THREE, "tin"),
        ("question,choices,answer\nQ,oak|oak|tin|wool,4", THREE, "wool"),
        ("question,A,B,answer\nQ,B,A,A", ("B", "A"), "B"),
        ("question,choices,answer\nQ,1) oak|2) tin|3) wool,2", ("1) oak", "2) tin", "3) wool"), "2) tin"),
    ],
)
def test_ways_to_write_options(load, text, choices, answer):
    [task] = load(text)
    assert (task.choices, task.answer) == (choices, answer)


def test_an_options_own_label_wins_over_another_options_text(load):
    choices = [{"text": "2", "label": "1"}, {"text": "1", "label": "2"}]
    [task] = load([{"question": {"stem": "Q", "choices": choices}, "answerKey": "1"}])
    assert (task.question, task.answer) == ("Q", "2")


def test_columns_a_and_b_that_the_answers_do_not_name_are_no_options(load):
    [task] = one_warning("'a', 'b'", lambda: load("question,a,b,answer\nWhat is 2 + 3?,2,3,5"))
    assert (task.choices, task.answer) == ((), "5")


def test_unused_columns_are_named_once_and_answer_outranks_label(load):
    text = "question,answer,label,notes,blank\nQ,tin,easy,x,\nR,oak,hard,y,"
    assert answers(one_warning(r"unused columns: 'label', 'notes'\.", lambda: load(text))) == ["tin", "oak"]


def test_columns_map_any_other_name(load):
    rows = [{"ctx": "He lifts", "endings": THREE, "label": "0"}]
    [task] = load(rows, columns={"question": "ctx", "choices": "Endings"})
    assert task == Task(id="1", question="He lifts", choices=THREE, answer="oak")
    assert load("Quiz\nStem;Key\nQ;1", columns={"question": "stem", "answer": "key"})[0].answer == "1"
    with pytest.raises(InputError, match="no column 'stem' for the question"):
        load(rows, columns={"question": "stem"})
    with pytest.raises(InputError, match="Did you mean 'question'"):
        load(rows, columns={"qestion": "ctx"})


@pytest.mark.parametrize("options", [{"columns": {"question": "stem"}}, {"answer_is": "text"}])
def test_a_suite_takes_no_options_of_a_file(options):
    with pytest.raises(InputError, match="logic is a suite"):
        make_tasks("logic:each=1", **options)


def test_promptfoo_cells_become_checks():
    [tin], [oak], [year] = (task.checks for task in case("promptfoo.csv"))
    assert re.search(tin.pattern, "It is Tin.") and not re.search(tin.pattern, "Lead")
    assert (oak.equals, year.pattern) == ("oak", r"199\d")


def test_promptfoo_variables_and_numbered_expectations(load):
    text = "language,text,__expected1,__expected2,__expected3\n"
    text += "French,Hi,not-contains: {{text}}?,llm-rubric: Polite,Note: x"
    [task] = one_warning("variables by name: 'language', 'text'", lambda: load(text))
    assert task.prompt == "language: French\ntext: Hi"
    absent, judged, bare = task.checks
    assert (absent.pattern, absent.expect, bare.equals) == (r"Hi\?", False, "Note: x")
    assert judged.question.endswith("?\nPolite")


@pytest.mark.parametrize(
    ("cell", "warning"),
    [("icontains: tin", "name its column __expected"), ("", "'Expected' is empty throughout")],
)
def test_an_answer_column_that_cannot_be_meant_as_read_is_pointed_out(load, cell, warning):
    one_warning(warning, lambda: load(f"question,Expected\nQ,{cell}"))


def test_an_empty_system_message_is_left_out(load):
    [task] = load([{"input": [{"role": "system", "content": ""}, {"role": "user", "content": "Q"}]}])
    assert task == Task(id="1", question="Q")


def test_promptfoo_tests_in_yaml(load):
    [task] = load("tests:\n- vars: {topic: 'Why?'}\n  assert:\n  - {type: equals, value: 4}", "t.yaml")
    assert (task.question, task.checks[0].equals) == ("Why?", "4")


CALL = {"tool": "weather", "arguments": {"days": 2, "zip": "02", "metric": True, "at": [1.5, None]}}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", json.dumps({"question": "Q", **CALL})),
        ("t.jsonl", json.dumps({"question": "Q", "expected": CALL})),
        (
            "t.yaml",
            "- question: Q\n  tool: weather\n  arguments: {days: 2, zip: '02', metric: true, at: [1.5, ~]}",
        ),
        ("t.tsv", f"question\tanswer\nQ\t{json.dumps(CALL)}"),
    ],
    ids=["keys", "answer", "yaml", "cell"],
)
def test_an_expected_tool_call_keeps_its_types(load, name, text):
    [task] = load(text, name)
    [check] = task.checks
    assert task.answer is None
    assert json.dumps({"tool": check.tool, "arguments": check.arguments}) == json.dumps(CALL)


ROWS = [{"question": "A | B?", "answer": 2.5}, {"question": "Many?", "answer": 1250.0}]
TABLE = [Task(id="1", question="A | B?", answer="2.5"), Task(id="2", question="Many?", answer="1250")]


def test_a_workbook_is_read_below_its_title_and_other_sheets_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this quiz"])
    sheet = book.create_sheet("Tasks")
    for row in [["Problem"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert one_warning("Unused sheets: 'Sheet'", lambda: load_tasks(tmp_path / "t.xlsx")) == TABLE


def test_parquet_is_read_or_its_extra_is_named(tmp_path, monkeypatch):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    assert load_tasks(tmp_path / "t.parquet") == TABLE
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="'parquet' extra"):
        load_tasks(tmp_path / "t.parquet")


def test_a_markdown_table_among_prose(load):
    text = "# Quiz\n\n**Question** | Answer\n:--|--:\nA \\| B? | 2.5\n\n| Many? | 1250 |\n\nThe end."
    assert load(text, "t.md") == TABLE


def test_yaml_values_stay_as_written_and_a_cut_one_is_pointed_out(load):
    text = "- {question: Q, answer: no}\n- {question: R, answer: 1.10}\n- {question: S, answer: null}"
    assert answers(load(text, "t.yml")) == ["no", "1.10", None]
    one_warning("line 1: YAML reads '#5' as a comment", lambda: load("- question: Fix bug #5", "t.yml"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "question,__expected\nQ,is-json", "line 2: the kind of check 'is-json'"),
        ("t.csv", "question,__expected\nQ,similar(0.8): hi", "the kind of check 'similar'"),
        ("t.csv", "question,label,output\nQ,a,b", "'label' and 'output' both mean the answer"),
        ("t.csv", 'question,choices\nQ,"1,000, 2,000"', "commas .* are ambiguous"),
        ("t.csv", 'question,choices\nQ,"[oak, tin]"', "commas .* are ambiguous"),
        ("t.csv", "question,choices,answer\nQ,oak|tin|oak,oak", "a choice appears twice"),
        ("t.csv", "question,choices,answer\nQ,1) x|2) y,0\nR,1) x|2) y,1", "'0' is not among"),
        ("t.csv", "query,should_trigger\nQ,maybe", "true or false, not 'maybe'"),
        ("t.md", "|question|choices|\n|-|-|\n|Q|oak|tin|", "line 3: 3 cells under a header of 2"),
        ("t.json", '{"tasks": [{"input": "Q"}, {"input": ""}]}', "item 2: the question is empty"),
        ("t.json", '{"tasks": [], "data": []}', "under each of 'tasks', 'data'"),
        ("t.json", '{"input": [{"role": "assistant", "content": "Hi"}]}', "end with the assistant's reply"),
        ("t.yaml", "- question: Q\n- answer: A", "line 2: no 'question' key"),
        ("t.xlsx", "PK\x03\x04cut", "not a readable workbook"),
    ],
)
def test_what_is_ambiguous_or_unsupported_is_refused(load, name, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text, name)


def test_evals_become_questions_for_the_judge_and_never_hold_the_skill():
    read = lambda: load_tasks(CASES / "rooms" / "evals" / "evals.json")  # noqa: E731
    kettle, ladder = one_warning("Not attached: 'references/rooms.md'", read)
    assert [check.name for check in kettle.checks] == [
        "The reply names room Cobalt",
        "The reply names no other room",
    ]
    assert ladder.checks == (
        Check("expected output", question="Does the reply fit this description?\nNames room Amber."),
    )
    assert (ladder.prompt, ladder.answer) == ("Where is the ladder?", None)


@pytest.fixture
def evals(tmp_path):
    folder = shutil.copytree(CASES / "rooms", tmp_path / "rooms") / "evals"
    (folder / "files").mkdir()
    (folder / "files" / "list.txt").write_text("kettle\n")
    (folder / "files" / "scan.pdf").write_bytes(b"%PDF-1.4")
    (folder / "link.md").symlink_to(folder.parent / "SKILL.md")

    def load(**more):
        (folder / "evals.json").write_text(json.dumps({"evals": [{"prompt": "Q", **more}]}))
        return load_tasks(folder / "evals.json")[0]

    return load


@pytest.mark.parametrize("name", ["evals/files/list.txt", "files/list.txt", "evals\\files\\list.txt"])
def test_a_file_under_evals_is_attached(evals, name):
    assert evals(files=[name]).prompt == f'<file name="{name}">\nkettle\n</file>\n\nQ'


def test_the_answers_and_the_skill_are_not_attached_by_any_path(evals):
    names = ["evals/evals.json", "evals/../SKILL.md", "../SKILL.md", "evals/link.md", "SKILL.md"]
    assert one_warning("Not attached", lambda: evals(files=names)).prompt == "Q"


@pytest.mark.parametrize(("name", "cause"), [("evals/gone.txt", "no such"), ("files/scan.pdf", "binary")])
def test_an_input_that_cannot_be_attached_is_refused(evals, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        evals(files=[name])


def test_assertions_that_start_alike_get_their_own_names(evals):
    start = "The reply " + "really " * 20
    task = evals(expectations=[start + "rhymes", {"text": start + "scans"}, start + "rhymes"])
    assert [check.question.split()[-1] for check in task.checks] == ["rhymes", "scans"]


@needs_data
def test_the_public_files_give_their_answers():
    def rows(name):
        return [json.loads(line) for line in (DATA / "tasks" / name).read_bytes().splitlines()]

    sums, minds = "gsm8k-first-30.jsonl", "theory_of_mind.jsonl"
    assert answers(load_tasks(DATA / "tasks" / sums)) == [
        r["answer"].split()[-1].replace(",", "") for r in rows(sums)
    ]
    assert [(task.prompt, task.answer) for task in load_tasks(DATA / "tasks" / minds)] == [
        (row["input"][0]["content"], row["target"]) for row in rows(minds)
    ]
    [smallest] = load_tasks(DATA / "tasks" / "samples-mcq.csv")
    assert (len(smallest.choices), smallest.answer) == (10, "1")


@needs_data
@pytest.mark.parametrize(
    "name", ["tasks/flink-udf-evals.json", "skill_folders/diataxis-docs/evals/evals.json"]
)
def test_published_evals_give_their_prompts_and_checks(name):
    written = json.loads((DATA / name).read_bytes())["evals"]
    with warnings.catch_warnings(action="ignore"):
        tasks = load_tasks(DATA / name)
    for task, entry in zip(tasks, written, strict=True):
        assert (task.id, task.prompt, task.answer) == (str(entry["id"]), entry["prompt"], None)
        statements = [check.question.partition("\n")[2] for check in task.checks]
        assert statements == entry.get("assertions", [entry["expected_output"]])


WORDS = """input instruction history choices A B ideal label tool arguments __expected assert assertions files
expected_output should_trigger vars role content text type value stem evals"""
NAMES = st.sampled_from(WORDS.split())
SCALARS = (
    st.none()
    | st.integers(0, 3)
    | st.sampled_from(["", "A", "user", "regex", "(", "[1]", "a,b", "{1}", "\0"])
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=6
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(NAMES, VALUES, max_size=4), st.sampled_from(["t.json", "t.yaml"]))
def test_any_shape_gives_a_task_or_an_input_error(tmp_path_factory, record, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(json.dumps({"query": "Q", **record}))
    with warnings.catch_warnings(action="ignore"):
        try:
            assert load_tasks(path)[0].question
        except InputError as error:
            assert name in str(error)


def test_lists_as_pandas_writes_them_are_not_run_together(load):
    [task] = load("question,choices,answer\nq,['oak' 'tin' 'wool'],tin\n")
    assert task.choices == THREE
    arrays = (
        "{'text': array(['oak', 'tin', 'wool'], dtype=object), 'label': array(['A', 'B', 'C'], dtype='<U1')}"
    )
    assert load(f'question,choices,answer\nq,"{arrays}",B\n') == [task]
    chat = "[{'role': 'system', 'content': 'Be brief.'}\n {'role': 'user', 'content': 'Is array(x) tin?'}]"
    [task] = load(f"input,ideal\n\"{chat}\",['tin' 'stannum']\n")
    assert (task.question, task.answers) == ("Is array(x) tin?", ("tin", "stannum"))


def test_32_bit_numbers_in_parquet_gain_no_digits(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "question": ["a", "b"],
        "answer": pyarrow.array([0.1, 3], pyarrow.float32()),
        "choices": pyarrow.array([[0.1, 0.7], [3, 3.14]], pyarrow.list_(pyarrow.float32())),
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    tasks = load_tasks(tmp_path / "t.parquet")
    assert [(t.answer, t.choices) for t in tasks] == [("0.1", ("0.1", "0.7")), ("3", ("3", "3.14"))]


def test_hugging_faces_class_numbers_in_parquet_are_read_as_their_names(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    features = {"label": {"_type": "ClassLabel", "names": ["negative", "positive"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table({"question": ["Good?", "Bad?"], "label": [1, 0]}, metadata=metadata)
    parquet.write_table(table, tmp_path / "t.parquet")
    assert [task.answer for task in load_tasks(tmp_path / "t.parquet")] == ["positive", "negative"]


def test_a_hidden_sheet_gives_way_to_a_visible_one(tmp_path):
    book = openpyxl.Workbook()
    for sheet, answer in ((book.active, "old"), (book.create_sheet("New"), "new")):
        sheet.append(["question", "answer"])
        sheet.append(["q", answer])
    book["Sheet"].sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "t.xlsx")
    assert answers(one_warning("Unused sheets: 'Sheet'", lambda: load_tasks(tmp_path / "t.xlsx"))) == ["new"]


def test_a_markdown_table_that_notepad_saved_as_txt(load):
    assert load((CASES / "tasks" / "table.md").read_text(), "table.md.txt") == case("table.md")


@pytest.mark.parametrize(
    ("cell", "answer"),
    [("12,5%", "12.5%"), ("1.250,50 €", "1250.50 €"), ("2,5 kg", "2.5 kg"), ("1,5E-07", "1.5E-07"),
     ("$1,250", "$1,250"), ("1,2-dichloroethane", "1,2-dichloroethane")],
)  # fmt: skip
def test_a_decimal_comma_beside_a_unit(load, cell, answer):
    assert answers(load(f"question;answer\nq;{cell}\n")) == [answer]


@pytest.mark.parametrize("cell", ["#NAME?", "1.23457E+15", "WAHR"])
def test_an_answer_that_a_spreadsheet_rewrote_is_named(load, cell):
    assert answers(one_warning("line 2.*spreadsheet", lambda: load(f"question,answer\nq,{cell}\n"))) == [cell]
