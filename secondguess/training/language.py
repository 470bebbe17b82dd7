"""GRPO on a Hugging Face language model. The product is the model with its adapter merged in."""

import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from peft import PeftModel

from secondguess.core.errors import InputError
from secondguess.graphs.mindzero.trained import HeldOut, Manifest
from secondguess.models.local.loading import best_device, best_dtype, load
from secondguess.training.language_policy import Case, Sampler, cases
from secondguess.training.language_trainer import CHECKPOINTS, STEPS, Progress, Trainer
from secondguess.training.plan import TrainingPlan
from secondguess.training.report import TrainingReport, held_out


def train_language(
    plan: TrainingPlan, say: Callable[[str], None], *, prompts: int | None = None, episodes: int = 100
) -> TrainingReport:
    """`prompts` is the number of groups in an update, and `episodes` the number held out."""
    manifest, device = plan.manifest(), best_device()
    base = str(manifest.base)
    if manifest.task == "questions" and plan.ablation:
        raise InputError("An ablation needs --task hypotheses: a question's reward has no prior or entropy.")
    if Path(base).resolve() == plan.out.resolve():
        raise InputError(f"Training would overwrite the model in {base}. Choose another --out.")
    if manifest.steps and not _checkpoint(plan, manifest).is_dir():
        raise InputError(f"{_checkpoint(plan, manifest)} is missing, so training cannot resume.")
    if manifest.before is None:
        manifest = manifest.replace(before=_evaluate(base, plan, manifest, episodes, say))
        plan.out.mkdir(parents=True, exist_ok=True)
        manifest.write(plan.out)
    if not plan.over(manifest, STEPS):
        manifest = _update(plan, manifest, prompts or (32 if device == "cuda" else 4), say)
    parameters = _merge(base, _checkpoint(plan, manifest), plan.out)
    after = _evaluate(str(plan.out), plan, manifest, episodes, say)
    return TrainingReport.of(manifest, after, device=device, parameters=parameters)


def _checkpoint(plan: TrainingPlan, manifest: Manifest) -> Path:
    return plan.out / CHECKPOINTS / f"checkpoint-{manifest.steps}"


def _update(plan: TrainingPlan, manifest: Manifest, prompts: int, say: Callable[[str], None]) -> Manifest:
    device = best_device()
    # Loaded as bfloat16, a CPU's layers are packed for inference. Gradients underflow in float16.
    network, tokenizer = load(str(manifest.base), "cpu", "float32")
    network.to(device, torch.bfloat16 if best_dtype(device) == "bfloat16" else torch.float32)
    progress = Progress(plan, manifest, say)
    trainer = Trainer(network, tokenizer, plan, progress, prompts)
    trainer.train(resume_from_checkpoint=str(_checkpoint(plan, manifest)) if manifest.steps else None)
    return progress.manifest


def _merge(base: str, checkpoint: Path, out: Path) -> int:
    """Write the merged model into `out`, and count the adapter's parameters."""
    network, tokenizer = load(base, "cpu", "float32")
    adapted = PeftModel.from_pretrained(network, checkpoint, torch_device="cpu")
    parameters = sum(weight.numel() for name, weight in adapted.named_parameters() if "lora_" in name)
    draft = out / "merging"
    adapted.merge_and_unload().save_pretrained(draft)
    tokenizer.save_pretrained(draft)
    # The weights go last, because they mark the folder as finished.
    for path in sorted(draft.iterdir(), key=lambda path: path.suffix == ".safetensors"):
        path.replace(out / path.name)
    shutil.rmtree(draft)
    return int(parameters)


def _evaluate(
    name: str, plan: TrainingPlan, manifest: Manifest, episodes: int, say: Callable[[str], None]
) -> HeldOut:
    """Greedy replies, as the proposer gives them in use. This alone reads the right answers."""
    device, world = best_device(), plan.make_world()
    sampler = Sampler(*load(name, device, best_dtype(device)))

    def reply(case: Case) -> str:
        return sampler.write(case, [0], 0.0)[0][0].text

    rewards: list[list[float | None]] = []
    answers: list[list[bool | None]] = []
    for done, seed in enumerate(plan.validation_seeds(episodes)):
        if not done % 20:
            say(f"Held-out episodes of {name}: {done} of {episodes}.")
        rewards.append([])
        answers.append([])
        for asked in world.questions(seed):
            case = Case.asking(asked, manifest)
            text = reply(case)
            held, right = case.read(text), asked.inquiry.hypotheses[asked.task.answer or ""]
            answers[-1].append(None if held is None else held.get(right, 0) > 0.5)
            if manifest.task == "questions":
                rewards[-1].append(case.reward(text))
        if manifest.task != "questions":
            rewards[-1] += [case.reward(reply(case)) for case in cases(world, seed, manifest)]
    figures = held_out(rewards, answers)
    if manifest.task == "questions":  # each reply gave both a reward and an answer
        figures = figures.replace(outputs=figures.outputs // 2, invalid=figures.invalid // 2)
    say(f"Held out: reward {figures.reward}, accuracy {figures.accuracy}, {figures.invalid} invalid.")
    return figures
