"""Trains the compact network from nothing, by group-relative updates on the self-supervised reward."""

import math
import random
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save

from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation, Public
from secondguess.core.sync import wait
from secondguess.environments.grid.world import GridWorld
from secondguess.environments.world import ASSISTANT, PERSON
from secondguess.graphs.mindzero.trained import HeldOut, Manifest, Point
from secondguess.models import compact
from secondguess.training.plan import TrainingPlan
from secondguess.training.report import TrainingReport, held_out
from secondguess.training.reward import Floats, bound, log_joints, reward

STEPS = 800
GROUP = 16
HYPOTHESES = 8
FRESH, KEPT = 4, 8
"""An update watches `FRESH` new episodes, and learns from those of the last `KEPT` updates."""
ASSISTED = 1
HORIZON = 24
QUESTIONS = 4
VALIDATION = 100
CHECKPOINT_SECONDS = 15

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
_NEIGHBOURS = np.array(
    [[n for n, other in enumerate(compact.PAIRS) if len({*pair, *other}) == 3] for pair in compact.PAIRS]
)


class Lesson(NamedTuple):
    """One episode, padded to `HORIZON`: the network's input, and the reward's terms after each step."""

    start: compact.Features
    steps: compact.Features
    joints: Floats
    likelihoods: Floats
    real: Floats


def advantages(rewards: Floats) -> Floats:
    """Each reward relative to its group, which is the first axis. Equal rewards teach nothing."""
    relative: Floats = (rewards - rewards.mean(0)) / (rewards.std(0) + 0.01)
    return relative


class Trainer:
    def __init__(self, plan: TrainingPlan) -> None:
        world = plan.make_world()
        if not isinstance(world, GridWorld):
            raise InputError(
                f"The compact proposer is for grid-world only. For {plan.world}, use --proposer local:NAME."
            )
        self.plan, self.world = plan, world
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed(0))
            self.network = compact.CompactNetwork().to(self.device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), betas=(0.9, 0.99))
        self._lessons = lru_cache(KEPT)(self._watch)

    def _seed(self, step: int) -> int:
        return random.Random(f"draws {self.plan.seed}/{step}").getrandbits(63)

    def _watch(self, step: int) -> list[Lesson]:
        seeds = self.plan.training_seeds(step, FRESH)
        seen = [wait(assisted(self.world, seed, HORIZON)) for seed in seeds[:ASSISTED]]
        seen += [unassisted(self.world, seed, HORIZON) for seed in seeds[ASSISTED:]]
        return [self._lesson(public) for public in seen]

    def _lesson(self, public: Public) -> Lesson:
        start, steps = compact.features(public.facts)
        joints = log_joints(public, PERSON, compact.hypotheses(public), self.plan.ablation)
        rows = steps, joints, joints - joints[0], np.ones(len(joints))
        filler = HORIZON - len(steps)
        return Lesson(start, *(np.concatenate([r, np.zeros((filler, *r.shape[1:]), r.dtype)]) for r in rows))

    def _tensor(self, values: Any) -> Any:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def update(self, step: int) -> float:
        """One update, with a group of outputs for every prefix of every episode. Gives their mean reward."""
        rng = np.random.default_rng(self._seed(step))
        lessons = [one for past in range(max(1, step - KEPT + 1), step + 1) for one in self._lessons(past)]
        batch = Lesson(*map(np.stack, zip(*lessons, strict=True)))
        real = batch.real > 0
        beliefs, choices = (
            logits[self._tensor(real) > 0]
            for logits in self.network(self._tensor(batch.start), self._tensor(batch.steps))
        )
        proposing, rewards = self._propose(beliefs, batch.joints[real], rng)
        self.optimiser.zero_grad()
        (proposing + self._choose(choices, batch.likelihoods[real], rng)).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        # The rate depends on the step and not on the limit, so that a longer run continues a shorter one.
        self.optimiser.param_groups[0]["lr"] = 4e-3 * min(step / 20, 1 / math.hypot(1, step / 250))
        self.optimiser.step()
        return float(rewards.mean())

    def _propose(self, logits: Any, joints: Floats, rng: np.random.Generator) -> tuple[Any, Floats]:
        """An output is a set of hypotheses drawn from the network. Merged, their shares are its q."""
        size = 1 if self.plan.ablation == "one-hypothesis" else HYPOTHESES
        counts = _draw(logits, size, rng)
        rewards = bound(counts / size, joints, self.plan.ablation)
        return self._loss(logits, counts / math.sqrt(size), rewards), rewards

    def _choose(self, logits: Any, likelihoods: Floats, rng: np.random.Generator) -> Any:
        """Two-way questions on random pairs that share an object. A choice earns its log-likelihood."""
        one = rng.integers(len(_NEIGHBOURS), size=(len(logits), QUESTIONS))
        options = np.stack([one, _NEIGHBOURS[one, rng.integers(_NEIGHBOURS.shape[1], size=one.shape)]], -1)
        rows = np.arange(len(logits))[:, None, None]
        offered = logits.gather(1, self._tensor(options).long().flatten(1)).view(options.shape)
        counts = _draw(offered, 1, rng)
        return self._loss(offered, counts, (counts * likelihoods[rows, options]).sum(-1))

    def _loss(self, logits: Any, counts: Floats, rewards: Floats) -> Any:
        """−mean(advantage · log P(output)). The outputs are drawn afresh, so no ratio needs clipping."""
        weights = (advantages(rewards)[..., None] * counts).mean(0)
        return -(self._tensor(weights) * logits.log_softmax(-1)).sum(-1).mean()

    def validate(self) -> HeldOut:
        """The reward of the network's belief after every fourth step, and its answers to the questions."""
        rewards, answers, ablation = [], [], self.plan.ablation
        for seed in self.plan.validation_seeds(VALIDATION):
            seen = list(self.world.watch(seed))[:HORIZON:4]
            rewards.append(
                [reward(p, PERSON, compact.goal_probs(self.network, p).items(), ablation) for p in seen]
            )
            marks = []
            for question in self.world.questions(seed):
                options = question.inquiry.hypotheses
                belief = compact.goal_probs(self.network, question.seen, list(options.values()))
                marks.append(max(options, key=lambda option: belief[options[option]]) == question.task.answer)
            answers.append(marks)
        return held_out(rewards, answers)

    def save(self, manifest: Manifest) -> None:
        tensors = dict(self.network.state_dict())
        for name, parameter in self.network.named_parameters():
            tensors |= {f"{part}/{name}": self.optimiser.state[parameter][part] for part in _MOMENTS}
        path = compact.checkpoint_path(self.plan.out, manifest.steps)
        path.write_bytes(save(tensors))
        manifest.write(self.plan.out)
        for old in set(self.plan.out.glob("compact-[0-9]*.safetensors")) - {path}:
            old.unlink()

    def resume(self, steps: int) -> None:
        path = compact.checkpoint_path(self.plan.out, steps)
        tensors, names = compact.restore(self.network, path), dict(self.network.named_parameters())
        try:
            state = {
                n: {part: tensors[f"{part}/{name}"] for part in _MOMENTS} for n, name in enumerate(names)
            }
        except KeyError:
            raise InputError(f"{path} has no optimiser state to resume from. Choose another --out.") from None
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})


