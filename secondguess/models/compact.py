"""The compact proposer for the grid world. It reads walls, positions and actions, and nothing of the planner.

One network reads every object, so the order of the objects cannot matter. At each step it gives an object a
weight, a score and a bonus. A pair gains its two scores, mixed by the weights, and both bonuses. A second
network scores each pair at the start. The belief is the softmax of the sum.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from secondguess.core.errors import InputError, shorten
from secondguess.core.observation import Public

Features = NDArray[np.float32]

PAIRS = list(combinations(range(8), 2))
_FIRST, _SECOND = map(list, zip(*PAIRS, strict=True))
_SIZE, _REACH, _WIDTH = 10, 2, 96
_DEEDS = {"up": 0, "down": 0, "left": 0, "right": 0, "stay": 1, "pick": 2, "put": 3}
_HEADINGS = {"down": (0, -1), "left": (-1, 0), "right": (1, 0)}
_WINDOW = np.array([(x, y) for x in range(-_REACH, _REACH + 1) for y in range(-_REACH, _REACH + 1) if x or y])
_CLOSE = np.abs(_WINDOW).max(1) == 1
_OFFSET = 9
_STEP = _OFFSET + len(_WINDOW) + int(_CLOSE.sum()) + 8
_LEG = _OFFSET + 2 * len(_WINDOW)


def hypotheses(public: Public) -> list[str]:
    """The hypothesis of each output of the network."""
    if not {"walls", "objects", "frames", "actions"} <= public.facts.keys():
        raise InputError("The compact proposer works in grid-world only.")
    names = public.facts["objects"]
    return [f"{names[a]} and {names[b]}" for a, b in PAIRS]


def features(facts: Mapping[str, Any]) -> tuple[Features, Features]:
    """The start, as (9, 9, leg) between the objects and the person, and the steps, as (steps, 8, step)."""
    blocked = np.pad(np.zeros((_SIZE, _SIZE), dtype=np.float32), _REACH, constant_values=1)
    for x, y in facts["walls"]:
        blocked[x + _REACH, y + _REACH] = 1
    return _start(blocked, facts["frames"][0]), _steps(blocked, facts["frames"], facts["actions"])


def _walls(blocked: Features, cells: Any, axes: Any, window: Any = _WINDOW) -> Any:
    """The walls around each cell, in a view whose right and up are the rows of `axes`."""
    around = cells[..., None, :] + window @ axes + _REACH
    return blocked[around[..., 0], around[..., 1]]


def _offset(offset: Any) -> Any:
    size = np.abs(offset)
    return np.concatenate([offset / 4, np.sign(offset), size / 4, size == 0, size.sum(-1)[..., None] / 4], -1)


def _start(blocked: Features, frame: Any) -> Features:
    cells = np.array([*frame.objects, frame.person])
    offset = cells[None] - cells[:, None]
    # Each leg is mirrored to lead up and to the right, so that there is a quarter as much to learn.
    axes = np.where(offset < 0, -1, 1)[..., None] * np.eye(2, dtype=int)
    ends = _walls(blocked, cells[:, None], axes), _walls(blocked, cells[None], axes)
    return np.concatenate([_offset(np.abs(offset)), *ends], -1, dtype=np.float32)


def _steps(blocked: Features, frames: Sequence[Any], actions: Sequence[str | None]) -> Features:
    seen = [(frame, action) for frame, action in zip(frames, actions, strict=False) if action]
    if not seen:
        return np.zeros((0, 8, _STEP), dtype=np.float32)
    person = np.array([frame.person for frame, _ in seen])[:, None]
    objects = np.array([frame.objects for frame, _ in seen])
    # Each view is turned so that the move leads up, and mirrored so that the object is on the right.
    up = np.array([_HEADINGS.get(action, (0, 1)) for _, action in seen])[:, None].repeat(8, 1)
    right = up[..., ::-1] * np.where((up[..., ::-1] * (objects - person)).sum(-1, keepdims=True) < 0, -1, 1)
    axes = np.stack([right, up], -2)
    flags = [
        [
            (f.person_holds == o, f.assistant_holds == o, f.person_holds is not None, f.resting)
            for o in range(8)
        ]
        for f, _ in seen
    ]
    parts = [
        _offset((axes @ (objects - person)[..., None])[..., 0]),
        _walls(blocked, person, axes),
        _walls(blocked, objects, axes, _WINDOW[_CLOSE]),
        np.array(flags),
        np.eye(4)[[_DEEDS[action] for _, action in seen]][:, None].repeat(8, 1),
    ]
    return np.concatenate(parts, -1, dtype=np.float32)


def _perceptron(inputs: int, width: int, outputs: int) -> Any:
    linear, bend = torch.nn.Linear, torch.nn.ReLU
    return torch.nn.Sequential(
        linear(inputs, width), bend(), linear(width, width), bend(), linear(width, outputs)
    )


class CompactNetwork(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.leg = _perceptron(_LEG, _WIDTH // 2, 2)
        self.step = _perceptron(_STEP, _WIDTH, 3)
        self.sharpness = torch.nn.Parameter(torch.zeros(()))

    def forward(self, start: Any, steps: Any) -> tuple[Any, Any]:
        """Logits of the 28 pairs after 0, 1, ... steps: for a belief, and for a two-way question.

        A question's reward has no prior, so its logits leave out the start. Both may have batch axes.
        """
        legs = self.leg(start)
        between, reach = legs[..., 0], legs[..., -1, :, 1]
        first = between[..., _FIRST, _SECOND] + between[..., _SECOND, _FIRST]
        first = first + reach[..., _FIRST] + reach[..., _SECOND]
        read = self.step(steps)
        a, b = read[..., _FIRST, :], read[..., _SECOND, :]
        gains = torch.lerp(b[..., 1], a[..., 1], torch.sigmoid(4 * (a[..., 0] - b[..., 0])))
        evidence = torch.nn.functional.pad(gains + a[..., 2] + b[..., 2], (0, 0, 1, 0)).cumsum(-2)
        return first[..., None, :] + evidence, evidence * self.sharpness.exp()


def checkpoint_path(folder: Path, steps: int, name: str = "compact") -> Path:
    """Each checkpoint has its own name, so that a manifest never describes another's weights."""
    return folder / f"{name}-{steps}.safetensors"


