import json

import pytest

pytest.importorskip("peft")

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from secondguess.core.errors import InputError
from secondguess.environments.grid.rules import OBJECTS, Frame
from secondguess.environments.grid.world import GridWorld
from secondguess.models import ranker
from secondguess.training import grid_trainer, ranking
from secondguess.training.entry import train_proposer
from secondguess.training.plan import TrainingPlan

WORDS = "? zero one two three four five six seven eight nine ahead behind left right Walked Carried"


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(grid_trainer, "VALIDATION", 2)
    monkeypatch.setattr(ranking, "MOMENTS", 3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder, vocabulary = tmp_path_factory.mktemp("tiny"), {word: n for n, word in enumerate(WORDS.split())}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template="{{ messages }}").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return f"local:{folder}"


def train(out, model, **options):
    return train_proposer("grid-world", out=out, proposer=model, task="ranking", **options)


def test_a_line_is_offsets_in_the_view_of_the_walk_and_needs_no_walls():
    cells = ((1, 1), (9, 6), (4, 0), *[(9, 9)] * 5)
    walked = [Frame((5, 5), (0, 0), cells), Frame((4, 2), (0, 0), cells)]
    facts = {"objects": OBJECTS, "frames": walked}
    assert ranker.line(facts, "apple and book") == (
        "Walked three ahead one left. Near goal four behind five right. Far goal one ahead three left."
    )
    facts["frames"] = [*walked, Frame((4, 0), (0, 0), cells, 2), Frame((2, 0), (0, 0), cells, 2)]
    assert ranker.line(facts, "apple and cup") == "Carried two ahead zero left. Goal one ahead one left."
    assert ranker.line(facts, "apple and book") == ranker.OTHER_LOAD


def test_a_resumed_run_ends_as_an_unbroken_one_and_its_folder_answers_questions(tiny, tmp_path, cli):
    train(tmp_path / "whole", tiny, steps=3)
    train(tmp_path / "parts", tiny, steps=1)
    train(tmp_path / "parts", tiny, steps=3)
    whole, parts = (load_file(tmp_path / name / "ranker-3.safetensors") for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole)
    assert all(weight.any() for name, weight in whole.items() if "lora_B" in name)
    asked = cli("mindzero", "qa", "grid-world", "--episodes", 1, "--proposer", tmp_path / "whole", "--json")
    result = json.loads(asked.stdout)
    assert result["method"].startswith("MindZero")
    assert (result["questions"], result["invalid"], result["calls"]["made"]) == (4, 0, 0)


def test_training_needs_only_what_is_public(tiny, tmp_path, monkeypatch):
    plan, seen, watch = TrainingPlan("grid-world", tmp_path, tiny, task="ranking"), {}, GridWorld.watch
    monkeypatch.setattr(
        GridWorld, "watch", lambda world, seed: seen.setdefault(seed, list(watch(world, seed)))
    )
    first, second = ranking.Trainer(plan), ranking.Trainer(plan)
    first.update(1)
    monkeypatch.setattr(GridWorld, "watch", lambda world, seed: seen[seed])
    for name in ("start", "goal", "private", "questions", "twins"):
        monkeypatch.setattr(GridWorld, name, None)
    second.update(1)
    assert all(map(torch.equal, first.weights.values(), second.weights.values()))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"world": "household"}, "grid-world only"),
        ({"proposer": "compact"}, "for a language model"),
        ({"ablation": "no-prior"}, "needs --task hypotheses"),
    ],
)
def test_a_mistake_is_refused_before_a_model_is_loaded(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        train_proposer(
            **{"world": "grid-world", "proposer": "local:absent", **settings}, out=tmp_path, task="ranking"
        )