def _draw(logits: Any, size: int, rng: np.random.Generator) -> Floats:
    """For each of a group of outputs, how often each hypothesis is among its `size` draws."""
    probs = logits.detach().cpu().double().softmax(-1).numpy()
    return rng.multinomial(size, probs, size=(GROUP, *probs.shape[:-1])).astype(float)


def train_compact(plan: TrainingPlan, say: Callable[[str], None]) -> TrainingReport:
    trainer, manifest = Trainer(plan), plan.manifest()
    if manifest.steps:
        trainer.resume(manifest.steps)
        say(f"Resuming after update {manifest.steps}.")
    else:
        say(f"Measuring the untrained network on {trainer.device}.")
        manifest = manifest.replace(before=trainer.validate())
    saved = manifest.seconds
    while not plan.over(manifest, STEPS):
        step, begun = manifest.steps + 1, time.perf_counter()
        earned = trainer.update(step)
        seconds = manifest.seconds + time.perf_counter() - begun
        manifest.curve.append(Point(step=step, seconds=seconds, reward=earned))
        if seconds - saved >= CHECKPOINT_SECONDS or plan.over(manifest, STEPS):
            trainer.save(manifest)
            saved = seconds
            say(f"{int(seconds) // 60}:{int(seconds) % 60:02}  update {step}, reward {earned:.2f}, saved")
    parameters = sum(parameter.numel() for parameter in trainer.network.parameters())
    return TrainingReport.of(manifest, trainer.validate(), device=trainer.device, parameters=parameters)


def unassisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person who acts alone. Training sees only what is public."""
    return deque(islice(world.watch(seed), steps), maxlen=1)[0]


async def assisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person whose assistant pursues a goal drawn from the prior, right or wrong.

    A proposer that is to assist must have seen how a person acts when objects are moved.
    """
    state = world.start([PERSON, ASSISTANT], seed)
    person: Any = world.person()  # It calls no model, so it needs no scope.
    public = world.public(state)
    planner = public.planner
    assert planner is not None
    guess = {random.Random(f"guess {seed}").choice(planner.hypotheses(public)): 1.0}
    while world.movers(state) and len(public.history) < steps:
        own, helping = (
            Observation(seat, public, world.private(state, seat), world.action(state, seat))
            for seat in (PERSON, ASSISTANT)
        )
        decision, _ = await person.act(own, {}, None)
        state = world.step(
            state, {PERSON: decision, ASSISTANT: Decision(value=planner.respond(helping, guess))}
        )
        public = world.public(state)
    return public