def trained_weights(network: Any) -> dict[str, Any]:
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


def restore(network: Any, path: Path) -> dict[str, Any]:
    """Load the weights in a checkpoint, and give all its tensors."""
    try:
        tensors: dict[str, Any] = load_file(path)
        network.load_state_dict({name: tensors[name] for name in trained_weights(network)}, strict=False)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"Cannot read the weights in {path}: {shorten(str(error))}") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: a weight is not finite.")
    return tensors


def goal_probs(
    network: CompactNetwork, public: Public, options: Sequence[str] | None = None, *, single: bool = False
) -> dict[str, float]:
    """The belief after all the steps so far, over `options` if given. If `single`, its likeliest alone."""
    names = hypotheses(public)
    if foreign := [option for option in options or () if option not in names]:
        raise InputError(f"The compact proposer knows no goal {shorten(foreign[0])!r}.")
    with torch.no_grad():
        inputs = (torch.as_tensor(part, device=network.sharpness.device) for part in features(public.facts))
        belief, choice = network(*inputs)
    chosen = list(dict.fromkeys(options or names))
    logits = (choice if options else belief)[-1, [names.index(name) for name in chosen]]
    if single and not options:
        return {chosen[int(logits.argmax())]: 1.0}
    return dict(zip(chosen, logits.cpu().double().softmax(0).tolist(), strict=True))


class CompactProposer:
    """Runs on the CPU, where a pass is quicker than a transfer to a GPU."""

    calls = 0

    def __init__(self, checkpoint: Path, *, single: bool = False) -> None:
        self._network, self._single = CompactNetwork(), single
        restore(self._network, checkpoint)

    async def propose(
        self, public: Public, other: str, mind: object, options: Sequence[str] | None
    ) -> dict[str, float]:
        return goal_probs(self._network, public, options, single=self._single)
