"""Cuts a skill's body into sections, at the headings that a Markdown parser finds."""

import functools
import io
from collections import Counter
from typing import NamedTuple

from markdown_it import MarkdownIt

OPENING = "(opening)"
UNTITLED = "(untitled)"


class Section(NamedTuple):
    """`text` holds the heading too. A heading with nothing under it has no `name`, and is no part."""

    name: str | None
    text: str


@functools.lru_cache(maxsize=256)
def split_sections(body: str) -> tuple[Section, ...]:
    """Sections whose texts join to the body again.

    The cuts are at the highest level of heading that occurs twice, and at the levels above it. So one title
    over many headings is not the only section, and a subsection stays with its section. Text before the first
    heading is `(opening)`, and the second of two like headings is `HEADING (2)`.
    """
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(body)
    headings = [
        (token.tag, token.map, " ".join(tokens[place + 1].content.split()))
        for place, token in enumerate(tokens)
        # A heading inside a quotation or a list is part of an example.
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    counts = Counter(tag for tag, _, _ in headings)
    lowest = min((tag for tag in counts if counts[tag] > 1), default="h6")
    cuts = [([0, 0], OPENING), *((span, title or UNTITLED) for tag, span, title in headings if tag <= lowest)]
    # Unlike str.splitlines, this ends a line only where Markdown does.
    lines = io.StringIO(body, newline="").readlines()
    ends = [start for (start, _), _ in cuts[1:]] + [len(lines)]
    sections, taken, seen = [], set(), Counter[str]()
    for ((start, under), title), end in zip(cuts, ends, strict=True):
        name = None
        while "".join(lines[under:end]).strip() and (name is None or name in taken):
            seen[title] += 1
            name = title if seen[title] == 1 else f"{title} ({seen[title]})"
        taken.add(name)
        sections.append(Section(name, "".join(lines[start:end])))
    return tuple(section for section in sections if section.text)


def named_sections(body: str) -> dict[str, str]:
    """The text of each section by its name. A body of one section has none, as that is the skill itself."""
    found = {section.name: section.text for section in split_sections(body) if section.name}
    return found if len(found) > 1 else {}
