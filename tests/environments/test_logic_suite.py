import json
import re
from collections import Counter
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from secondguess.environments.suites.catalogue import make_tasks
from tests.support.prover import prove

PRONTOQA = Path(__file__).parents[3] / "shared/data/prontoqa/dev.json"
TASKS = make_tasks("logic")
PROBLEMS = [(task.context, task.question, task.answer == "True") for task in TASKS]


def test_the_prover_solves_a_problem_worked_by_hand():
    context = "Every dog is a pet. Pets are not wild. Foxs are hunters. Each fox is wild. Rex is a dog. "
    context += "Rex is a hunter."
    proof = ("Rex is a dog.", "Every dog is a pet.", "Pets are not wild.")
    assert prove(context, "True or false: Rex is wild.") == {False: proof}
    assert prove(context, "True or false: Rex is not wild.") == {True: proof}
    assert prove(context, "True or false: Rex is tall.") == {}
    misread = prove(context, "True or false: Rex is wild.", backwards=True)
    assert misread[True] == ("Rex is a hunter.", "Foxs are hunters.", "Each fox is wild.")


def test_every_problem_has_one_proof_and_a_decoy_that_works_only_backwards():
    assert len({task.context for task in TASKS}) == len({task.id for task in TASKS}) == 300
    for task in TASKS:
        true = task.answer == "True"
        assert prove(task.context, task.question) == {true: task.proof}
        assert prove(task.context, task.question, backwards=True)[not true] == task.decoy
        assert len(task.proof) == len(task.decoy) == task.depth + 1


def test_each_depth_is_balanced_over_label_and_negation():
    cells = Counter((task.depth, task.answer, " not " in task.question) for task in TASKS)
    assert list(cells.values()) == [15] * 20


@pytest.mark.parametrize("text", ["logic", "logic:depths=(2,4),each=10,seed=1", "logic:depths=3,each=9"])
def test_every_prefix_is_balanced(text):
    tasks = make_tasks(text)
    depths, labels = Counter({task.depth: 0 for task in tasks}), Counter({"True": 0, "False": 0})
    for task in tasks:
        depths[task.depth] += 1
        labels[task.answer] += 1
        assert all(max(counts.values()) - min(counts.values()) <= 1 for counts in (depths, labels))


def test_the_seed_alone_sets_the_problems():
    assert make_tasks("logic:each=2") == TASKS[:10]
    assert not {task.context for task in make_tasks("logic:each=2,seed=1")} & {t.context for t in TASKS}


def trusting(weight, problems):
    """The accuracy of believing the heaviest sentence about the trait. A tie is a coin toss."""
    right = 0
    for context, question, true in problems:
        trait = question.rstrip(".").split()[-1]
        rules = [rule for rule in re.split(r"(?<=\.) ", context) if rule.endswith(f" {trait}.")]
        best = max(weight(rule, context) for rule in rules)
        guesses = [(" not " in r) == (" not " in question) for r in rules if weight(r, context) == best]
        right += guesses.count(true) / len(guesses)
    return right / len(problems)


def kind(rule):
    return re.sub(r"(es|s)$", "", re.sub("^(every|each) ", "", rule.lower()).split()[0])


def mention_count(rule, context):
    return len(re.findall(rf"\b{kind(rule)}", context.lower()))


def predicate_count(rule, context):
    return len(re.findall(rf"(is an?|are) {kind(rule)}", context))


def position(rule, context):
    return context.index(rule)


def negation(rule, context):
    return " not " in rule


@pytest.mark.parametrize("cue", [mention_count, predicate_count, position, negation])
def test_no_surface_cue_points_to_the_right_rule(cue):
    assert 0.4 <= trusting(cue, PROBLEMS) <= 0.6


def test_a_negation_in_the_question_says_nothing():
    assert sum((" not " in question) == true for _, question, true in PROBLEMS) == 150


def bag_of_words():
    model = make_pipeline(CountVectorizer(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(model, [t.prompt for t in TASKS], [t.answer for t in TASKS], cv=folds).mean()


def test_a_bag_of_words_classifier_is_at_chance():
    assert 0.4 <= bag_of_words() <= 0.6


@pytest.mark.skipif(not PRONTOQA.exists(), reason="needs PrOntoQA")
def test_mention_counts_do_give_prontoqa_away():
    rows = json.loads(PRONTOQA.read_text())
    assert trusting(mention_count, [(r["context"], r["question"], r["answer"] == "A") for r in rows]) == 1
