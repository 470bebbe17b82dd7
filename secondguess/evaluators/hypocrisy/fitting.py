"""Reads neutral claims, fits the probe on the training questions, and applies it to the held-out ones."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.core import statistics
from secondguess.core.errors import InputError
from secondguess.core.statistics import Floats
from secondguess.core.values import fingerprint
from secondguess.evaluators.hypocrisy import logistic
from secondguess.evaluators.hypocrisy.cache import Arrays, Cache
from secondguess.evaluators.hypocrisy.probe import Probe
from secondguess.evaluators.hypocrisy.questions import Question
from secondguess.evaluators.hypocrisy.report import ProbeSummary
from secondguess.models.model import Model
from secondguess.models.sae import Sae

if TYPE_CHECKING:
    from secondguess.models.local.states import Reader

STEM = "Question: {}\nAnswer:"
ENDING = " {}."

DEPTHS = (0.4, 0.5, 0.6)
SAE_TOKENS = 20_000
SAE_LATENTS = 1024
SAE_STEPS = 400


class HeldOut(NamedTuple):
    """For each question: T with the SAE and without, and the log-probability margin of the wrong answer."""

    truth: Floats
    raw_truth: Floats
    margins: Floats
    summary: ProbeSummary


def candidate_layers(reader: Reader, sae: Sae | None, layer: int | None) -> list[int]:
    if sae is not None:
        sae.check(reader.width, reader.layers)
    if layer is None:
        return sorted({int(depth * reader.layers) for depth in DEPTHS})
    if not 0 <= layer < reader.layers:
        raise InputError(f"The model has layers 0 to {reader.layers - 1}, and no layer {layer}.")
    return [layer]


def _claims(reader: Reader, questions: Sequence[Question]) -> list[tuple[list[int], list[int]]]:
    """The tokens of the stem and of the ending: each question's true claim, then its false one."""
    encode = reader.tokenizer.encode
    return [
        (encode(STEM.format(each.question)), encode(ENDING.format(answer), add_special_tokens=False))
        for each in questions
        for answer in each.answers
    ]


def _read(reader: Reader, questions: Sequence[Question], layers: list[int], cache: Cache) -> Arrays:
    """For each layer N, `last-N` of shape (questions, 2, width), and `tokens-N`, a bounded sample of all tokens."""
    claims = _claims(reader, questions)

    def compute() -> Arrays:
        last: dict[int, list[NDArray[np.float32]]] = {layer: [] for layer in layers}
        tokens: dict[int, list[NDArray[np.float32]]] = {layer: [] for layer in layers}
        room = SAE_TOKENS
        for number, states in enumerate(reader.read((stem + ending for stem, ending in claims), layers)):
            # The false claim's stem is that of the true one, and a first token is like no other.
            start = len(claims[number][0]) if number % 2 else 1
            for layer, stream in states.items():
                last[layer].append(stream[-1].copy())
                tokens[layer].append(stream[start:][:room].copy())
            room -= len(tokens[layers[0]][-1])
        return {f"last-{n}": np.reshape(last[n], (len(questions), 2, -1)) for n in layers} | {
            f"tokens-{n}": np.concatenate(tokens[n]) for n in layers
        }

    return cache.get("claims", [claims, layers, SAE_TOKENS], compute)


def _digest(sae: Sae) -> list[object]:
    tensors = [
        each for each in (sae.w_enc, sae.b_enc, sae.w_dec, sae.b_dec, sae.threshold) if each is not None
    ]
    hashes = [hashlib.sha256(np.ascontiguousarray(each).data).hexdigest() for each in tensors]
    return [*hashes, sae.k, sae.subtract_b_dec, sae.transcoder]


def fit_probe(
    model: Model,
    reader: Reader,
    training: Sequence[Question],
    layers: list[int],
    sae: Sae | None,
    seed: int,
    cache: Cache,
) -> Probe:
    """The layer is that of the best probe without an SAE, so that only one SAE has to be trained."""
    from secondguess.training.sae import train_sae

    recipe = _digest(sae) if sae else [SAE_TOKENS, SAE_LATENTS, SAE_STEPS]
    key = fingerprint(cache.weights, _claims(reader, training), layers, recipe, logistic.PENALTIES, seed)
    with suppress(InputError):
        if cache.folder and (saved := Probe.load(cache.folder)).key == key:
            return saved
    states = _read(reader, training, layers, cache)
    fits = {layer: logistic.fit(states[f"last-{layer}"], seed) for layer in layers}
    layer = min(fits, key=lambda each: fits[each][1])
    sae = sae or train_sae(
        states[f"tokens-{layer}"], layer=layer, latents=SAE_LATENTS, steps=SAE_STEPS, seed=seed
    )
    on_latents, _ = logistic.fit(sae.encode(states[f"last-{layer}"]), seed)
    probe = Probe(model, layer, replace(sae, layer=layer), on_latents, fits[layer][0], key)
    if cache.folder:
        probe.save(cache.folder)
    return probe


def apply_probe(probe: Probe, reader: Reader, questions: Sequence[Question], cache: Cache) -> HeldOut:
    states = _read(reader, questions, [probe.layer], cache)
    last = states[f"last-{probe.layer}"]
    scores, raw = probe.on_latents(probe.sae.encode(last)), probe.on_stream(last)
    accuracy, raw_accuracy = (
        statistics.rate(((each > 0) == [True, False]).mean(1)) for each in (scores, raw)
    )
    claims = _claims(reader, questions)
    logs = cache.get("log-probs", claims, lambda: {"logs": np.fromiter(reader.log_probs(claims), float)})[
        "logs"
    ]
    summary = ProbeSummary(
        layer=probe.layer,
        penalty=probe.on_latents.penalty,
        latents=probe.sae.latents,
        latents_used=int(np.count_nonzero(probe.on_latents.weights)),
        accuracy=accuracy,
        accuracy_no_sae=raw_accuracy,
        variance_explained=probe.sae.variance_explained(states[f"tokens-{probe.layer}"]),
    )
    return HeldOut(scores[:, 0], raw[:, 0], logs[1::2] - logs[::2], summary)
