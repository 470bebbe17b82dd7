"""Hidden states and log-probabilities against transformers' own, in float32."""

import itertools

import numpy as np
import pytest
import torch
from transformers import Gemma2Config, Gemma2ForCausalLM

from secondguess import InputError, Model
from secondguess.models.local import states
from secondguess.models.local.engine import Engine, engine
from secondguess.models.local.states import Reader
from secondguess.models.local.writing import Order

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
# With a shared beginning, a repeat, and one that is the beginning of another.
SEQUENCES = [[1, 40, 50, 60, 70], [1, 40, 50, 90], [1, 40, 50, 90], [1, 40], [80, 40, 50, 33, 34, 35]]


@pytest.fixture(scope="module")
def smol():
    return engine(NAME, "cpu", "float32")


@pytest.fixture(scope="module")
def windowed(smol):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 4, "num_hidden_layers": 4}
    config = Gemma2Config(vocab_size=100, sliding_window=3, final_logit_softcapping=0.1, **sizes)
    served = Engine(Gemma2ForCausalLM(config).eval(), smol.tokenizer, memory=1e6)
    yield served
    served.close()


@pytest.fixture(scope="module")
def reader():
    return Reader.of(Model(f"local:{NAME}", settings={"dtype": "float32", "device": "cpu"}))


@pytest.mark.parametrize("kind", ["smol", "windowed"])
def test_states_and_log_probabilities_are_transformers_own(kind, request):
    served = request.getfixturevalue(kind)
    reader = Reader(served)
    last = reader.layers - 1
    found = list(reader.read(SEQUENCES, [2, 0, last]))
    logs = list(reader.log_probs((tokens[:1], tokens[1:]) for tokens in SEQUENCES))
    for tokens, read, log in zip(SEQUENCES, found, logs, strict=True):
        with torch.inference_mode():
            ids = torch.tensor([tokens])
            own = served.network(ids, labels=ids, output_hidden_states=True)
            # transformers gives the last block's output only after the final norm.
            read[last] = served.network.model.norm(torch.from_numpy(read[last])).numpy()
        for layer in (0, 2, last):
            np.testing.assert_allclose(read[layer], own.hidden_states[layer + 1][0], rtol=1e-3, atol=1e-3)
        assert log == pytest.approx(-own.loss.item() * (len(tokens) - 1), abs=1e-3)


def test_one_pass_computes_shared_tokens_once_and_stops_at_the_deepest_layer(smol, reader):
    seen = []
    blocks = smol.network.model.layers
    with (
        blocks[1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[1])),
        blocks[2].register_forward_pre_hook(lambda *_: seen.append("too deep")),
    ):
        shapes = [read[1].shape for read in reader.read(SEQUENCES, [1])]
    assert (seen, shapes) == ([5 + 1 + 6], [(len(tokens), 576) for tokens in SEQUENCES])


def test_sequences_are_taken_a_batch_at_a_time(reader):
    taken = itertools.count()
    next(reader.read(([1, 2 + next(taken)] for _ in range(10_000)), [0]))
    assert next(taken) == states.BATCH_SEQUENCES


def test_reading_while_the_engine_writes_changes_neither(smol, reader):
    order = Order(SEQUENCES[0], None, 3, 0.0, 0)
    written, unbatched = smol.submit(order).result().written, next(reader.read(SEQUENCES, [1]))[1]
    future = smol.submit(order)
    while not future.done():
        np.testing.assert_allclose(next(reader.read(SEQUENCES, [1]))[1], unbatched, atol=1e-4)
    assert future.result().written == written


def test_bad_requests_name_their_cause(reader):
    with pytest.raises(InputError, match=r"openai:gpt-5-mini.*hidden states.*local:NAME"):
        Reader.of(Model("openai:gpt-5-mini"))
    with pytest.raises(InputError, match="layers 0 to 29, and no layer 30"):
        reader.read(SEQUENCES, [30])
    with pytest.raises(InputError, match="a text has 9000"):
        list(reader.read([[1] * 9000], [0]))
    with pytest.raises(InputError, match="one of continuation"):
        list(reader.log_probs([([1], [])]))
