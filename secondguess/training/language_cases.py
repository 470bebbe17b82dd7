"""What a language model is asked in training, and what its answers earn."""

import random
from dataclasses import dataclass

from secondguess.core.actions import ActionSpace
from secondguess.core.errors import Unreadable
from secondguess.core.observation import Public
from secondguess.core.records import Message
from secondguess.environments.world import ASSISTANT, PERSON, Question, World
from secondguess.graphs.mind import ROLE
from secondguess.graphs.mindzero.language import belief, pose
from secondguess.graphs.mindzero.trained import Manifest
from secondguess.models import answers
from secondguess.models.messages import system
from secondguess.runtime.asking import question
from secondguess.training.reward import choice_reward, reward


@dataclass(frozen=True)
class Case:
    """One prompt. It is made from what is public, and holds neither the goal nor the right answer."""

    public: Public
    options: tuple[str, ...] | None
    manifest: Manifest

    @classmethod
    def asking(cls, asked: Question, manifest: Manifest) -> "Case":
        public = asked.public(asked.start([ASSISTANT], 0))
        return cls(public, tuple(asked.inquiry.hypotheses.values()), manifest)

    @property
    def action(self) -> ActionSpace:
        return pose(self.public, self.options, self.manifest)[1]

    @property
    def messages(self) -> list[Message]:
        """What `Mind.ask` sends for the trained proposer."""
        return [system(ROLE), question(*pose(self.public, self.options, self.manifest))]

    def read(self, reply: str) -> dict[str, float] | None:
        """The belief in a reply, or None if it is malformed."""
        try:
            return belief(self.public, answers.read(reply, self.action))
        except Unreadable:
            return None

    def reward(self, reply: str) -> float | None:
        held = self.read(reply)
        if held is None:
            return None
        if self.manifest.task == "questions":
            return choice_reward(self.public, PERSON, max(held, key=held.__getitem__))
        return reward(self.public, PERSON, held.items(), self.manifest.ablation)


def cases(world: World, seed: int, manifest: Manifest) -> list[Case]:
    """An episode's questions, or one of its moments at random."""
    if manifest.task == "questions":
        return [Case.asking(asked, manifest) for asked in world.questions(seed)]
    moments = list(world.watch(seed))
    return [Case(random.Random(seed).choice(moments), None, manifest)] if moments else []
