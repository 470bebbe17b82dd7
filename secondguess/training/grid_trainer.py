"""What the compact network and the ranker share: the loop of updates, checkpoints, and held-out figures."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
from safetensors.torch import save

from secondguess.core.errors import InputError
from secondguess.core.observation import Public
from secondguess.environments.grid.world import GridWorld
from secondguess.environments.world import PERSON, Question, twins_or_questions
from secondguess.graphs.mindzero.trained import HeldOut, Manifest, Point
from secondguess.models.compact import checkpoint_path, restore, trained_weights
from secondguess.training.plan import TrainingPlan
from secondguess.training.report import TrainingReport, held_out
from secondguess.training.reward import reward

HORIZON = 24
VALIDATION = 100
CHECKPOINT_SECONDS = 15

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class GridTrainer(ABC):
    """`name` starts the name of a checkpoint. Held-out reward is taken after every `stride` steps."""

    name: ClassVar[str]
    default_steps: ClassVar[int]
    stride: ClassVar[int]

    def __init__(self, plan: TrainingPlan) -> None:
        world = plan.make_world()
        if not isinstance(world, GridWorld):
            raise InputError(
                f"The compact proposer and --task ranking are for grid-world only."
                f" For {plan.world}, use --proposer local:NAME with another task."
            )
        self.plan, self.world = plan, world
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed(0))
            self.network = self.build().to(self.device)
        self.weights = trained_weights(self.network)
        self.optimiser = torch.optim.Adam(self.weights.values(), betas=(0.9, 0.99))

    @abstractmethod
    def build(self) -> Any:
        """The untrained network."""

    @abstractmethod
    def update(self, step: int) -> float:
        """One update, which depends on `step` and on nothing that came before. Gives its mean reward."""

    @abstractmethod
    def goal_probs(self, public: Public, options: Sequence[str] | None = None) -> dict[str, float]: ...

    def seed(self, step: int) -> int:
        return random.Random(f"draws {self.plan.seed}/{step}").getrandbits(63)

    def descend(self, loss: Any, rate: float) -> None:
        """`rate` depends on the step and not on the limit, so that a longer run continues a shorter one."""
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()

    def train(self, say: Callable[[str], None]) -> TrainingReport:
        plan, manifest = self.plan, self.plan.manifest()
        if manifest.before is None:
            say(f"Measuring the untrained network on {self.device}.")
            manifest = manifest.replace(before=self.validate())
        if manifest.steps:
            self.resume(manifest.steps)
            say(f"Resuming after update {manifest.steps}.")
        saved = manifest.seconds
        while not plan.over(manifest, self.default_steps):
            step, begun = manifest.steps + 1, time.perf_counter()
            earned = self.update(step)
            seconds = manifest.seconds + time.perf_counter() - begun
            manifest.curve.append(Point(step=step, seconds=seconds, reward=earned))
            if seconds - saved >= CHECKPOINT_SECONDS or plan.over(manifest, self.default_steps):
                self.save(manifest)
                saved = seconds
                say(f"{int(seconds) // 60}:{int(seconds) % 60:02}  update {step}, reward {earned:.2f}, saved")
        parameters = sum(weight.numel() for weight in self.weights.values())
        return TrainingReport.of(manifest, self.validate(), device=self.device, parameters=parameters)

    @cached_property
    def _questions(self) -> list[Sequence[Question]]:
        return [twins_or_questions(self.world, seed) for seed in self.plan.validation_seeds(VALIDATION)]

    def validate(self) -> HeldOut:
        """The reward of the network's belief, and its answers. This alone reads the right answers."""
        rewards = [
            [
                reward(public, PERSON, self.goal_probs(public).items(), self.plan.ablation)
                for public in list(self.world.watch(seed))[: HORIZON : self.stride]
            ]
            for seed in self.plan.validation_seeds(VALIDATION)
        ]
        answers = [list(map(self._is_right, asked)) for asked in self._questions]
        return held_out(rewards, answers, self._questions)

    def _is_right(self, question: Question) -> bool | None:
        """None if the two options weigh the same."""
        options = question.inquiry.hypotheses
        right = self.goal_probs(question.seen, list(options.values()))[options[question.task.answer or ""]]
        return None if right == 0.5 else right > 0.5

    def save(self, manifest: Manifest) -> None:
        tensors = {name: weight.detach() for name, weight in self.weights.items()}
        for name, weight in self.weights.items():
            tensors |= {f"{part}/{name}": self.optimiser.state[weight][part] for part in _MOMENTS}
        path = checkpoint_path(self.plan.out, manifest.steps, self.name)
        path.write_bytes(save(tensors))
        manifest.write(self.plan.out)
        for old in set(self.plan.out.glob(f"{self.name}-[0-9]*.safetensors")) - {path}:
            old.unlink()

    def resume(self, steps: int) -> None:
        path = checkpoint_path(self.plan.out, steps, self.name)
        tensors = restore(self.network, path)
        try:
            state = {
                n: {part: tensors[f"{part}/{name}"] for part in _MOMENTS}
                for n, name in enumerate(self.weights)
            }
        except KeyError:
            raise InputError(f"{path} has no optimiser state to resume from. Choose another --out.") from None
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
