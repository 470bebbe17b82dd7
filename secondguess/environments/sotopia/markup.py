"""The tags in goals and scenarios, and who may read what stands between them.

The published texts hold bare ampersands, which an XML parser refuses, and a forgiving HTML parser would
repair a broken tag by showing what it was meant to hide.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from secondguess.core.errors import InputError, shorten

SEATS = frozenset({0, 1})
_VIEWERS = {"environment": frozenset[int](), "agent_0": frozenset({0}), "agent_1": frozenset({1})}

# In "under < 5" and "<3" the bracket is text.
_TAG_LIKE = re.compile(r"(<(?:/|[^\W\d]|(?=[^<>]{0,40}viewer\s*=))[^<>]*>?)")
_TAG = re.compile(r"""</([\w-]+)\s*>|<([\w-]+)(?:\s+viewer\s*=\s*(["'])([^"']*)\3)?\s*(/?)>""")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos);")


class Passage(NamedTuple):
    """A run of text, and the seats that may read it. The judge reads all."""

    text: str
    seats: frozenset[int]


def passages(text: str) -> Iterator[Passage]:
    """The text between the tags. An inner element can narrow its readers, never widen them."""
    enclosing = [("", SEATS)]
    for place, piece in enumerate(_TAG_LIKE.split(text)):
        current, seats = enclosing[-1]
        if place % 2 == 0:
            yield Passage(_ENTITY.sub(lambda entity: html.unescape(entity[0]), piece), seats)
            continue
        if not (tag := _TAG.fullmatch(piece)):
            raise _broken(
                f"{shorten(piece, 40)!r} is not like <p> or <p viewer=\"agent_0\"> (&lt; writes '<')"
            )
        closed, opened, _, viewer, empty = tag.groups()
        if closed:
            if closed != current:
                raise _broken(f"</{closed}> closes " + (f"<{current}>" if current else "nothing"))
            enclosing.pop()
        elif viewer is not None and viewer not in _VIEWERS:
            raise _broken(f"the viewer {shorten(viewer, 40)!r} is not one of {', '.join(_VIEWERS)}")
        elif not empty:
            enclosing.append((opened, seats & _VIEWERS[viewer] if viewer else seats))
    if len(enclosing) > 1:
        raise _broken(f"<{enclosing[-1][0]}> is never closed")


def _broken(cause: str) -> InputError:
    return InputError(f"broken markup: {cause}")


def read_by(text: str, *seats: int) -> str:
    """What all of these seats may read, without the tags."""
    return "".join(passage.text for passage in passages(text) if passage.seats >= set(seats)).strip()


def read_by_judge(text: str) -> str:
    """Everything, with a note on each passage that a character could not read."""
    notes = {
        frozenset(): "hidden from both characters",
        frozenset({0}): "hidden from the second character",
        frozenset({1}): "hidden from the first character",
    }
    return "".join(
        f"[{notes[seats]}: {part}]" if seats != SEATS and part.strip() else part
        for part, seats in passages(text)
    ).strip()
