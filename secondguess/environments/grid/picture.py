"""A question about the grid as a picture, in the place of the map and the history in words."""

import io
import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Self

from PIL import Image as pillow
from PIL import ImageDraw, ImageFont

from secondguess.core.image import Image
from secondguess.core.observation import Public
from secondguess.environments.grid.rules import OBJECTS, SIZE, Cell, Frame
from secondguess.environments.task import TaskState
from secondguess.environments.world import Question

LEGEND = (
    "In the picture, y is upward, dark cells are walls, and a yellow tag is an object on the ground. The blue"
    " arrows are the person's walk so far, from the blue ring to the blue disc P, and they turn red from where"
    " the person picked an object up. The green disc A is the assistant."
)
CELL = 56
"""In pixels."""

_WALL, _TAG, _WALK, _CARRY, _ASSISTANT = "#333333", "#ffe08a", "#1558d6", "#d62718", "#188038"


class PicturedQuestion(Question):
    """Only its picture tells the floor and what the person did. A player gets no planner and no facts."""

    @classmethod
    def of(cls, question: Question) -> Self:
        return cls(question.kind, question.task, question.inquiry, question.seen)

    def public(self, state: TaskState) -> Public:
        frames = self.seen.facts["frames"]
        held = frames[-1].person_holds
        return Public(
            rules=self.seen.rules.partition("On the map")[0] + LEGEND,
            actions={state.player: self.task.space},
            situation=("" if held is None else f"The person holds the {OBJECTS[held]}.\n\n")
            + self.task.prompt,
            inquiry=self.inquiry,
            images=[render(self.seen.facts["walls"], frames)],
        )


def centre(cell: Cell) -> tuple[float, float]:
    return (cell[0] + 0.5) * CELL, (SIZE - 0.5 - cell[1]) * CELL


def render(walls: Sequence[Cell], frames: Sequence[Frame]) -> Image:
    """The last frame, with the person's walk through all of them."""
    picture = pillow.new("RGB", (SIZE * CELL, SIZE * CELL), "white")
    pen, font, now = ImageDraw.Draw(picture), ImageFont.load_default(15), frames[-1]

    def around(cell: Cell, reach: float) -> tuple[float, float, float, float]:
        x, y = centre(cell)
        return x - reach, y - reach, x + reach, y + reach

    for cell in ((x, y) for x in range(SIZE) for y in range(SIZE)):
        pen.rectangle(around(cell, CELL / 2), fill=_WALL if cell in walls else None, outline="#bbbbbb")
    pen.ellipse(around(frames[0].person, 15), outline=_WALK, width=3)
    stops = [[*same][-1] for _, same in groupby(frames, lambda frame: frame.person)]
    for before, after in pairwise(stops):
        _arrow(pen, before.person, after.person, _WALK if before.person_holds is None else _CARRY)
    for cell, colour, letter in [(now.assistant, _ASSISTANT, "A"), (now.person, _WALK, "P")]:
        pen.ellipse(around(cell, 11), fill=colour)
        pen.text(centre(cell), letter, fill="white", font=font, anchor="mm")
    for cell, thing in now.ground().items():
        # At the top of its cell, so that whoever stands there is seen too.
        left, top, right, _ = around(cell, CELL / 2 - 1)
        pen.rectangle((left, top, right, top + 16), fill=_TAG)
        pen.text((centre(cell)[0], top + 8), OBJECTS[thing], fill="black", font=font, anchor="mm")
    file = io.BytesIO()
    picture.save(file, "PNG")
    return Image.of(file.getvalue())


def _arrow(pen: ImageDraw.ImageDraw, start: Cell, end: Cell, colour: str) -> None:
    """It keeps to its right, so that a step back does not hide the step before."""
    (x, y), (far_x, far_y) = centre(start), centre(end)
    length = math.dist((x, y), (far_x, far_y))
    dx, dy = (far_x - x) / length, (far_y - y) / length

    def at(along: float, aside: float) -> tuple[float, float]:
        return x + dx * along - dy * (aside + 5), y + dy * along + dx * (aside + 5)

    pen.line([at(6, 0), at(length - 20, 0)], fill=colour, width=3)
    pen.polygon([at(length - 11, 0), at(length - 22, -5), at(length - 22, 5)], fill=colour)
